//! The JSON-RPC link to an agent's process: requests out, asks in, and what its loss means.

use std::{sync::Arc, time::Duration};

use agent_client_protocol::{
    Agent, Client, Lines, UntypedMessage,
    v1::{ConnectionTo, Responder, schema::CancelNotification},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    process::{ChildStdin, ChildStdout},
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{Ask, Transcript, asks, failure, lines, outgoing::Request};
use crate::{Code, Error, decide::turn::Ending};

/// Gemini takes seconds on an idle machine; a first `npx` run takes far longer.
const CALL_TIME: Duration = Duration::from_mins(3);

/// What a request needs, so that one can be under way while the connection is used.
#[derive(Clone)]
pub struct Rpc {
    pub agent: Arc<str>,
    pub transcript: Arc<Mutex<Transcript>>,
    connection: ConnectionTo<Agent>,
    closed: CancellationToken,
}

fn process_ended(agent: &str) -> Ending {
    Ending::Crashed(format!("The process of {agent} ended."))
}

impl Rpc {
    /// The link lasts as long as the task that is returned with it.
    pub async fn connect(
        agent: &str,
        stdin: ChildStdin,
        stdout: ChildStdout,
        ask_sender: mpsc::Sender<Ask>,
    ) -> Result<(Self, AbortOnDropHandle<()>), Ending> {
        let transcript = Arc::<Mutex<Transcript>>::default();
        let closed = CancellationToken::new();
        let writing = lines::Writing::default();
        let sink = lines::sink(stdin, writing.clone());
        let transport = Lines::new(sink, lines::stream(stdout, transcript.clone(), writing));
        let memory = Arc::new(Semaphore::new(asks::MEMORY));
        let (connection_sender, connection) = oneshot::channel();
        let transcript_for_asks = transcript.clone();
        let on_exit = closed.clone().drop_guard();
        let driver = async move {
            let _on_exit = on_exit;
            let on_request = async move |request: UntypedMessage,
                                         responder: Responder<Value>,
                                         _: ConnectionTo<Agent>| {
                // Never awaits: that would stop the whole connection. An ask that is dropped
                // answers as cancelled.
                if let Some(ask) = asks::read(request, responder, &transcript_for_asks, &memory) {
                    ask_sender.try_send(ask).ok();
                }
                Ok(())
            };
            let client = Client
                .v1()
                .on_receive_request(on_request, agent_client_protocol::on_receive_request!());
            let serve = async |connection: ConnectionTo<Agent>| {
                connection_sender.send(connection.clone()).ok();
                connection.incoming_closed().await;
                Ok(())
            };
            if let Err(error) = client.connect_with(transport, serve).await {
                tracing::debug!(%error, "the ACP connection ended");
            }
        };
        let driver = AbortOnDropHandle::new(tokio::spawn(driver.in_current_span()));
        let connection = connection.await.map_err(|_| process_ended(agent))?;
        Ok((Self { agent: agent.into(), transcript, connection, closed }, driver))
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    /// Waits for the reply for as long as the link lasts.
    pub async fn request<R: Request>(&self, request: R) -> Result<Value, Ending> {
        let message = UntypedMessage::new(R::METHOD, request)
            .map_err(|error| Ending::Failed(Error::internal(error)))?;
        let reply = tokio::select! {
            biased;
            reply = self.connection.send_request(message).block_task() => reply,
            () = self.closed.cancelled() => return Err(self.lost()),
        };
        reply.map_err(|error| {
            let is_gone = agent_client_protocol::is_incoming_transport_closed(&error)
                || agent_client_protocol::is_connection_terminated(&error);
            if is_gone { self.lost() } else { failure::of_error(&self.agent, &json!(error)) }
        })
    }

    /// A request that no model works on, so that a late reply counts as a crash.
    pub async fn call<R: Request>(&self, request: R) -> Result<Value, Ending> {
        let Ok(reply) = timeout(CALL_TIME, self.request(request)).await else {
            let how = format!("{} did not answer `{}` within 3 minutes.", self.agent, R::METHOD);
            return Err(Ending::Crashed(how));
        };
        reply
    }

    pub fn cancel(&self, session: &str) {
        self.connection.send_notification(CancelNotification::new(session.to_owned())).ok();
    }

    fn lost(&self) -> Ending {
        if !self.transcript.lock().oversized_line {
            return process_ended(&self.agent);
        }
        let message =
            format!("{} wrote a line over the limit of 16 MiB, so it was ended.", self.agent);
        let fix = "Ask for less at once, then type `!retry`.";
        Ending::Failed(Error::new(Code::TooLarge, message, fix))
    }
}
