//! An agent's requests for a person's decision: permissions and elicitations.

use std::sync::Arc;

use agent_client_protocol::{UntypedMessage, v1::Responder};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    Transcript, bounded,
    form::Form,
    lines, list,
    outgoing::{FormReply, PermissionOutcome, Reply},
    permission,
};
use crate::{decide::permission::Request, model::Decision, render::card};

/// The bytes that an agent's open requests may take together.
pub(super) const MEMORY: usize = 64 << 20;

/// A request that waits for its answer. One that is dropped is answered as cancelled.
pub struct Ask {
    pub question: Question,
    params: Value,
    transcript: Arc<Mutex<Transcript>>,
    /// In a mutex only to be `Sync`.
    responder: Mutex<Option<Responder<Value>>>,
    _memory: OwnedSemaphorePermit,
}

pub enum Question {
    /// With the name of the context tool that it claims to be, where only its title says so.
    Permission(Box<Request>, Option<String>),
    Elicitation(Form),
}

pub(super) fn read(
    request: UntypedMessage,
    responder: Responder<Value>,
    transcript: &Arc<Mutex<Transcript>>,
    memory: &Arc<Semaphore>,
) -> Option<Ask> {
    let params = request.params;
    let bytes = u32::try_from(bounded::bytes_of(&params)).unwrap_or(u32::MAX);
    let memory = memory.clone().try_acquire_many_owned(bytes);
    let (Ok(memory), false) = (memory, request.method == lines::OVERSIZED) else {
        let why = "too_large: a request has at most 100,000 values, and the open ones 64 MiB.";
        responder.respond_with_error(agent_client_protocol::Error::invalid_params().data(why)).ok();
        return None;
    };
    let question = match request.method.as_str() {
        "session/request_permission" => {
            let mut transcript = transcript.lock();
            transcript.log_call(&params["toolCall"], true);
            let calls = &mut transcript.calls;
            let earlier = calls.find(&params["toolCall"]["toolCallId"]).unwrap_or(&Value::Null);
            let (request, claimed) = permission::read(&params, earlier);
            calls.asked(&params["toolCall"], Some("not run: it had no approval yet"));
            Question::Permission(Box::new(request), claimed)
        }
        "elicitation/create" => match Form::read(&params) {
            Some(form) => Question::Elicitation(form),
            None => {
                responder.respond(json!(FormReply::Decline)).ok();
                return None;
            }
        },
        _ => {
            responder.respond_with_error(agent_client_protocol::Error::method_not_found()).ok();
            return None;
        }
    };
    Some(Ask {
        question,
        params,
        transcript: transcript.clone(),
        responder: Mutex::new(Some(responder)),
        _memory: memory,
    })
}

impl Ask {
    /// Returns the request again if it is a form with a further question.
    pub fn answer(mut self, decision: &Decision) -> Option<Self> {
        let reply = match (&mut self.question, decision) {
            (_, Decision::Withdrawn) => return None,
            (Question::Permission(request, _), _) => {
                let is_approved = matches!(decision, Decision::Approved | Decision::ApprovedAlways);
                let mut transcript = self.transcript.lock();
                if is_approved {
                    transcript.calls.asked(&self.params["toolCall"], None);
                } else {
                    let held = Some("not run: it was rejected");
                    transcript.calls.asked(&self.params["toolCall"], held);
                    transcript.rejected(card::gist(request), decision);
                }
                Reply::Permission { outcome: selection(&self.params, is_approved) }
            }
            (Question::Elicitation(form), Decision::Answered(answer)) => match form.fill(answer) {
                Some(reply) => Reply::Form(reply),
                None => return Some(self),
            },
            (Question::Elicitation(_), _) => {
                self.transcript.lock().rejected("ask a question".into(), decision);
                Reply::Form(FormReply::Decline)
            }
        };
        self.respond(reply);
        None
    }

    fn respond(&self, reply: Reply) {
        if let Some(responder) = self.responder.lock().take() {
            responder.respond(json!(reply)).ok();
        }
    }
}

/// By kind, never by id or position. `always` is kept by the daemon, for this request alone.
fn selection(params: &Value, is_approved: bool) -> PermissionOutcome {
    let kinds =
        if is_approved { ["allow_once", "allow_always"] } else { ["reject_once", "reject_always"] };
    for kind in kinds {
        if let Some(option) = list(&params["options"]).find(|option| option["kind"] == kind) {
            return PermissionOutcome::Selected { option_id: option["optionId"].clone() };
        }
    }
    PermissionOutcome::Cancelled
}

impl Drop for Ask {
    fn drop(&mut self) {
        self.respond(match self.question {
            Question::Permission(..) => Reply::Permission { outcome: PermissionOutcome::Cancelled },
            Question::Elicitation(_) => Reply::Form(FormReply::Cancel),
        });
    }
}
