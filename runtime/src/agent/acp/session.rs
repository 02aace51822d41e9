//! Opens or loads a session, with its MCP servers, model and mode.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    time::Duration,
};

use agent_client_protocol::v1::schema::{
    EnvVariable, HttpHeader, McpServer, McpServerHttp, McpServerStdio,
};
use serde_json::{Value, json};
use taskloom_context_mcp::{ContextSocket, SERVER_NAME, SOCKET_VARIABLE, TOKEN_VARIABLE};

use super::{Connection, list};
use crate::{
    Code, Error, agent::presets::SessionSetup, config::Agent, decide::turn::Ending, model::Choices,
    render::one_line,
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

fn stdio(name: &str, words: &[String], env: Vec<(String, String)>) -> McpServer {
    let (program, arguments) =
        words.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
    let env = env.into_iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
    // ACP asks for an absolute path.
    let program = which::which(program).unwrap_or_else(|_| program.into());
    McpServer::Stdio(McpServerStdio::new(name, program).args(arguments.to_vec()).env(env))
}

/// The login method that needs no person, of those that the agent offers, by the variables that it
/// has.
pub(super) fn key_login(hello: &Value, env: &BTreeMap<OsString, OsString>) -> Option<&'static str> {
    let has = |name: &str| env.get(OsStr::new(name)).is_some_and(|value| !value.is_empty());
    let wants_vertex = env
        .get(OsStr::new("GOOGLE_GENAI_USE_VERTEXAI"))
        .is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let methods = [
        ("api-key", has("CODEX_API_KEY") || has("OPENAI_API_KEY")),
        ("vertex-ai", wants_vertex),
        ("gemini-api-key", has("GEMINI_API_KEY")),
        (
            "vertex-ai",
            has("GOOGLE_API_KEY") || (has("GOOGLE_CLOUD_PROJECT") && has("GOOGLE_CLOUD_LOCATION")),
        ),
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
        let reply = self.call_logged_in("session/new", self.session_params(wanted)?).await?;
        let no_id = || Ending::Crashed(format!("{} opened a session with no id.", self.peer.agent));
        let id = reply["sessionId"].as_str().filter(|id| id.len() < 1024).ok_or_else(no_id)?;
        self.configure(id, &reply, wanted).await?;
        Ok(id.to_owned())
    }

    /// Loads an earlier session.
    pub async fn load_session(&mut self, id: &str, wanted: &Wanted<'_>) -> Result<Loading, Ending> {
        if !self.can_load() {
            return Ok(Loading::Refused);
        }
        let mut params = self.session_params(wanted)?;
        params["sessionId"] = id.into();
        let reply = match self.call_logged_in("session/load", params).await {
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

    fn session_params(&self, wanted: &Wanted<'_>) -> Result<Value, Ending> {
        let mut params =
            json!({"cwd": wanted.setup.cwd.to_string_lossy(), "mcpServers": self.servers(wanted)?});
        if let Some(meta) = &wanted.setup.meta {
            params["_meta"] = meta.clone();
        }
        Ok(params)
    }

    async fn configure(&self, id: &str, reply: &Value, wanted: &Wanted<'_>) -> Result<(), Ending> {
        let default_mode = wanted.settings.preset.and_then(|preset| preset.known().mode);
        let models = self.choose(id, reply, "model", wanted.model).await?;
        let modes = self.choose(id, reply, "mode", wanted.mode.or(default_mode)).await?;
        let offers = &mut self.transcript().offers;
        offers.models = models;
        offers.modes = modes;
        Ok(())
    }

    /// Codex and Gemini take a key from the environment only when they are told to. Gemini then
    /// forgets any other login, so they are told only once they have refused.
    async fn call_logged_in(&mut self, method: &str, params: Value) -> Result<Value, Ending> {
        match (self.peer.call(method, params.clone()).await, self.key_login) {
            (Err(Ending::Blocked(error)), Some(login)) if error.code == Code::AgentAuthRequired => {
                self.peer
                    .call("authenticate", json!({"methodId": login}))
                    .await
                    .map_err(|_| Ending::Blocked(error))?;
                self.peer.call(method, params).await
            }
            (reply, _) => reply,
        }
    }

    fn servers(&self, wanted: &Wanted<'_>) -> Result<Vec<McpServer>, Ending> {
        let socket = [
            (SOCKET_VARIABLE, &*wanted.socket.path().to_string_lossy()),
            (TOKEN_VARIABLE, wanted.socket.token()),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut servers = vec![stdio(
            SERVER_NAME,
            &[wanted.helper, &["bridge".to_owned()]].concat(),
            socket.into(),
        )];
        // A catch-up may only read the room.
        for (name, server) in
            wanted.settings.mcp_servers.iter().filter(|_| !wanted.socket.binding().role.reads_only)
        {
            let unusable = |why: String| {
                let message =
                    format!("The MCP server {name} of {} can't be used: {why}.", self.peer.agent);
                Ending::Blocked(Error::new(
                    Code::InvalidConfig,
                    message,
                    "Correct `mcp_servers`, or the daemon's environment.",
                ))
            };
            let passed = server
                .pass_env
                .iter()
                .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
            servers.push(match (&server.command, &server.url) {
                (Some(words), _) => stdio(name, words, passed.chain(server.env.clone()).collect()),
                (_, Some(url))
                    if self.hello["agentCapabilities"]["mcpCapabilities"]["http"] == true =>
                {
                    let token = server.token_env.as_ref().map(|name| {
                        std::env::var(name).map_err(|_| unusable(format!("{name} is not set")))
                    });
                    let header = token.transpose()?.map(|token| {
                        HttpHeader::new("Authorization", format!("Bearer {}", token.trim()))
                    });
                    McpServer::Http(
                        McpServerHttp::new(name, url).headers(header.into_iter().collect()),
                    )
                }
                _ => return Err(unusable("its program takes no servers on HTTP".into())),
            });
        }
        Ok(servers)
    }

    /// Sets the `model` or `mode`, which an agent offers as a config option, or in the older way of
    /// its own.
    async fn choose(
        &self,
        session: &str,
        reply: &Value,
        what: &str,
        wanted: Option<&str>,
    ) -> Result<Choices, Ending> {
        let title = if what == "mode" { "Mode" } else { "Model" };
        let (own, id_key) =
            (&reply[format!("{what}s")], if what == "mode" { "id" } else { "modelId" });
        let option = list(&reply["configOptions"])
            .find(|option| option["category"] == what)
            .filter(|_| what != "mode" || own.is_null());
        let (entries, id_key, current): (Vec<_>, _, _) = match option {
            Some(option) => (
                list(&option["options"]).flat_map(|it| list(&it["options"]).chain([it])).collect(),
                "value",
                &option["currentValue"],
            ),
            None => (
                list(&own[format!("available{title}s")]).collect(),
                id_key,
                &own[format!("current{title}Id")],
            ),
        };
        let entry = |it: &Value| {
            Some((
                it[id_key].as_str().filter(|id| id.len() < 200)?.to_owned(),
                one_line(it["name"].as_str()?, 60),
            ))
        };
        let mut choices = Choices {
            current: current.as_str().map(|id| one_line(id, 200)),
            all: entries.into_iter().filter_map(entry).collect(),
        };
        if let Some(wanted) = wanted {
            let Some(id) = choices.find(wanted).map(str::to_owned) else {
                let offered: Vec<_> =
                    choices.all.iter().take(30).map(|(id, _)| id.as_str()).collect();
                let fix = if offered.is_empty() {
                    format!("Leave `{what}` out.")
                } else {
                    format!("Set `{what}` to one of: {}.", offered.join(", "))
                };
                return Err(Ending::Failed(Error::new(
                    Code::AgentError,
                    format!("{} offers no {what} \"{wanted}\".", self.peer.agent),
                    fix,
                )));
            };
            match option {
                Some(option) => {
                    self.peer
                        .call(
                            "session/set_config_option",
                            json!({"sessionId": session, "configId": option["id"], "value": id}),
                        )
                        .await?
                }
                None => {
                    self.peer
                        .call(
                            &format!("session/set_{what}"),
                            json!({"sessionId": session, format!("{what}Id"): id}),
                        )
                        .await?
                }
            };
            choices.current = Some(id);
        }
        choices.all.truncate(100);
        Ok(choices)
    }
}
