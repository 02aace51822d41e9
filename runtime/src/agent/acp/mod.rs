//! The ACP client. No other module knows ACP's messages.
//!
//! An agent's output is untrusted. Lines are read within a limit, and one that is not JSON-RPC is
//! skipped. Updates never reach the connection's queues, which have no bound: they go straight into
//! the [`Transcript`], which has. Requests do, but few are read while the agent does not read.

mod answer;
mod asks;
mod bounded;
mod call_log;
mod calls;
mod choices;
mod failure;
mod form;
mod lines;
mod options;
mod outgoing;
mod permission;
mod rpc;
mod servers;
mod session;
mod transcript;
mod usage;

use std::{collections::BTreeMap, ffi::OsString, future::Future, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::{
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use self::rpc::Rpc;
pub use self::{
    asks::{Ask, Question},
    call_log::CallLog,
    outgoing::Block,
    session::{Loading, Wanted},
    transcript::Transcript,
};
use crate::{
    Code, Error,
    config::{McpServer, Preset},
    decide::turn::Ending,
    model::Tokens,
};

const STEER_TIME: Duration = Duration::from_secs(30);
const OPEN_ASKS: usize = 64;

pub struct Connection {
    rpc: Rpc,
    asks: mpsc::Receiver<Ask>,
    /// The agent's reply to `initialize`.
    hello: Value,
    /// The known agent that it is, if it is one.
    preset: Option<Preset>,
    key_login: Option<&'static str>,
    /// Those of the config, as this process reaches them.
    servers: BTreeMap<String, McpServer>,
    _driver: AbortOnDropHandle<()>,
}

pub fn tools_unreachable(agent: &str) -> Error {
    let message = format!("{agent} has not connected to its chat and task tools.");
    let fix = "Check that its program may start MCP servers in its working folder: \
               `taskloom doctor` tries that.";
    Error::new(Code::ToolsUnreachable, message, fix)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// How a turn ended, by the reply to its prompt.
fn ending_of_turn(rpc: &Rpc, reply: &Value) -> Ending {
    if let Some(failure) = failure::in_reply(&rpc.agent, reply) {
        return failure;
    }
    let failed = |message: String, fix| Ending::Failed(Error::new(Code::AgentError, message, fix));
    let stop_reason = reply["stopReason"].as_str();
    let says_cancelled = stop_reason == Some("cancelled");
    let rejection = rpc.transcript.lock().ended_at(says_cancelled);
    match (stop_reason, rejection) {
        (Some("max_tokens" | "max_turn_requests"), _) => Ending::Limit,
        (Some("refusal"), _) => {
            failed(format!("The model of {} refused.", rpc.agent), "Ask in another way.")
        }
        (_, Some(rejection)) => Ending::Rejected(rejection),
        // The reply to a turn that the daemon cancels is not read for its ending.
        (Some("cancelled"), None) => {
            failed(format!("{} broke off its turn.", rpc.agent), "Type `!retry`.")
        }
        _ => Ending::Finished,
    }
}

impl Connection {
    pub async fn open(
        agent: &str,
        preset: Option<Preset>,
        env: &BTreeMap<OsString, OsString>,
        servers: BTreeMap<String, McpServer>,
        stdin: ChildStdin,
        stdout: ChildStdout,
    ) -> Result<Self, Ending> {
        let (ask_sender, asks) = mpsc::channel(OPEN_ASKS);
        let (rpc, driver) = Rpc::connect(agent, stdin, stdout, ask_sender).await?;
        let hello = rpc.call(outgoing::initialize(preset)).await?;
        let version = &hello["protocolVersion"];
        if *version != 1 {
            let message =
                format!("{agent} speaks version {version} of ACP, and taskloom speaks 1.");
            let fix = "Use a version of its program that speaks 1.";
            return Err(Ending::Failed(Error::new(Code::AgentError, message, fix)));
        }
        let key_login = session::key_login(&hello, env);
        Ok(Self { rpc, asks, hello, preset, key_login, servers, _driver: driver })
    }

    pub fn transcript(&self) -> MutexGuard<'_, Transcript> {
        self.rpc.transcript.lock()
    }

    /// For a task that follows the transcript, in a turn or between turns.
    pub fn shared_transcript(&self) -> Arc<Mutex<Transcript>> {
        self.rpc.transcript.clone()
    }

    pub fn is_open(&self) -> bool {
        self.rpc.is_open()
    }

    pub fn takes_images(&self) -> bool {
        self.hello["agentCapabilities"]["promptCapabilities"]["image"] == true
    }

    /// Gemini asks before it follows a link, drops one with an escape in it, and drops an image
    /// beside one.
    pub fn follows_links(&self) -> bool {
        self.preset != Some(Preset::Gemini)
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
    ) -> impl Future<Output = (Ending, Option<Tokens>)> + use<> {
        while self.asks.try_recv().is_ok() {}
        self.transcript().begin(session);
        let rpc = self.rpc.clone();
        let preset = self.preset;
        let request = outgoing::prompt(session, prompt, facts);
        async move {
            let reply = match rpc.request(request).await {
                Ok(reply) => reply,
                Err(ending) => return (ending, None),
            };
            let tokens = usage::tokens(&reply["usage"], preset);
            (ending_of_turn(&rpc, &reply), tokens)
        }
    }

    /// Whether the running turn took the prompt.
    pub fn steer(&self, session: &str, prompt: &[Block]) -> impl Future<Output = bool> + use<> {
        let rpc = self.rpc.clone();
        let request = outgoing::steer(session, prompt);
        async move {
            match timeout(STEER_TIME, rpc.request(request)).await {
                Ok(Ok(reply)) => reply["outcome"] == "injected",
                _ => false,
            }
        }
    }

    pub fn cancel(&self, session: &str) {
        self.rpc.cancel(session);
    }

    /// The agent's next request for a person's decision.
    pub async fn next_ask(&mut self) -> Ask {
        match self.asks.recv().await {
            Some(ask) => ask,
            None => std::future::pending().await,
        }
    }
}
