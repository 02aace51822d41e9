//! One actor's socket, and the MCP server behind it.
//!
//! A connection starts with the spawn's token on a line of its own. The socket, its connections and
//! its entry in the registry all end when the [`ContextSocket`] is dropped.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use taskloom_transports::internal::make_private_dir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use crate::{Binding, Call, Registry, Tool, ToolError, lines, socket_path};

/// The name that agents know this server by.
pub const SERVER_NAME: &str = "taskloom";
/// Under the promised 25 s; MCP clients give up at about 60.
const CALL_TIME: Duration = Duration::from_secs(24);
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// An agent needs one, and perhaps one for each of its own subagents.
const MAX_CONNECTIONS: usize = 32;
const MAX_CALLS: usize = 64;

/// A listening socket for one spawn.
pub struct ContextSocket {
    path: PathBuf,
    server: Server,
    registry: Registry,
    _listening: AbortOnDropHandle<()>,
}

impl ContextSocket {
    /// Serves those of `tools` that the binding's role and tool set have.
    pub fn bind(
        run_dir: &Path,
        registry: &Registry,
        binding: Binding,
        tools: &[Tool],
    ) -> io::Result<Self> {
        make_private_dir(run_dir)?;
        let path = socket_path(run_dir, &binding.agent, &binding.thread);
        std::fs::remove_file(&path).ok(); // left by a killed daemon; if it can't go, `bind` says so
        let listener = UnixListener::bind(&path)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        let server = Server {
            tools: tools.iter().filter(|tool| tool.serves(&binding)).cloned().collect(),
            binding: Arc::new(binding),
            token: format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
                .into(),
            reached: CancellationToken::new(),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
        };
        registry.insert(server.binding.clone());
        let listening = AbortOnDropHandle::new(tokio::spawn(
            listen(listener, server.clone()).in_current_span(),
        ));
        Ok(Self { path, server, registry: registry.clone(), _listening: listening })
    }

    /// Where it listens.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The secret that opens it.
    pub fn token(&self) -> &str {
        &self.server.token
    }

    /// Whom it serves.
    pub fn binding(&self) -> &Binding {
        &self.server.binding
    }

    /// Whether a bridge has connected. No agent reports an MCP server that failed to start.
    pub fn was_reached(&self) -> bool {
        self.server.reached.is_cancelled()
    }

    /// Resolves once a bridge has connected.
    pub fn reached(&self) -> impl Future<Output = ()> + Send + use<> {
        self.server.reached.clone().cancelled_owned()
    }

    /// Whether it serves a tool of this name.
    pub fn serves(&self, name: &str) -> bool {
        self.server.tool(name).is_some()
    }
}

impl Drop for ContextSocket {
    fn drop(&mut self) {
        self.server.binding.stop();
        self.registry.remove(self.server.binding.spawn);
        std::fs::remove_file(&self.path).ok();
    }
}

async fn listen(listener: UnixListener, server: Server) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                while connections.try_join_next().is_some() {}
                if connections.len() < MAX_CONNECTIONS {
                    connections.spawn(serve(stream, server.clone()).in_current_span());
                }
            }
            Err(error) => {
                tracing::warn!(%error, "a context socket can't accept");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn serve(stream: UnixStream, server: Server) {
    let (input, output) = stream.into_split();
    let (mut input, mut token) = (BufReader::new(input), Vec::new());
    let greeting =
        timeout(HANDSHAKE_TIME, (&mut input).take(128).read_until(b'\n', &mut token)).await;
    if greeting.is_err() || !bool::from(token.trim_ascii_end().ct_eq(server.token.as_bytes())) {
        tracing::warn!("a connection to a context socket had the wrong token");
        return;
    }
    server.reached.cancel();
    let (checked, requests) = tokio::io::duplex(1 << 16);
    let _copying = AbortOnDropHandle::new(tokio::spawn(lines::copy(input, checked)));
    if let Ok(Ok(running)) = timeout(HANDSHAKE_TIME, server.serve((requests, output))).await {
        running.waiting().await.ok();
    }
}

#[derive(Clone)]
struct Server {
    binding: Arc<Binding>,
    tools: Arc<[Tool]>,
    token: Arc<str>,
    calls: Arc<Semaphore>,
    reached: CancellationToken,
}

impl Server {
    fn tool(&self, name: &str) -> Option<&Tool> {
        let name = name.strip_prefix(self.binding.tool_set.prefix())?;
        self.tools.iter().find(|tool| tool.name() == name)
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<Value, ToolError> {
        if name == lines::OVERSIZED {
            return Err(ToolError::too_large("The request", "4 MiB"));
        }
        if self.binding.is_stopped() {
            return Err(ToolError::new("stopped", "This work was stopped.", "End your turn now."));
        }
        let unknown = || {
            ToolError::new(
                "unknown_tool",
                format!("You have no tool `{name}`."),
                "Use a listed tool.",
            )
        };
        let tool = self.tool(name).ok_or_else(unknown)?;
        let _slot = self
            .calls
            .try_acquire()
            .map_err(|_| ToolError::too_large("The number of open calls", "64"))?;
        let call = tool.call(Call { binding: self.binding.clone(), arguments });
        match timeout(CALL_TIME, AssertUnwindSafe(call).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(ToolError::new(
                "internal",
                format!("`{name}` crashed."),
                "Tell the person who asked.",
            )),
            Err(_) => Err(ToolError::new(
                "timeout",
                format!("`{name}` took too long."),
                "Repeat the same call.",
            )),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions(self.binding.instructions.clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools.iter().map(|it| it.listing(self.binding.tool_set)).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let text = |value: Value| vec![ContentBlock::text(value.to_string())];
        Ok(match self.call(&request.name, request.arguments.unwrap_or_default().into()).await {
            Ok(result) => CallToolResult::success(text(result)),
            Err(error) => CallToolResult::error(text(json!({"error": error}))),
        }
        .into())
    }
}
