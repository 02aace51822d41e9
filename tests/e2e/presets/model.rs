//! The models behind the presets. A test plays each, one reply at a time, in the API that its agent
//! speaks.

use std::{path::Path, sync::Arc};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use taskloom::config::Preset;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::support::*;

/// One request of an agent.
pub struct Request {
    pub preset: Preset,
    pub headers: String,
    pub body: Value,
    reply: oneshot::Sender<Response>,
}

#[derive(Clone)]
pub struct Model(Arc<Mutex<mpsc::UnboundedReceiver<Request>>>);

impl Model {
    pub fn listen(socket: &Path) -> Self {
        let (asked, requests) = mpsc::unbounded_channel();
        let serve = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
            let preset = match uri.path().rsplit(['/', ':']).next().unwrap() {
                "messages" => Preset::Claude,
                "responses" => Preset::Codex,
                "streamGenerateContent" => Preset::Gemini,
                "completions" => Preset::Opencode,
                _ => return StatusCode::NOT_FOUND.into_response(),
            };
            let (reply, replied) = oneshot::channel();
            let request = Request { preset, headers: format!("{headers:?}"), body, reply };
            // Without tools, it is a side job, such as naming the session.
            let has_tools = request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
            if has_tools {
                asked.send(request).ok();
            } else {
                request.say("Untitled");
            }
            replied.await.unwrap_or_else(|_| StatusCode::GONE.into_response())
        };
        let routes = Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        tokio::spawn(
            axum::serve(tokio::net::UnixListener::bind(socket).unwrap(), routes).into_future(),
        );
        Self(Arc::new(Mutex::new(requests)))
    }

    pub async fn request(&self) -> Request {
        soon("a request to the model", async { self.0.lock().await.recv().await.unwrap() }).await
    }

    /// Gives every request to `play` until `done`.
    pub async fn play_until<T>(
        &self,
        done: impl Future<Output = T>,
        mut play: impl FnMut(Request),
    ) -> T {
        let playing = async {
            loop {
                play(self.request().await);
            }
        };
        tokio::select! {
            value = done => value,
            never = playing => never,
        }
    }
}

impl Request {
    pub fn holds(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    pub fn refuse(self, status: u16) {
        let (kind, message) = match status {
            400 => ("invalid_request_error", "The request is malformed."),
            429 => ("rate_limit_error", "The rate limit is exceeded."),
            _ => ("api_error", "Internal server error"),
        };
        let error = json!({
            "type": "error",
            "error": {"type": kind, "code": status.to_string(), "message": message},
        });
        let status = StatusCode::from_u16(status).unwrap();
        self.reply.send((status, [("retry-after-ms", "10")], Json(error)).into_response()).ok();
    }

    /// Runs a command that changes something, for which Codex must ask to leave its sandbox.
    pub fn run(self, command: &str) {
        match self.preset {
            Preset::Claude => self.call("Bash", json!({"command": command})),
            Preset::Codex => self.call(
                "exec_command",
                json!({
                    "cmd": command,
                    "sandbox_permissions": "require_escalated",
                    "justification": "It writes.",
                }),
            ),
            Preset::Gemini => self.call("run_shell_command", json!({"command": command})),
            _ => self.call("bash", json!({"command": command, "description": "Runs it"})),
        }
    }

    pub fn call_context_tool(self, tool: &str, arguments: Value) {
        let prefix = match self.preset {
            Preset::Claude => "mcp__taskloom__",
            Preset::Codex => "mcp__taskloom.",
            Preset::Gemini => "mcp_taskloom_",
            _ => "taskloom_",
        };
        self.call(&format!("{prefix}{tool}"), arguments);
    }

    pub fn call(self, name: &str, arguments: Value) {
        let id = new_id();
        let as_text = arguments.to_string();
        let events = match self.preset {
            Preset::Claude => {
                let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                anthropic(
                    block,
                    json!({"type": "input_json_delta", "partial_json": as_text}),
                    "tool_use",
                )
            }
            Preset::Codex => {
                let (namespace, name) = match name.split_once('.') {
                    Some((namespace, name)) => (Some(namespace), name),
                    None => (None, name),
                };
                let item = json!({
                    "type": "function_call",
                    "call_id": id,
                    "namespace": namespace,
                    "name": name,
                    "arguments": as_text,
                });
                responses(vec![json!({"type": "response.output_item.done", "item": item})])
            }
            Preset::Gemini => {
                google(json!({"functionCall": {"id": id, "name": name, "args": arguments}}))
            }
            _ => {
                let call = json!({
                    "index": 0,
                    "id": id,
                    "type": "function",
                    "function": {"name": name, "arguments": as_text},
                });
                completions(json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
            }
        };
        self.stream(events);
    }

    pub fn say(self, text: &str) {
        let events = match self.preset {
            Preset::Claude => anthropic(
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": text}),
                "end_turn",
            ),
            Preset::Codex => {
                let id = new_id();
                let item = |content| {
                    json!({
                        "type": "message",
                        "id": id,
                        "role": "assistant",
                        "content": content,
                    })
                };
                let whole = item(json!([{"type": "output_text", "text": text}]));
                responses(vec![
                    json!({"type": "response.output_item.added", "item": item(json!([]))}),
                    json!({"type": "response.output_text.delta", "item_id": id, "delta": text}),
                    json!({"type": "response.output_item.done", "item": whole}),
                ])
            }
            Preset::Gemini => google(json!({"text": text})),
            _ => completions(json!({"role": "assistant", "content": text}), "stop"),
        };
        self.stream(events);
    }

    fn stream(self, events: Vec<Value>) {
        let line = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let body: String = events.iter().map(line).collect();
        self.reply.send(([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()).ok();
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn anthropic(block: Value, delta: Value, stop_reason: &str) -> Vec<Value> {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": new_id(),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(items: Vec<Value>) -> Vec<Value> {
    let id = new_id();
    let usage = json!({
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 400},
        "output_tokens": 100,
        "output_tokens_details": {"reasoning_tokens": 40},
        "total_tokens": 1100,
    });
    let response = json!({"id": id, "usage": usage});
    let around =
        |step: &str| vec![json!({"type": format!("response.{step}"), "response": response})];
    [around("created"), items, around("completed")].concat()
}

fn google(part: Value) -> Vec<Value> {
    vec![json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
    })]
}

fn completions(delta: Value, finish_reason: &str) -> Vec<Value> {
    vec![json!({
        "id": new_id(),
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
    })]
}
