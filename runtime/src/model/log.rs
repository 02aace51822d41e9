//! An entry of a thread's log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ActorKey, TurnId};

/// What a [`LogEntry`] is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum LogKind {
    /// What the agent was told.
    Prompt,
    /// A tool call, with its status and the ends of its output.
    Tool,
    /// A request for permission, and who decided it.
    Approval,
    /// What the agent answered, or its task's result.
    Answer,
    /// The daemon's own words: how an attempt ended, and what the turn has cost.
    Notice,
}

/// One thing that happened in a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it began.
    pub at: Timestamp,
    /// The agent.
    pub agent: String,
    /// The turn's id, as in the journal. For what happens between turns, that of the last one.
    pub turn: String,
    /// What it is about.
    pub kind: LogKind,
    /// Plain text, with recognisable credentials masked.
    pub text: String,
}

/// An entry on its way to the log. Its text is not masked yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    pub actor: ActorKey,
    pub turn: Option<TurnId>,
    pub kind: LogKind,
    pub text: String,
}
