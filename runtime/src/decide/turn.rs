//! What the end of a turn means for the turn, its thread and its task.

use std::time::Duration;

use super::{back_off, task::needs_reminder};
use crate::{
    Code, Error,
    model::{Decision, Outcome, Reason, Task, TaskStatus},
};

/// How often in a row an agent is asked to go on that has stopped at a rejection, or with a command
/// still running.
const MAX_SEQUELS: u32 = 3;

/// How an attempt at a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Finished,
    /// The agent stopped because a request of its own was turned down.
    Rejected(Rejection),
    /// The agent hit a token or step limit.
    Limit,
    /// Its text passed the size limit, so it was cancelled.
    TooLong,
    /// The agent refused, or answered with an error.
    Failed(Error),
    /// Its process ended or went silent, as this says.
    Crashed(String),
    /// A cause outside the daemon is in its way.
    Blocked(Error),
    /// The daemon is stopping, or can't write its store.
    Interrupted,
}

/// A request that was turned down.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    /// What the agent asked to do.
    pub gist: String,
    pub decision: Decision,
    /// Whether the agent has started a tool call since. That may be its next step, or one from the
    /// same step.
    pub may_have_gone_on: bool,
}

pub struct Situation<'a> {
    /// The open task that the turn works on.
    pub task: Option<&'a Task>,
    pub awaited: bool,
    pub carries_message: bool,
    /// Whether it was one of the agent's own commands, which has no say on the task.
    pub is_slash: bool,
    pub has_handed_off: bool,
    pub had_effect: bool,
    /// The commands that it has left running.
    pub background: &'a [String],
    /// How often in a row the agent has been asked to go on.
    pub sequels: u32,
    pub crashes: u32,
    pub max_restarts: u32,
    /// Whether the turn began more than `max_backlog_age` ago.
    pub too_old: bool,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The turn runs again as soon as it can.
    Resume,
    /// It runs again after a pause, and the crash counts.
    Restart(Duration),
    Wait(Error),
    Over(Over),
}

#[derive(Debug, Default, PartialEq)]
pub struct Over {
    /// Whether its text is posted as an answer.
    pub answer: bool,
    pub notice: Option<Notice>,
    /// How its task ends, if it does.
    pub outcome: Option<Outcome>,
    /// The turn that the daemon has follow it.
    pub sequel: Option<Sequel>,
}

impl Over {
    /// Whether the turn itself went wrong, which an assignee's own word that its task has failed is
    /// not.
    pub fn is_failure(&self) -> bool {
        matches!(self.notice, Some(Notice::Failure(_) | Notice::Silence))
            || self
                .outcome
                .as_ref()
                .is_some_and(|it| it.status == TaskStatus::Failed && it.reason.is_some())
    }
}

#[derive(Debug, PartialEq)]
pub enum Sequel {
    /// It asks for the verdict that the task needs.
    Reminder,
    /// It says why a request was turned down, and asks the agent to go on.
    Rejection(Rejection),
    /// It asks the agent to see these commands to their end.
    Background(Vec<String>),
}

#[derive(Debug, PartialEq)]
pub enum Notice {
    Failure(Error),
    Silence,
    Limit,
}

/// How a task ends whose last turn is over, with nothing awaited.
pub fn natural_outcome(task: &Task, text: &str) -> Outcome {
    task.recorded.clone().unwrap_or_else(|| match text.is_empty() {
        true => Outcome::failed(Reason::NoResult, ""),
        false => Outcome::new(TaskStatus::Complete, None, text.to_owned()),
    })
}

