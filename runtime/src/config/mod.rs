//! What a team is made of. [`Config::load`] reads it from a file; an embedder can also fill it in
//! by hand.

mod access;
mod agent;
mod check;
mod confine;
#[cfg(test)]
mod documented;
mod file;
mod forge;
pub(crate) mod host;
mod program;
mod resolve;
mod room;
mod secret;
mod triggers;
mod values;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
pub use taskloom_context_mcp::ToolSet;
pub use taskloom_forges::{Kind as ForgeKind, MergeMethod};
use taskloom_transports::UserId;

use self::values::duration;
pub use self::{
    agent::{Agent, McpServer, Permissions, Preset, Workspace},
    confine::{Confine, OtherHosts, Service},
    forge::Forge,
    program::{Fallback, Price},
    room::{FollowUps, Land, RoomAgent, RoomRules},
    triggers::{Hook, Schedule, Window},
};

/// A whole config. `docs/config.md` describes every key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Where all state is kept.
    pub data_dir: PathBuf,
    /// Where sockets live.
    pub run_dir: Option<PathBuf>,
    /// The homeserver. Without one, the embedded transport is used.
    pub matrix: Option<Matrix>,
    /// Who may use the agents. It is required, except on the embedded transport, where the default
    /// is everybody.
    pub access: Option<Access>,
    /// Limits and timeouts.
    pub limits: Limits,
    /// The agents, by name.
    pub agents: BTreeMap<String, Agent>,
    /// Rules for rooms, by alias or id.
    pub rooms: BTreeMap<String, RoomRules>,
    /// The agents of other daemons, by name.
    pub peers: BTreeMap<String, Peer>,
    /// Shared resources, by name.
    pub resources: BTreeMap<String, Resource>,
    /// Tasks that start by the clock.
    pub schedules: Vec<Schedule>,
    /// The HTTP server.
    pub http: Option<Http>,
    /// Tasks that start by a webhook, by name.
    pub hooks: BTreeMap<String, Hook>,
    /// Repositories on forges, by name.
    pub forges: BTreeMap<String, Forge>,
    /// The file that this was read from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// `[matrix]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Matrix {
    /// Its URL, or its server name.
    pub homeserver: String,
    /// A PEM file of further certificate authorities to trust.
    pub ca_file: Option<PathBuf>,
}

/// `[access]`. An entry is a user id, or `*:server`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Access {
    /// Who may wake, steer, stop and invite agents.
    pub users: Vec<String>,
    /// Who may answer approvals. The default is `users`.
    pub approvers: Option<Vec<String>>,
    /// In encrypted rooms, count only a user's cross-signed devices.
    pub signed_devices: bool,
}

/// `[limits]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Actors with a process. A person's message gets one more.
    pub max_live_agents: usize,
    /// How long an idle actor keeps its process.
    #[serde(with = "duration")]
    pub idle_timeout: Duration,
    /// No output for this long, outside a tool call, counts as a crash.
    #[serde(with = "duration")]
    pub stall_timeout: Duration,
    /// How often one turn is run again after a crash.
    pub max_restarts: u32,
    /// How long a task's own turns may run.
    #[serde(with = "duration")]
    pub task_deadline: Duration,
    /// How deep tasks may nest.
    pub max_task_depth: u32,
    /// Tasks and handoffs since a person last wrote in the request.
    pub max_tasks_per_request: u32,
    /// Turns in one thread.
    pub max_turns_per_hour: u32,
    /// Turns for one requester in a UTC day.
    pub max_turns_per_day: Option<u32>,
    /// US dollars for one request with all its tasks, before an approver is asked.
    pub max_cost_per_request: Option<f64>,
    /// US dollars for the whole daemon in a UTC day.
    pub max_cost_per_day: Option<f64>,
    /// How long an approval or a question waits.
    #[serde(with = "duration")]
    pub approval_timeout: Duration,
    /// From `session/cancel` to the kill.
    #[serde(with = "duration")]
    pub stop_grace: Duration,
    /// The age past which a request is not started, and a task fails.
    #[serde(with = "duration")]
    pub max_backlog_age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_live_agents: 8,
            idle_timeout: Duration::from_mins(10),
            stall_timeout: Duration::from_mins(30),
            max_restarts: 2,
            task_deadline: Duration::from_hours(4),
            max_task_depth: 2,
            max_tasks_per_request: 25,
            max_turns_per_hour: 120,
            max_turns_per_day: None,
            max_cost_per_request: None,
            max_cost_per_day: None,
            approval_timeout: Duration::from_mins(60),
            stop_grace: Duration::from_secs(5),
            max_backlog_age: Duration::from_hours(7 * 24),
        }
    }
}

/// `[peers.NAME]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Peer {
    /// Its user id.
    pub user: String,
    /// The roles that it holds.
    #[serde(default)]
    pub roles: Vec<String>,
    /// What agents are told about it.
    pub description: Option<String>,
}

/// `[resources.NAME]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Resource {
    /// How many may hold it at once.
    pub slots: usize,
    /// Times when nobody can claim it.
    pub windows: Vec<Window>,
}

impl Default for Resource {
    fn default() -> Self {
        Self { slots: 1, windows: Vec::new() }
    }
}

