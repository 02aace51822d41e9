//! The arguments of the tools that act, and the checks on them that need no state.
#![allow(missing_docs, reason = "each field is described once, in its tool's schema")]

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskloom_transports::EventId;

use crate::ToolError;

/// The most that a prompt, summary or sent message may hold.
pub const MAX_TEXT_BYTES: usize = 256 << 10;
pub const MAX_TASKS_PER_CALL: usize = 50;
const MAX_FILES: usize = 10;
const MAX_OPTIONS: usize = 10;
const MAX_BLOCKERS: usize = 10;
const MAX_CARD_BYTES: usize = 8 << 10;
/// A day.
pub const MAX_CLAIM_MINUTES: u32 = 1440;
pub const MAX_TITLE_CHARACTERS: usize = 200;
const MAX_BODY_BYTES: usize = 64 << 10;

/// A call of a tool that [`TaskActions`](crate::TaskActions) carries out.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Action {
    SendMessage(SendMessage),
    StartTaskThreads(StartTasks),
    CompleteTask(CompleteTask),
    GetTasks {},
    CancelTask { task_id: String },
    Who { role: Option<String> },
    Handoff { agent: String, prompt: String },
    Ask { question: String, options: Option<Vec<String>> },
    ReportProgress { text: String, percent: Option<f64> },
    GetEvents { after: Option<String>, limit: Option<i64> },
    ClaimCapacity(ClaimCapacity),
    ReleaseCapacity { claim_id: String },
    GetFile { message_id: EventId },
    Land(Land),
    CancelLanding {},
    Tell(Tell),
    PlanCapacity { resource: String, minutes: u32 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tell {
    pub agent: String,
    pub text: String,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

/// All of a call of `report_progress`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Progress {
    pub text: String,
    pub percent: Option<f64>,
    pub blockers: Option<Vec<String>>,
    pub minutes_left: Option<f64>,
}

impl Progress {
    /// Refuses what is wrong whatever the state.
    pub fn check(&self) -> Result<(), ToolError> {
        count("blockers", self.blockers.as_ref().map_or(0, Vec::len), MAX_BLOCKERS)?;
        require(self.minutes_left.is_none_or(|it| it >= 0.0), "`minutes_left` is below 0.")?;
        Action::ReportProgress { text: self.text.clone(), percent: self.percent }.check()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SendMessage {
    pub room: String,
    pub text: String,
    pub thread_id: Option<EventId>,
    pub files: Option<Vec<String>>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StartTasks {
    pub tasks: Vec<NewTask>,
    pub notify: Option<Notify>,
    pub queue: Option<bool>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewTask {
    pub agent: String,
    pub prompt: String,
    pub outcome: Option<String>,
    pub follows: Option<String>,
    pub deadline_minutes: Option<f64>,
    // A stored receipt holds a digest of these fields, which one that is left out must not change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_verdict: Option<bool>,
}

/// How a caller hears of its tasks' results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    #[default]
    Caller,
    All,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CompleteTask {
    pub summary: String,
    pub verdict: Option<Verdict>,
    pub status: Option<Completion>,
}

/// What a reviewer concludes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pass,
    ChangesRequested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Completion {
    Complete,
    Partial,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClaimCapacity {
    pub resource: String,
    pub reason: String,
    pub minutes: u32,
    pub priority: Option<Priority>,
    pub starts_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Land {
    pub title: String,
    pub body: Option<String>,
    #[serde(skip_serializing)]
    pub operation_id: Option<String>,
}

/// How urgent a claim is, from least to most.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    Batch,
    #[default]
    Pr,
    Develop,
    Release,
}

fn require(holds: bool, message: &str) -> Result<(), ToolError> {
    if holds { Ok(()) } else { Err(ToolError::invalid(message)) }
}

fn text(name: &str, value: &str, limit: usize) -> Result<(), ToolError> {
    require(!value.trim().is_empty(), &format!("`{name}` is empty."))?;
    if value.len() > limit {
        return Err(ToolError::too_large(&format!("`{name}`"), &format!("{} KiB", limit >> 10)));
    }
    Ok(())
}

fn count(name: &str, count: usize, limit: usize) -> Result<(), ToolError> {
    if count > limit {
        return Err(ToolError::too_large(&format!("The number of {name}"), &limit.to_string()));
    }
    Ok(())
}

fn claim_minutes(minutes: u32) -> Result<(), ToolError> {
    require((1..=MAX_CLAIM_MINUTES).contains(&minutes), "`minutes` goes from 1 to 1440.")
}

/// Checks the form of an operation id.
// `Action::check` does this for a host; the runtime also needs it for ids from elsewhere.
#[doc(hidden)]
pub fn check_operation_id(id: Option<&str>) -> Result<(), ToolError> {
    let fits = |id: &str| {
        (8..=128).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte))
    };
    require(
        id.is_none_or(fits),
        "An operation id has 8 to 128 of the characters A-Z a-z 0-9 _ . : -",
    )
}

/// Checks a landing's title and body.
// As `check_operation_id`.
#[doc(hidden)]
pub fn check_commit_message(title: &str, body: &str) -> Result<(), ToolError> {
    let title = title.trim();
    require(!title.is_empty(), "`title` is empty.")?;
    if title.chars().count() > MAX_TITLE_CHARACTERS {
        return Err(ToolError::too_large("`title`", "200 characters"));
    }
    require(!title.contains(['\n', '\r']), "`title` is one line. Put the rest in `body`.")?;
    if body.len() > MAX_BODY_BYTES {
        return Err(ToolError::too_large("`body`", "64 KiB"));
    }
    Ok(())
}

impl Action {
    /// Refuses what is wrong whatever the state.
    pub fn check(&self) -> Result<(), ToolError> {
        match self {
            Self::SendMessage(message) => {
                let files = message.files.as_deref().unwrap_or_default();
                count("files", files.len(), MAX_FILES)?;
                if files.is_empty() || !message.text.trim().is_empty() {
                    text("text", &message.text, MAX_TEXT_BYTES)?;
                }
                check_operation_id(message.operation_id.as_deref())
            }
            Self::StartTaskThreads(call) => {
                require(!call.tasks.is_empty(), "`tasks` is empty.")?;
                count("tasks in one call", call.tasks.len(), MAX_TASKS_PER_CALL)?;
                for task in &call.tasks {
                    require(!task.prompt.trim().is_empty(), "A task's `prompt` is empty.")?;
                    require(
                        task.deadline_minutes.is_none_or(|it| it > 0.0),
                        "`deadline_minutes` must be over 0.",
                    )?;
                }
                check_operation_id(call.operation_id.as_deref())
            }
            Self::CompleteTask(completion) => text("summary", &completion.summary, MAX_TEXT_BYTES),
            Self::Handoff { prompt, .. } => text("prompt", prompt, MAX_TEXT_BYTES),
            Self::Ask { question, options } => {
                let options = options.as_deref().unwrap_or_default();
                count("options", options.len(), MAX_OPTIONS)?;
                for option in options {
                    text("options", option, 1 << 10)?;
                }
                text("question", question, MAX_CARD_BYTES)
            }
            Self::ReportProgress { text: report, percent } => {
                require(
                    percent.is_none_or(|it| (0.0..=100.0).contains(&it)),
                    "`percent` goes from 0 to 100.",
                )?;
                text("text", report, MAX_TEXT_BYTES)
            }
            Self::GetEvents { limit, .. } => {
                require(limit.is_none_or(|it| it >= 1), "`limit` must be at least 1.")
            }
            Self::Tell(news) => {
                text("text", &news.text, MAX_TEXT_BYTES)?;
                check_operation_id(news.operation_id.as_deref())
            }
            Self::PlanCapacity { minutes, .. } => claim_minutes(*minutes),
            Self::ClaimCapacity(claim) => {
                claim_minutes(claim.minutes)?;
                text("reason", &claim.reason, 1 << 10)
            }
            Self::Land(call) => {
                check_commit_message(&call.title, call.body.as_deref().unwrap_or_default())?;
                check_operation_id(call.operation_id.as_deref())
            }
            Self::GetTasks {}
            | Self::CancelLanding {}
            | Self::CancelTask { .. }
            | Self::Who { .. }
            | Self::ReleaseCapacity { .. }
            | Self::GetFile { .. } => Ok(()),
        }
    }
}
