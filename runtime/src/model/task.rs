//! A task, and how it ended.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use taskloom_context_mcp::actions::Notify;
pub use taskloom_context_mcp::actions::Verdict;
use taskloom_transports::{RoomId, UserId};

use super::{ActorKey, GateKind, LandingId, PostId, PullLink, TaskId, ThreadKey, Time};
use crate::config::Agent;

/// The label of a caller that is a person's script.
pub const SCRIPT: &str = "script";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub thread: ThreadKey,
    pub room: RoomId,
    pub caller: Caller,
    pub assignee: Assignee,
    /// The agent that it was given to, once that has handed it on.
    pub given_to: Option<String>,
    pub parent: Option<TaskId>,
    pub depth: u32,
    pub brief: Brief,
    pub notify: Notify,
    /// The first task of the call that started it.
    pub call: TaskId,
    /// Its `task` event.
    pub post: Option<PostId>,
    pub status: TaskStatus,
    /// Whether a turn has carried its prompt.
    pub begun: bool,
    /// The working time that is left, as of `ticking_since`.
    pub time_left: Duration,
    pub ticking_since: Option<Time>,
    /// From `complete_task`, until the task ends with it.
    pub recorded: Option<Outcome>,
    /// The text of its last turn, which is the summary if nothing more comes.
    pub last_text: Option<String>,
    /// Whether its assignee has been asked for the verdict that it left out.
    #[serde(default)]
    pub reminded: bool,
    /// Who is told if it goes wrong. `None` leaves that to its kind of caller.
    #[serde(default)]
    pub mention: Option<Vec<UserId>>,
    /// Its caller's [`asked_at`](super::ActorState::asked_at) when it was given.
    #[serde(default)]
    pub asked_at: i64,
    /// The landing that it is a gate of. Its caller is that one's author, and has no say in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<(LandingId, GateKind)>,
    /// The pull request that it is a round of the review of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull: Option<PullLink>,
    /// What its own turns have cost, in dollars.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    pub outcome: Option<Outcome>,
    pub created: Time,
    pub ended: Option<Time>,
}

/// What an assignee is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub prompt: String,
    pub outcome: Option<String>,
    /// Untrusted text that goes with the prompt.
    pub payload: Option<String>,
    pub snapshot: Option<Snapshot>,
    /// Whether it can only be complete with a verdict.
    #[serde(default)]
    pub needs_verdict: bool,
}

/// A caller's files when it gave a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The repository's common git folder.
    pub repository: PathBuf,
    pub commit: String,
    /// Where the caller's change starts.
    #[serde(default)]
    pub base: Option<String>,
    /// The commit of the round before.
    #[serde(default)]
    pub previous: Option<String>,
    /// Whether the files are those of a worktree, which an assignee in a shared folder does not
    /// have.
    #[serde(default)]
    pub of_worktree: bool,
    /// For the files of a terminal session: the configured working folders that have just those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_files: Option<BTreeSet<PathBuf>>,
}

impl Snapshot {
    pub fn has_change(&self) -> bool {
        self.base.as_ref() != Some(&self.commit)
    }

    /// Whether there is a change that the assignee's folder lacks.
    pub fn is_missed_by(&self, assignee: &Agent) -> bool {
        self.has_change() && self.of_worktree && assignee.works_in_shared_folder()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Actor(ActorKey),
    Peer(String),
    /// A script, a schedule or a hook, by a label.
    Outside(String),
    /// Only the rooms know this task: the store is from a backup that is older.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Assignee {
    Agent(String),
    Peer(String),
    /// An address that nobody in the room holds yet.
    Wanted(String),
}

impl Caller {
    pub fn name(&self) -> &str {
        match self {
            Self::Actor(key) => &key.agent,
            Self::Peer(name) | Self::Outside(name) => name,
            Self::Lost => "unknown",
        }
    }

