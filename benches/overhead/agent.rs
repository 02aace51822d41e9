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

struct Bridge(Child, BufReader<ChildStdout>);

impl Bridge {
    fn start(server: &Value) -> Result<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut command = Command::new(text(&server["command"]));
        command.args(server["args"].as_array().into_iter().flatten().map(text));
        command.envs(
            server["env"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| (text(&it["name"]), text(&it["value"]))),
        );
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        let mut bridge = Self(child, output);
        bridge.request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}))?;
        bridge
            .0
            .stdin
            .as_mut()
            .ok_or("no pipe")?
            .write_all(line(json!({"method": "notifications/initialized"})).as_bytes())?;
        Ok(bridge)
    }

    /// Returns how long it took.
    fn request(&mut self, method: &str, params: Value) -> Result<f64> {
        let (request, mut reply, start) = (
            line(json!({"id": 1, "method": method, "params": params})),
            String::new(),
            Instant::now(),
        );
        self.0.stdin.as_mut().ok_or("no pipe")?.write_all(request.as_bytes())?;
        self.1.read_line(&mut reply)?;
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
    std::io::stdout().write_all(
        line(json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}))
            .as_bytes(),
    )
}

fn play(prompt: &str, bridge: &mut Option<Bridge>) -> Result<String> {
    let order = prompt.lines().last().unwrap_or_default().rsplit(' ').next().unwrap_or_default();
    let tasks = |count| vec![json!({"agent": "reviewer", "prompt": "review"}); count];
    Ok(match (order, bridge) {
        _ if prompt.contains("Result of task") => "merged".into(),
        ("delegate", Some(bridge)) => {
            bridge.call("start_task_threads", json!({"tasks": tasks(1)})).map(|_| "asked".into())?
        }
        ("fan-out", Some(bridge)) => {
            for call in 0..4 {
                bridge.call("start_task_threads", json!({"tasks": tasks(50), "notify": "none", "operation_id": format!("{}-{call}", uuid::Uuid::new_v4())}))?;
            }
            "asked".into()
        }
        ("room-info", Some(bridge)) => {
            let pairs = (0..500).map(|_| {
                Ok((
                    bridge.call("get_room_info", json!({}))? as f32,
                    bridge.request("ping", json!({}))? as f32,
                ))
            });
            serde_json::to_string(&pairs.collect::<Result<Vec<_>>>()?)?
        }
        ("history", Some(bridge)) => {
            std::thread::sleep(SETTLING);
            bridge.call("get_history", json!({}))?.to_string()
        }
        _ if prompt.contains("take-long") => {
            for step in 0..200 {
                update(
                    json!({"sessionUpdate": "tool_call", "toolCallId": "call", "title": format!("Step {step}"), "status": "in_progress"}),
                )?;
                std::thread::sleep(Duration::from_millis(100));
            }
            jiff::Timestamp::now().to_string()
        }
        ("flood", _) => {
            let start = Instant::now();
            while start.elapsed() < Duration::from_secs(4) {
                update(
                    json!({"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": "Hm, let me think."}}),
                )?;
                update(
                    json!({"sessionUpdate": "tool_call", "toolCallId": "call", "title": "Read", "status": "completed"}),
                )?;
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
        let (params, server) = (&request["params"], &request["params"]["mcpServers"][0]);
        let result = match request["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}})
            }
            Some("session/new" | "session/load") => {
                bridge = Some(Bridge::start(server)?);
                json!({"sessionId": "s"})
            }
            Some("session/prompt") => {
                let text =
                    play(params["prompt"][0]["text"].as_str().unwrap_or_default(), &mut bridge)?;
                update(
                    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
                )?;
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
pub struct Bare(
    tokio::process::Child,
    tokio::io::Lines<tokio::io::BufReader<tokio::process::ChildStdout>>,
);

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
        Ok(Self(child, output))
    }

    pub async fn prompt(&mut self, text: &str) -> Result<String> {
        let request = line(
            json!({"id": 1, "method": "session/prompt", "params": {"sessionId": "s", "prompt": [{"type": "text", "text": text}]}}),
        );
        self.0.stdin.as_mut().ok_or("no pipe")?.write_all(request.as_bytes()).await?;
        let chunk: Value =
            serde_json::from_str(&self.1.next_line().await?.ok_or("the agent ended")?)?;
        self.1.next_line().await?;
        Ok(chunk["params"]["update"]["content"]["text"].as_str().unwrap_or_default().to_owned())
    }
}
