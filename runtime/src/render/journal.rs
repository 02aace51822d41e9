//! The rows of the journal. A summary says what happened in the daemon's words. It may name a
//! command, and quotes no message.

use std::fmt::Display;

use taskloom_transports::{Event, EventId, RoomId, UserId};

use crate::{Code, Error, decide::host::Refusal, model::*};

/// Something that has happened.
pub struct Fact {
    pub kind: String,
    /// The id of what it happened to.
    pub subject: String,
    pub summary: String,
}

fn fact(kind: impl Display, subject: impl Display, summary: impl Into<String>) -> Fact {
    Fact { kind: kind.to_string(), subject: subject.to_string(), summary: summary.into() }
}

pub fn daemon_started() -> Fact {
    fact("daemon_started", "daemon", "taskloom started")
}

pub fn daemon_draining() -> Fact {
    fact("daemon_draining", "daemon", "taskloom starts no more turns, and will stop")
}

pub fn room_joined(agent: &str, room: &RoomId) -> Fact {
    fact("room_joined", agent, format!("{agent} is in {room}"))
}

pub fn room_left(agent: &str, room: &RoomId) -> Fact {
    fact("room_left", agent, format!("{agent} was removed from {room}"))
}

pub fn undecryptable(event: &Event) -> Fact {
    fact("undecryptable", &event.id, format!("no key for an event of {}", event.sender))
}

pub fn event_skipped(event: &EventId, error: &Error) -> Fact {
    fact("event_skipped", event, format!("an event could not be handled: {}", error.message))
}

pub fn messages_missed(room: &RoomId) -> Fact {
    fact("messages_missed", room, format!("the server refuses some missed events of {room}"))
}

pub fn identity_pinned(user: &UserId, identity: &str) -> Fact {
    fact("identity_pinned", user, format!("{user} is known by the key {identity}"))
}

pub fn message_received(event: &Event, agent: &str) -> Fact {
    fact("message_received", &event.id, format!("{} wrote to {agent}", event.sender))
}

pub fn message_sent(agent: &str, first_post: Option<&PostId>) -> Fact {
    let subject = first_post.map_or("", PostId::as_str);
    fact("message_sent", subject, format!("{agent} sent a message"))
}

pub fn post_failed(post: &Post, error: &Error) -> Fact {
    let summary = format!("a message of {} could not be posted: {}", post.agent, error.message);
    fact("post_failed", &post.id, summary)
}

pub fn turn_began(agent: &str, turn: &TurnId, is_resumed: bool) -> Fact {
    let kind = if is_resumed { "turn_resumed" } else { "turn_started" };
    fact(kind, turn, format!("{agent} is working"))
}

pub fn turn_ended(agent: &str, turn: &TurnId) -> Fact {
    fact("turn_ended", turn, format!("{agent} ended its turn"))
}

/// What has kept a turn from its end.
pub enum Interruption {
    Daemon,
    Crash,
    Blocker(Code),
}

pub fn turn_interrupted(agent: &str, turn: &TurnId, by: Interruption) -> Fact {
    let cause = match by {
        Interruption::Daemon => "the daemon".to_owned(),
        Interruption::Crash => "a crash".to_owned(),
        Interruption::Blocker(code) => code.to_string(),
    };
    fact("turn_interrupted", turn, format!("{agent} was interrupted by {cause}"))
}

pub fn blocked(agent: &str, code: Code) -> Fact {
    fact("blocked", agent, format!("{agent} waits: {code}"))
}

pub fn fell_back(agent: &str, turn: &TurnId, program: &str) -> Fact {
    fact("fell_back", turn, format!("{agent} goes on in {program}"))
}

pub fn host_refused(agent: &str, host: &str, why: Refusal) -> Fact {
    fact("host_refused", host, format!("{agent} was refused {host}: {}", super::host::reason(why)))
}

/// `what` says which budget, as its notice does.
pub fn budget_exhausted(thread: &ThreadKey, what: &str) -> Fact {
    fact("budget_exhausted", thread, what)
}

pub fn task_started(task: &Task) -> Fact {
    let summary = format!("{} gave {} a task", task.caller.name(), task.assignee.name());
    fact("task_started", &task.id, summary)
}

pub fn verdict_needed(task: &Task) -> Fact {
    let summary = format!("{} is asked for its verdict", task.assignee.name());
    fact("verdict_needed", &task.id, summary)
}

