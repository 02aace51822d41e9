//! Hands out process slots, passes nudges on, and cleans up after actors.
//!
//! It keeps no queue: who waits is read from the store each time that something changes. An actor
//! that ends, in whatever way, frees its slot, and a turn that it leaves behind counts as a crash.

use std::{
    collections::{BTreeMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Live, Message, Services, diff, log};
use crate::{
    Error, Result,
    apply::{Input, Nudge},
    config::Config,
    decide::slots::{self, Use},
    hub::{Hub, now},
    model::{self, ActorKey, Rank},
};

/// Beyond those that could start, this many waiting actors are looked at, and can be told that they
/// wait.
const LOOKAHEAD: usize = 16;
const TELL_A_PERSON: Duration = Duration::from_secs(2);
const TELL_A_TASK: Duration = Duration::from_secs(30);
const PLAN_RETRY: Duration = Duration::from_secs(5);

pub(super) enum Order {
    Nudge(Nudge),
    Doing(ActorKey, Use),
    /// This actor is gone, and the store knows.
    Gone(ActorKey),
    Plan,
}

struct Slot {
    actor: ActorRef<Message>,
    doing: Use,
    since: Instant,
}

#[derive(Default)]
struct Slots {
    live: BTreeMap<ActorKey, Slot>,
    planning: bool,
    /// Plans again while somebody waits, so that they can be told.
    reminder: Option<AbortOnDropHandle<()>>,
    told: HashSet<ActorKey>,
    /// One that is under way answers a second `!diff` too.
    diffs: Postings,
    /// The same for `!log`.
    logs: Postings,
}

#[derive(Default)]
struct Postings(BTreeMap<ActorKey, AbortOnDropHandle<()>>);

impl Postings {
    fn start(&mut self, key: ActorKey, posting: impl Future<Output = ()> + Send + 'static) {
        self.0.retain(|_, posting| !posting.is_finished());
        self.0.entry(key).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(posting)));
    }
}

impl Slots {
    fn tell(&self, key: &ActorKey, message: Message) {
        if let Some(slot) = self.live.get(key) {
            slot.actor.cast(message).ok();
        }
    }

    fn can_be_woken(&self, key: &ActorKey) -> bool {
        self.live.get(key).is_some_and(|slot| slot.doing != Use::Leaving)
    }

    /// Many changes in a row get one plan.
    fn plan_soon(&mut self, supervisor: &ActorRef<Order>) {
        if !self.planning {
            self.planning = true;
            supervisor.cast(Order::Plan).ok();
        }
    }
}

struct Supervisor(Arc<Services>);

/// The running supervisor.
pub struct Supervision {
    services: Arc<Services>,
    supervisor: ActorRef<Order>,
    _watching: AbortOnDropHandle<()>,
}

impl Supervision {
    pub async fn start(services: Arc<Services>) -> Result<Self> {
        // Unnamed: names are global to the process, which may hold two runtimes.
        let (supervisor, _) =
            Actor::spawn(None, Supervisor(services.clone()), ()).await.map_err(Error::internal)?;
        let nudged = supervisor.clone();
        let pass_on = move |nudge| {
            nudged.cast(Order::Nudge(nudge)).ok();
        };
        *services.hub.actors.lock() = Some(Arc::new(pass_on));
        let watching = tokio::spawn(plan_on_changes(services.clone(), supervisor.clone()));
        Ok(Self { services, supervisor, _watching: AbortOnDropHandle::new(watching) })
    }

    /// Returns once every process is gone. The hub must be stopping already.
    pub async fn stop(&self) {
        let hub = &self.services.hub;
        self.supervisor.cast(Order::Plan).ok();
        let patience = hub.config().limits.stop_grace + Duration::from_secs(3);
        let mut live = hub.live.subscribe();
        let emptied = async {
            tokio::time::timeout(patience, live.wait_for(BTreeMap::is_empty)).await.is_ok()
        };
        tokio::join!(emptied, self.services.spares.end());
    }
}

