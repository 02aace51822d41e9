//! An agent whose side of ACP a test plays. Its process is the product's own bridge, pointed at the
//! test's socket.

use std::{
    collections::HashMap,
    path::Path,
    process::Stdio,
    sync::{Arc, Mutex},
};

use rmcp::{ServiceExt, model::CallToolRequestParams};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot},
};
use tokio_util::sync::CancellationToken;

use super::{BINARY, Value, json, soon};

pub struct Puppet {
    pub settings: Value,
    turns: mpsc::UnboundedReceiver<Turn>,
    on_load: Arc<Mutex<OnLoad>>,
}

/// What an agent does when it is to load a session.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum OnLoad {
    #[default]
    Reply,
    Crash,
    /// It sends the history after its reply.
    ReplayLate,
}

#[derive(Clone)]
struct Process {
    lines: mpsc::UnboundedSender<Value>,
    replies: Arc<Mutex<HashMap<String, oneshot::Sender<Value>>>>,
}

impl Process {
    fn send(&self, line: Value) {
        self.lines.send(line).ok();
    }
}

pub struct Turn {
    pub text: String,
    pub blocks: Vec<Value>,
    pub session: Value,
    /// The parameters of `session/new` or `session/load`.
    pub setup: Value,
    pub model: Value,
    /// What has been set in its process, by the options' ids.
    pub options: Value,
    pub cancelled: CancellationToken,
    steering: mpsc::UnboundedReceiver<Value>,
    id: Value,
    process: Process,
}

impl Puppet {
    pub fn new(folder: &Path, name: &str) -> Self {
        let socket = folder.join(format!("{name}.sock"));
        let listener = UnixListener::bind(&socket).unwrap();
        let (started, turns) = mpsc::unbounded_channel();
        let on_load = Arc::<Mutex<OnLoad>>::default();
        let habit = on_load.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(play(stream, started.clone(), habit.clone()));
            }
        });
        let settings = json!({
            "command": [BINARY, "__taskloom", "bridge"],
            "env": {"TASKLOOM_SOCKET": socket, "TASKLOOM_TOKEN": "{}"},
        });
        Self { settings, turns, on_load }
    }

    pub fn on_load(&self, habit: OnLoad) {
        *self.on_load.lock().unwrap() = habit;
    }

    pub async fn turn(&mut self) -> Turn {
        soon("a turn", self.turns.recv()).await.unwrap()
    }

    pub fn was_woken(&self) -> bool {
        !self.turns.is_empty()
    }
}

async fn play(
    stream: UnixStream,
    started: mpsc::UnboundedSender<Turn>,
    on_load: Arc<Mutex<OnLoad>>,
) {
    let (input, mut output) = stream.into_split();
    let (lines, mut outgoing) = mpsc::unbounded_channel::<Value>();
    tokio::spawn(async move {
        while let Some(mut line) = outgoing.recv().await.filter(|line| !line.is_null()) {
            line["jsonrpc"] = "2.0".into();
            output.write_all(format!("{line}\n").as_bytes()).await.ok();
        }
    });
    let process = Process { lines, replies: Arc::default() };
    let mut input = BufReader::new(input).lines();
    let mut setup = Value::Null;
    let mut options = json!({});
    let mut running = None;
    while let Ok(Some(line)) = input.next_line().await {
        let message: Value = serde_json::from_str(&line).unwrap();
        let id = message["id"].clone();
        let params = &message["params"];
        let reply = |result| process.send(json!({"id": id, "result": result}));
        let on_load = *on_load.lock().unwrap();
        match (message["method"].as_str(), &running) {
            (Some("initialize"), _) => reply(json!({
                "protocolVersion": 1,
                "agentCapabilities": {"loadSession": true},
                "_meta": {"steering": {"supported": true}},
            })),
            (Some("session/load"), _) if on_load == OnLoad::Crash => process.send(Value::Null),
            (Some("session/load"), _) if on_load == OnLoad::ReplayLate => {
                reply(json!({}));
                let update = json!({
                    "sessionUpdate": "agent_message_chunk",
                    "content": {"type": "text", "text": "old "},
                });
                let params = json!({"sessionId": params["sessionId"], "update": update});
                for _ in 0..2_000 {
                    process.send(json!({"method": "session/update", "params": params}));
                }
            }
            (Some("session/new" | "session/load"), _) => {
                setup = params.clone();
                let sizes = ["small", "large"].map(|name| json!({"value": name, "name": name}));
                let models = json!({
                    "id": "brain",
                    "name": "Model",
                    "category": "model",
                    "type": "select",
                    "currentValue": "small",
                    "options": sizes,
                });
                let levels = ["low", "high"].map(|name| json!({"value": name, "name": name}));
                let effort = json!({"id": "effort", "type": "select", "options": levels});
                let fast = json!({"id": "fast", "type": "boolean", "currentValue": false});
                let offered = [models, effort, fast];
                reply(json!({"sessionId": uuid::Uuid::new_v4(), "configOptions": offered}));
            }
            (Some("session/set_config_option"), _) => {
                options[params["configId"].as_str().unwrap()] = params["value"].clone();
                reply(json!({}));
            }
            (Some("session/prompt"), _) => {
                let cancelled = CancellationToken::new();
                let (steer, steering) = mpsc::unbounded_channel();
                running = Some((cancelled.clone(), steer));
                let blocks = params["prompt"].as_array().unwrap().clone();
                let session = params["sessionId"].clone();
                let text = blocks[0]["text"].as_str().unwrap().to_owned();
                let setup = setup.clone();
                started
                    .send(Turn {
                        text,
                        blocks,
                        session,
                        setup,
                        model: options["brain"].clone(),
                        options: options.clone(),
                        cancelled,
                        steering,
                        id,
                        process: process.clone(),
                    })
                    .ok();
            }
            (Some("session/cancel"), Some((cancelled, _))) => cancelled.cancel(),
            (Some("_session/steering"), Some((_, steer))) => {
                if steer.send(message.clone()).is_err() {
                    reply(json!({"outcome": "promptRequired"}));
                }
            }
            _ => {
                if let Some(id) = id.as_str()
                    && let Some(waiting) = process.replies.lock().unwrap().remove(id)
                {
                    waiting.send(message["result"].clone()).ok();
                }
            }
        }
    }
}