    /// Whether it is a schedule or a hook, which nobody is watching.
    pub fn is_unattended(&self) -> bool {
        matches!(self, Self::Outside(label) if label != SCRIPT)
    }
}

impl Assignee {
    pub fn name(&self) -> &str {
        let (Self::Agent(name) | Self::Peer(name) | Self::Wanted(name)) = self;
        name
    }
}

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It waits for an assignee or a process.
    Queued,
    /// Its assignee works on it.
    Running,
    /// It waits for a person, its own tasks or capacity.
    Waiting,
    /// It is done.
    Complete,
    /// Part of it is done.
    Partial,
    /// It could not be done.
    Failed,
    /// A person or its caller ended it.
    Cancelled,
}

impl TaskStatus {
    /// Whether the task is over.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

/// Why a task did not complete, or a change did not land.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Its turn hit a token, step or size limit.
    Limit,
    /// There was no summary and no text.
    NoResult,
    /// The agent refused, or answered with an error.
    AgentError,
    /// The agent crashed more than `max_restarts` times.
    AgentCrashed,
    /// Its time ran out.
    Deadline,
    /// A person stopped it.
    HumanStopped,
    /// Its caller cancelled it, or ended.
    CallerCancelled,
    /// A peer's daemon does not take this task.
    NotAccepted,
    /// Its assignee's daemon was restored from a backup that lacks it.
    Lost,
    /// A landing's gate gave no verdict.
    GateFailed,
    /// Nobody could be one of a landing's gates.
    NoRecipient,
    /// The remote refused a landing's push.
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: TaskStatus,
    pub reason: Option<Reason>,
    pub verdict: Option<Verdict>,
    pub summary: Option<String>,
}

impl Outcome {
    pub fn new(
        status: TaskStatus,
        reason: impl Into<Option<Reason>>,
        summary: impl Into<Option<String>>,
    ) -> Self {
        Self {
            status,
            reason: reason.into(),
            verdict: None,
            summary: summary.into().filter(|it| !it.is_empty()),
        }
    }

    /// The same with a verdict. Only work that is complete can pass.
    pub fn with_verdict(self, verdict: Option<Verdict>) -> Self {
        if verdict == Some(Verdict::Pass) && self.status != TaskStatus::Complete {
            return self;
        }
        Self { verdict, ..self }
    }

    /// Whether the work failed, fell short, or needs changes.
    pub fn went_wrong(&self) -> bool {
        matches!(self.status, TaskStatus::Failed | TaskStatus::Partial)
            || self.verdict == Some(Verdict::ChangesRequested)
    }

    pub fn cancelled(reason: Reason) -> Self {
        Self::new(TaskStatus::Cancelled, reason, None)
    }

    pub fn failed(reason: Reason, summary: impl Into<String>) -> Self {
        Self::new(TaskStatus::Failed, reason, summary.into())
    }
}

impl Task {
    /// A task of the thread's depth, that waits to be started.
    pub fn new(
        id: TaskId,
        thread: &super::Thread,
        caller: Caller,
        assignee: Assignee,
        now: Time,
    ) -> Self {
        Self {
            call: id.clone(),
            id,
            thread: thread.key.clone(),
            room: thread.room.clone(),
            caller,
            assignee,
            given_to: None,
            parent: None,
            depth: thread.depth,
            brief: Brief::default(),
            notify: Notify::Caller,
            post: None,
            status: TaskStatus::Queued,
            begun: false,
            time_left: Duration::ZERO,
            ticking_since: None,
            recorded: None,
            last_text: None,
            reminded: false,
            mention: None,
            asked_at: 0,
            gate: None,
            pull: None,
            cost: None,
            outcome: None,
            created: now,
            ended: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.ended.is_none()
    }

    /// The actor of this daemon that works on it.
    pub fn worker(&self) -> Option<ActorKey> {
        match &self.assignee {
            Assignee::Agent(agent) => Some(ActorKey::new(&self.thread, agent)),
            _ => None,
        }
    }

    pub fn calling_actor(&self) -> Option<&ActorKey> {
        match &self.caller {
            Caller::Actor(key) => Some(key),
            _ => None,
        }
    }
}
