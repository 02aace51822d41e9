//! What the daemon's loops share: the config, the store, the accounts, and the signals between
//! them.
//!
//! [`Hub::apply`] is the one door to the store's writer. It passes an input's nudges on after the
//! commit.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use taskloom_transports::{Account, Transport};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Code, Error, Result,
    agent::process::Spawner,
    apply::{self, Environment, FromReply, Input, Nudge, Reply},
    clock::{self, Clock},
    config::{Agent, Config},
    decide::{slots::Use, spare::Reserved},
    forges::Forges,
    git::Git,
    log::Log,
    model::{ActorKey, Measure, ThreadKey, Time},
    store::{Db, Readers, Writer},
};

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// One agent's connection to its account.
#[derive(Clone, Default)]
pub struct Link {
    pub account: Option<Arc<dyn Account>>,
    /// Whether its whole backlog has been routed since this daemon got the account.
    pub caught_up: bool,
    /// Whether it is up to date just now.
    pub online: bool,
    /// All that was said until this time has been routed. It is kept up only when it is `wanted`.
    pub read_until: Time,
    /// A timer waits for `read_until` to get this far.
    pub wanted: Time,
    /// Why it is not online.
    pub blocker: Option<Error>,
    /// Faults that don't keep it from working, by their subject.
    pub faults: BTreeMap<String, Error>,
}

impl Link {
    pub fn unread_until(&self) -> Option<Time> {
        (self.wanted > self.read_until).then_some(self.wanted)
    }
}

/// What decides whether turns may run.
#[derive(Clone, Default)]
pub struct Health {
    pub links: BTreeMap<String, Link>,
    /// Whether every agent has caught up or had a blocker, once.
    pub ready: bool,
    pub unwritable: Option<Error>,
    pub draining: bool,
}

impl Health {
    pub fn is_online(&self, agent: &str) -> bool {
        self.links.get(agent).is_some_and(|link| link.online)
    }

    /// Whether this agent's running turns may go on.
    pub fn may_continue(&self, agent: &str) -> bool {
        self.ready
            && self.unwritable.is_none()
            && self.links.get(agent).is_some_and(|link| link.caught_up)
    }

    pub fn may_start(&self, agent: &str) -> bool {
        self.may_continue(agent) && !self.draining
    }

    /// The agents that lack their account. An outage is no such lack: work for them goes on, and
    /// waits in the outbox.
    fn unavailable(&self) -> BTreeMap<String, Error> {
        let mut unavailable = BTreeMap::new();
        for (agent, link) in &self.links {
            if let Some(blocker) = &link.blocker
                && lacks_account(blocker)
            {
                unavailable.insert(agent.clone(), blocker.clone());
            }
        }
        unavailable
    }
}

/// By measure and label: how often, and how much in all.
type Counts = BTreeMap<(Measure, String), (u64, f64)>;
type NudgeActors = Arc<dyn Fn(Nudge) + Send + Sync>;

pub struct Hub {
    pub config: watch::Sender<Arc<Config>>,
    pub transport: Arc<dyn Transport>,
    pub spawner: Spawner,
    pub clock: Clock,
    pub readers: Arc<Readers>,
    writer: Writer,
    pub log: Arc<Log>,
    /// Set once another daemon may own the store.
    closed: AtomicBool,
    pub health: watch::Sender<Health>,
    /// The actors that have a process, as the supervisor last knew them.
    pub live: watch::Sender<BTreeMap<ActorKey, Use>>,
    /// The keys of the threads that spares are made for.
    pub reserved: Mutex<Arc<[Reserved]>>,
    pub actors: Mutex<Option<NudgeActors>>,
    pub outbox: Notify,
    pub landings: Notify,
    pub forges: Forges,
    pub timers: Notify,
    /// When the timer loop means to wake, so that a later timer needn't wake it.
    pub next_timer: AtomicI64,
    pub journal: watch::Sender<()>,
    pub commits: watch::Sender<()>,
    pub counts: Mutex<Counts>,
    /// Ends turns. The outbox goes on a little longer.
    pub stopping: CancellationToken,
}