impl Turn {
    fn send(&self, line: Value) {
        self.process.send(line);
    }

    pub fn cwd(&self) -> &Path {
        Path::new(self.setup["cwd"].as_str().unwrap())
    }

    pub fn update(&self, update: Value) {
        self.send(json!({
            "method": "session/update",
            "params": {"sessionId": self.session, "update": update},
        }));
    }

    /// Reports the session's running total.
    pub fn has_spent(&self, dollars: f64) {
        let cost = json!({"amount": dollars, "currency": "USD"});
        self.update(json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": cost}));
    }

    /// Reports a command that has ended with this output.
    pub fn has_run(&self, command: &str, output: &str) {
        let id = uuid::Uuid::new_v4();
        let input = json!({"command": command});
        self.update(json!({"sessionUpdate": "tool_call", "toolCallId": id, "rawInput": input}));
        self.update(json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": id,
            "status": "completed",
            "content": [{"type": "content", "content": {"type": "text", "text": output}}],
        }));
    }

    pub fn finish(mut self, text: &str) {
        self.update(json!({
            "sessionUpdate": "agent_message_chunk",
            "content": {"type": "text", "text": text},
        }));
        self.end("end_turn");
    }

    /// As Codex ends a turn after a rejection.
    pub fn break_off(mut self) {
        self.end("cancelled");
    }

    fn end(&mut self, reason: &str) {
        self.send(
            json!({"id": self.id, "result": {"stopReason": reason, "usage": {"totalTokens": 100}}}),
        );
        self.steering.close();
        while let Ok(late) = self.steering.try_recv() {
            self.send(json!({"id": late["id"], "result": {"outcome": "promptRequired"}}));
        }
    }

    pub fn fail(self, message: &str) {
        self.fail_with(-32603, message);
    }

    pub fn fail_with(self, code: i32, message: &str) {
        self.send(json!({"id": self.id, "error": {"code": code, "message": message}}));
    }

    pub fn crash(self) {
        self.send(Value::Null);
    }

    /// The next steered text, which it takes or turns down.
    pub async fn steered(&mut self, outcome: &str) -> String {
        let request = soon("steering", self.steering.recv()).await.unwrap();
        self.send(json!({"id": request["id"], "result": {"outcome": outcome}}));
        request["params"]["prompt"][0]["text"].as_str().unwrap().to_owned()
    }

    pub fn request(&self, method: &str, mut params: Value) -> impl Future<Output = Value> + use<> {
        let id = uuid::Uuid::new_v4().to_string();
        let (replied, reply) = oneshot::channel();
        self.process.replies.lock().unwrap().insert(id.clone(), replied);
        params["sessionId"] = self.session.clone();
        self.send(json!({"id": id, "method": method, "params": params}));
        async { soon("the daemon's reply", reply).await.unwrap() }
    }

    /// Gives `allow_once`, `reject_once` or `cancelled`.
    pub fn ask_to_run(&self, command: &str) -> impl Future<Output = String> + use<> {
        let call = json!({
            "toolCallId": "call",
            "title": command,
            "kind": "execute",
            "rawInput": {"command": command},
        });
        let options = ["reject_once", "allow_always", "allow_once"]
            .map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
        let reply = self
            .request("session/request_permission", json!({"toolCall": call, "options": options}));
        async { reply.await["outcome"]["optionId"].as_str().unwrap_or("cancelled").to_owned() }
    }

    /// Through a new bridge, started as the session's `mcpServers` say.
    async fn with_tools<T>(&self, job: impl AsyncFnOnce(&rmcp::Peer<rmcp::RoleClient>) -> T) -> T {
        let server = &self.setup["mcpServers"][0];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut bridge = tokio::process::Command::new(text(&server["command"]));
        bridge.args(server["args"].as_array().unwrap().iter().map(text));
        for variable in server["env"].as_array().unwrap() {
            bridge.env(text(&variable["name"]), text(&variable["value"]));
        }
        let mut bridge =
            bridge.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let pipes = (bridge.stdout.take().unwrap(), bridge.stdin.take().unwrap());
        let client = ().serve(pipes).await.unwrap();
        job(client.peer()).await
    }

    pub async fn tools(&self) -> Vec<Value> {
        self.with_tools(async |tools| {
            tools.list_all_tools().await.unwrap().iter().map(|tool| json!(tool)).collect()
        })
        .await
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().unwrap().clone());
        let result =
            self.with_tools(async |tools| json!(tools.call_tool(request).await.unwrap())).await;
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    pub async fn delegate(&self, agent: &str, prompt: &str) -> Value {
        self.call("start_task_threads", json!({"tasks": [{"agent": agent, "prompt": prompt}]}))
            .await["results"][0]
            .take()
    }
}
