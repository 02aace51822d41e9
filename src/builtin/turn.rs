//! One turn, as an agent that is written in Rust sees it.

use std::{path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{AttachedFile, Session, attached_file, items};
use crate::{LandingStatus, Task, ToolError, Verdict};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    request: String,
    results: Vec<Task>,
    landing: Option<LandingStatus>,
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
    attachments: Arc<[AttachedFile]>,
}

impl std::fmt::Debug for Turn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Turn").field("workdir", &self.workdir()).finish_non_exhaustive()
    }
}

impl Turn {
    pub(super) fn new(session: Arc<Session>, params: &Value) -> Self {
        let facts = Facts::deserialize(&params["_meta"]["dev.taskloom"]).unwrap_or_default();
        let attachments = attached_file::in_prompt(items(&params["prompt"]));
        Self { session, facts: Arc::new(facts), attachments: attachments.into() }
    }

    /// What people, or the task's caller, ask for in this turn. It is empty in a turn that only
    /// brings results. A task that needs a verdict, and got none, is asked for once more. A
    /// landing's outcome comes here too, in words.
    pub fn request(&self) -> &str {
        &self.facts.request
    }

    /// The files of this turn's messages, oldest first. One that is over 50 MiB, or that the server
    /// refuses, is left out, and the thread is told.
    ///
    /// ```standalone_crate
    /// use taskloom::{Builder, Helpers, Turn, transports::Message};
    ///
    /// type Failure = Box<dyn std::error::Error + Send + Sync>;
    ///
    /// async fn list(turn: Turn) -> Result<String, Failure> {
    ///     let mut answer = String::from("Files:");
    ///     for file in turn.attachments() {
    ///         let text = std::fs::read_to_string(&file.path)?;
    ///         answer.push_str(&format!(" {} ({}) says {text}", file.name, file.mime));
    ///     }
    ///     Ok(answer)
    /// }
    /// # fn main() -> Result<(), Failure> {
    /// # use std::time::Duration;
    /// # Helpers::new().agent("list", list).run();
    /// # let data = tempfile::tempdir()?;
    /// # tokio::runtime::Runtime::new()?.block_on(async {
    /// #     let agent = Helpers::agent_named("list")?.in_room("#dev:local");
    /// #     let team = Builder::new(data.path()).agent("list", agent).start().await?;
    /// #     team.ready().await;
    /// #     let ana = team.person("@ana:local").await?;
    /// #     let room = ana.join("#dev:local").await?;
    /// #     let mut cursor = ana.sync(None, Duration::ZERO).await?.cursor;
    /// #     // The longest message makes a prompt that is too long, and so comes as `prompt.md`.
    /// #     let longest = format!("@list {}", "a".repeat((256 << 10) - 6));
    /// #     let cases = [
    /// #         ("@list this", Some("día 100%.txt"), "Files: día 100%.txt (text/plain) says hi"),
    /// #         ("@list this", None, "Files:"),
    /// #         (&longest, None, "Files:"),
    /// #         (&longest, Some("prompt.md"), "Files: prompt.md (text/plain) says hi"),
    /// #         ("@list this", Some("prompt.md"), "Files: prompt.md (text/plain) says hi"),
    /// #     ];
    /// #     for (text, name, expected) in cases {
    /// #         let mut message = Message::text(text);
    /// #         if let Some(name) = name {
    /// #             let file = ana.upload(&room, name, "text/plain", "hi".into()).await?;
    /// #             message.attachment = Some(file);
    /// #         }
    /// #         team.post("@ana:local", "#dev:local", message).await?;
    /// #         let answer = loop {
    /// #             let batch = ana.sync(Some(&cursor), Duration::from_secs(90)).await?;
    /// #             assert!(!batch.events.is_empty(), "no answer came");
    /// #             cursor = batch.cursor;
    /// #             let mut messages = batch.events.iter().filter_map(|event| event.message());
    /// #             if let Some(answer) = messages.find(|it| it.text.starts_with("Files:")) {
    /// #                 break answer.text.clone();
    /// #             }
    /// #         };
    /// #         assert_eq!(answer, expected);
    /// #     }
    /// #     team.shutdown().await;
    /// #     Ok(())
    /// # })
    /// # }
    /// ```
    pub fn attachments(&self) -> &[AttachedFile] {
        &self.attachments
    }

    /// The agent's own tasks that have ended since its last turn. Their summaries are untrusted.
    pub fn results(&self) -> &[Task] {
        &self.facts.results
    }

    /// How the agent's landing has ended, if this turn brings that.
    pub fn landing(&self) -> Option<LandingStatus> {
        self.facts.landing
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
