//! What can be read from the store, with or without a daemon.

mod landing;
mod request;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskloom_transports::{EventId, RoomId};

pub use self::{
    landing::{Gate, Landing},
    request::{Request, RequestThread},
};
use crate::{
    Code, Error, JournalPage, Reason, Result, TaskStatus, Usage, Verdict,
    config::Config,
    model::{self, Thread},
    store::{self, Db, Readers},
};

/// Work that a caller gave an assignee.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its id.
    pub task_id: String,
    /// The root of its thread, once that is posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<EventId>,
    /// Its room.
    pub room: RoomId,
    /// The agent or peer that gave it, or what else did, such as `script`.
    pub caller: String,
    /// The agent or peer that has it, or the role that it waits for.
    pub assignee: String,
    /// The task that its caller was working on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// How deep it is nested, from 1.
    pub depth: u32,
    /// Where it stands.
    pub status: TaskStatus,
    /// Why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// A reviewer's conclusion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Where the change in its caller's files starts, as a full commit id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// Its caller's files when it was given, as a full commit id. `git diff BASE COMMIT` is the
    /// change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// What its own turns have cost, in US dollars, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// When it was given.
    pub created_at: Timestamp,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// The start of its prompt.
    #[serde(default)]
    pub title: String,
    /// A key that all tasks of one request share.
    #[serde(default)]
    pub request: String,
    /// Whether an earlier call with the same operation id had started it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
}

impl Task {
    pub(crate) fn of(task: &model::Task, thread: Option<Thread>) -> Self {
        let outcome = task.outcome.as_ref();
        let snapshot = task.brief.snapshot.as_ref();
        Self {
            task_id: task.id.to_string(),
            request: thread.as_ref().map(|thread| thread.request.to_string()).unwrap_or_default(),
            thread_id: thread.and_then(|thread| thread.root),
            room: task.room.clone(),
            caller: task.caller.name().to_owned(),
            assignee: task.assignee.name().to_owned(),
            parent: task.parent.as_ref().map(ToString::to_string),
            depth: task.depth,
            status: task.status,
            reason: outcome.and_then(|outcome| outcome.reason),
            verdict: outcome.and_then(|outcome| outcome.verdict),
            summary: outcome.and_then(|outcome| outcome.summary.clone()),
            base: snapshot.and_then(|snapshot| snapshot.base.clone()),
            commit: snapshot.map(|snapshot| snapshot.commit.clone()),
            cost: task.cost,
            created_at: task.created.timestamp(),
            ended_at: task.ended.map(model::Time::timestamp),
            title: crate::render::one_line(&task.brief.prompt, 80),
            replayed: false,
        }
    }

    pub(crate) fn read(db: Db<'_>, task: &model::Task) -> Result<Self> {
        Ok(Self::of(task, db.find(&task.thread)?))
    }

    /// Whether it is complete with the verdict `pass`. This is the test for a review.
    pub fn said_pass(&self) -> bool {
        self.status == TaskStatus::Complete && self.verdict == Some(Verdict::Pass)
    }

    /// Whether it is complete, and asks for no changes. That holds for one with no verdict, too.
    pub fn passed(&self) -> bool {
        self.status == TaskStatus::Complete && self.verdict != Some(Verdict::ChangesRequested)
    }
}

/// Read access to a store.
#[derive(Clone)]
pub struct Records(pub(crate) Arc<Readers>);

impl std::fmt::Debug for Records {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}

impl Records {
    /// The store of a config, whether or not its daemon runs.
    pub fn open(config: &Config) -> Result<Self> {
        if !config.data_dir.join(store::FILE).exists() {
            let message = format!("There is no store in {} yet.", config.data_dir.display());
            return Err(Error::new(
                Code::NotRunning,
                message,
                "Start the daemon once, with `taskloom run`.",
            ));
        }
        let records = Self(Arc::new(Readers::new(&config.data_dir)));
        records.0.read(|db| db.store_id())?;
        Ok(records)
    }

    /// One task.
    pub fn task(&self, task_id: &str) -> Result<Task> {
        self.0.read(|db| {
            let Some(task) = db.find(&task_id.trim().into())? else {
                let message = format!("There is no task {task_id}.");
                let fix = "Take an id from `taskloom tasks`.";
                return Err(Error::new(Code::TaskNotFound, message, fix));
            };
            Task::read(db, &task)
        })
    }

    /// The newest tasks, or all, oldest first.
    pub fn tasks(&self, limit: Option<usize>) -> Result<Vec<Task>> {
        self.0.read(|db| {
            db.newest_tasks(limit)?.iter().rev().map(|task| Task::read(db, task)).collect()
        })
    }

    /// The journal's page after a cursor, or its oldest.
    pub fn events(&self, after: Option<&str>) -> Result<JournalPage> {
        self.0.read(|db| db.journal(after, None, None))
    }

    /// The cursor after the journal's newest row.
    pub fn cursor(&self) -> Result<String> {
        self.0.read(|db| db.journal_end())
    }

    /// Turns, tokens and cost for each UTC day from that of `since`.
    pub fn usage(&self, since: Timestamp) -> Result<Vec<Usage>> {
        self.0.read(|db| db.usage_since(&model::Time::from(since).day()))
    }
}
