//! An ACP agent that answers at once, and the way that floors speak to it. The last line of a
//! prompt says what to do.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use crate::{Result, milliseconds};

/// Time for the server to finish the syncs that a message wakes, so that a page of history is timed
/// alone.
pub const SETTLING: Duration = Duration::from_millis(400);

pub fn command(delay: u64) -> Result<Vec<String>> {
    Ok(vec![std::env::current_exe()?.display().to_string(), "agent".into(), delay.to_string()])
}

fn line(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    format!("{message}\n")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

struct Bridge {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Bridge {
    fn start(server: &Value) -> Result<Self> {
        let mut command = Command::new(text(&server["command"]));
        command.args(list(&server["args"]).map(text));
        for variable in list(&server["env"]) {
            command.env(text(&variable["name"]), text(&variable["value"]));
        }
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or("no pipe")?);
        let mut bridge = Self { process, output };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        });
        bridge.request("initialize", hello)?;
        bridge.write(&line(json!({"method": "notifications/initialized"})))?;
        Ok(bridge)
    }

    fn write(&mut self, line: &str) -> Result {
        let input = self.process.stdin.as_mut().ok_or("no pipe")?;
        Ok(input.write_all(line.as_bytes())?)
    }

    /// Returns how long it took.
    fn request(&mut self, method: &str, params: Value) -> Result<f64> {
        let request = line(json!({"id": 1, "method": method, "params": params}));
        let mut reply = String::new();
        let start = Instant::now();
        self.write(&request)?;
        self.output.read_line(&mut reply)?;
        if reply.contains("\"result\"") && !reply.contains("\"isError\":true") {
            Ok(milliseconds(start))
        } else {
            Err(reply.into())
        }
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<f64> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }
}

fn update(update: Value) -> std::io::Result<()> {
    let params = json!({"sessionId": "s", "update": update});
    let notification = line(json!({"method": "session/update", "params": params}));
    std::io::stdout().write_all(notification.as_bytes())
}

fn play(prompt: &str, bridge: &mut Option<Bridge>) -> Result<String> {
    let order = prompt.lines().last().unwrap_or_default().rsplit(' ').next().unwrap_or_default();
    let tasks = |count| vec![json!({"agent": "reviewer", "prompt": "review"}); count];
    Ok(match (order, bridge) {
        _ if prompt.contains("Result of task") => "merged".into(),
        ("delegate", Some(bridge)) => {
            bridge.call("start_task_threads", json!({"tasks": tasks(1)}))?;
            "asked".into()
        }
        ("fan-out", Some(bridge)) => {
            for call in 0..4 {
                let id = format!("{}-{call}", uuid::Uuid::new_v4());
                let arguments = json!({"tasks": tasks(50), "notify": "none", "operation_id": id});
                bridge.call("start_task_threads", arguments)?;
            }
            "asked".into()
        }
        ("room-info", Some(bridge)) => {
            let mut pairs = Vec::new();
            for _ in 0..500 {
                let info = bridge.call("get_room_info", json!({}))?;
                let ping = bridge.request("ping", json!({}))?;
                pairs.push((info as f32, ping as f32));
            }
            serde_json::to_string(&pairs)?
        }
        ("history", Some(bridge)) => {
            std::thread::sleep(SETTLING);
            bridge.call("get_history", json!({}))?.to_string()
        }
        _ if prompt.contains("take-long") => {
            for step in 0..200 {
                update(json!({
                    "sessionUpdate": "tool_call",
                    "toolCallId": "call",
                    "title": format!("Step {step}"),
                    "status": "in_progress",
                }))?;
                std::thread::sleep(Duration::from_millis(100));
            }
            jiff::Timestamp::now().to_string()
        }
        ("flood", _) => {
            let start = Instant::now();
            while start.elapsed() < Duration::from_secs(4) {
                update(json!({
                    "sessionUpdate": "agent_thought_chunk",
                    "content": {"type": "text", "text": "Hm, let me think."},
                }))?;
                update(json!({
                    "sessionUpdate": "tool_call",
                    "toolCallId": "call",
                    "title": "Read",
                    "status": "completed",
                }))?;
            }
            "flooded".into()
        }
        _ => "ok".into(),
    })
}

pub fn serve(delay: u64) -> Result {
    std::thread::sleep(Duration::from_millis(delay));
    let mut bridge = None;
    for request in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&request?)?;
        let params = &request["params"];
        let result = match request["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}})
            }
            Some("session/new" | "session/load") => {
                bridge = Some(Bridge::start(&params["mcpServers"][0])?);
                json!({"sessionId": "s"})
            }
            Some("session/prompt") => {
                let answer = play(text(&params["prompt"][0]["text"]), &mut bridge)?;
                let content = json!({"type": "text", "text": answer});
                update(json!({"sessionUpdate": "agent_message_chunk", "content": content}))?;
                json!({"stopReason": "end_turn"})
            }
            _ => continue,
        };
        std::io::stdout()
            .write_all(line(json!({"id": request["id"], "result": result})).as_bytes())?;
    }
    Ok(())
}

/// The same agent, with nothing between it and its user.
pub struct Bare {
    process: tokio::process::Child,
    output: tokio::io::Lines<tokio::io::BufReader<tokio::process::ChildStdout>>,
}

impl Bare {
    pub fn start() -> Result<Self> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        let mut child = command
            .args(["agent", "0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let output = tokio::io::BufReader::new(child.stdout.take().ok_or("no pipe")?).lines();
        Ok(Self { process: child, output })
    }

    pub async fn prompt(&mut self, text: &str) -> Result<String> {
        let params = json!({"sessionId": "s", "prompt": [{"type": "text", "text": text}]});
        let request = line(json!({"id": 1, "method": "session/prompt", "params": params}));
        self.process.stdin.as_mut().ok_or("no pipe")?.write_all(request.as_bytes()).await?;
        let chunk = self.output.next_line().await?.ok_or("the agent ended")?;
        let chunk: Value = serde_json::from_str(&chunk)?;
        self.output.next_line().await?;
        Ok(chunk["params"]["update"]["content"]["text"].as_str().unwrap_or_default().to_owned())
    }
}
