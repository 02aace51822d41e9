//! Worktrees and sandboxes for threads that have not begun. Each is made for a [`Reserved`] key,
//! which `apply` gives to the next new thread that it suits.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use parking_lot::Mutex;
use taskloom_context_mcp::Listening;
use tokio_util::task::AbortOnDropHandle;

use super::keeper::Waiting;
use crate::{
    actor::{
        Services,
        folders::{self, Folders},
    },
    agent::{
        fence::Fence,
        launch::{Launch, Running},
        presets,
        sandbox::Mounted,
        workspace::{self, Wanted},
    },
    config::{Agent, Config, Workspace},
    decide::{
        spare::{self, Reserved},
        turn::Ending,
    },
    gateway::Doorkeeper,
    git::{Start, worktree::Purpose},
    hub::Hub,
    leftovers,
    model::{Actor, ActorKey, Thread},
};

/// After this long, a spare moves to its branch's newest known commit, and gets a new process with
/// the user's login as it is then. One that has failed is tried again.
const RENEWAL: Duration = Duration::from_mins(10);

/// A process in its thread's sandbox, and the socket that is mounted there.
pub struct Sandboxed {
    pub listening: Listening,
    pub process: Unclaimed,
}

/// It has answered `initialize`.
pub struct Unclaimed {
    running: Running,
    settings: Agent,
    mounted: Mounted,
    keeper: Arc<Waiting>,
}

impl Unclaimed {
    /// The process, if one that started now would be the same.
    pub fn if_alike(
        self,
        settings: &Agent,
        mounted: &Mounted,
        keeper: Arc<dyn Doorkeeper>,
    ) -> Option<Running> {
        if self.settings != *settings || self.mounted != *mounted || !self.running.acp.is_open() {
            return None;
        }
        self.keeper.hand_over(keeper);
        Some(self.running)
    }
}

struct Spare {
    reserved: Reserved,
    config: Arc<Config>,
    since: Instant,
    /// Without a sandbox, the process is one of the agent's [`Processes`](super::Processes).
    making: AbortOnDropHandle<Option<Sandboxed>>,
}

#[derive(Default)]
struct Pool {
    spares: Vec<Spare>,
    /// Removes the worktrees of spares that are gone, those of the last daemon too.
    clearing: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
pub struct Threads(Mutex<Pool>);

impl Threads {
    pub fn fill(&self, services: &Arc<Services>) {
        let hub = &services.hub;
        if hub.stopping.is_cancelled() {
            return;
        }
        let config = hub.config();
        let mut missing = spare::wanted(&config);
        let mut pool = self.0.lock();
        let mut has_leftovers = pool.clearing.is_none();
        for spare in std::mem::take(&mut pool.spares) {
            let place = missing.iter().position(|place| *place == spare.reserved.place);
            match (spare.standing(hub), place) {
                (Standing::Awaited, _) => pool.spares.push(spare),
                (Standing::Free, Some(place)) => {
                    missing.remove(place);
                    pool.spares.push(spare.renewed(services, &config));
                }
                _ => has_leftovers = true,
            }
        }
        let new =
            |place| Reserved { thread: uuid::Uuid::new_v4().simple().to_string().into(), place };
        let new: Vec<_> = missing.into_iter().map(new).collect();

        // Before their files are made, which would else pass for leftovers.
        let kept = pool.spares.iter().map(|spare| spare.reserved.clone());
        *hub.reserved.lock() = kept.chain(new.clone()).collect();
        pool.spares.extend(new.into_iter().map(|it| Spare::start(services, &config, it)));
        if has_leftovers {
            let clearing = tokio::spawn(leftovers::remove_spare_worktrees(hub.clone()));
            pool.clearing = Some(AbortOnDropHandle::new(clearing));
        }
    }

    /// Waits for whatever is being made for this actor. One that failed gives `None`, and a fresh
    /// start then says why.
    pub async fn take(&self, hub: &Hub, key: &ActorKey) -> Option<Sandboxed> {
        let spare = {
            let mut pool = self.0.lock();
            let place = pool.spares.iter().position(|spare| spare.actor() == *key)?;
            let spare = pool.spares.remove(place);
            *hub.reserved.lock() = pool.spares.iter().map(|it| it.reserved.clone()).collect();
            spare
        };
        spare.making.await.ok()?.filter(|_| spare.config == hub.config())
    }

