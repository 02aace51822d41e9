//! `[agents.NAME]`.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use taskloom_context_mcp::ToolSet;
use taskloom_transports::{Credential, Login, UserId};

use super::{Confine, Fallback, Price, secret, values};
use crate::{Result, internal::HELPER_MARKER};

/// One agent: a chat account and a program. Exactly one of `preset`, `command`, `run`,
/// `dispatch` and `terminal` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Agent {
    /// Its user id. On the embedded transport the default is `@NAME:local`.
    pub user: Option<String>,
    /// The variable that holds its password.
    pub password_env: Option<String>,
    /// The file that holds its password.
    pub password_file: Option<PathBuf>,
    /// The variable that holds its access token.
    pub token_env: Option<String>,
    /// The file that holds its access token.
    pub token_file: Option<PathBuf>,
    /// The rooms that it joins at start, by alias or id.
    pub rooms: Vec<String>,
    /// A known coding agent.
    pub preset: Option<Preset>,
    /// Any program that speaks ACP.
    #[serde(deserialize_with = "values::command")]
    pub command: Option<Vec<String>>,
    /// Any program: it gets the prompt on its standard input, and passes with exit status 0.
    #[serde(deserialize_with = "values::command")]
    pub run: Option<Vec<String>>,
    /// The agents or roles that each get the request as a task.
    pub dispatch: Option<Vec<String>>,
    /// The person whose own coding session it is, through `taskloom mcp`.
    pub terminal: Option<String>,
    /// Its working folder.
    pub workdir: PathBuf,
    /// A model that the program offers.
    pub model: Option<String>,
    /// A mode that the program offers.
    pub mode: Option<String>,
    /// Values for the session options that the program offers.
    #[serde(deserialize_with = "values::options")]
    pub options: BTreeMap<String, String>,
    /// What its tokens cost, if the program reports no cost.
    pub price: Option<Price>,
    /// The programs in which a turn goes on while the model of the one before is out of reach.
    pub fallbacks: Vec<Fallback>,
    /// How long a turn waits for a model before it does. The default is 2 minutes.
    #[serde(with = "values::optional_duration")]
    pub fall_back_after: Option<Duration>,
    /// Narrows `access.users`. For a `terminal` the default is its owner alone.
    pub users: Option<Vec<String>>,
    /// Narrows `access.approvers`.
    pub approvers: Option<Vec<String>>,
    /// The agents and peers that may give it work. The default is all.
    pub accepts_from: Option<Vec<String>>,
    /// What other agents are told about it.
    pub description: Option<String>,
    /// What it is told at the start of a session.
    pub instructions: Option<String>,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on from the daemon.
    pub pass_env: Vec<String>,
    /// Further MCP servers, by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// What happens to a permission request that `allow` doesn't cover.
    pub permissions: Permissions,
    /// Tool kinds, and `execute:WORDS`, that need no approval.
    pub allow: Vec<String>,
    /// Whether a preset loads the repository's own agent settings, whose hooks and servers then run
    /// unasked.
    pub trust_repository: bool,
    /// Whether it may start tasks. The default is yes.
    pub can_delegate: Option<bool>,
    /// Whether its handoffs need an approval.
    pub confirm_handoffs: bool,
    /// The roles that it holds.
    pub roles: Vec<String>,
    /// The tools that it is served.
    pub tool_set: ToolSet,
    /// Whether each thread gets a git worktree.
    pub workspace: Workspace,
    /// Where a worktree starts. The default is the working folder's `HEAD`.
    pub base: Option<String>,
    /// The command that prepares a new worktree.
    #[serde(deserialize_with = "values::command")]
    pub setup: Option<Vec<String>>,
    /// Whether it runs under bubblewrap.
    pub sandbox: bool,
    /// All that it may reach of the machine and the network. It implies `sandbox`.
    pub confine: Option<Confine>,
    /// How many processes are started ahead of need.
    pub spare: usize,
    /// Which of its [`programs`](Self::programs) these settings are for.
    #[serde(skip)]
    pub(crate) program: usize,
}

/// A coding agent that taskloom knows how to install and start.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Preset {
    /// Claude, through `claude-agent-acp`.
    Claude,
    /// Codex, through `codex-acp`.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// opencode.
    Opencode,
}

/// What happens to a permission request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Permissions {
    /// An approver is asked.
    #[default]
    Ask,
    /// It is allowed.
    Allow,
    /// It is rejected.
    Deny,
}

/// Where an actor works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Workspace {
    /// In the working folder itself.
    #[default]
    Shared,
    /// In a git worktree of its thread's own.
    Worktree,
}

/// An MCP server for an agent: a `command`, or a `url`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpServer {
    /// A server on standard input and output.
    #[serde(deserialize_with = "values::command")]
    pub command: Option<Vec<String>>,
    /// Variables to set for the command.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on to the command.
    pub pass_env: Vec<String>,
    /// A server on HTTP.
    pub url: Option<String>,
    /// The variable that holds the bearer token for the URL.
    pub token_env: Option<String>,
}

