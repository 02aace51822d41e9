//! One turn, as an agent that is written in Rust sees it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_client_protocol::{Client, UntypedMessage, v1::ConnectionTo};
use rmcp::{RoleClient, ServiceExt, model::CallToolRequestParams, service::RunningService};
use serde::Deserialize;
use serde_json::{Value, json};
use taskloom_context_mcp::{SERVER_NAME, SOCKET_VARIABLE, TOKEN_VARIABLE};
use tokio::{io::AsyncWriteExt, net::UnixStream, sync::OnceCell};

use crate::{Task, ToolError, Verdict};

pub(super) struct Session {
    id: String,
    cwd: PathBuf,
    /// The context server's entry in `mcpServers`.
    server: Value,
    tools: OnceCell<RunningService<RoleClient, ()>>,
    client: ConnectionTo<Client>,
}

fn unreachable(error: impl std::fmt::Display) -> ToolError {
    ToolError::new("tools_unreachable", error.to_string(), "End the turn.")
}

impl Session {
    pub(super) fn open(id: &str, params: &Value, client: ConnectionTo<Client>) -> Arc<Self> {
        let server = params["mcpServers"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|server| server["name"] == SERVER_NAME);
        let cwd = params["cwd"].as_str().unwrap_or(".").into();
        let session = Arc::new(Self {
            id: id.to_owned(),
            cwd,
            server: server.cloned().unwrap_or_default(),
            tools: OnceCell::new(),
            client,
        });
        let connecting = session.clone();
        tokio::spawn(async move { connecting.tools().await.map(drop) });
        session
    }

    /// It can open a Unix socket itself, so it needs no bridge.
    async fn tools(&self) -> Result<&RunningService<RoleClient, ()>, ToolError> {
        let variable = |name: &str| {
            let found = self.server["env"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|variable| variable["name"] == name);
            found.and_then(|variable| variable["value"].as_str()).unwrap_or_default()
        };
        let connect = async || {
            let mut socket =
                UnixStream::connect(variable(SOCKET_VARIABLE)).await.map_err(unreachable)?;
            socket
                .write_all(format!("{}\n", variable(TOKEN_VARIABLE)).as_bytes())
                .await
                .map_err(unreachable)?;
            ().serve(socket).await.map_err(unreachable)
        };
        self.tools.get_or_try_init(connect).await
    }
}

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
        Self {
            session,
            facts: Arc::new(
                Facts::deserialize(&params["_meta"]["dev.taskloom"]).unwrap_or_default(),
            ),
        }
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
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let result =
            json!(self.session.tools().await?.call_tool(request).await.map_err(unreachable)?);
        let payload: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap_or_default())
                .map_err(unreachable)?;
        match result["isError"] == true {
            true => Err(ToolError::deserialize(&payload["error"]).map_err(unreachable)?),
            false => Ok(payload),
        }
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
        if self.is_task() {
            let reply = self
                .call("complete_task", json!({"summary": summary.trim(), "verdict": verdict}))
                .await?;
            if let (Some(reason), Some(message)) =
                (reply["reason"].as_str(), reply["message"].as_str())
            {
                return Err(ToolError::new(reason, message, "Complete it in a later turn."));
            }
        }
        Ok(summary)
    }

    pub(super) fn update(&self, update: Value) {
        if let Ok(notification) = UntypedMessage::new(
            "session/update",
            json!({"sessionId": self.session.id, "update": update}),
        ) {
            self.session.client.send_notification(notification).ok();
        }
    }
}
