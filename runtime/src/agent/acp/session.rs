//! Opens or loads a session, and logs in where the agent asks for that.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    time::Duration,
};

use agent_client_protocol::v1::schema::AuthenticateRequest;
use serde_json::Value;
use taskloom_context_mcp::ContextSocket;

use super::{
    Connection,
    choices::Setting,
    list,
    outgoing::{self, Request},
};
use crate::{
    Code, agent::presets::SessionSetup, config::Agent, decide::turn::Ending, model::WantedOption,
};

/// A replay has ended when nothing of it has come for this long. Where it came before the reply, as
/// ACP wants, little is to be expected after it.
const QUIET: Duration = Duration::from_millis(300);
const QUIET_AFTER_A_REPLAY: Duration = Duration::from_millis(50);
const REPLAY_TIME: Duration = Duration::from_secs(60);

/// The session that an actor needs.
pub struct Wanted<'a> {
    pub settings: &'a Agent,
    pub helper: &'a [String],
    pub socket: &'a ContextSocket,
    pub setup: &'a SessionSetup,
    pub model: Option<&'a str>,
    pub mode: Option<&'a str>,
    pub options: &'a [WantedOption],
}

/// What came of loading a session.
#[derive(Debug, PartialEq)]
pub enum Loading {
    Done,
    /// The agent can't load it, and can open a new one.
    Refused,
    /// The process ended, hung, or replayed a line over the limit.
    Fatal,
}

/// The login method that needs no person, of those that the agent offers, by the variables that it
/// has.
pub(super) fn key_login(hello: &Value, env: &BTreeMap<OsString, OsString>) -> Option<&'static str> {
    let has = |name: &str| env.get(OsStr::new(name)).is_some_and(|value| !value.is_empty());
    let wants_vertex = env
        .get(OsStr::new("GOOGLE_GENAI_USE_VERTEXAI"))
        .is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let has_vertex_project = has("GOOGLE_CLOUD_PROJECT") && has("GOOGLE_CLOUD_LOCATION");
    let methods = [
        ("api-key", has("CODEX_API_KEY") || has("OPENAI_API_KEY")),
        ("vertex-ai", wants_vertex),
        ("gemini-api-key", has("GEMINI_API_KEY")),
        ("vertex-ai", has("GOOGLE_API_KEY") || has_vertex_project),
    ];
    let is_offered = |method: &str| list(&hello["authMethods"]).any(|it| it["id"] == method);
    methods
        .into_iter()
        .find(|(method, applies)| *applies && is_offered(method))
        .map(|(method, _)| method)
}

impl Connection {
    /// Returns the session's id.
    pub async fn new_session(&mut self, wanted: &Wanted<'_>) -> Result<String, Ending> {
        let request = outgoing::new_session(wanted.setup, self.mcp_servers(wanted)?);
        let reply = self.call_logged_in(request).await?;
        let no_id = || Ending::Crashed(format!("{} opened a session with no id.", self.rpc.agent));
        let id = reply["sessionId"].as_str().filter(|id| id.len() < 1024).ok_or_else(no_id)?;
        self.configure(id, &reply, wanted).await?;
        Ok(id.to_owned())
    }

    /// Loads an earlier session.
    pub async fn load_session(&mut self, id: &str, wanted: &Wanted<'_>) -> Result<Loading, Ending> {
        if !self.can_load() {
            return Ok(Loading::Refused);
        }
        let request = outgoing::load_session(id, wanted.setup, self.mcp_servers(wanted)?);
        let reply = match self.call_logged_in(request).await {
            Ok(reply) => reply,
            Err(Ending::Blocked(error)) if error.code == Code::AgentAuthRequired => {
                return Err(Ending::Blocked(error));
            }
            Err(Ending::Crashed(_)) => return Ok(Loading::Fatal),
            Err(_) if !self.is_open() => return Ok(Loading::Fatal),
            Err(_) => return Ok(Loading::Refused),
        };
        self.configure(id, &reply, wanted).await?;
        self.outwait_replay().await;
        Ok(Loading::Done)
    }

    /// Some agents send a session's history after their reply, where it would pass for the next
    /// turn's text.
    async fn outwait_replay(&self) {
        if self.takes_facts() {
            return;
        }
        let replayed = || self.transcript().replayed;
        let mut quiet = if replayed() > 0 { QUIET_AFTER_A_REPLAY } else { QUIET };
        let deadline = tokio::time::Instant::now() + REPLAY_TIME;
        while tokio::time::Instant::now() < deadline {
            let before = replayed();
            tokio::time::sleep(quiet).await;
            if replayed() == before {
                return;
            }
            quiet = QUIET;
        }
    }

    async fn configure(&self, id: &str, reply: &Value, wanted: &Wanted<'_>) -> Result<(), Ending> {
        let default_mode = wanted.settings.preset.and_then(|preset| preset.known().mode);
        self.transcript().take_options(&reply["configOptions"]);
        let models = self.choose(id, reply, Setting::Model, wanted.model).await?;
        let modes = self.choose(id, reply, Setting::Mode, wanted.mode.or(default_mode)).await?;
        self.transcript().offers.models = models;
        self.transcript().offers.modes = modes;
        self.set_options(id, wanted.options).await
    }

    /// Codex and Gemini take a key from the environment only when they are told to. Gemini then
    /// forgets any other login, so they are told only once they have refused.
    async fn call_logged_in(&mut self, request: impl Request + Clone) -> Result<Value, Ending> {
        let refusal = match self.rpc.call(request.clone()).await {
            Err(Ending::Blocked(error)) if error.code == Code::AgentAuthRequired => {
                Ending::Blocked(error)
            }
            reply => return reply,
        };
        let Some(login) = self.key_login else { return Err(refusal) };
        if self.rpc.call(AuthenticateRequest::new(login)).await.is_err() {
            return Err(refusal);
        }
        self.rpc.call(request).await
    }
}
