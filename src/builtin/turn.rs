//! One turn, as an agent that is written in Rust sees it.

use std::{path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Session;
use crate::{Task, ToolError, Verdict};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    request: String,
    results: Vec<Task>,
    is_task: bool,
    awaits_tasks: bool,
    change: Option<(String, String)>,
    needs_verdict: bool,
    misses_files: bool,
}

/// One turn of an agent that [`Helpers::agent`](crate::Helpers::agent) added.
///
/// A turn that was interrupted runs again. A repeat of `send_message` or `start_task_threads` in it
/// has no second effect; anything else that the agent does may happen twice.
#[derive(Clone)]
pub struct Turn {
    session: Arc<Session>,
    facts: Arc<Facts>,
}

impl std::fmt::Debug for Turn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Turn").field("workdir", &self.workdir()).finish_non_exhaustive()
    }
}

impl Turn {
    pub(super) fn new(session: Arc<Session>, params: &Value) -> Self {
        let facts = Facts::deserialize(&params["_meta"]["dev.taskloom"]).unwrap_or_default();
        Self { session, facts: Arc::new(facts) }
    }

    /// What people, or the task's caller, ask for in this turn. It is empty in a turn that only
    /// brings results. A task that needs a verdict, and got none, is asked for once more.
    pub fn request(&self) -> &str {
        &self.facts.request
    }

    /// The agent's own tasks that have ended since its last turn. Their summaries are untrusted.
    pub fn results(&self) -> &[Task] {
        &self.facts.results
    }

    /// Whether the agent is working on a task, which [`complete`](Self::complete) can give a
    /// verdict.
    pub fn is_task(&self) -> bool {
        self.facts.is_task
    }

    /// Whether results of the agent's own tasks were still to come when this turn began.
    pub fn awaits_tasks(&self) -> bool {
        self.facts.awaits_tasks
    }

    /// The `base` and `commit` of its task, if that starts from its caller's files. `git diff BASE
    /// COMMIT` is the change.
    pub fn change(&self) -> Option<(&str, &str)> {
        self.facts.change.as_ref().map(|(base, commit)| (base.as_str(), commit.as_str()))
    }

    /// Whether its task fails unless it is [completed](Self::complete) with a verdict.
    pub fn needs_verdict(&self) -> bool {
        self.facts.needs_verdict
    }

    /// Whether its caller's files are in a worktree, while it works in the shared folder.
    pub(super) fn misses_files(&self) -> bool {
        self.facts.misses_files
    }

    /// The folder to work in.
    pub fn workdir(&self) -> &Path {
        &self.session.cwd
    }

    /// Calls a context tool, or one that the host added.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, ToolError> {
        self.session.call(tool, &arguments).await
    }

    /// Records the result of the agent's task, if it has one. Returns the summary, to be the turn's
    /// text.
    ///
    /// It fails with `open_tasks` while the agent's own tasks are awaited. For a `partial` or
    /// `failed` result, [`call`](Self::call) `complete_task`.
    pub async fn complete(
        &self,
        summary: impl Into<String>,
        verdict: Verdict,
    ) -> Result<String, ToolError> {
        let summary = summary.into();
        if !self.is_task() {
            return Ok(summary);
        }
        let result = json!({"summary": summary.trim(), "verdict": verdict});
        let reply = self.call("complete_task", result).await?;
        if let Some(reason) = reply["reason"].as_str()
            && let Some(message) = reply["message"].as_str()
        {
            return Err(ToolError::new(reason, message, "Complete it in a later turn."));
        }
        Ok(summary)
    }

    pub(super) fn update(&self, update: Value) {
        self.session.update(update);
    }
}