impl Hub {
    pub fn open(
        config: Config,
        transport: Arc<dyn Transport>,
        spawner: Spawner,
    ) -> Result<Arc<Self>> {
        let links = config.agents.keys().map(|agent| (agent.clone(), Link::default())).collect();
        Ok(Arc::new(Self {
            writer: Writer::open(&config.data_dir)?,
            log: Log::new(config.data_dir.clone()),
            closed: AtomicBool::new(false),
            readers: Arc::new(Readers::new(&config.data_dir)),
            config: watch::Sender::new(Arc::new(config)),
            transport,
            spawner,
            clock: Clock::new(now()),
            health: watch::Sender::new(Health { links, ..Health::default() }),
            live: watch::Sender::default(),
            reserved: Mutex::default(),
            actors: Mutex::default(),
            outbox: Notify::new(),
            landings: Notify::new(),
            forges: Forges::default(),
            timers: Notify::new(),
            next_timer: AtomicI64::new(i64::MAX),
            journal: watch::Sender::new(()),
            commits: watch::Sender::new(()),
            counts: Mutex::default(),
            stopping: CancellationToken::new(),
        }))
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// An actor's settings, with its room's. `None` if its agent has left the config.
    pub fn settings(&self, key: &ActorKey) -> Result<Option<Agent>> {
        let (thread, room) = self.read(|db| db.place_of(&key.thread))?;
        Ok(room.settings_in(&thread, &self.config(), &key.agent).map(Cow::into_owned))
    }

    pub fn is_reserved(&self, thread: &ThreadKey) -> bool {
        self.reserved.lock().iter().any(|reserved| reserved.thread == *thread)
    }

    pub fn git(&self) -> Git {
        Git::new(self.config(), self.spawner.clone())
    }

    pub fn read<T>(&self, job: impl FnOnce(Db<'_>) -> Result<T>) -> Result<T> {
        self.readers.read(job)
    }

    /// Applies one input, and returns once it is on disk.
    pub async fn apply(self: &Arc<Self>, input: Input) -> Result<Reply> {
        self.note_sleep().await;
        self.write(input).await
    }

    /// If the machine has just woken, tells the store, before anything is judged by the time.
    pub async fn note_sleep(self: &Arc<Self>) {
        if let Some(since) = self.clock.look(now()) {
            tracing::info!(%since, "the daemon has not run for a while");
            self.write(Input::Slept(since)).await.ok();
        }
    }

    pub async fn watch_clock(self: Arc<Self>) {
        let mut live = self.live.subscribe();
        loop {
            self.note_sleep().await;
            let has_turns = live.borrow_and_update().values().any(is_in_a_turn);
            self.clock.set_beating(has_turns);
            if has_turns {
                tokio::time::sleep(clock::BEAT).await;
            } else {
                live.changed().await.ok();
            }
        }
    }

    async fn write(self: &Arc<Self>, input: Input) -> Result<Reply> {
        let hub = self.clone();
        let job = move |db: Db<'_>| hub.run_input(db, input);
        let hub = self.clone();
        let after_commit = move |result| hub.committed(result);
        self.writer.write(job, after_commit).await
    }

    /// Runs on the writer's thread, inside its transaction.
    fn run_input(&self, db: Db<'_>, input: Input) -> Result<(Reply, Vec<Nudge>)> {
        if self.closed.load(Ordering::SeqCst) {
            return Err(Error::shutting_down());
        }
        let config = self.config();
        let unavailable = self.health.borrow().unavailable();
        let draining = self.health.borrow().draining;
        let reserved = self.reserved.lock().clone();
        let new_id = || uuid::Uuid::new_v4().simple().to_string();
        let link = |room: &_, event: &_| self.transport.link(room, event);
        let environment = Environment {
            config: &config,
            now: now(),
            new_id: &new_id,
            link: &link,
            unavailable: &unavailable,
            reserved: &reserved,
            draining,
        };
        apply::run(db, &environment, input)
    }

    /// The same as `apply`, for an input whose reply holds a value.
    pub async fn ask<T: FromReply>(self: &Arc<Self>, input: Input) -> Result<T> {
        T::from_reply(self.apply(input).await?)
    }

    /// Returns once the inputs under way are on disk. All later ones are refused.
    pub async fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.writer.write(|_| Ok(()), |done| done).await.ok();
        self.log.flush().await.ok();
    }

    /// The same as `apply`, for a fact that must not be lost: while the store can't be written, it
    /// waits.
    pub async fn report(self: &Arc<Self>, input: Input) -> Result<Reply> {
        loop {
            let result = self.apply(input.clone()).await;
            if !result.as_ref().is_err_and(Error::is_store_fault) || self.stopping.is_cancelled() {
                return result;
            }
            let writable = self.until(|health| health.unwritable.is_none());
            self.stopping.run_until_cancelled(writable).await;
        }
    }

    fn committed(&self, result: Result<(Reply, Vec<Nudge>)>) -> Result<Reply> {
        let (reply, nudges) = result.inspect_err(|error| self.note_failed_write(error))?;
        self.pass_on(nudges);
        self.commits.send_replace(());
        Ok(reply)
    }

    fn note_failed_write(&self, error: &Error) {
        if error.is_store_fault() && self.health.borrow().unwritable.is_none() {
            tracing::error!(%error, "all work waits for the store");
            self.health.send_modify(|health| health.unwritable = Some(error.clone()));
        } else if error.code == Code::Internal {
            tracing::error!(%error, "a change to the store was undone");
        }
    }

    fn pass_on(&self, nudges: Vec<Nudge>) {
        let nudge_actors = self.actors.lock().clone();
        for nudge in nudges {
            match nudge {
                Nudge::Outbox => self.outbox.notify_one(),
                Nudge::Landings => self.wake_landings(),
                Nudge::Reviews => self.forges.reviews.notify_one(),
                Nudge::Timer(at) => {
                    if at.0 < self.next_timer.load(Ordering::SeqCst) {
                        self.timers.notify_one();
                    }
                }
                Nudge::Journal => self.journal.send_replace(()),
                Nudge::Log(logged) => self.log.add(logged),
                Nudge::Count(measure, label, amount) => self.count(measure, label, amount),
                nudge => {
                    if nudge == Nudge::Released {
                        self.wake_landings();
                        self.timers.notify_one();
                    }
                    if let Some(nudge_actors) = &nudge_actors {
                        nudge_actors(nudge);
                    }
                }
            }
        }
    }

    fn wake_landings(&self) {
        self.landings.notify_one();
        self.forges.following.news.notify_one();
    }

    pub fn count(&self, measure: Measure, label: String, amount: f64) {
        let mut counts = self.counts.lock();
        let (times, sum) = counts.entry((measure, label)).or_default();
        *times += 1;
        *sum += amount;
    }

    pub async fn until(&self, condition: impl FnMut(&Health) -> bool) {
        self.health.subscribe().wait_for(condition).await.ok();
    }

    pub fn change_link(&self, agent: &str, change: impl FnOnce(&mut Link)) {
        self.health.send_modify(|health| {
            if let Some(link) = health.links.get_mut(agent) {
                change(link);
            }
            if health.links.values().all(|link| link.caught_up || link.blocker.is_some()) {
                health.ready = true;
            }
        });
    }

    /// Notes or clears a fault that doesn't keep an agent from its other work.
    pub fn set_fault(&self, agent: &str, subject: &str, fault: Option<Error>) {
        let is_news = match self.health.borrow().links.get(agent) {
            Some(link) => link.faults.get(subject) != fault.as_ref(),
            None => false,
        };
        if !is_news {
            return;
        }
        self.change_link(agent, |link| match fault {
            Some(error) => {
                tracing::warn!(%error, "the agent has a fault");
                link.faults.insert(subject.to_owned(), error);
            }
            None => {
                link.faults.remove(subject);
            }
        });
    }

    pub fn account(&self, agent: &str) -> Result<Arc<dyn Account>> {
        let health = self.health.borrow();
        if let Some(link) = health.links.get(agent) {
            if let Some(account) = &link.account {
                return Ok(account.clone());
            }
            if let Some(blocker) = &link.blocker {
                return Err(blocker.clone());
            }
        }
        let message = format!("{agent} is not connected yet.");
        Err(Error::new(Code::HomeserverUnreachable, message, "Try again shortly."))
    }

    /// Lets work go on whenever a store that could not be written takes writes again.
    pub async fn watch_store(self: Arc<Self>) {
        loop {
            // A write that works proves nothing about a damaged row, so that blocker stays until a
            // restart.
            self.until(|health| {
                health.unwritable.as_ref().is_some_and(|it| it.code == Code::StoreUnwritable)
            })
            .await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.apply(Input::Probe).await.is_ok() {
                tracing::info!("the store can be written again");
                self.health.send_modify(|health| health.unwritable = None);
            }
        }
    }
}

pub fn is_in_a_turn(doing: &Use) -> bool {
    matches!(doing, Use::Working | Use::AwaitingPerson)
}

pub fn lacks_account(blocker: &Error) -> bool {
    matches!(blocker.code, Code::LoginFailed | Code::AgentOccupied)
}
