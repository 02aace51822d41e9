//! Whether a peer's task is started.

use std::time::Duration;

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;

use super::address::{Asker, check_accepts};
use crate::{Error, config::Config, model::Thread};

/// A prompt and an outcome travel as one text.
const MAX_PROMPT_BYTES: usize = 2 * MAX_TEXT_BYTES;

pub struct PeerTask<'a> {
    pub peer: &'a str,
    pub agent: &'a str,
    /// Its thread, with the requester and the depth that the peer gave.
    pub thread: &'a Thread,
    /// `None` if its file is gone.
    pub prompt: Option<&'a str>,
    /// How long ago it was given, if the daemon missed it then.
    pub missed_for: Option<Duration>,
}

pub enum Objection {
    NotAccepted(Error),
    NoRequester,
    Stopped,
    TooDeep,
    NoPrompt,
    TooOld,
}

pub fn objection(config: &Config, task: &PeerTask<'_>) -> Option<Objection> {
    let asker = Asker { agent: Some(task.peer), thread: Some(task.thread) };
    if let Err(error) = check_accepts(config, task.agent, &asker) {
        return Some(Objection::NotAccepted(error));
    }
    let is_narrowed = config.agents.get(task.agent).is_some_and(|agent| agent.users.is_some())
        || config.is_terminal(task.agent);
    if is_narrowed && task.thread.requester.is_none() {
        return Some(Objection::NoRequester);
    }
    if task.thread.stopped {
        return Some(Objection::Stopped);
    }
    if task.thread.depth > config.limits.max_task_depth {
        return Some(Objection::TooDeep);
    }
    if task.prompt.is_none_or(|prompt| prompt.len() > MAX_PROMPT_BYTES) {
        return Some(Objection::NoPrompt);
    }
    if task.missed_for.is_some_and(|age| age > config.limits.max_backlog_age) {
        return Some(Objection::TooOld);
    }
    None
}
