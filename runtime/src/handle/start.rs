//! Starting a team.

use std::{collections::BTreeMap, fs::File, sync::Arc};

use parking_lot::Mutex;
use taskloom_context_mcp::{Tool, standard_tools};
use taskloom_transports::Transport;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::{
    Handle,
    loops::{Loop, keep_running},
};
use crate::{
    Caveat, Code, Error, Result,
    actor::{Host, Services, Supervision, Terminals},
    agent::{check_agent, check_confinement, check_landing, process::Spawner},
    apply::Input,
    config::Config,
    folders,
    forges::{check_forge, following, reviews},
    hub::Hub,
    ingest, landings, log, outbox,
    policy::Policy,
    timers,
};

/// The built-in tools that came after the first release. A host's own tool of such a name takes its
/// place.
const LATER_TOOLS: [&str; 5] = ["get_file", "land", "cancel_landing", "tell", "plan_capacity"];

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

/// What the clones of a handle own together. Dropping it ends the team.
pub(super) struct Running {
    pub supervision: Supervision,
    pub terminals: Terminals,
    pub accounts: Mutex<BTreeMap<String, Loop>>,
    /// Taken by the shutdown.
    pub background: Mutex<Option<Background>>,
    /// Cancelled by a shutdown or a drop. A drop leaves `Hub::stopping` alone, as a crash would.
    pub ended: CancellationToken,
    _end_on_drop: DropGuard,
}

/// The loops that belong to no account, and the lock on the data folder.
pub(super) struct Background {
    pub loops: Vec<Loop>,
    pub lock: File,
}

fn start_loop<F>(name: &'static str, hub: &Arc<Hub>, run: fn(Arc<Hub>) -> F) -> Loop
where
    F: Future<Output = ()> + Send + 'static,
{
    let hub = hub.clone();
    keep_running(name, move || run(hub.clone()))
}

fn resolve_paths(config: Config) -> Result<Config> {
    let current =
        std::env::current_dir().map_err(|error| Error::io("finding the current folder", error))?;
    config.resolved(&current)
}

pub(super) fn resolve_and_check(config: Config) -> Result<Config> {
    let config = resolve_paths(config)?;
    config.check_environment()?;
    Ok(config)
}

/// The built-in tools, and then the host's own.
fn all_tools(host: &Arc<Host>, own: Vec<Tool>) -> Result<Vec<Tool>> {
    let is_replaced = |tool: &Tool| {
        LATER_TOOLS.contains(&tool.name()) && own.iter().any(|it| it.name() == tool.name())
    };
    let mut tools = standard_tools(host.clone(), host.clone());
    tools.retain(|tool| !is_replaced(tool));
    for tool in own {
        if tools.iter().any(|known| known.name() == tool.name()) {
            let message = format!("There is a tool `{}` already.", tool.name());
            return Err(Error::new(Code::InvalidConfig, message, "Rename yours."));
        }
        tools.push(tool);
    }
    Ok(tools)
}

/// Without `access` every user counts, which is safe only where no stranger can be one.
pub(super) fn check_access(config: &Config, transport: &dyn Transport) -> Result<()> {
    if config.access.is_some() || transport.is_in_process() {
        return Ok(());
    }
    let message = format!("`access` is required with the transport `{}`.", transport.name());
    Err(Error::new(Code::InvalidConfig, message, "List who may use the agents in `access.users`."))
}

impl Parts {
    /// `helper` is the start of the command line that runs a helper process.
    pub async fn start(self, helper: Vec<String>) -> Result<Handle> {
        let config = resolve_and_check(self.config)?;
        let lock = folders::claim(&config).await?;
        let spawner = Spawner { helper, lock: config.data_dir.join("agents.lock") };
        spawner.clear_leftovers().await?;
        let transport = (self.transport)(&config)?;
        check_access(&config, &*transport)?;
        let hub = Hub::open(config, transport, spawner)?;

        let host = Arc::new(Host::new(hub.clone(), Arc::default()));
        let tools = all_tools(&host, self.tools)?;
        hub.apply(Input::Started).await?;
        let services = Services {
            hub: hub.clone(),
            tools,
            policy: self.policy,
            tool_states: host.tool_states.clone(),
            spares: Default::default(),
        };
        let loops = vec![
            start_loop("outbox", &hub, outbox::run),
            start_loop("timers", &hub, timers::run),
            start_loop("landings", &hub, landings::run),
            start_loop("following", &hub, following::run),
            start_loop("reviews", &hub, reviews::run),
            start_loop("log", &hub, log::run),
            start_loop("store", &hub, Hub::watch_store),
            start_loop("clock", &hub, Hub::watch_clock),
        ];
        let services = Arc::new(services);
        let supervision = Supervision::start(services.clone()).await?;
        let ended = hub.stopping.child_token();
        let running = Running {
            supervision,
            terminals: Terminals::new(services),
            accounts: Mutex::default(),
            background: Mutex::new(Some(Background { loops, lock })),
            _end_on_drop: ended.clone().drop_guard(),
            ended,
        };
        let handle = Handle { hub, running: Arc::new(running) };
        for agent in handle.config().agents.keys() {
            handle.connect(agent);
        }
        Ok(handle)
    }

    /// Tries one agent's program, and starts no team.
    pub fn check_agent(
        &self,
        helper: Vec<String>,
        agent: &str,
    ) -> impl Future<Output = Result<()>> + use<> {
        let config = self.config.clone();
        let agent = agent.to_owned();
        async move { check_agent(resolve_paths(config)?, &helper, &agent).await }
    }

    /// Tries one agent's `confine` from inside, and starts no team.
    pub fn check_confinement(
        &self,
        helper: Vec<String>,
        agent: &str,
    ) -> impl Future<Output = Result<Vec<Caveat>>> + use<> {
        let config = self.config.clone();
        let agent = agent.to_owned();
        async move { check_confinement(resolve_paths(config)?, &helper, &agent).await }
    }

    /// Tries the git and the remote of one room's `land` table, and starts no team.
    pub fn check_landing(
        &self,
        helper: Vec<String>,
        room: &str,
    ) -> impl Future<Output = Result<()>> + use<> {
        let config = self.config.clone();
        let room = room.to_owned();
        async move { check_landing(resolve_paths(config)?, &helper, &room).await }
    }

    /// Tries one forge's token, and starts no team.
    pub fn check_forge(&self, forge: &str) -> impl Future<Output = Result<Vec<Caveat>>> + use<> {
        let config = self.config.clone();
        let forge = forge.to_owned();
        async move { check_forge(&resolve_paths(config)?, &forge).await }
    }
}

impl Handle {
    pub(super) fn connect(&self, agent: &str) {
        self.hub.health.send_modify(|health| {
            health.links.entry(agent.to_owned()).or_default();
        });
        let span = tracing::info_span!(parent: None, "account", agent);
        let hub = self.hub.clone();
        let name = agent.to_owned();
        let read = move || ingest::run(hub.clone(), name.clone()).instrument(span.clone());
        let mut accounts = self.running.accounts.lock();
        accounts.entry(agent.to_owned()).or_insert_with(|| keep_running("ingest", read));
    }
}