impl McpServer {
    /// Those of `pass_env` that the daemon has, and `env` on top of them.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let passed = |name: &String| Some((name.clone(), std::env::var(name).ok()?));
        self.pass_env.iter().filter_map(passed).chain(self.env.clone()).collect()
    }
}

fn words(words: impl IntoIterator<Item = impl Into<String>>) -> Option<Vec<String>> {
    Some(words.into_iter().map(Into::into).collect())
}

impl Agent {
    fn here() -> Self {
        Self { workdir: ".".into(), ..Self::default() }
    }

    /// A known coding agent, working in the current folder.
    pub fn preset(preset: Preset) -> Self {
        Self { preset: Some(preset), ..Self::here() }
    }

    /// A program that speaks ACP, working in the current folder.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: words(command), ..Self::here() }
    }

    /// A plain program as a reviewer, working in the current folder.
    pub fn run(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { run: words(command), ..Self::here() }
    }

    /// An agent that gives each of these the request, and merges their results.
    pub fn dispatch(agents: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dispatch: words(agents), ..Self::here() }
    }

    /// Also joins this room.
    pub fn in_room(mut self, room: impl Into<String>) -> Self {
        self.rooms.push(room.into());
        self
    }

    /// Works in this folder.
    pub fn in_folder(self, workdir: impl Into<PathBuf>) -> Self {
        Self { workdir: workdir.into(), ..self }
    }

    /// Reaches only its own files and what `confine` lists.
    ///
    /// ```
    /// use taskloom_runtime::config::{Agent, Confine, Preset, Service};
    ///
    /// let mut confine = Confine::default();
    /// confine.hosts.push("git.example.org:3000".into());
    /// let api = "https://tickets.example.org/api";
    /// let mut tickets = Service::new(api, "Authorization: Bearer {secret}", "TICKETS_URL");
    /// tickets.secret_env = Some("TICKETS_TOKEN".into());
    /// confine.services.insert("tickets".into(), tickets);
    /// assert!(Agent::preset(Preset::Claude).confined(confine).is_sandboxed());
    /// ```
    pub fn confined(self, confine: Confine) -> Self {
        Self { confine: Some(confine), ..self }
    }

    /// Whether it runs under bubblewrap, by `sandbox` or by `confine`.
    pub fn is_sandboxed(&self) -> bool {
        self.sandbox || self.confine.is_some()
    }

    /// Whether it does what a prompt says. The others do their usual work, whatever they are asked.
    pub fn has_a_model(&self) -> bool {
        let is_helper = match self.command.as_deref() {
            Some([_, marker, job, ..]) => marker == HELPER_MARKER && job == "agent",
            _ => false,
        };
        self.run.is_none() && self.dispatch.is_none() && !is_helper
    }

    pub(crate) fn may_delegate(&self) -> bool {
        self.can_delegate.unwrap_or(true)
    }

    /// How long a turn waits for its model before it falls back.
    pub(crate) fn wait_for_model(&self) -> Duration {
        self.fall_back_after.unwrap_or(Duration::from_mins(2))
    }

    /// Whether its files are those of its `workdir`, and no snapshot's. A dispatcher has none.
    pub(crate) fn works_in_shared_folder(&self) -> bool {
        self.workspace == Workspace::Shared && self.dispatch.is_none()
    }

    /// Whether it may be given code from a fork. A dispatcher with no worktree only passes it on.
    pub(crate) fn may_get_a_fork(&self) -> bool {
        self.confine.is_some() || (self.dispatch.is_some() && self.workspace == Workspace::Shared)
    }

    /// Whether the config rejects every command that it asks for.
    pub(crate) fn may_run_nothing(&self) -> bool {
        self.permissions == Permissions::Deny
            && !self.allow.iter().any(|rule| rule.starts_with("execute"))
    }

    pub(crate) fn user_id(&self, name: &str) -> UserId {
        self.user.clone().unwrap_or_else(|| format!("@{name}:local")).into()
    }

    /// The login of the agent called `name`, with its secret as it is now.
    pub fn login(&self, name: &str) -> Result<Login> {
        let key = |kind| format!("agents.{name}.{kind}");
        let password = secret::read(
            &key("password"),
            self.password_env.as_deref(),
            self.password_file.as_deref(),
        )?;
        let token =
            secret::read(&key("token"), self.token_env.as_deref(), self.token_file.as_deref())?;
        let credential = match (password, token) {
            (Some(password), _) => Credential::Password(password),
            (None, Some(token)) => Credential::Token(token.trim().into()),
            (None, None) => Credential::None,
        };
        Ok(Login::new(self.user_id(name), credential))
    }
}
