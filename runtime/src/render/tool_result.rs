//! What the tools that act return to a model.

use serde_json::{Value, json};
use taskloom_context_mcp::actions::Notify;

use crate::{Error, decide::capacity::queue, model::*};

/// The ids of the message's outbox rows.
pub fn sent(posts: &[PostId]) -> Value {
    json!({"posts": posts})
}

pub fn asked() -> Value {
    let delivery = "End your turn now. The answer, or word that none came, will be your next turn.";
    json!({"status": "asked", "delivery": delivery})
}

// start_task_threads

pub fn task_started(task: &Task, note: Option<String>) -> Value {
    let agent = task.assignee.name();
    let mut entry = json!({"agent": agent, "status": start_status(task), "task_id": task.id});
    if let Some(note) = note {
        entry["note"] = note.into();
    }
    entry
}

pub(super) fn start_status(task: &Task) -> &'static str {
    match task.assignee {
        Assignee::Wanted(_) => "queued",
        Assignee::Agent(_) | Assignee::Peer(_) => "started",
    }
}

/// `live` names those who could take it, where nobody was found.
pub fn task_refused(agent: &str, refusal: &Error, live: Option<Vec<String>>) -> Value {
    let mut entry = json!({
        "agent": agent,
        "status": "refused",
        "reason": refusal.code,
        "message": format!("{} {}", refusal.message, refusal.fix),
    });
    if let Some(live) = live {
        entry["live"] = live.into();
    }
    entry
}

pub fn tasks(entries: Vec<Value>, notify: Notify, any_started: bool) -> Value {
    let delivery = match notify {
        _ if !any_started => "No task was started, so no result will come.",
        Notify::Caller => "End your turn now. Each result will come to you as a new turn.",
        Notify::All => {
            "End your turn now. The results will come to you as one new turn, when all have ended."
        }
        Notify::None => "You will not be told the results. Go on with your turn.",
    };
    json!({"results": entries, "notify": notify, "delivery": delivery})
}

// complete_task

/// What becomes of a call of `complete_task`.
pub enum Completed {
    Recorded,
    AlreadyRecorded,
    NotBegun,
    OpenTasks,
    HandedOff,
    VerdictNeeded,
}

pub fn completed(completed: Completed) -> Value {
    match completed {
        Completed::Recorded => json!({"status": "recorded"}),
        Completed::AlreadyRecorded => json!({"status": "already_recorded"}),
        Completed::NotBegun => refused(
            "task_not_found",
            "The next task of this thread has not reached you yet. End your turn.",
        ),
        Completed::OpenTasks => refused(
            "open_tasks",
            "Tasks or a landing of your own are still awaited. End your turn: their results come \
             as a new one.",
        ),
        Completed::HandedOff => {
            refused("handed_off", "You have handed this task on. End your turn.")
        }
        Completed::VerdictNeeded => refused(
            "verdict_needed",
            "This task needs a verdict. Call again with `pass` or `changes_requested`, or with the \
             status `failed` if you could not judge it.",
        ),
    }
}

fn refused(reason: &str, message: &str) -> Value {
    json!({"status": "refused", "reason": reason, "message": message})
}

// handoff

pub fn handed_off(to: &str, needs_approval: bool) -> Value {
    let mut delivery = format!("End your turn now. {to} then takes over");
    if needs_approval {
        delivery += " once a person approves; if not, you get a new turn";
    }
    json!({"status": "handed_off", "delivery": delivery + "."})
}

pub fn handoff_refused(refusal: &Error) -> Value {
    let delivery = format!("{} {} The thread stays with you.", refusal.message, refusal.fix);
    json!({"status": "refused", "reason": refusal.code, "delivery": delivery})
}

pub fn handoff_lacks_approver() -> Value {
    let delivery =
        "A handoff needs an approval, and no approver is in this room. The thread stays with you.";
    json!({"status": "refused", "reason": "no_approver", "delivery": delivery})
}

// land and cancel_landing

pub fn landing_started(id: &LandingId) -> Value {
    let delivery = "End your turn now. It has not landed yet: the outcome will come to you as a new \
                    turn. Edits that you make until then are no part of it.";
    json!({"status": "started", "landing_id": id, "delivery": delivery})
}

pub fn landing_refused(refusal: &Error) -> Value {
    refused(&refusal.code.to_string(), &format!("{} {}", refusal.message, refusal.fix))
}

pub fn landing_cancelled(landing: &Landing) -> Value {
    if landing.outcome().is_some() {
        return json!({"status": "cancelled", "landing_id": landing.id});
    }
    let delivery = "An earlier push may have got through, so the branch is looked at first. End \
                    your turn: the outcome will come to you as a new one.";
    json!({"status": "cancelling", "landing_id": landing.id, "delivery": delivery})
}

// claim_capacity and release_capacity

/// `claims` are all that are open on its resource.
pub fn claim(claim: &Claim, claims: &[Claim], now: Time) -> Value {
    let mut result = json!({"claim_id": claim.id, "status": claim.state});
    match claim.state {
        ClaimState::Booked => {
            let start = claim.since;
            result["delivery"] =
                format!("End your turn. The grant will be a new turn at {start}.").into();
        }
        ClaimState::Queued => {
            let ahead = queue(claims, now).iter().position(|it| it.id == claim.id);
            result["position"] = ahead.map(|ahead| ahead + 1).into();
            result["holders"] = claims.iter().filter(|it| it.has_slot()).map(holder).collect();
            result["delivery"] =
                "End your turn now. The grant will come to you as a new turn.".into();
        }
        ClaimState::Offered | ClaimState::Granted | ClaimState::Ended => {
            result["until"] = json!(claim.until.map(Time::timestamp));
            result["yield_requested"] = claim.asked_to_yield.into();
        }
    }
    result
}

fn holder(claim: &Claim) -> Value {
    let until = claim.until.map(Time::timestamp);
    json!({"holder": claim.owner(), "reason": claim.reason, "until": until})
}

pub fn released() -> Value {
    json!({"status": "released"})
}

pub fn planned(start: Time) -> Value {
    json!({"starts_at": start.timestamp()})
}

// report_progress

pub fn recorded() -> Value {
    json!({"status": "recorded"})
}
