//! An outbox row, and the mark that every message carries.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskloom_transports::{Attachment, EventId, RoomId, UserId};

use super::{
    ActorKey, LandingId, LandingOutcome, LandingStatus, Outcome, PostId, Reason, TaskId,
    TaskStatus, ThreadKey, Time, Verdict, Worktree,
};

/// The version of the peer protocol.
pub const MARK_VERSION: u32 = 1;
/// The most people that one post pings.
pub const MAX_MENTIONED: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Post {
    pub id: PostId,
    pub agent: String,
    /// The agent that wrote it, if that has left the config, and `agent` sends it instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    pub room: RoomId,
    pub place: Place,
    /// The posts of one lane leave in order.
    pub lane: String,
    /// Whether it yields to all others under a rate limit.
    pub quiet: bool,
    /// A post that must have left first, whoever sends it.
    pub after: Option<PostId>,
    pub state: PostState,
    pub event: Option<EventId>,
    /// Dropped once it is sent.
    pub draft: Option<Draft>,
    pub created: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// It starts this thread.
    Root(ThreadKey),
    Thread(ThreadKey),
    /// The main timeline, or a thread that the store doesn't know.
    Room(Option<EventId>),
    Edit(PostId),
}

impl Place {
    /// Where a post goes that follows one in this place.
    pub fn below(self) -> Self {
        match self {
            Self::Root(thread) => Self::Thread(thread),
            place => place,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PostState {
    Pending,
    Sent,
    /// It was outdated before it left.
    Dropped,
    /// The server refuses it, for this reason.
    Failed(crate::Error),
}

/// A message before it is rendered for a transport.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub mark: Mark,
    /// Markdown.
    pub text: String,
    pub mentions: Vec<UserId>,
    pub file: Option<File>,
    /// A thread to link to, once its root is known.
    pub link: Option<ThreadKey>,
    /// The worktrees whose work it names. Each is saved to a branch just before the post leaves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub work: Vec<Work>,
}

/// Where an actor has its changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub actor: ActorKey,
    pub worktree: Worktree,
    /// Whether its turn has just been cut short, so that its process may still be writing.
    pub cut_short: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum File {
    Text {
        name: String,
        text: String,
    },
    /// A copy, by its path within the data folder. It goes when it has been sent.
    Copy {
        name: String,
        path: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Answer,
    Message,
    Task,
    Result,
    Cancel,
    Progress,
    Approval,
    Question,
    Handoff,
    Landing,
    #[default]
    Notice,
}

/// The `dev.taskloom` field. `docs/peers.md` describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub v: u32,
    pub id: String,
    pub kind: Kind,
    pub code: Option<String>,
    /// The messages that an answer answers.
    pub answers: Option<Vec<EventId>>,
    /// The tasks whose results its turn carried.
    pub results: Option<Vec<TaskId>>,
    /// The landings whose outcomes its turn carried.
    pub landings: Option<Vec<LandingId>>,
    pub to: Option<UserId>,
    pub landing_id: Option<LandingId>,
    /// The one that has landed, or that a review is of.
    pub commit: Option<String>,
    /// The page of a pull request.
    pub url: Option<String>,
    /// Its branch.
    pub branch: Option<String>,
    /// Its number, and the hook that has it reviewed.
    pub pull_request: Option<u64>,
    pub hook: Option<String>,
    pub task_id: Option<TaskId>,
    pub assignee: Option<UserId>,
    pub requester: Option<UserId>,
    pub depth: Option<u32>,
    pub max_depth: Option<u32>,
    pub deadline_seconds: Option<u64>,
    pub budget: Option<BudgetMark>,
    pub needs_verdict: Option<bool>,
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    pub verdict: Option<Verdict>,
    /// From 2 on, for the later parts of a long text.
    pub part: Option<u32>,
    /// For a peer, the prompt or summary without the words around it.
    pub text: Option<String>,
    /// The same, where it is too long for an event.
    pub text_file: Option<Attachment>,
}

/// The field `budget`, which means one thing in a `task` and another in an `approval`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum BudgetMark {
    /// How many more tasks the request may start.
    Tasks(u32),
    /// The card asks for more money.
    IsAsked(bool),
}

/// Of a task or of a landing. One that both can have reads as a task's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Status {
    Task(TaskStatus),
    Landing(LandingStatus),
}

