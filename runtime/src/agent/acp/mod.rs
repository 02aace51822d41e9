//! The ACP client. No other module knows ACP's messages.
//!
//! An agent's output is untrusted. Lines are read within a limit, and one that is not JSON-RPC is
//! skipped. Updates never reach the connection's queues, which have no bound: they go straight into
//! the [`Transcript`], which has.

mod answer;
mod asks;
mod calls;
mod failure;
mod form;
mod lines;
mod permission;
mod session;
mod transcript;

use std::{collections::BTreeMap, ffi::OsString, future::Future, sync::Arc, time::Duration};

use agent_client_protocol::{
    Agent, Client, Lines, UntypedMessage,
    v1::{ConnectionTo, Responder},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::{
    process::{ChildStdin, ChildStdout},
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use self::{
    asks::{Ask, Question},
    session::{Loading, Wanted},
    transcript::Transcript,
};
use crate::{Code, Error, config::Preset, decide::turn::Ending};

/// Gemini takes seconds on an idle machine; a first `npx` run takes far longer.
const CALL_TIME: Duration = Duration::from_mins(3);
const STEER_TIME: Duration = Duration::from_secs(30);
const OPEN_ASKS: usize = 64;

/// A part of a prompt.
#[derive(Clone, Debug)]
pub enum Block {
    Text(String),
    Link {
        name: String,
        uri: String,
        mime: String,
    },
    Image {
        mime: String,
        base64: String,
    },
    /// A file's text or bytes, for an agent that can't follow a link.
    EmbeddedText {
        uri: String,
        text: String,
    },
    EmbeddedBytes {
        uri: String,
        mime: String,
        base64: String,
    },
}

pub struct Connection {
    peer: Peer,
    asks: mpsc::Receiver<Ask>,
    /// The agent's reply to `initialize`.
    hello: Value,
    /// The known agent that it is, if it is one.
    known: Option<Preset>,
    key_login: Option<&'static str>,
    _driver: AbortOnDropHandle<()>,
}

/// What a request needs, so that one can be under way while the connection is used.
#[derive(Clone)]
struct Peer {
    agent: Arc<str>,
    connection: ConnectionTo<Agent>,
    transcript: Arc<Mutex<Transcript>>,
    closed: tokio_util::sync::CancellationToken,
}

pub fn tools_unreachable(agent: &str) -> Error {
    let fix = "Check that its program may start MCP servers in its working folder: `taskloom doctor` tries that.";
    Error::new(
        Code::ToolsUnreachable,
        format!("{agent} has not connected to its chat and task tools."),
        fix,
    )
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn blocks(blocks: &[Block]) -> Value {
    let block = |block: &Block| match block {
        Block::Text(text) => json!({"type": "text", "text": text}),
        Block::Link { name, uri, mime } => {
            json!({"type": "resource_link", "name": name, "uri": uri, "mimeType": mime})
        }
        Block::Image { mime, base64 } => json!({"type": "image", "mimeType": mime, "data": base64}),
        Block::EmbeddedText { uri, text } => {
            json!({"type": "resource", "resource": {"uri": uri, "text": text}})
        }
        Block::EmbeddedBytes { uri, mime, base64 } => {
            json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime, "blob": base64}})
        }
    };
    blocks.iter().map(block).collect()
}

