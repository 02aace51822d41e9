//! One actor's socket, and the MCP server behind it.
//!
//! A connection starts with the spawn's token on a line of its own. The socket and its connections
//! end when the [`ContextSocket`] is dropped.

use std::{io, path::Path, sync::Arc, time::Duration};

use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, BufReader},
    net::{UnixListener, UnixStream, unix::OwnedReadHalf},
    sync::{Mutex, Semaphore},
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use crate::{
    Binding, Registry, Tool, ToolError, lines,
    listening::{Listening, SocketFile},
};

/// The name that agents know this server by.
pub const SERVER_NAME: &str = "taskloom";
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
/// An agent needs one, and perhaps one for each of its own subagents.
const MAX_CONNECTIONS: usize = 32;
pub(crate) const MAX_CALLS: usize = 64;

/// A listening socket for one spawn.
pub struct ContextSocket {
    file: SocketFile,
    server: Server,
    registry: Option<Registry>,
    _listening: AbortOnDropHandle<()>,
}

impl ContextSocket {
    /// Serves those of `tools` that the binding's role and tool set have.
    pub fn open(run_dir: &Path, binding: Binding, tools: &[Tool]) -> io::Result<Self> {
        let listening = Listening::open(run_dir, &binding.agent, &binding.thread)?;
        Ok(Self::serve(listening, binding, tools))
    }

    /// The same on a socket that is there already.
    #[doc(hidden)]
    pub fn serve(
        Listening { listener, file }: Listening,
        binding: Binding,
        tools: &[Tool],
    ) -> Self {
        let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
        let server = Server {
            tools: tools.iter().filter(|tool| tool.serves(&binding)).cloned().collect(),
            binding: Arc::new(binding),
            token: token.into(),
            reached: CancellationToken::new(),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
        };
        let listening = tokio::spawn(listen(listener, server.clone()).in_current_span());
        Self { file, server, registry: None, _listening: AbortOnDropHandle::new(listening) }
    }

    /// The same as [`open`](Self::open), and lists the binding in `registry` until the drop.
    #[deprecated(note = "use `open`: nothing reads the registry")]
    pub fn bind(
        run_dir: &Path,
        registry: &Registry,
        binding: Binding,
        tools: &[Tool],
    ) -> io::Result<Self> {
        let mut socket = Self::open(run_dir, binding, tools)?;
        registry.insert(socket.server.binding.clone());
        socket.registry = Some(registry.clone());
        Ok(socket)
    }

    /// Where it listens.
    pub fn path(&self) -> &Path {
        &self.file.0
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
        if let Some(registry) = &self.registry {
            registry.remove(self.server.binding.spawn);
        }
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
    let mut input = BufReader::new(input);
    if !presents_token(&mut input, &server.token).await {
        tracing::warn!("a connection to a context socket had the wrong token");
        return;
    }
    server.reached.cancel();
    speak(input, output, server, |_| std::future::pending()).await;
}

/// Serves one client until it goes. `beside` runs for as long, from the handshake on.
pub(crate) async fn speak<F: Future<Output = ()>>(
    input: impl AsyncBufRead + Unpin,
    output: impl AsyncWrite + Unpin,
    server: impl ServerHandler,
    beside: impl FnOnce(Peer<RoleServer>) -> F,
) {
    let (checked, requests) = tokio::io::duplex(1 << 16);
    let (replies, unsent) = tokio::io::duplex(1 << 16);
    let writing = Mutex::new(());
    let serving = async {
        if let Ok(Ok(running)) = timeout(HANDSHAKE_TIME, server.serve((requests, replies))).await {
            let beside = beside(running.peer().clone());
            tokio::select! {
                _ = running.waiting() => {}
                () = beside => {}
            }
        }
    };
    let reading = async {
        lines::copy(input, checked, &writing).await.ok();
        std::future::pending().await
    };
    tokio::select! {
        _ = lines::copy_replies(BufReader::new(unsent), output, &writing) => {}
        ((), never) = async { tokio::join!(serving, reading) } => never,
    }
}

async fn presents_token(input: &mut BufReader<OwnedReadHalf>, token: &str) -> bool {
    let mut line = Vec::new();
    let mut greeting = input.take(128);
    if timeout(HANDSHAKE_TIME, greeting.read_until(b'\n', &mut line)).await.is_err() {
        return false;
    }
    line.trim_ascii_end().ct_eq(token.as_bytes()).into()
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
            return Err(oversized());
        }
        if self.binding.is_stopped() {
            return Err(ToolError::new("stopped", "This work was stopped.", "End your turn now."));
        }
        let Some(tool) = self.tool(name) else {
            let message = format!("You have no tool `{name}`.");
            return Err(ToolError::new("unknown_tool", message, "Use a listed tool."));
        };
        let Ok(_slot) = self.calls.try_acquire() else {
            return Err(too_many_calls());
        };
        tool.run(self.binding.clone(), arguments).await
    }
}

pub(crate) fn oversized() -> ToolError {
    ToolError::too_large("The request", "4 MiB and 20,000 values")
}

pub(crate) fn too_many_calls() -> ToolError {
    ToolError::too_large("The number of open calls", "64")
}

pub(crate) fn response(result: Result<Value, ToolError>) -> CallToolResponse {
    let text = |value: Value| vec![ContentBlock::text(value.to_string())];
    match result {
        Ok(result) => CallToolResult::success(text(result)).into(),
        Err(error) => CallToolResult::error(text(json!({"error": error}))).into(),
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
        let tools = self.tools.iter().map(|tool| tool.listing(self.binding.tool_set));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default().into();
        Ok(response(self.call(&request.name, arguments).await))
    }
}
