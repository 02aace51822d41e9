//! Puts a team together.

use std::{path::PathBuf, sync::Arc};

use taskloom_runtime::Parts;
use taskloom_transports::{Transport, local::Local};

use crate::{Agent, Code, Config, Error, Handle, Helpers, PermissionRequest, Result, Ruling, Tool};

/// A team that has not started yet.
#[must_use]
pub struct Builder(Parts);

impl Builder {
    /// A team with no agents, on the embedded transport, that keeps its state in `data_dir`.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self::from_config(Config::new(data_dir))
    }

    /// The team that a config describes, on the transport that it names.
    pub fn from_config(config: Config) -> Self {
        Self(Parts {
            config,
            transport: Box::new(named_transport),
            helper: Vec::new(),
            tools: Vec::new(),
            policy: None,
        })
    }

    /// Adds an agent, or replaces the one of that name.
    pub fn agent(mut self, name: impl Into<String>, agent: Agent) -> Self {
        self.0.config.agents.insert(name.into(), agent);
        self
    }

    /// Changes anything else in the config.
    pub fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.0.config);
        self
    }

    /// Uses this transport, whatever the config names. [`conformance`](crate::transports::conformance) checks one.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.0.transport = Box::new(move |_| Ok(Arc::new(transport)));
        self
    }

    /// Serves one more MCP tool to the actors in its audience.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.0.tools.push(tool);
        self
    }

    /// Has the last word on permission requests, except those for context tools and those of catch-ups. It must not
    /// block: to wait for a person, return [`Ruling::Ask`].
    pub fn policy(mut self, policy: impl Fn(&PermissionRequest) -> Ruling + Send + Sync + 'static) -> Self {
        self.0.policy = Some(Arc::new(policy));
        self
    }

    /// Starts the bridge and the other helpers from this program, in place of the running one. It can be an installed
    /// `taskloom`, or any program that calls [`Helpers::run`].
    pub fn helper_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.0.helper = Helpers::command_of(&program.into());
        self
    }

    /// Checks the config, opens the store, and resumes whatever was under way. It returns before the agents have
    /// caught up: [`Handle::ready`] waits for that.
    pub async fn start(mut self) -> Result<Handle> {
        if self.0.helper.is_empty() {
            self.0.helper = Helpers::command()?;
        }
        Handle::start(self.0).await
    }
}

fn named_transport(config: &Config) -> Result<Arc<dyn Transport>> {
    match &config.matrix {
        None => Ok(Arc::new(Local::open(&config.data_dir)?)),
        #[cfg(feature = "matrix")]
        Some(settings) if !settings.homeserver.is_empty() => {
            let matrix = taskloom_transports::matrix::Matrix::new(&settings.homeserver, &config.data_dir);
            Ok(Arc::new(matrix.with_ca_file(settings.ca_file.clone())))
        }
        Some(_) => Err(Error::new(
            Code::InvalidConfig,
            "This taskloom was built without Matrix.",
            "Turn its `matrix` feature on.",
        )),
    }
}