/// `[http]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Http {
    /// The address and port.
    pub listen: String,
}

impl Default for Http {
    fn default() -> Self {
        Self { listen: "127.0.0.1:8787".into() }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new("data")
    }
}

impl Config {
    /// A team with no agents yet, on the embedded transport.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            run_dir: None,
            matrix: None,
            access: None,
            limits: Limits::default(),
            agents: BTreeMap::new(),
            rooms: BTreeMap::new(),
            peers: BTreeMap::new(),
            resources: BTreeMap::new(),
            schedules: Vec::new(),
            http: None,
            hooks: BTreeMap::new(),
            forges: BTreeMap::new(),
            file: None,
        }
    }

    /// Where sockets live: `run_dir`, or a short folder that is private to this user and data
    /// folder.
    pub fn socket_dir(&self) -> PathBuf {
        if let Some(run_dir) = &self.run_dir {
            return run_dir.clone();
        }
        let digest = Sha256::digest(self.data_dir.as_os_str().as_encoded_bytes());
        Self::socket_root().join(hex::encode(&digest[..6]))
    }

    /// Not `XDG_RUNTIME_DIR`, which goes away when its user logs out, nor `TMPDIR`, which can be
    /// long.
    pub(crate) fn socket_root() -> PathBuf {
        Path::new("/tmp").join(format!("taskloom-{}", rustix::process::geteuid().as_raw()))
    }

    /// The user id of an agent or peer.
    pub fn user_of(&self, name: &str) -> Option<UserId> {
        if let Some(agent) = self.agents.get(name) {
            return Some(agent.user_id(name));
        }
        Some(self.peers.get(name)?.user.as_str().into())
    }

    /// The names of the agents, then those of the peers.
    pub(crate) fn team(&self) -> impl Iterator<Item = &String> {
        self.agents.keys().chain(self.peers.keys())
    }

    /// The agent or peer whose account this is.
    pub fn name_of(&self, user: &UserId) -> Option<&str> {
        self.team().map(String::as_str).find(|name| self.user_of(name).as_ref() == Some(user))
    }

    pub(crate) fn roles_of(&self, name: &str) -> &[String] {
        if let Some(agent) = self.agents.get(name) {
            return &agent.roles;
        }
        self.peers.get(name).map_or(&[], |peer| &peer.roles)
    }

    pub(crate) fn description_of(&self, name: &str) -> Option<&str> {
        if let Some(agent) = self.agents.get(name) {
            return agent.description.as_deref();
        }
        self.peers.get(name)?.description.as_deref()
    }

    /// The files that hold this config and its secrets.
    pub(crate) fn private_files(&self) -> Vec<PathBuf> {
        let agents =
            self.agents.values().flat_map(|agent| [&agent.password_file, &agent.token_file]);
        let hooks = self.hooks.values().map(|hook| &hook.secret_file);
        let confines = self.agents.values().filter_map(|agent| agent.confine.as_ref());
        let services = confines.flat_map(|it| it.services.values()).map(|it| &it.secret_file);
        let forges = self.forges.values().map(|forge| &forge.token_file);
        let secrets = agents.chain(hooks).chain(services).chain(forges);
        secrets.chain([&self.file]).flatten().cloned().collect()
    }

    pub(crate) fn confines_any(&self) -> bool {
        self.agents.values().any(|agent| agent.confine.is_some())
    }

    /// The folders outside `data_dir` that sandboxed agents can write.
    pub(crate) fn sandboxed_folders(&self) -> Vec<SandboxedFolder<'_>> {
        let mut all = Vec::new();
        for (agent, settings) in self.agents.iter().filter(|(_, it)| it.is_sandboxed()) {
            let mut add = |folder: &Path, is_workdir| {
                if let Ok(folder) = folder.canonicalize() {
                    all.push(SandboxedFolder { agent, folder, is_workdir });
                }
            };
            for program in settings.programs() {
                let variables = Preset::SETTINGS_VARIABLES.into_iter().chain(["HOME"]);
                for folder in variables.filter_map(|name| program.env.get(name)) {
                    add(Path::new(folder), false);
                }
            }
            for folder in settings.confine.iter().flat_map(|confine| &confine.write) {
                add(folder, false);
            }
            if settings.workspace == Workspace::Shared {
                let of_rooms = self.rooms.values().filter_map(|rules| rules.workdir.as_ref());
                for workdir in of_rooms.chain([&settings.workdir]) {
                    add(workdir, true);
                }
            }
        }
        all
    }
}

/// A folder that a sandboxed agent can write.
pub(crate) struct SandboxedFolder<'a> {
    pub agent: &'a str,
    pub folder: PathBuf,
    pub is_workdir: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settings_folder_that_env_gives_a_sandboxed_agent_counts_as_that_agents() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        for variable in ["HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"] {
            let mut agent = Agent::preset(Preset::Codex).confined(Confine::default());
            agent.env.insert(variable.into(), folder.display().to_string());
            let mut config = Config::default();
            config.agents.insert("lead".into(), agent);
            assert!(config.sandboxed_folders().iter().any(|it| it.folder == folder), "{variable}");
        }
    }
}
