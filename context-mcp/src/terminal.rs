//! The MCP server of a person's own session, on standard input and output. It knows the tools, and
//! passes each call on.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CustomNotification, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
        ServerNotification,
    },
    service::RequestContext,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use taskloom_transports::{Account, EventId, Member, RoomId, UserId};
use tokio::{io::BufReader, sync::Semaphore};

pub use crate::tools::turns::{Turns, turn_tools};
use crate::{
    Binding, ChatContext, SERVER_NAME, Speaker, TaskActions, ToolError, ToolSet,
    actions::Action,
    lines,
    server::{MAX_CALLS, oversized, response, speak, too_many_calls},
    standard_tools,
};

/// Claude Code's name for notifications that start a turn of its model.
const CHANNEL: &str = "claude/channel";

/// Where a turn waits. It holds ids alone, since a client shows it to its model unasked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WakeUp {
    /// The room.
    pub room: RoomId,
    /// The thread's root, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<EventId>,
}

/// The way to the daemon.
#[async_trait]
pub trait Daemon: Send + Sync + 'static {
    /// A tool's result.
    async fn call(&self, tool: &str, arguments: Value) -> Result<Value, ToolError>;
    /// Resolves each time that another turn is the next one.
    async fn wake_up(&self) -> WakeUp;
}

/// Serves until the client closes standard input.
pub async fn serve(daemon: Arc<dyn Daemon>, instructions: String) {
    let calls = Semaphore::new(MAX_CALLS);
    let server = Server { daemon: daemon.clone(), instructions, calls };
    let input = BufReader::new(tokio::io::stdin());
    speak(input, tokio::io::stdout(), server, |client| wake(client, daemon)).await;
}

async fn wake(client: Peer<RoleServer>, daemon: Arc<dyn Daemon>) {
    loop {
        let content = "A turn waits for you in the team's chat. Call next_turn.";
        let params = json!({"content": content, "meta": daemon.wake_up().await});
        let note = CustomNotification::new(format!("notifications/{CHANNEL}"), Some(params));
        client.send_notification(ServerNotification::CustomNotification(note)).await.ok();
    }
}

struct Server {
    daemon: Arc<dyn Daemon>,
    instructions: String,
    calls: Semaphore,
}

impl Server {
    async fn call(&self, name: &str, arguments: Value) -> Result<Value, ToolError> {
        if name == lines::OVERSIZED {
            return Err(oversized());
        }
        let _slot = self.calls.try_acquire().map_err(|_| too_many_calls())?;
        self.daemon.call(name, arguments).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let experimental = [(CHANNEL.to_owned(), Map::new())].into();
        let capabilities =
            ServerCapabilities::builder().enable_experimental_with(experimental).enable_tools();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions.clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let host = Arc::new(Elsewhere);
        let mut tools = standard_tools(host.clone(), host.clone());
        tools.extend(turn_tools(host));
        let listings = tools.iter().map(|tool| tool.listing(ToolSet::Full));
        Ok(ListToolsResult::with_all_items(listings.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default().into();
        // A `next_turn` that the person has interrupted must not go on to take a turn.
        match context.ct.run_until_cancelled(self.call(&request.name, arguments)).await {
            Some(result) => Ok(response(result)),
            None => Err(ErrorData::internal_error("The call was cancelled.", None)),
        }
    }
}

/// The host of tools that are only listed here, even while no daemon runs.
struct Elsewhere;

fn elsewhere<T>() -> Result<T, ToolError> {
    Err(ToolError::new("internal", "This tool runs in the daemon.", "Report this as a bug."))
}

impl ChatContext for Elsewhere {
    fn transport(&self) -> &str {
        ""
    }

    fn account(&self, _: &Binding) -> Result<Arc<dyn Account>, ToolError> {
        elsewhere()
    }

    fn room_name(&self, _: &Binding) -> Result<String, ToolError> {
        elsewhere()
    }

    fn rooms(&self, _: &Binding) -> Result<Vec<(RoomId, String)>, ToolError> {
        elsewhere()
    }

    fn members(&self, _: &Binding) -> Result<Vec<Member>, ToolError> {
        elsewhere()
    }

    fn speaker(&self, _: &UserId) -> Speaker {
        Speaker::Untrusted
    }
}

#[async_trait]
impl TaskActions for Elsewhere {
    async fn act(&self, _: &Binding, _: Action) -> Result<Value, ToolError> {
        elsewhere()
    }
}

#[async_trait]
impl Turns for Elsewhere {
    async fn next(&self, _: &Binding, _: Duration) -> Result<Value, ToolError> {
        elsewhere()
    }

    async fn end(&self, _: &Binding, _: &str, _: String) -> Result<Value, ToolError> {
        elsewhere()
    }
}