async fn plan_on_changes(services: Arc<Services>, supervisor: ActorRef<Order>) {
    let mut health = services.hub.health.subscribe();
    let mut config = services.hub.config.subscribe();
    loop {
        supervisor.cast(Order::Plan).ok();
        services.spares.fill(&services);
        let has_spares = services.hub.config().agents.values().any(|agent| agent.spare > 0);
        tokio::select! {
            _ = health.changed() => {}
            _ = config.changed() => {}
            () = tokio::time::sleep(super::spares::UPKEEP), if has_spares => {}
        }
    }
}

impl Drop for Supervision {
    fn drop(&mut self) {
        self.services.hub.actors.lock().take();
        self.supervisor.kill();
    }
}

impl Actor for Supervisor {
    type Msg = Order;
    type State = Slots;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Order>, (): ()) -> Result<Slots, ActorProcessingErr> {
        Ok(Slots::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        slots: &mut Slots,
    ) -> Result<(), ActorProcessingErr> {
        match order {
            Order::Plan => {
                slots.planning = false;
                // If the supervisor died, every turn would go with it.
                let planned = AssertUnwindSafe(self.plan(&myself, slots)).catch_unwind().await;
                let planned =
                    planned.unwrap_or_else(|_| Err(Error::internal("Planning panicked.")));
                if let Err(error) = planned {
                    tracing::warn!(%error, "work can't be scheduled");
                    slots.reminder = Some(plan_after(&myself, PLAN_RETRY));
                }
                let uses = slots.live.iter().map(|(key, slot)| (key.clone(), slot.doing));
                self.0.hub.live.send_replace(uses.collect());
            }
            Order::Nudge(Nudge::Wake(key)) if slots.can_be_woken(&key) => {
                slots.tell(&key, Message::Wake);
            }
            Order::Nudge(nudge) => {
                self.pass_on(slots, nudge);
                slots.plan_soon(&myself);
            }
            Order::Doing(key, doing) => self.note_use(&myself, slots, key, doing),
            Order::Gone(key) => {
                slots.live.remove(&key);
                slots.plan_soon(&myself);
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        slots: &mut Slots,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorTerminated(cell, ..)
        | SupervisionEvent::ActorFailed(cell, _) = event
        {
            self.clean_up(myself, &cell, slots);
        }
        Ok(())
    }
}

impl Supervisor {
    fn pass_on(&self, slots: &mut Slots, nudge: Nudge) {
        match nudge {
            Nudge::Cancel(key, run) | Nudge::Interrupt(key, run) => {
                slots.tell(&key, Message::Cancel(run))
            }
            Nudge::Disconnect(key) => slots.tell(&key, Message::Disconnect),
            Nudge::CardClosed(key, card, decision) => {
                slots.tell(&key, Message::CardClosed(card, decision));
            }
            Nudge::Diff(key) => slots.diffs.start(key.clone(), diff::post(self.0.hub.clone(), key)),
            Nudge::PostLog(key) => {
                slots.logs.start(key.clone(), log::post(self.0.hub.clone(), key))
            }
            _ => {}
        }
    }

    fn note_use(&self, myself: &ActorRef<Order>, slots: &mut Slots, key: ActorKey, doing: Use) {
        let Some(slot) = slots.live.get_mut(&key) else { return };
        let wakes_up = slot.doing == Use::Idle && doing == Use::Working;
        slot.doing = doing;
        slot.since = Instant::now();
        if wakes_up {
            // It frees no slot, and takes none that was wanted: the last plan would have retired
            // this actor.
            self.0.hub.live.send_modify(|live| {
                live.insert(key, doing);
            });
        } else {
            slots.plan_soon(myself);
        }
    }

    fn clean_up(&self, myself: ActorRef<Order>, cell: &ActorCell, slots: &mut Slots) {
        let Some((key, slot)) =
            slots.live.iter_mut().find(|(_, slot)| slot.actor.get_id() == cell.get_id())
        else {
            return;
        };
        slot.doing = Use::Leaving;
        let hub = self.0.hub.clone();
        let key = key.clone();
        tokio::spawn(async move {
            if has_running_turn(&hub, &key) && !hub.stopping.is_cancelled() {
                hub.report(Input::ActorLost(key.clone())).await.ok();
            }
            myself.cast(Order::Gone(key)).ok();
        });
    }

    async fn plan(&self, myself: &ActorRef<Order>, slots: &mut Slots) -> Result<()> {
        let config = self.0.hub.config();
        let mut ready = self.ready_actors(&config)?;
        for (key, _) in &ready {
            if let Some(slot) = slots.live.get_mut(key)
                && slot.doing == Use::Idle
            {
                slot.doing = Use::Working;
                slot.actor.cast(Message::Wake).ok();
            }
        }
        ready.retain(|(key, _)| !slots.live.contains_key(key));

        let uses: Vec<_> = slots.live.values().map(|slot| slot.doing).collect();
        let ranks: Vec<_> = ready.iter().map(|(_, ready)| ready.rank).collect();
        let plan = slots::plan(config.limits.max_live_agents, &uses, &ranks);
        self.retire_idle(slots, &config, plan.retire);
        for (key, _) in ready.drain(..plan.start) {
            self.start_actor(myself, slots, key).await?;
        }
        self.tell_waiting(myself, slots, ready);
        Ok(())
    }

    /// The first of the actors that have work and may start it.
    fn ready_actors(&self, config: &Config) -> Result<Vec<(ActorKey, model::Ready)>> {
        let hub = &self.0.hub;
        let may_start =
            |agent: &&String| !hub.stopping.is_cancelled() && hub.health.borrow().may_start(agent);
        let spawned = config.agents.keys().filter(|agent| !config.is_terminal(agent));
        let agents: Vec<_> = spawned.filter(may_start).cloned().collect();
        let limit = config.limits.max_live_agents.saturating_mul(2).min(10_000) + LOOKAHEAD;
        hub.read(|db| db.ready_actors(&agents, limit))
    }

    /// Retires the `count` that have been idle longest, and all that can get no more work.
    fn retire_idle(&self, slots: &mut Slots, config: &Config, count: usize) {
        let mut idle: Vec<_> =
            slots.live.iter_mut().filter(|(_, slot)| slot.doing == Use::Idle).collect();
        idle.sort_by_key(|(_, slot)| slot.since);
        for (number, (key, slot)) in idle.into_iter().enumerate() {
            let has_left_config = !config.agents.contains_key(&key.agent);
            if number < count || has_left_config || self.0.hub.stopping.is_cancelled() {
                slot.doing = Use::Leaving;
                slot.actor.cast(Message::Retire).ok();
            }
        }
    }

    async fn start_actor(
        &self,
        myself: &ActorRef<Order>,
        slots: &mut Slots,
        key: ActorKey,
    ) -> Result<()> {
        let live = Live {
            services: self.0.clone(),
            key: key.clone(),
            supervisor: myself.clone(),
            held: Default::default(),
        };
        let spawned = Actor::spawn_linked(None, live, (), myself.get_cell()).await;
        let (actor, _) = spawned.map_err(Error::internal)?;
        actor.cast(Message::Wake).ok();
        slots.live.insert(key, Slot { actor, doing: Use::Working, since: Instant::now() });
        Ok(())
    }

    fn tell_waiting(
        &self,
        myself: &ActorRef<Order>,
        slots: &mut Slots,
        waiting: Vec<(ActorKey, model::Ready)>,
    ) {
        slots.told.retain(|told| waiting.iter().any(|(key, _)| key == told));
        let mut next: Option<Duration> = None;
        for (key, ready) in waiting {
            let patience = if ready.rank == Rank::Person { TELL_A_PERSON } else { TELL_A_TASK };
            let left = (ready.since + patience).since(now());
            if !left.is_zero() {
                next = Some(next.map_or(left, |next| next.min(left)));
            } else if slots.told.insert(key.clone()) {
                let hub = self.0.hub.clone();
                tokio::spawn(async move { hub.apply(Input::ShowWaiting(key)).await });
            }
        }
        slots.reminder = next.map(|next| plan_after(myself, next));
    }
}

fn plan_after(supervisor: &ActorRef<Order>, pause: Duration) -> AbortOnDropHandle<()> {
    let supervisor = supervisor.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(pause).await;
        supervisor.cast(Order::Plan).ok();
    }))
}

fn has_running_turn(hub: &Hub, key: &ActorKey) -> bool {
    let Ok(Some(actor)) = hub.read(|db| db.find::<model::Actor>(key)) else { return false };
    actor.state.turn.is_some_and(|turn| turn.run.is_some())
}
