//! Starting, reloading and ending a team.

use std::{collections::BTreeMap, fs::File, sync::Arc, time::Duration};

use parking_lot::Mutex;
use taskloom_context_mcp::{Registry, Tool, standard_tools};
use taskloom_transports::Transport;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Handle, folders};
use crate::{
    Code, Error, Result,
    actor::{Host, Services, Supervision},
    agent::{check_agent, process::Spawner},
    apply::Input,
    config::{Agent, Config},
    decide::slots::Use,
    hub::Hub,
    ingest, outbox,
    policy::Policy,
    timers,
};

/// How long the outbox may go on after the turns have ended.
const FLUSH_TIME: Duration = Duration::from_secs(1);
const DRAIN_FLUSH_TIME: Duration = Duration::from_secs(30);
/// The built-in tools that came after the first release. A host's own tool of such a name takes its
/// place.
const LATER_TOOLS: [&str; 1] = ["get_file"];

type Task = AbortOnDropHandle<()>;
type MakeTransport = Box<dyn FnOnce(&Config) -> Result<Arc<dyn Transport>> + Send>;

/// What a team is started from. The `taskloom` crate's builder fills it in.
pub struct Parts {
    /// Its paths may still be relative.
    pub config: Config,
    /// Called once the data folder is this daemon's own.
    pub transport: MakeTransport,
    /// Those of the host.
    pub tools: Vec<Tool>,
    /// The host's say on permission requests.
    pub policy: Option<Policy>,
}

pub(super) struct Running {
    supervision: Supervision,
    accounts: Mutex<BTreeMap<String, Task>>,
    /// The other loops, and the lock on the data folder.
    rest: Mutex<Option<(Vec<Task>, File)>>,
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Task {
    AbortOnDropHandle::new(tokio::spawn(task))
}

fn absolute(config: Config) -> Result<Config> {
    config.resolved(
        &std::env::current_dir().map_err(|error| Error::io("finding the current folder", error))?,
    )
}

fn settle(config: Config) -> Result<Config> {
    let config = absolute(config)?;
    config.check_environment().map(|()| config)
}

/// Without `access` every user counts, which is safe only where no stranger can be one.
fn check_access(config: &Config, transport: &dyn Transport) -> Result<()> {
    if config.access.is_some() || transport.is_in_process() {
        return Ok(());
    }
    let message = format!("`access` is required with the transport `{}`.", transport.name());
    Err(Error::new(Code::InvalidConfig, message, "List who may use the agents in `access.users`."))
}

impl Parts {
    /// `helper` is the start of the command line that runs a helper process.
    pub async fn start(self, helper: Vec<String>) -> Result<Handle> {
        let config = settle(self.config)?;
        let lock = folders::claim(&config).await?;
        let spawner = Spawner { helper, lock: config.data_dir.join("agents.lock") };
        spawner.clear_leftovers().await?;
        let transport = (self.transport)(&config)?;
        check_access(&config, &*transport)?;
        let hub = Hub::open(config, transport)?;

        let host = Arc::new(Host::new(hub.clone(), Arc::default()));
        let mut tools = standard_tools(host.clone(), host.clone());
        tools.retain(|tool| {
            !LATER_TOOLS.contains(&tool.name())
                || self.tools.iter().all(|own| own.name() != tool.name())
        });
        for tool in self.tools {
            if tools.iter().any(|known| known.name() == tool.name()) {
                let message = format!("There is a tool `{}` already.", tool.name());
                return Err(Error::new(Code::InvalidConfig, message, "Rename yours."));
            }
            tools.push(tool);
        }
        hub.apply(Input::Started).await?;
        let (registry, spares, tool_states) =
            (Registry::default(), Default::default(), host.tool_states.clone());
        let services = Services {
            hub: hub.clone(),
            spawner,
            registry,
            tools,
            policy: self.policy,
            tool_states,
            spares,
        };
        let loops = vec![
            spawn(outbox::run(hub.clone())),
            spawn(timers::run(hub.clone())),
            spawn(hub.clone().watch_store()),
        ];
        let supervision = Supervision::start(Arc::new(services)).await?;
        let running = Running {
            supervision,
            accounts: Mutex::default(),
            rest: Mutex::new(Some((loops, lock))),
        };
        let handle = Handle { hub, running: Arc::new(running) };
        handle.hub.config().agents.keys().for_each(|agent| handle.connect(agent));
        Ok(handle)
    }

    /// Tries one agent's program, and starts no team.
    pub fn check_agent(
        &self,
        helper: Vec<String>,
        agent: &str,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (config, agent) = (self.config.clone(), agent.to_owned());
        async move { check_agent(&absolute(config)?, &helper, &agent).await }
    }
}

impl Handle {
    fn connect(&self, agent: &str) {
        self.hub.health.send_modify(|health| _ = health.links.entry(agent.to_owned()).or_default());
        let reading = ingest::run(self.hub.clone(), agent.to_owned())
            .instrument(tracing::info_span!(parent: None, "account", agent));
        self.running.accounts.lock().entry(agent.to_owned()).or_insert_with(|| spawn(reading));
    }

