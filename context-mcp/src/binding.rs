//! Who is on the other end of a socket. Tools learn that from here, and never from an argument.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde::{Deserialize, Serialize};
use taskloom_transports::{RoomId, UserId};

/// One start of an agent's process.
pub type SpawnId = uuid::Uuid;

/// What an actor may do. It is fixed for the life of an ACP session's process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Role {
    /// It may give tasks to others.
    pub can_start_task_threads: bool,
    /// It is the assignee of its thread's task.
    pub is_task_assignee: bool,
    /// There are shared resources to claim.
    pub has_capacity: bool,
    /// It writes a catch-up, and may only read.
    pub reads_only: bool,
    /// It has a worktree in a room where changes land, and is no gate.
    pub can_land: bool,
}

/// The actors that have a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audience {
    /// All, catch-ups too. For tools that change nothing.
    Readers,
    /// All but catch-ups.
    Everybody,
    /// Those that may start tasks.
    Callers,
    /// The assignees of tasks.
    Assignees,
    /// All but catch-ups, where a resource is configured.
    Claimants,
    /// Those that can land a change.
    Authors,
}

impl Role {
    /// Whether this role is in `audience`.
    pub fn is_in(self, audience: Audience) -> bool {
        match audience {
            Audience::Readers => true,
            _ if self.reads_only => false,
            Audience::Everybody => true,
            Audience::Callers => self.can_start_task_threads,
            Audience::Assignees => self.is_task_assignee,
            Audience::Claimants => self.has_capacity,
            Audience::Authors => self.can_land,
        }
    }
}

/// Which tools an agent is served, and by which names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolSet {
    /// All of them.
    #[default]
    Full,
    /// The nine that Zooid has, with its prefix.
    Zooid,
}

impl ToolSet {
    /// What this set puts before each name.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Full => "",
            Self::Zooid => "zooid_",
        }
    }
}

/// One spawn of one actor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Binding {
    /// The spawn.
    pub spawn: SpawnId,
    /// The agent's name.
    pub agent: String,
    /// The store's key for its thread.
    pub thread: String,
    /// The room that it reads.
    pub room: RoomId,
    /// The person that it works for, as of its start. A script, a schedule or a hook has none.
    pub requester: Option<UserId>,
    /// What it may do.
    pub role: Role,
    /// The tools that it is served.
    pub tool_set: ToolSet,
    /// What the model is told when it connects.
    pub instructions: String,
    stopped: Arc<AtomicBool>,
}

impl Binding {
    /// A new spawn, with the full tool set.
    pub fn new(
        agent: impl Into<String>,
        thread: impl Into<String>,
        room: RoomId,
        role: Role,
    ) -> Self {
        Self {
            spawn: SpawnId::new_v4(),
            agent: agent.into(),
            thread: thread.into(),
            room,
            requester: None,
            role,
            tool_set: ToolSet::Full,
            instructions: String::new(),
            stopped: Arc::default(),
        }
    }

    /// Makes every later call of this spawn fail with `stopped`.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }
}