impl Peer {
    async fn request(&self, method: &str, params: Value) -> Result<Value, Ending> {
        let request = UntypedMessage::new(method, params)
            .map_err(|error| Ending::Failed(Error::internal(error)))?;
        let reply = tokio::select! {
            biased;
            reply = self.connection.send_request(request).block_task() => reply,
            () = self.closed.cancelled() => return Err(self.lost()),
        };
        reply.map_err(|error| {
            let gone = agent_client_protocol::is_incoming_transport_closed(&error)
                || agent_client_protocol::is_connection_terminated(&error);
            if gone { self.lost() } else { failure::of_error(&self.agent, &json!(error)) }
        })
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, Ending> {
        let late = |_| {
            Err(Ending::Crashed(format!(
                "{} did not answer `{method}` within 3 minutes.",
                self.agent
            )))
        };
        tokio::time::timeout(CALL_TIME, self.request(method, params)).await.unwrap_or_else(late)
    }

    fn ending(&self, stop_reason: &Value) -> Ending {
        let failed =
            |message: String, fix| Ending::Failed(Error::new(Code::AgentError, message, fix));
        let says_cancelled = stop_reason == "cancelled";
        match (stop_reason.as_str(), self.transcript.lock().ended_at(says_cancelled)) {
            (Some("max_tokens" | "max_turn_requests"), _) => Ending::Limit,
            (Some("refusal"), _) => {
                failed(format!("The model of {} refused.", self.agent), "Ask in another way.")
            }
            (_, Some(rejection)) => Ending::Rejected(rejection),
            // The reply to a turn that the daemon cancels is not read for its ending.
            (Some("cancelled"), None) => {
                failed(format!("{} broke off its turn.", self.agent), "Type `!retry`.")
            }
            _ => Ending::Finished,
        }
    }

    fn lost(&self) -> Ending {
        match self.transcript.lock().oversized_line {
            true => {
                let message = format!(
                    "{} wrote a line over the limit of 16 MiB, so it was ended.",
                    self.agent
                );
                Ending::Failed(Error::new(
                    Code::TooLarge,
                    message,
                    "Ask for less at once, then type `!retry`.",
                ))
            }
            false => Ending::Crashed(format!("The process of {} ended.", self.agent)),
        }
    }
}

impl Connection {
    pub async fn open(
        agent: &str,
        known: Option<Preset>,
        env: &BTreeMap<OsString, OsString>,
        stdin: ChildStdin,
        stdout: ChildStdout,
    ) -> Result<Self, Ending> {
        let (transcript, closed) =
            (Arc::<Mutex<Transcript>>::default(), tokio_util::sync::CancellationToken::new());
        let transport = Lines::new(lines::sink(stdin), lines::stream(stdout, transcript.clone()));
        let ((connected, connection), (asking, asks)) =
            (oneshot::channel(), mpsc::channel(OPEN_ASKS));
        let (calls, on_exit) = (transcript.clone(), closed.clone().drop_guard());
        let driver = async move {
            let _on_exit = on_exit;
            let on_request = async move |request: UntypedMessage,
                                         responder: Responder<Value>,
                                         _: ConnectionTo<Agent>| {
                // Never awaits: that would stop the whole connection. An ask that is dropped
                // answers as cancelled.
                let ask = asks::read(request, responder, &calls);
                if let Some(ask) = ask {
                    asking.try_send(ask).ok();
                }
                Ok(())
            };
            let client = Client
                .v1()
                .on_receive_request(on_request, agent_client_protocol::on_receive_request!());
            let serve = async |connection: ConnectionTo<Agent>| {
                connected.send(connection.clone()).ok();
                connection.incoming_closed().await;
                Ok(())
            };
            if let Err(error) = client.connect_with(transport, serve).await {
                tracing::debug!(%error, "the ACP connection ended");
            }
        };
        let driver = AbortOnDropHandle::new(tokio::spawn(driver.in_current_span()));
        let connection = connection
            .await
            .map_err(|_| Ending::Crashed(format!("The process of {agent} ended.")))?;
        let peer = Peer { agent: agent.into(), connection, transcript, closed };
        let client = json!({"name": "taskloom", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": 1, "clientCapabilities": failure::capabilities(known), "clientInfo": client});
        let hello = peer.call("initialize", hello).await?;
        if hello["protocolVersion"] != 1 {
            let message = format!(
                "{agent} speaks version {} of ACP, and taskloom speaks 1.",
                hello["protocolVersion"]
            );
            return Err(Ending::Failed(Error::new(
                Code::AgentError,
                message,
                "Use a version of its program that speaks 1.",
            )));
        }
        let key_login = session::key_login(&hello, env);
        Ok(Self { peer, asks, hello, known, key_login, _driver: driver })
    }

    pub fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.peer.transcript.lock()
    }

    pub fn is_open(&self) -> bool {
        !self.peer.closed.is_cancelled()
    }

    pub fn takes_images(&self) -> bool {
        self.hello["agentCapabilities"]["promptCapabilities"]["image"] == true
    }

    /// Gemini asks before it follows a link, drops one with an escape in it, and drops an image
    /// beside one.
    pub fn follows_links(&self) -> bool {
        self.known != Some(Preset::Gemini)
    }

    pub fn can_load(&self) -> bool {
        self.hello["agentCapabilities"]["loadSession"] == true
    }

    pub fn is_steerable(&self) -> bool {
        self.hello["_meta"]["steering"]["supported"] == true
    }

    /// Whether it is one of taskloom's own, which take a turn's facts as data.
    pub fn takes_facts(&self) -> bool {
        self.hello["_meta"]["dev.taskloom"] == true
    }

    /// Starts a turn. The future gives its ending, and the tokens that it took.
    pub fn prompt(
        &mut self,
        session: &str,
        prompt: &[Block],
        facts: Option<Value>,
    ) -> impl Future<Output = (Ending, Option<u64>)> + use<> {
        while self.asks.try_recv().is_ok() {}
        self.transcript().begin(session);
        let (peer, mut params) =
            (self.peer.clone(), json!({"sessionId": session, "prompt": blocks(prompt)}));
        if let Some(facts) = facts {
            params["_meta"] = json!({"dev.taskloom": facts});
        }
        async move {
            let reply = match peer.request("session/prompt", params).await {
                Ok(reply) => reply,
                Err(ending) => return (ending, None),
            };
            let ending = failure::in_reply(&peer.agent, &reply)
                .unwrap_or_else(|| peer.ending(&reply["stopReason"]));
            (ending, reply["usage"]["totalTokens"].as_u64())
        }
    }

    /// Whether the running turn took the prompt.
    pub fn steer(&self, session: &str, prompt: &[Block]) -> impl Future<Output = bool> + use<> {
        let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
        let (peer, params) = (
            self.peer.clone(),
            json!({"sessionId": session, "prompt": blocks(prompt), "_meta": meta}),
        );
        async move {
            let reply =
                tokio::time::timeout(STEER_TIME, peer.request("_session/steering", params)).await;
            reply.is_ok_and(|reply| reply.is_ok_and(|reply| reply["outcome"] == "injected"))
        }
    }

    pub fn cancel(&self, session: &str) {
        let cancel = agent_client_protocol::v1::schema::CancelNotification::new(session.to_owned());
        self.peer.connection.send_notification(cancel).ok();
    }

    /// The agent's next request for a person's decision.
    pub async fn next_ask(&mut self) -> Ask {
        match self.asks.recv().await {
            Some(ask) => ask,
            None => std::future::pending().await,
        }
    }
}