    /// Takes a new config, and interrupts no turn. If it is bad, or changes what only a restart
    /// can, the old one stays.
    pub async fn reload(&self, config: Config) -> Result<()> {
        if self.hub.stopping.is_cancelled() {
            return Err(Error::shutting_down());
        }
        let (old, new) = (self.config(), settle(config)?);
        check_access(&new, &*self.hub.transport)?;
        let user = |(name, agent): (&String, &Agent)| {
            new.agents.get(name).is_none_or(|it| it.user == agent.user)
        };
        let fixed = [
            ("data_dir", old.data_dir == new.data_dir),
            ("run_dir", old.run_dir == new.run_dir),
            ("matrix", old.matrix == new.matrix),
            ("http", old.http == new.http),
            ("user", old.agents.iter().all(user)),
        ];
        if let Some((key, _)) = fixed.iter().find(|(_, same)| !same) {
            let message = format!("A change of `{key}` needs a restart, so the old config stays.");
            return Err(Error::new(
                Code::InvalidConfig,
                message,
                "Run `taskloom drain`, and start it again.",
            ));
        }
        self.hub.config.send_replace(Arc::new(new));
        let new = self.config();
        new.agents.keys().for_each(|agent| self.connect(agent));
        for agent in old.agents.keys().filter(|agent| !new.agents.contains_key(*agent)) {
            tokio::spawn(dismiss(self.hub.clone(), Arc::downgrade(&self.running), agent.clone()));
        }
        self.hub.apply(Input::Configured).await?;
        Ok(())
    }

    /// Starts no more turns, waits for the running ones and their posts, and shuts down.
    pub async fn drain(&self) {
        self.hub.health.send_modify(|health| health.draining = true);
        let drained = async {
            turns_ended(&self.hub, |_| true).await;
            flush(&self.hub, DRAIN_FLUSH_TIME).await;
        };
        self.hub.stopping.run_until_cancelled(drained).await;
        self.shutdown().await;
    }

    /// Interrupts the running turns, and returns when every process is gone. The next start resumes
    /// them.
    pub async fn shutdown(&self) {
        self.hub.stopping.cancel();
        self.running.supervision.stop().await;
        flush(&self.hub, FLUSH_TIME).await;
        let (loops, lock) = self.running.rest.lock().take().unzip();
        let accounts = std::mem::take(&mut *self.running.accounts.lock());
        for task in accounts.into_values().chain(loops.into_iter().flatten()) {
            task.abort();
            task.await.ok();
        }
        self.hub.close().await;
        self.hub
            .health
            .send_modify(|health| (health.links, health.ready) = (BTreeMap::new(), true));
        drop(lock);
    }

    /// Returns once a shutdown has begun, or a drain has ended.
    pub async fn stopping(&self) {
        self.hub.stopping.cancelled().await;
    }
}

async fn turns_ended(hub: &Hub, of: impl Fn(&str) -> bool) {
    let is_working = |doing: &Use| matches!(doing, Use::Working | Use::AwaitingPerson);
    let mut commits = hub.commits.subscribe();
    loop {
        hub.live
            .subscribe()
            .wait_for(|live| !live.iter().any(|(key, doing)| of(&key.agent) && is_working(doing)))
            .await
            .ok();
        // The supervisor's list trails the store by a moment.
        let runs = |actor: &crate::model::Actor| {
            of(&actor.key.agent) && actor.state.turn.as_ref().is_some_and(|it| it.run.is_some())
        };
        if !hub.read(|db| db.busy_actors()).is_ok_and(|actors| actors.iter().any(runs)) {
            return;
        }
        commits.changed().await.ok();
    }
}

async fn flush(hub: &Hub, patience: Duration) {
    let mut commits = hub.commits.subscribe();
    let emptied = async {
        while hub.read(|db| db.outbox_depth()).is_ok_and(|depth| depth > 0)
            && !hub.health.borrow().links.is_empty()
        {
            commits.changed().await.ok();
        }
    };
    tokio::time::timeout(patience, emptied).await.ok();
}

/// Lets an agent that has left the config finish its turns and posts, and then disconnects it.
async fn dismiss(hub: Arc<Hub>, running: std::sync::Weak<Running>, agent: String) {
    hub.stopping.run_until_cancelled(turns_ended(&hub, |it| it == agent)).await;
    hub.apply(Input::Configured).await.ok();
    flush(&hub, DRAIN_FLUSH_TIME).await;
    if let Some(running) = running.upgrade().filter(|_| !hub.config().agents.contains_key(&agent)) {
        running.accounts.lock().remove(&agent);
        hub.health.send_modify(|health| drop(health.links.remove(&agent)));
    }
}