pub fn next(ending: Ending, text: &str, at: &Situation<'_>) -> Next {
    let recorded = at.task.and_then(|task| task.recorded.as_ref());
    let settled = recorded.is_some() && !at.carries_message && !at.awaited;
    let end_as = |outcome: Outcome| at.task.map(|_| recorded.cloned().unwrap_or(outcome));
    // Where the summary is the turn's text, no answer repeats it.
    let answer = !text.is_empty()
        && at.task.is_none_or(|_| recorded.is_some_and(|it| it.summary.as_deref() != Some(text)));
    let failure = |reason, error: Error| {
        // Some agents send their model's error as text too.
        let text = if error.message.contains(text) { "" } else { text };
        let summary = format!("{}\n\n{text}", error.message);
        let outcome = end_as(Outcome::failed(reason, summary.trim_end()));
        let notice = (at.task.is_none() || at.carries_message).then_some(Notice::Failure(error));
        Over { answer: answer && !text.is_empty(), outcome, notice, sequel: None }
    };
    let partial = || end_as(Outcome::new(TaskStatus::Partial, Reason::Limit, text.to_owned()));
    let followed_by =
        |sequel| Over { answer: !text.is_empty(), sequel: Some(sequel), ..Over::default() };
    Next::Over(match ending {
        Ending::Interrupted => return Next::Resume,
        Ending::Crashed(_) | Ending::Blocked(_) if settled => {
            Over { outcome: recorded.cloned(), ..Over::default() }
        }
        Ending::Crashed(_) if at.crashes < at.max_restarts => {
            return Next::Restart(back_off(
                Duration::from_millis(250),
                at.crashes,
                Duration::from_secs(30),
            ));
        }
        Ending::Crashed(how) => {
            let error = Error::new(
                Code::AgentCrashed,
                how,
                "Check the agent with `taskloom doctor`, then type `!retry`.",
            );
            Over { answer: false, ..failure(Reason::AgentCrashed, error) }
        }
        Ending::Blocked(error) if !at.too_old => return Next::Wait(error),
        Ending::Blocked(error) => failure(Reason::Deadline, error),
        Ending::Failed(error) => failure(Reason::AgentError, error),
        Ending::Rejected(_) if settled => {
            Over { answer, outcome: recorded.cloned(), ..Over::default() }
        }
        // It has ended its turn to wait, as the tools ask of it.
        Ending::Rejected(rejection)
            if at.has_handed_off || (at.awaited && rejection.may_have_gone_on) =>
        {
            return next(Ending::Finished, text, at);
        }
        Ending::Rejected(rejection) if at.sequels < MAX_SEQUELS => {
            followed_by(Sequel::Rejection(rejection))
        }
        Ending::Rejected(Rejection { gist, .. }) => {
            let message = format!(
                "The agent keeps stopping at requests that are rejected. The last was to {gist}."
            );
            let fix = "Allow what it needs, with `allow` or an approval, or tell it another way.";
            failure(Reason::AgentError, Error::new(Code::AgentError, message, fix))
        }
        Ending::Limit => Over {
            answer,
            outcome: partial(),
            notice: at.task.is_none().then_some(Notice::Limit),
            sequel: None,
        },
        Ending::TooLong => {
            let message = "The turn's text passed the limit of 1 MiB, so the turn was cancelled.";
            let error = Error::new(Code::TooLarge, message, "Ask for less, or for a file.");
            Over { answer, outcome: partial(), notice: Some(Notice::Failure(error)), sequel: None }
        }
        Ending::Finished => match at.task.filter(|_| !at.awaited) {
            // "The tests are running" is no result.
            Some(_) if recorded.is_none() && !at.background.is_empty() => {
                if at.sequels < MAX_SEQUELS {
                    return Next::Over(followed_by(Sequel::Background(at.background.to_vec())));
                }
                let message = format!(
                    "The agent keeps ending its turn while this runs: {}.",
                    at.background.join("; ")
                );
                failure(
                    Reason::NoResult,
                    Error::new(Code::AgentError, message, "Give the task again."),
                )
            }
            Some(task) => {
                let earlier = task.last_text.as_deref().filter(|_| at.is_slash);
                let outcome = natural_outcome(task, earlier.unwrap_or(text));
                if needs_reminder(task, &outcome) {
                    return Next::Over(followed_by(Sequel::Reminder));
                }
                let answer = if earlier.is_some() { !text.is_empty() } else { answer };
                Over { answer, outcome: Some(outcome), ..Over::default() }
            }
            None => {
                let silent =
                    text.is_empty() && !at.had_effect && (at.carries_message || !at.awaited);
                Over {
                    answer: !text.is_empty(),
                    notice: silent.then_some(Notice::Silence),
                    ..Over::default()
                }
            }
        },
    })
}

#[cfg(test)]
mod tests;
