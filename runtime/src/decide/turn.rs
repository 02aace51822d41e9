//! What the end of a turn means for the turn, its thread and its task.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;

use super::{back_off, pattern};
use crate::{
    Code, Error,
    model::{Outcome, Reason, Task, TaskStatus},
};

static OVERLOADED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)rate[ _-]?limit|overloaded|quota|too many requests|resource[ _]?exhausted|usage[ _]?limit|",
        r"hit your .{0,20}limit|credit balance|(at|no|your) capacity|high demand|\b(429|529)\b"
    ))
});

/// How an attempt at a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Finished,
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

pub struct Situation<'a> {
    /// The open task that the turn works on.
    pub task: Option<&'a Task>,
    pub awaited: bool,
    pub carries_message: bool,
    /// Whether it was one of the agent's own commands, which has no say on the task.
    pub is_slash: bool,
    pub had_effect: bool,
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
}

#[derive(Debug, PartialEq)]
pub enum Notice {
    Failure(Error),
    Silence,
    Limit,
}

/// Sorts an agent's error: some are the model's passing trouble, and no fault of the work.
pub fn from_agent_error(agent: &str, message: &str) -> Ending {
    if OVERLOADED.is_match(message) {
        let message = format!("The model of {agent} is overloaded or out of quota: {message}");
        return Ending::Blocked(Error::new(Code::AgentRateLimited, message, "Wait, or raise the model's quota."));
    }
    let message = format!("{agent} answered with an error: {message}");
    Ending::Failed(Error::new(Code::AgentError, message, "Correct the cause, then type `!retry`."))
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
    let answer =
        !text.is_empty() && at.task.is_none_or(|_| recorded.is_some_and(|it| it.summary.as_deref() != Some(text)));
    let failure = |reason, error: Error| {
        let summary = format!("{}\n\n{text}", error.message);
        let outcome = end_as(Outcome::failed(reason, summary.trim_end()));
        Over { answer, outcome, notice: (at.task.is_none() || at.carries_message).then_some(Notice::Failure(error)) }
    };
    let partial = || end_as(Outcome::new(TaskStatus::Partial, Reason::Limit, text.to_owned()));
    Next::Over(match ending {
        Ending::Interrupted => return Next::Resume,
        Ending::Crashed(_) | Ending::Blocked(_) if settled => Over { outcome: recorded.cloned(), ..Over::default() },
        Ending::Crashed(_) if at.crashes < at.max_restarts => {
            return Next::Restart(back_off(Duration::from_millis(250), at.crashes, Duration::from_secs(30)));
        }
        Ending::Crashed(how) => {
            let error =
                Error::new(Code::AgentCrashed, how, "Check the agent with `taskloom doctor`, then type `!retry`.");
            Over { answer: false, ..failure(Reason::AgentCrashed, error) }
        }
        Ending::Blocked(error) if !at.too_old => return Next::Wait(error),
        Ending::Blocked(error) => failure(Reason::Deadline, error),
        Ending::Failed(error) => failure(Reason::AgentError, error),
        Ending::Limit => Over { answer, outcome: partial(), notice: at.task.is_none().then_some(Notice::Limit) },
        Ending::TooLong => {
            let message = "The turn's text passed the limit of 1 MiB, so the turn was cancelled.";
            let error = Error::new(Code::TooLarge, message, "Ask for less, or for a file.");
            Over { answer, outcome: partial(), notice: Some(Notice::Failure(error)) }
        }
        Ending::Finished => match at.task.filter(|_| !at.awaited) {
            Some(task @ Task { last_text: Some(earlier), .. }) if at.is_slash => {
                Over { answer: !text.is_empty(), outcome: Some(natural_outcome(task, earlier)), notice: None }
            }
            Some(task) => Over { answer, outcome: Some(natural_outcome(task, text)), notice: None },
            None => {
                let silent = text.is_empty() && !at.had_effect && (at.carries_message || !at.awaited);
                Over { answer: !text.is_empty(), outcome: None, notice: silent.then_some(Notice::Silence) }
            }
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_models_quota_blocks_and_other_errors_fail() {
        for message in ["429 rate limit exceeded", "Overloaded", "insufficient_quota", "You've hit your usage limit"] {
            assert!(matches!(from_agent_error("lead", message), Ending::Blocked(_)), "{message}");
        }
        for message in ["unknown model", "failed at line 14290"] {
            assert!(matches!(from_agent_error("lead", message), Ending::Failed(_)), "{message}");
        }
    }
}
