//! Opens or loads a session, with its MCP servers, model and mode.

use std::path::Path;

use agent_client_protocol::v1::schema::{EnvVariable, HttpHeader, McpServer, McpServerHttp, McpServerStdio};
use serde_json::{Value, json};
use taskloom_context_mcp::{ContextSocket, SERVER_NAME, SOCKET_VARIABLE, TOKEN_VARIABLE};

use super::{Connection, transcript::list};
use crate::{Code, Error, config::Agent, decide::turn::Ending, model::Choices, render::one_line};

/// The session that an actor needs.
pub struct Wanted<'a> {
    pub settings: &'a Agent,
    pub helper: &'a [String],
    pub socket: &'a ContextSocket,
    pub cwd: &'a Path,
    /// The one to load, if the agent can.
    pub earlier: Option<&'a str>,
    pub model: Option<&'a str>,
    pub mode: Option<&'a str>,
}

fn stdio(name: &str, words: &[String], env: Vec<(String, String)>) -> McpServer {
    let (program, arguments) = words.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
    let env = env.into_iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
    // ACP asks for an absolute path.
    let program = which::which(program).unwrap_or_else(|_| program.into());
    McpServer::Stdio(McpServerStdio::new(name, program).args(arguments.to_vec()).env(env))
}

impl Connection {
    /// Returns the session's id, which is a new one if the earlier session can't be loaded.
    pub async fn open_session(&mut self, wanted: &Wanted<'_>) -> Result<String, Ending> {
        let mut params = json!({"cwd": wanted.cwd.to_string_lossy(), "mcpServers": self.servers(wanted)?});
        let mut loaded = None;
        if let Some(earlier) = wanted.earlier.filter(|_| self.hello["agentCapabilities"]["loadSession"] == true) {
            let mut params = params.clone();
            params["sessionId"] = earlier.into();
            match self.call_logged_in("session/load", params).await {
                Ok(reply) => loaded = Some((earlier.to_owned(), reply)),
                Err(Ending::Failed(error)) if error.code == Code::AgentError => {
                    tracing::info!("the session can't be loaded; starting a new one")
                }
                Err(ending) => return Err(ending),
            }
        }
        let (id, reply) = match loaded {
            Some(loaded) => loaded,
            None => {
                let reply = self.call_logged_in("session/new", params.take()).await?;
                let no_id = || Ending::Crashed(format!("{} opened a session with no id.", self.peer.agent));
                (reply["sessionId"].as_str().filter(|id| id.len() < 1024).ok_or_else(no_id)?.to_owned(), reply)
            }
        };
        let default_mode = wanted.settings.preset.and_then(|preset| preset.known().mode);
        let models = self.choose(&id, &reply, "model", wanted.model).await?;
        let modes = self.choose(&id, &reply, "mode", wanted.mode.or(default_mode)).await?;
        let mut transcript = self.transcript();
        (transcript.offers.models, transcript.offers.modes) = (models, modes);
        Ok(id)
    }

    /// Codex takes a key from the environment only when it is told to.
    async fn call_logged_in(&mut self, method: &str, params: Value) -> Result<Value, Ending> {
        match (self.peer.call(method, params.clone()).await, self.key_login) {
            (Err(Ending::Blocked(error)), Some(login)) if error.code == Code::AgentAuthRequired => {
                self.peer.call("authenticate", json!({"methodId": login})).await.map_err(|_| Ending::Blocked(error))?;
                self.peer.call(method, params).await
            }
            (reply, _) => reply,
        }
    }

    fn servers(&self, wanted: &Wanted<'_>) -> Result<Vec<McpServer>, Ending> {
        let socket =
            [(SOCKET_VARIABLE, &*wanted.socket.path().to_string_lossy()), (TOKEN_VARIABLE, wanted.socket.token())]
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut servers = vec![stdio(SERVER_NAME, &[wanted.helper, &["bridge".to_owned()]].concat(), socket.into())];
        // A catch-up may only read the room.
        for (name, server) in wanted.settings.mcp_servers.iter().filter(|_| !wanted.socket.binding().role.reads_only) {
            let unusable = |why: String| {
                let message = format!("The MCP server {name} of {} can't be used: {why}.", self.peer.agent);
                Ending::Blocked(Error::new(
                    Code::InvalidConfig,
                    message,
                    "Correct `mcp_servers`, or the daemon's environment.",
                ))
            };
            let passed = server.pass_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
            servers.push(match (&server.command, &server.url) {
                (Some(words), _) => stdio(name, words, passed.chain(server.env.clone()).collect()),
                (_, Some(url)) if self.hello["agentCapabilities"]["mcpCapabilities"]["http"] == true => {
                    let token = server
                        .token_env
                        .as_ref()
                        .map(|name| std::env::var(name).map_err(|_| unusable(format!("{name} is not set"))));
                    let header = token
                        .transpose()?
                        .map(|token| HttpHeader::new("Authorization", format!("Bearer {}", token.trim())));
                    McpServer::Http(McpServerHttp::new(name, url).headers(header.into_iter().collect()))
                }
                _ => return Err(unusable("its program takes no servers on HTTP".into())),
            });
        }
        Ok(servers)
    }

    /// Sets the `model` or `mode`, which an agent offers as a config option, or in the older way of its own.
    async fn choose(&self, session: &str, reply: &Value, what: &str, wanted: Option<&str>) -> Result<Choices, Ending> {
        let title = if what == "mode" { "Mode" } else { "Model" };
        let (own, id_key) = (&reply[format!("{what}s")], if what == "mode" { "id" } else { "modelId" });
        let option = list(&reply["configOptions"])
            .find(|option| option["category"] == what)
            .filter(|_| what != "mode" || own.is_null());
        let (entries, id_key, current): (Vec<_>, _, _) = match option {
            Some(option) => (
                list(&option["options"]).flat_map(|it| list(&it["options"]).chain([it])).collect(),
                "value",
                &option["currentValue"],
            ),
            None => (list(&own[format!("available{title}s")]).collect(), id_key, &own[format!("current{title}Id")]),
        };
        let entry = |it: &Value| {
            Some((it[id_key].as_str().filter(|id| id.len() < 200)?.to_owned(), one_line(it["name"].as_str()?, 60)))
        };
        let mut choices = Choices {
            current: current.as_str().map(|id| one_line(id, 200)),
            all: entries.into_iter().filter_map(entry).collect(),
        };
        if let Some(wanted) = wanted {
            let Some(id) = choices.find(wanted).map(str::to_owned) else {
                let offered: Vec<_> = choices.all.iter().take(30).map(|(id, _)| id.as_str()).collect();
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
                        .call(&format!("session/set_{what}"), json!({"sessionId": session, format!("{what}Id"): id}))
                        .await?
                }
            };
            choices.current = Some(id);
        }
        choices.all.truncate(100);
        Ok(choices)
    }
}
