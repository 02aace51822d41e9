//! The messages of a task's life.

use std::path::PathBuf;

use super::{
    TITLE_BYTES, landing,
    markdown::{code, link, plain},
    one_line,
    prompt::fixed_command,
    review,
};
use crate::{
    config::Agent,
    model::{Brief, Caller, Outcome, Reason, Snapshot, Task, TaskStatus, Verdict},
};

const DONE_WHEN: &str = "\n\nDone when: ";

/// The prompt with its outcome, as a peer's assignee gets it.
pub fn prompt(task: &Task) -> String {
    match &task.brief.outcome {
        Some(outcome) => format!("{}{DONE_WHEN}{outcome}", task.brief.prompt),
        None => task.brief.prompt.clone(),
    }
}

/// The other way: a peer's text as a prompt and an outcome.
pub fn brief_of(text: &str) -> Brief {
    match text.rsplit_once(DONE_WHEN) {
        Some((prompt, outcome)) => {
            Brief { prompt: prompt.into(), outcome: Some(outcome.into()), ..Brief::default() }
        }
        None => Brief { prompt: text.into(), ..Brief::default() },
    }
}

pub fn opening(task: &Task, another_round: bool) -> String {
    let what = if another_round { "Another round" } else { "Task" };
    let from = match &task.caller {
        Caller::Outside(label) => format!(", from {}", plain(label)),
        _ => String::new(),
    };
    let mut text = format!("📋 **{what} for {}**{from}", task.assignee.name());
    if task.gate.is_some()
        && let Some(subject) = landing::gate::subject(&task.brief)
    {
        text.push_str(&format!("\n\n{subject}"));
    }
    if let Some(pull) = &task.pull {
        text.push_str(&format!("\n\n{}", review::subject(pull)));
    }
    format!("{text}\n\n{}", prompt(task))
}

pub(super) fn why(reason: Reason) -> &'static str {
    match reason {
        Reason::Limit => "the turn hit a limit",
        Reason::NoResult => "the agent gave no result, or no verdict where one was needed",
        Reason::AgentError => "the agent reported an error",
        Reason::AgentCrashed => "the agent kept crashing",
        Reason::Deadline => "its time ran out",
        Reason::HumanStopped => "a person stopped it",
        Reason::CallerCancelled => "its caller withdrew it",
        Reason::NotAccepted => "the agent does not take this task",
        Reason::Lost => "its daemon was restored from a backup that lacks it",
        Reason::GateFailed => "a gate gave no verdict",
        Reason::NoRecipient => "nobody could be one of its gates",
        Reason::Rejected => "the remote refused the push",
    }
}

pub fn result(outcome: &Outcome) -> String {
    let headline = match (outcome.status, outcome.verdict) {
        (TaskStatus::Complete, Some(Verdict::Pass)) => "✅ **Pass**",
        (TaskStatus::Complete, Some(Verdict::ChangesRequested)) => "✏️ **Changes requested**",
        (TaskStatus::Complete, None) => "✅ **Done**",
        (TaskStatus::Partial, _) => "🟡 **Partly done**",
        (TaskStatus::Cancelled, _) => "🛑 **Cancelled**",
        _ => "❌ **Failed**",
    };
    let mut text = headline.to_owned();
    if let Some(reason) = outcome.reason {
        text.push_str(&format!(": {}", why(reason)));
    }
    if let Some(summary) = &outcome.summary {
        text.push_str(&format!("\n\n{summary}"));
    }
    text
}

pub fn cancel(task: &Task, reason: Reason) -> String {
    format!("🛑 **Please end this task, {}**: {}", task.assignee.name(), why(reason))
}

pub fn handoff(to: &str, prompt: &str) -> String {
    format!("🤝 **Handed to {to}**\n\n{prompt}")
}

/// What a caller is told beside a task that has started.
pub fn note_for_caller(assignee: &Agent, snapshot: Option<&Snapshot>) -> Option<String> {
    let mut notes = Vec::from_iter(fixed_command(assignee));
    if assignee.terminal.is_some() {
        notes.push("It is a person's own session, so it may take a while.".into());
    } else if snapshot.is_some_and(|it| it.is_missed_by(assignee)) {
        let note = "It works in the shared folder, which lacks your changes: what it runs does \
                    not test them.";
        notes.push(note.into());
    }
    if snapshot.is_some_and(|it| !it.has_change() && !it.of_worktree) {
        let note = "Nothing in your folder is uncommitted, so it is given no diff: name any \
                    commits to review.";
        notes.push(note.into());
    }
    if notes.is_empty() {
        return None;
    }
    Some(notes.join(" "))
}

/// Where an agent's work is, for the end of a post. With no `agent`, it is the sender's own.
pub fn work(agent: Option<&str>, saved: &Result<String, PathBuf>) -> String {
    let whose = match agent {
        Some(agent) => format!("The work of {agent}"),
        None => "The work".to_owned(),
    };
    match saved {
        Ok(branch) => format!("{whose} is on the branch {}.", code(branch)),
        Err(folder) => format!(
            "{whose} could not be saved to a branch. It is in {}.",
            code(&folder.to_string_lossy())
        ),
    }
}

/// A task as an item of a list.
pub fn line(task: &Task, url: Option<&str>) -> String {
    let verdict = task.outcome.as_ref().and_then(|outcome| outcome.verdict);
    let state = match verdict {
        Some(verdict) => verdict.to_string(),
        None => task.status.to_string(),
    };
    let state = state.replace('_', " ");
    let first_words = plain(&one_line(&task.brief.prompt, TITLE_BYTES));
    let title = link(&first_words, url);
    format!("- {}, {state}: {title}", task.assignee.name())
}
