//! The agent's side of ACP, for agents that are written in Rust. They are real child processes, and
//! reach their tools through the context socket like any other, so the runtime has no second path
//! for them.

mod attached_file;
pub mod dispatch;
pub mod run;
mod session;
mod turn;

use std::{io, sync::Arc};

use agent_client_protocol::{
    Agent, ByteStreams, Client, UntypedMessage,
    v1::{ConnectionTo, Responder},
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::{
    compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt},
    sync::CancellationToken,
    task::AbortOnDropHandle,
};

use self::session::Session;
pub use self::{attached_file::AttachedFile, turn::Turn};

type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Played = Result<String, Failure>;
pub type Play = Arc<dyn Fn(Turn) -> BoxFuture<'static, Played> + Send + Sync>;

/// The items of a JSON list. Anything else has none.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Speaks ACP on standard input and output, for one session at a time, until the input ends.
pub fn serve(play: Play) -> io::Result<()> {
    let cancel = Arc::new(Mutex::new(CancellationToken::new()));
    let current = cancel.clone();
    let mut session = None;
    let on_request = async move |request: UntypedMessage,
                                 responder: Responder<Value>,
                                 client: ConnectionTo<Client>| {
        let params = request.params;
        match (request.method.as_str(), &session) {
            ("initialize", _) => responder.respond(json!({
                "protocolVersion": 1,
                "agentCapabilities": {"loadSession": true},
                "_meta": {"dev.taskloom": true},
            })),
            // It keeps nothing between turns, so any session loads.
            ("session/new" | "session/load", _) => {
                let id = match params["sessionId"].as_str() {
                    Some(id) => id.to_owned(),
                    None => uuid::Uuid::new_v4().to_string(),
                };
                session = Some(Session::open(&id, &params, client));
                responder.respond(json!({"sessionId": id}))
            }
            ("session/prompt", Some(session)) => {
                let cancelled = CancellationToken::new();
                *current.lock() = cancelled.clone();
                let turn = Turn::new(session.clone(), &params);
                tokio::spawn(answer(play(turn.clone()), turn, cancelled, responder));
                Ok(())
            }
            _ => responder.respond_with_error(agent_client_protocol::Error::method_not_found()),
        }
    };
    let on_notification = async move |notification: UntypedMessage, _: ConnectionTo<Client>| {
        if notification.method == "session/cancel" {
            cancel.lock().cancel();
        }
        Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        Agent
            .v1()
            .on_receive_request(on_request, agent_client_protocol::on_receive_request!())
            .on_receive_notification(
                on_notification,
                agent_client_protocol::on_receive_notification!(),
            )
            .connect_to(ByteStreams::new(
                tokio::io::stdout().compat_write(),
                tokio::io::stdin().compat(),
            ))
            .await
    });
    runtime.shutdown_background();
    served.map_err(io::Error::other)
}

async fn answer(
    playing: BoxFuture<'static, Played>,
    turn: Turn,
    cancelled: CancellationToken,
    responder: Responder<Value>,
) {
    // In a task of its own, so that a panic is an error of the turn.
    let playing = AbortOnDropHandle::new(tokio::spawn(playing));
    let Some(ended) = cancelled.run_until_cancelled(playing).await else {
        responder.respond(json!({"stopReason": "cancelled"})).ok();
        return;
    };
    match ended.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(text) => {
            turn.update(json!({
                "sessionUpdate": "agent_message_chunk",
                "content": {"type": "text", "text": text},
            }));
            responder.respond(json!({"stopReason": "end_turn"})).ok();
        }
        Err(error) => {
            let error = agent_client_protocol::Error::new(-32603, error.to_string());
            responder.respond_with_error(error).ok();
        }
    }
}
