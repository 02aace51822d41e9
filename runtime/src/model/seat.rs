//! The terminal session that has an agent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use taskloom_context_mcp::SpawnId;

use super::{ActorKey, RunId, ThreadKey, TurnId};

/// By agent, its newest session. A session outlives the daemon, and so does this.
pub type Seats = BTreeMap<String, Seat>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    /// It stands where other actors have the id of their process.
    pub session: SpawnId,
    pub presence: Presence,
    /// The turn that it has read and not ended. That may have been stopped since.
    pub turn: Option<ReadTurn>,
    /// Where its tools act outside a turn, once it has used one so.
    pub own_thread: Option<ThreadKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Here,
    /// The daemon has just started, and the session has a moment to connect again.
    Expected,
    Gone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadTurn {
    pub actor: ActorKey,
    pub id: TurnId,
    pub run: RunId,
}