pub fn task_ended(task: &Task, outcome: &Outcome) -> Fact {
    let mut summary = format!("the task of {} is {}", task.assignee.name(), task.status);
    if let Some(reason) = outcome.reason {
        summary.push_str(&format!(" ({reason})"));
    }
    fact("task_ended", &task.id, summary)
}

pub fn landing_started(landing: &Landing) -> Fact {
    let summary =
        format!("a change of {} is to land on {}", landing.author.agent, landing.target());
    fact("landing_started", &landing.id, summary)
}

/// `None` for a step that people need not know of.
pub fn landing_moved(before: &Landing, landing: &Landing) -> Option<Fact> {
    let target = landing.target();
    let (kind, summary) = match &landing.step {
        Step::Gates => {
            let commit = &landing.round.as_ref()?.commit;
            ("landing_merged", format!("the change on top of {target} is {commit}"))
        }
        Step::Queued if before.queued.is_none() && landing.queued.is_some() => {
            ("landing_queued", format!("the change waits for {target}"))
        }
        Step::Pushing(commit) if landing.is_merging_its_pull() => {
            ("landing_merging", format!("the forge is asked to merge {commit} into {target}"))
        }
        Step::Pushing(commit) => {
            let branch =
                landing.proposal.as_ref().map_or(target.to_string(), |it| it.branch.clone());
            ("landing_pushing", format!("{commit} is pushed to {branch}"))
        }
        Step::Proposed if before.offer() != landing.offer() => {
            ("landing_proposed", format!("{} has {}", landing.url()?, landing.offer()?.commit))
        }
        _ => return None,
    };
    Some(fact(kind, &landing.id, summary))
}

pub fn landing_blocked(landing: &Landing, code: Code) -> Fact {
    fact("landing_blocked", &landing.id, format!("a landing on {} waits: {code}", landing.target()))
}

pub fn landing_ended(landing: &Landing, outcome: &LandingOutcome) -> Fact {
    let mut summary = format!("a landing on {} is {}", landing.target(), outcome.status);
    if let Some(reason) = outcome.reason {
        summary.push_str(&format!(" ({reason})"));
    }
    if let Some(commit) = &outcome.commit {
        summary.push_str(&format!(" at {commit}"));
    }
    fact("landing_ended", &landing.id, summary)
}

pub fn handoff(from: &ActorKey, to: &str) -> Fact {
    fact("handoff", &from.thread, format!("{} handed a thread to {to}", from.agent))
}

pub fn schedule_failed(agent: &str, error: &Error) -> Fact {
    fact("schedule_failed", agent, &error.message)
}

pub fn catchup(actor: &ActorKey, person: &UserId) -> Fact {
    fact("catchup", &actor.thread, format!("{} writes a catch-up for {person}", actor.agent))
}

pub fn stopped(thread: &ThreadKey, by: Option<&UserId>) -> Fact {
    let who = by.map_or("the command line", UserId::as_str);
    fact("stopped", thread, format!("{who} stopped a thread"))
}

pub fn card_opened(card: &Card) -> Fact {
    let agent = &card.actor.agent;
    let summary = match &card.gist {
        Some(gist) => format!("{agent} asks to {gist}"),
        None => format!("{agent} waits for a person"),
    };
    fact(format!("{}_asked", card.subject.kind()), &card.id, summary)
}

pub fn card_closed(card: &Card, decision: &Decision, by: Option<&UserId>) -> Fact {
    let mut summary = format!("a card of {} was {}", card.actor.agent, how_closed(decision));
    if let Some(user) = by {
        summary.push_str(&format!(" by {user}"));
    }
    if let Some(gist) = &card.gist {
        summary.push_str(&format!(": {gist}"));
    }
    fact(format!("{}_closed", card.subject.kind()), &card.id, summary)
}

/// A decision, to follow "was".
pub(super) fn how_closed(decision: &Decision) -> &'static str {
    match decision {
        Decision::Approved | Decision::ApprovedAlways => "approved",
        Decision::Denied(_) => "denied",
        Decision::Answered(_) => "answered",
        Decision::TimedOut => "not answered in time",
        Decision::Withdrawn => "withdrawn",
    }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ClaimChange {
    ClaimMade,
    ClaimGranted,
    ClaimReleased,
    ClaimExpired,
    YieldRequested,
}

pub fn claim(change: ClaimChange, claim: &Claim) -> Fact {
    fact(change, &claim.id, format!("{} on {}", claim.owner(), claim.resource))
}
