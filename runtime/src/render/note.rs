//! The daemon's short words to a model: notes in its inbox, and where a message stands.

use taskloom_transports::EventId;

use super::{journal::how_closed, prompt::description};
use crate::{
    config::Config,
    model::{ClaimId, Decision, Room, TaskId},
};

pub const NO_ANSWER: &str =
    "No answer to your question came in time. Go on as you think best, or say what you need.";
pub const IN_ANSWER: &str = "in answer to your question";

pub fn in_reply_to(event: &EventId) -> String {
    format!("in reply to the message {event}")
}

pub fn in_task_thread(task: &TaskId) -> String {
    format!("in the thread of your task {task}")
}

/// An answer that gives an option's number.
pub fn numbered_answer(text: &str, option: &str) -> String {
    format!("{} (that is: {option})", text.trim())
}

pub fn handoff_rejected(decision: &Decision) -> String {
    format!("Your handoff was {}, so the thread stays with you.", how_closed(decision))
}

pub fn result_forgotten(task: &TaskId) -> String {
    format!("The task {task} ended so long ago that its result is forgotten.")
}

pub fn claim_ended(claim: &ClaimId) -> String {
    format!("Your claim {claim} has ended. Claim again if you still need the resource.")
}

/// Another agent of the room, as a line of a list.
pub fn colleague(config: &Config, room: &Room, name: &str) -> String {
    let mut line = format!("- {name}");
    let roles = config.roles_of(name).join(", ");
    if !roles.is_empty() {
        line.push_str(&format!(" (roles: {roles})"));
    }
    if let Some(description) = description(config, room, name) {
        line.push_str(&format!(": {description}"));
    }
    line
}
