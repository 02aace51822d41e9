//! What a turn has done through its tools, a line each, for the prompt that resumes it.

use taskloom_transports::RoomId;

use super::{one_line, tool_result::start_status};
use crate::model::{Claim, LandingId, Task, TaskId};

/// Enough of a text for its author to know it again.
const QUOTED_BYTES: usize = 100;

pub fn sent(room: &RoomId, text: &str) -> String {
    format!("send_message to {room}: {}", one_line(text, QUOTED_BYTES))
}

pub fn told(recipients: &[String], text: &str) -> String {
    format!("tell to {}: {}", recipients.join(", "), one_line(text, QUOTED_BYTES))
}

pub fn asked(question: &str) -> String {
    format!("ask: {}", one_line(question, QUOTED_BYTES))
}

pub fn started(task: &Task) -> String {
    let assignee = task.assignee.name();
    format!("start_task_threads: {} for {assignee} is {}", task.id, start_status(task))
}

pub fn completed() -> String {
    "complete_task: your summary is recorded".into()
}

pub fn cancelled(task: &TaskId) -> String {
    format!("cancel_task: {task}")
}

pub fn handed_off(to: &str) -> String {
    format!("handoff to {to}")
}

pub fn claimed(claim: &Claim) -> String {
    format!("claim_capacity: {} on {}", claim.id, claim.resource)
}

pub fn claim_lost(claim: &Claim) -> String {
    format!("{} has ended: claim {} again before you use it", claim.id, claim.resource)
}

pub fn landing_started(landing: &LandingId) -> String {
    format!("land: {landing} is started")
}

pub fn landing_cancelled(landing: &LandingId) -> String {
    format!("cancel_landing: {landing}")
}
