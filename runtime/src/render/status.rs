//! What `!status` shows.

use super::{
    TITLE_BYTES, counted,
    markdown::{code, link, plain},
    notice::list,
    one_line, span,
};
use crate::{
    config::Config,
    decide::ready::Awaited,
    model::{Actor, ActorState, Draft, Task, Thread, Time},
};

pub fn of_room(lines: &[String]) -> Draft {
    list("status", "Open in this room:", lines, "Nothing is running in this room.")
}

pub fn of_thread(lines: &[String]) -> Draft {
    list("status", "In this thread:", lines, "Nothing is running in this thread.")
}

/// A request that has work under way.
pub struct OpenRequest<'a> {
    pub thread: &'a Thread,
    pub task: Option<Task>,
    pub agent: Option<String>,
    pub url: Option<String>,
}

pub fn request_line(request: &OpenRequest<'_>, now: Time) -> String {
    let title = match &request.task {
        Some(task) => one_line(&task.brief.prompt, TITLE_BYTES),
        None => request.thread.title.clone().unwrap_or_default(),
    };
    let label =
        if title.is_empty() { "a request".into() } else { format!("“{}”", plain(&title)) };
    let label = link(&label, request.url.as_deref());
    let agent = request.agent.as_deref().unwrap_or("an agent");
    let quiet = span(now.since(request.thread.touched));
    format!("- {label} to {agent}, last active {quiet} ago")
}

pub fn actor_line(
    config: &Config,
    actor: &Actor,
    thread: &Thread,
    awaited: &Awaited,
    now: Time,
) -> String {
    let doing = if actor.state.ready.is_some() && config.is_terminal(&actor.key.agent) {
        "waits for its terminal session".to_owned()
    } else {
        doing(&actor.state, thread, awaited, now)
    };
    let mut line = format!("- **{}** {doing}", actor.key.agent);
    if awaited.waiting_messages > 0 {
        line.push_str(&format!(", with {} to come", counted(awaited.waiting_messages, "message")));
    }
    line
}

fn doing(actor: &ActorState, thread: &Thread, awaited: &Awaited, now: Time) -> String {
    if thread.stopped {
        "is stopped".into()
    } else if thread.paused {
        "is paused: type `!retry` to go on".into()
    } else if let Some(error) = actor.blocker() {
        format!("is blocked ({})", code(&error.code.to_string()))
    } else if awaited.money && actor.busy {
        "waits for an approver: its request has reached its limit in money".into()
    } else if awaited.person_in_turn {
        "waits for an answer to its card".into()
    } else if actor.ready.is_some() {
        "waits for a free slot".into()
    } else if let Some(turn) = &actor.turn {
        format!("has been working for {}", span(now.since(turn.began)))
    } else if awaited.landing {
        "waits for its landing".into()
    } else if awaited.tasks {
        "waits for its tasks".into()
    } else if awaited.any() {
        "waits for a person or for capacity".into()
    } else {
        "is idle".into()
    }
}

/// One of an actor's tasks, under its line.
pub fn task_line(task: &Task, url: Option<&str>) -> String {
    format!("  {}", super::task::line(task, url))
}
