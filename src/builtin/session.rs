//! An ACP session's two connections: to the daemon, and to the context tools.

use std::{path::PathBuf, sync::Arc};

use agent_client_protocol::{Client, UntypedMessage, v1::ConnectionTo};
use rmcp::{RoleClient, ServiceExt, model::CallToolRequestParams, service::RunningService};
use serde::Deserialize;
use serde_json::{Value, json};
use taskloom_context_mcp::{SERVER_NAME, SOCKET_VARIABLE, TOKEN_VARIABLE};
use tokio::{io::AsyncWriteExt, net::UnixStream, sync::OnceCell};

use super::items;
use crate::ToolError;

type Tools = RunningService<RoleClient, ()>;

pub(super) struct Session {
    id: String,
    pub(super) cwd: PathBuf,
    /// The context server's entry in `mcpServers`.
    server: Value,
    tools: OnceCell<Tools>,
    client: ConnectionTo<Client>,
}

fn unreachable(error: impl std::fmt::Display) -> ToolError {
    ToolError::new("tools_unreachable", error.to_string(), "End the turn.")
}

impl Session {
    pub(super) fn open(id: &str, params: &Value, client: ConnectionTo<Client>) -> Arc<Self> {
        let server =
            items(&params["mcpServers"]).iter().find(|server| server["name"] == SERVER_NAME);
        let session = Arc::new(Self {
            id: id.to_owned(),
            cwd: params["cwd"].as_str().unwrap_or(".").into(),
            server: server.cloned().unwrap_or_default(),
            tools: OnceCell::new(),
            client,
        });
        let connecting = session.clone();
        tokio::spawn(async move {
            connecting.tools().await.ok();
        });
        session
    }

    async fn tools(&self) -> Result<&Tools, ToolError> {
        self.tools.get_or_try_init(|| self.connect()).await
    }

    /// It can open a Unix socket itself, so it needs no bridge.
    async fn connect(&self) -> Result<Tools, ToolError> {
        let path = self.variable(SOCKET_VARIABLE);
        let mut socket = UnixStream::connect(path).await.map_err(unreachable)?;
        let token = format!("{}\n", self.variable(TOKEN_VARIABLE));
        socket.write_all(token.as_bytes()).await.map_err(unreachable)?;
        ().serve(socket).await.map_err(unreachable)
    }

    /// One of the context server's environment variables.
    fn variable(&self, name: &str) -> &str {
        let found = items(&self.server["env"]).iter().find(|variable| variable["name"] == name);
        found.and_then(|variable| variable["value"].as_str()).unwrap_or_default()
    }

    pub(super) async fn call(&self, tool: &str, arguments: &Value) -> Result<Value, ToolError> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let tools = self.tools().await?;
        let result = json!(tools.call_tool(request).await.map_err(unreachable)?);
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let payload: Value = serde_json::from_str(text).map_err(unreachable)?;
        if result["isError"] == true {
            return Err(ToolError::deserialize(&payload["error"]).map_err(unreachable)?);
        }
        Ok(payload)
    }

    pub(super) fn update(&self, update: Value) {
        let params = json!({"sessionId": self.id, "update": update});
        if let Ok(notification) = UntypedMessage::new("session/update", params) {
            self.client.send_notification(notification).ok();
        }
    }
}