impl Mark {
    pub fn of(kind: Kind) -> Self {
        Self { v: MARK_VERSION, kind, ..Self::default() }
    }

    /// A mark of this protocol version, if it is well formed.
    pub fn parse(mark: &Value) -> Option<Self> {
        let mark = Self::deserialize(mark).ok()?;
        let is_plain = |id: &str| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte);
            (1..=128).contains(&id.len()) && id.bytes().all(allowed)
        };
        let has_plain_ids = mark.task_id.as_ref().is_none_or(|id| is_plain(id.as_str()))
            && mark.landing_id.as_ref().is_none_or(|id| is_plain(id.as_str()));
        if mark.v != MARK_VERSION || !has_plain_ids {
            return None;
        }
        Some(mark)
    }

    /// How many more tasks the request of a `task` may start.
    pub fn tasks_left(&self) -> Option<u32> {
        match self.budget? {
            BudgetMark::Tasks(tasks) => Some(tasks),
            BudgetMark::IsAsked(_) => None,
        }
    }

    /// The outcome that a `result` reports.
    pub fn outcome(&self, summary: Option<String>) -> Outcome {
        let status = match self.status {
            Some(Status::Task(status)) if status.has_ended() => status,
            _ => TaskStatus::Failed,
        };
        Outcome::new(status, self.reason, summary).with_verdict(self.verdict)
    }

    /// The outcome that a `landing` reports.
    pub fn landing_outcome(&self) -> LandingOutcome {
        let status = match self.status {
            Some(Status::Landing(status)) if status.has_ended() => status,
            Some(Status::Task(TaskStatus::Cancelled)) => LandingStatus::Cancelled,
            _ => LandingStatus::Failed,
        };
        let commit = self.commit.clone();
        LandingOutcome { reason: self.reason, commit, ..LandingOutcome::of(status) }
    }

    pub fn to_json(&self) -> Value {
        let mut json = serde_json::json!(self);
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        json
    }
}

impl Draft {
    pub fn new(mark: Mark, text: impl Into<String>) -> Self {
        Self {
            mark,
            text: text.into(),
            mentions: Vec::new(),
            file: None,
            link: None,
            work: Vec::new(),
        }
    }

    /// A message that is one file.
    pub fn of_file(file: File) -> Self {
        Self { file: Some(file), ..Self::new(Mark::of(Kind::Message), "") }
    }

    pub fn notice(code: impl ToString, text: impl Into<String>) -> Self {
        Self::new(Mark { code: Some(code.to_string()), ..Mark::of(Kind::Notice) }, text)
    }

    pub fn mentioning(self, mentions: impl IntoIterator<Item = UserId>) -> Self {
        Self { mentions: mentions.into_iter().collect(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let plain = prop_oneof![
            Just(Value::Null),
            any::<i64>().prop_map(Value::from),
            ".{0,12}".prop_map(Value::from)
        ];
        prop_oneof![
            plain.clone(),
            prop::collection::vec(plain, 0..3).prop_map(Value::from),
            Just(json!(1.5))
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_mark_with_any_value_in_any_field_is_refused_or_survives_a_round_trip(
            field in "v|id|kind|task_id|depth|status|reason|answers|text|text_file|unknown",
            value in any_json()
        ) {
            let mut json = json!({"v": 1, "id": "x", "kind": "task", "task_id": "t-1"});
            json[&field] = value;
            if let Some(mark) = Mark::parse(&json) {
                prop_assert_eq!(mark.v, MARK_VERSION);
                prop_assert!(mark.task_id.as_ref().is_none_or(|id| id.as_str().is_ascii()));
                prop_assert_eq!(Mark::parse(&mark.to_json()), Some(mark));
            } else {
                prop_assert_ne!(field, "unknown", "a field from a later version must be ignored");
            }
        }
    }
}