    pub async fn end(&self) {
        let Pool { spares, .. } = std::mem::take(&mut *self.0.lock());
        let started = spares.into_iter().filter(|spare| spare.making.is_finished());
        let end = async |spare: Spare| {
            if let Ok(Some(sandboxed)) = spare.making.await {
                sandboxed.process.running.end(Duration::ZERO).await;
            }
        };
        join_all(started.map(end)).await;
    }
}

enum Standing {
    Free,
    /// Its thread has begun, and its actor is about to take it.
    Awaited,
    /// Its thread has begun without it.
    Passed,
}

impl Spare {
    fn start(services: &Arc<Services>, config: &Arc<Config>, reserved: Reserved) -> Self {
        let making = make(services.clone(), config.clone(), reserved.clone());
        let agent = reserved.place.agent.clone();
        let making = tokio::spawn(async move {
            let made = making.await;
            // Its error may quote what `setup` or the agent has printed.
            made.inspect_err(|_| tracing::warn!(agent, "a spare can't be made")).ok()?
        });
        let making = AbortOnDropHandle::new(making);
        Self { reserved, config: config.clone(), since: Instant::now(), making }
    }

    fn actor(&self) -> ActorKey {
        ActorKey::new(&self.reserved.thread, &self.reserved.place.agent)
    }

    fn standing(&self, hub: &Hub) -> Standing {
        let standing = hub.read(|db| {
            if db.find::<Thread>(&self.reserved.thread)?.is_none() {
                return Ok(Standing::Free);
            }
            let is_busy = db.find::<Actor>(&self.actor())?.is_some_and(|actor| actor.state.busy);
            Ok(if is_busy { Standing::Awaited } else { Standing::Passed })
        });
        standing.unwrap_or(Standing::Free)
    }

    /// A sandbox depends on the whole config, which says what is hidden.
    fn renewed(self, services: &Arc<Services>, config: &Arc<Config>) -> Self {
        let is_current = self.since.elapsed() < RENEWAL && Arc::ptr_eq(&self.config, config);
        if is_current || !self.making.is_finished() {
            return self;
        }
        // Its socket goes before the next one takes that path.
        drop(self.making);
        Self::start(services, config, self.reserved)
    }
}

async fn make(
    services: Arc<Services>,
    config: Arc<Config>,
    reserved: Reserved,
) -> Result<Option<Sandboxed>, Ending> {
    let Reserved { thread, place } = &reserved;
    let settings = &place.settings;
    let keeper = Arc::new(Waiting::new(settings));
    let spawner = &services.hub.spawner;
    let fence =
        Fence { config: &config, spawner, agent: &place.agent, settings, keeper: keeper.clone() };

    let Folders { cwd, mut reach, .. } = if settings.workspace == Workspace::Worktree {
        let start = Start::of(settings, place.target.as_ref());
        let purpose = Purpose::Spare;
        let wanted =
            Wanted { workdir: &place.workdir, thread, is_from_fork: false, start, purpose };
        workspace::prepare(&fence, wanted, |_| ()).await.map_err(Ending::Blocked)?.into()
    } else {
        folders::shared(&config, settings, &place.workdir).map_err(Ending::Blocked)?
    };
    if keeper.has_put_off() || !settings.is_sandboxed() || !presets::suits_a_spare(settings, &cwd) {
        return Ok(None);
    }

    let key = ActorKey::new(thread, &place.agent);
    let listening = folders::listen(&config, &key).map_err(Ending::Blocked)?;
    let downloads = folders::add_its_own(&mut reach, &config, settings, &key, listening.path())
        .map_err(Ending::Blocked)?;
    let mounted = Mounted::now(&config, &cwd, &reach);
    let runs_nothing = services.rejects_all_commands(settings);
    let launch = Launch { fence, cwd: &cwd, downloads: Some(&downloads), runs_nothing };
    let running = launch.start(reach).await?;
    let process = Unclaimed { running, settings: settings.clone(), mounted, keeper };
    Ok(Some(Sandboxed { listening, process }))
}
