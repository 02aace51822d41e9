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
const FIRST_RESTART_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(30);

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

impl Situation<'_> {
    /// What the assignee has reported with `complete_task`.
    fn recorded(&self) -> Option<&Outcome> {
        self.task?.recorded.as_ref()
    }

    /// Whether the task has its outcome, and the turn has nothing else to answer or wait for.
    fn is_work_done(&self) -> bool {
        self.recorded().is_some() && !self.carries_message && !self.awaited
    }

    /// Whether the agent ended its turn to wait, as the tools ask, and not at the rejection.
    fn ended_to_wait(&self, rejection: &Rejection) -> bool {
        self.has_handed_off || (self.awaited && rejection.may_have_gone_on)
    }

    fn has_sequels_left(&self) -> bool {
        self.sequels < MAX_SEQUELS
    }

    /// How the task ends, if there is one. The assignee's own report comes before `fallback`.
    fn outcome_or(&self, fallback: Outcome) -> Option<Outcome> {
        let task = self.task?;
        Some(task.recorded.clone().unwrap_or(fallback))
    }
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
        if matches!(self.notice, Some(Notice::Failure(_) | Notice::Silence)) {
            return true;
        }
        let Some(outcome) = &self.outcome else { return false };
        outcome.status == TaskStatus::Failed && outcome.reason.is_some()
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
    if let Some(recorded) = &task.recorded {
        return recorded.clone();
    }
    if text.is_empty() {
        return Outcome::failed(Reason::NoResult, "");
    }
    Outcome::new(TaskStatus::Complete, None, text.to_owned())
}

/// The table of endings. The first row that fits decides.
pub fn next(ending: Ending, text: &str, at: &Situation<'_>) -> Next {
    let over = match ending {
        Ending::Finished => finished(text, at),
        Ending::Limit => hit_limit(text, at),
        Ending::TooLong => too_long(text, at),
        Ending::Failed(error) => failure(Reason::AgentError, error, text, at),
        Ending::Interrupted => return Next::Resume,

        Ending::Crashed(_) if at.is_work_done() => as_recorded(at),
        Ending::Crashed(_) if at.crashes < at.max_restarts => return restart(at.crashes),
        Ending::Crashed(how) => keeps_crashing(how, text, at),

        Ending::Blocked(_) if at.is_work_done() => as_recorded(at),
        Ending::Blocked(error) if !at.too_old => return Next::Wait(error),
        Ending::Blocked(error) => failure(Reason::Deadline, error, text, at),

        Ending::Rejected(_) if at.is_work_done() => answered_as_recorded(text, at),
        Ending::Rejected(rejection) if at.ended_to_wait(&rejection) => finished(text, at),
        Ending::Rejected(rejection) if at.has_sequels_left() => {
            followed_by(Sequel::Rejection(rejection), text)
        }
        Ending::Rejected(rejection) => keeps_being_rejected(&rejection, text, at),
    };
    Next::Over(over)
}

fn finished(text: &str, at: &Situation<'_>) -> Over {
    let task = match at.task {
        Some(task) if !at.awaited => task,
        _ => return ends_no_task(text, at),
    };
    // "The tests are running" is no result.
    if task.recorded.is_none() && !at.background.is_empty() {
        return left_commands_running(text, at);
    }
    // The text of a slash command is no summary either, so the text before it stands.
    let earlier = if at.is_slash { task.last_text.as_deref() } else { None };
    let outcome = natural_outcome(task, earlier.unwrap_or(text));
    if needs_reminder(task, &outcome) {
        return followed_by(Sequel::Reminder, text);
    }
    let answer = if earlier.is_some() { !text.is_empty() } else { is_answer(text, at) };
    Over { answer, outcome: Some(outcome), ..Over::default() }
}

fn ends_no_task(text: &str, at: &Situation<'_>) -> Over {
    if !text.is_empty() {
        return Over { answer: true, ..Over::default() };
    }
    let owes_answer = at.carries_message || !at.awaited;
    if owes_answer && !at.had_effect {
        return Over { notice: Some(Notice::Silence), ..Over::default() };
    }
    Over::default()
}

fn left_commands_running(text: &str, at: &Situation<'_>) -> Over {
    if at.has_sequels_left() {
        return followed_by(Sequel::Background(at.background.to_vec()), text);
    }
    let commands = at.background.join("; ");
    let message = format!("The agent keeps ending its turn while this runs: {commands}.");
    let error = Error::new(Code::AgentError, message, "Give the task again.");
    failure(Reason::NoResult, error, text, at)
}

fn hit_limit(text: &str, at: &Situation<'_>) -> Over {
    let notice = if at.task.is_none() { Some(Notice::Limit) } else { None };
    Over { notice, ..cut_short(text, at) }
}

fn too_long(text: &str, at: &Situation<'_>) -> Over {
    let message = "The turn's text passed the limit of 1 MiB, so the turn was cancelled.";
    let error = Error::new(Code::TooLarge, message, "Ask for less, or for a file.");
    Over { notice: Some(Notice::Failure(error)), ..cut_short(text, at) }
}

fn cut_short(text: &str, at: &Situation<'_>) -> Over {
    let partial = Outcome::new(TaskStatus::Partial, Reason::Limit, text.to_owned());
    Over { answer: is_answer(text, at), outcome: at.outcome_or(partial), ..Over::default() }
}

fn restart(crashes: u32) -> Next {
    Next::Restart(back_off(FIRST_RESTART_PAUSE, crashes, LONGEST_RESTART_PAUSE))
}

fn keeps_crashing(how: String, text: &str, at: &Situation<'_>) -> Over {
    let fix = "Check the agent with `taskloom doctor`, then type `!retry`.";
    let error = Error::new(Code::AgentCrashed, how, fix);
    Over { answer: false, ..failure(Reason::AgentCrashed, error, text, at) }
}

fn keeps_being_rejected(last: &Rejection, text: &str, at: &Situation<'_>) -> Over {
    let gist = &last.gist;
    let message =
        format!("The agent keeps stopping at requests that are rejected. The last was to {gist}.");
    let fix = "Allow what it needs, with `allow` or an approval, or tell it another way.";
    failure(Reason::AgentError, Error::new(Code::AgentError, message, fix), text, at)
}

fn failure(reason: Reason, error: Error, text: &str, at: &Situation<'_>) -> Over {
    // Some agents send their model's error as text too.
    let text = if error.message.contains(text) { "" } else { text };
    let summary = format!("{}\n\n{text}", error.message);
    let outcome = at.outcome_or(Outcome::failed(reason, summary.trim_end()));
    let needs_notice = at.task.is_none() || at.carries_message;
    let notice = needs_notice.then_some(Notice::Failure(error));
    Over { answer: is_answer(text, at), notice, outcome, sequel: None }
}

fn as_recorded(at: &Situation<'_>) -> Over {
    Over { outcome: at.recorded().cloned(), ..Over::default() }
}

fn answered_as_recorded(text: &str, at: &Situation<'_>) -> Over {
    Over { answer: is_answer(text, at), ..as_recorded(at) }
}

fn followed_by(sequel: Sequel, text: &str) -> Over {
    Over { answer: !text.is_empty(), sequel: Some(sequel), ..Over::default() }
}

/// Whether `text` is posted as an answer. Where it is the task's summary, no answer repeats it.
fn is_answer(text: &str, at: &Situation<'_>) -> bool {
    if text.is_empty() {
        return false;
    }
    let Some(task) = at.task else { return true };
    match &task.recorded {
        Some(recorded) => recorded.summary.as_deref() != Some(text),
        None => false,
    }
}

#[cfg(test)]
mod tests;
