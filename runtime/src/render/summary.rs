//! The summaries of the tasks that the daemon ends, in place of an assignee's own.

use crate::{
    decide::peer::Objection,
    model::{Outcome, Reason},
};

pub fn agent_removed(agent: &str) -> Outcome {
    Outcome::failed(Reason::AgentError, format!("{agent} is not in the config any more."))
}

pub fn peer_left(peer: &str) -> Outcome {
    let summary = format!("{peer} has left the room or the config, and gave no result.");
    Outcome::failed(Reason::NotAccepted, summary)
}

/// How a peer's task ends that is not started.
pub fn objection(objection: Objection) -> Outcome {
    let not_accepted = |why: &str| Outcome::failed(Reason::NotAccepted, why);
    match objection {
        Objection::NotAccepted(error) => not_accepted(&error.message),
        Objection::NoRequester => not_accepted(
            "The task names no requester, and this agent works for certain people alone.",
        ),
        Objection::Stopped => Outcome::cancelled(Reason::HumanStopped),
        Objection::TooDeep => {
            not_accepted("The task is nested deeper than `max_task_depth` allows here.")
        }
        Objection::NoPrompt => {
            not_accepted("The prompt is over the size limit, or its file is gone.")
        }
        Objection::TooOld => {
            Outcome::failed(Reason::Deadline, "The task is older than `max_backlog_age`.")
        }
    }
}

/// How an actor that vanished is said to have crashed.
pub const ACTOR_LOST: &str = "The actor failed inside taskloom.";
