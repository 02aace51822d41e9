//! The messages of a task's life.

use super::{markdown::plain, one_line};
use crate::model::{Caller, Outcome, Reason, Task, TaskStatus, Verdict};

/// The prompt with its outcome, as a peer's assignee gets it.
pub fn prompt(task: &Task) -> String {
    match &task.brief.outcome {
        Some(outcome) => format!("{}\n\nDone when: {outcome}", task.brief.prompt),
        None => task.brief.prompt.clone(),
    }
}

pub fn opening(task: &Task, another_round: bool) -> String {
    let what = if another_round { "Another round" } else { "Task" };
    let from = match &task.caller {
        Caller::Outside(label) => format!(", from {}", plain(label)),
        _ => String::new(),
    };
    format!("📋 **{what} for {}**{from}\n\n{}", task.assignee.name(), prompt(task))
}

fn why(reason: Reason) -> &'static str {
    match reason {
        Reason::Limit => "the turn hit a limit",
        Reason::NoResult => "the agent gave no result",
        Reason::AgentError => "the agent reported an error",
        Reason::AgentCrashed => "the agent kept crashing",
        Reason::Deadline => "its time ran out",
        Reason::HumanStopped => "a person stopped it",
        Reason::CallerCancelled => "its caller withdrew it",
        Reason::NotAccepted => "the agent does not take this task",
        Reason::Lost => "its daemon was restored from a backup that lacks it",
    }
}

pub fn result(outcome: &Outcome, branch: Option<&str>) -> String {
    let headline = match (outcome.status, outcome.verdict) {
        (TaskStatus::Complete, Some(Verdict::Pass)) => "✅ **Pass**",
        (TaskStatus::Complete, Some(Verdict::ChangesRequested)) => "✏️ **Changes requested**",
        (TaskStatus::Complete, None) => "✅ **Done**",
        (TaskStatus::Partial, _) => "🟡 **Partly done**",
        (TaskStatus::Cancelled, _) => "🛑 **Cancelled**",
        _ => "❌ **Failed**",
    };
    let reason = outcome.reason.map(|reason| format!(": {}", why(reason))).unwrap_or_default();
    let branch = branch.map(|branch| format!(" (branch `{branch}`)")).unwrap_or_default();
    let summary = outcome.summary.as_ref().map(|summary| format!("\n\n{summary}")).unwrap_or_default();
    format!("{headline}{reason}{branch}{summary}")
}

pub fn cancel(task: &Task, reason: Reason) -> String {
    format!("🛑 **Please end this task, {}**: {}", task.assignee.name(), why(reason))
}

pub fn handoff(to: &str, prompt: &str) -> String {
    format!("🤝 **Handed to {to}**\n\n{prompt}")
}

pub fn answer(text: &str, branch: Option<&str>) -> String {
    branch.map_or_else(|| text.to_owned(), |branch| format!("{text}\n\n(branch `{branch}`)"))
}

/// A task as an item of a list.
pub fn line(task: &Task, url: Option<&str>) -> String {
    let verdict = task.outcome.as_ref().and_then(|outcome| outcome.verdict);
    let state = verdict.map_or_else(|| task.status.to_string(), |verdict| verdict.to_string()).replace('_', " ");
    let title = super::markdown::link(&plain(&one_line(&task.brief.prompt, 60)), url);
    format!("- {}, {state}: {title}", task.assignee.name())
}
