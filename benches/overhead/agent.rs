//! An ACP agent that answers at once, and the way that floors speak to it. The last line of a
//! prompt says what to do.

use std::{
    io::Write,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use crate::{Result, bridge::Bridge, proxy};

/// Time for the server to finish the syncs that a message wakes, so that a page of history is timed
/// alone.
pub const SETTLING: Duration = Duration::from_millis(400);
/// What a model takes at the least, where a measure depends on that.
const THINKING: Duration = Duration::from_millis(1500);

pub fn command(delay: u64) -> Result<Vec<String>> {
    Ok(vec![std::env::current_exe()?.display().to_string(), "agent".into(), delay.to_string()])
}

pub fn line(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    format!("{message}\n")
}

fn update(update: Value) -> std::io::Result<()> {
    let params = json!({"sessionId": "s", "update": update});
    let notification = line(json!({"method": "session/update", "params": params}));
    std::io::stdout().write_all(notification.as_bytes())
}

/// Returns its name.
pub fn write_new_file(folder: &Path) -> Result<String> {
    let name = format!("crate-0/module-0/{}.rs", uuid::Uuid::new_v4());
    std::fs::write(folder.join(&name), "let value = 1;\n")?;
    Ok(name)
}

/// Changes a file, and has it reviewed. Returns the task's id.
fn start_round(bridge: &mut Bridge, follows: Option<String>) -> Result<String> {
    std::fs::write("crate-0/module-0/file-0.rs", uuid::Uuid::new_v4().to_string())?;
    let prompt = format!("review since={}", jiff::Timestamp::now());
    let task = json!({"agent": "reviewer", "prompt": prompt, "follows": follows});
    bridge.call("start_task_threads", json!({"tasks": [task]}))?;
    let (_, id) = bridge.last_reply.split_once("task-").ok_or("no task has started")?;
    Ok(format!("task-{id:.16}"))
}

fn play(
    prompt: &str,
    bridge: &mut Option<Bridge>,
    last_task: &mut Option<String>,
) -> Result<String> {
    let order = prompt.lines().last().unwrap_or_default().rsplit(' ').next().unwrap_or_default();
    let tasks = |count| vec![json!({"agent": "reviewer", "prompt": "review"}); count];
    Ok(match (order, bridge) {
        _ if prompt.contains("Result of task") => "merged".into(),
        ("delegate", Some(bridge)) => {
            bridge.call("start_task_threads", json!({"tasks": tasks(1)}))?;
            "asked".into()
        }
        ("round", Some(bridge)) => {
            *last_task = Some(start_round(bridge, last_task.take())?);
            std::thread::sleep(THINKING);
            "asked".into()
        }
        ("where", _) => std::env::current_dir()?.display().to_string(),
        ("edit", _) => write_new_file(Path::new("."))?,
        _ if let Some(order) = order.strip_prefix("fetch=") => {
            proxy::fetch_as_ordered(order)?.to_string()
        }
        _ if let Some((_, rest)) = prompt.rsplit_once("review since=") => {
            let since = rest.split_whitespace().next().unwrap_or_default().parse()?;
            let waited = jiff::Timestamp::now().duration_since(since).as_secs_f64() * 1000.0;
            std::thread::sleep(THINKING);
            format!("Reviewed.\n\nwaited {waited}")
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
        (_, Some(bridge)) if prompt.contains("take-long") => {
            for step in 0..200 {
                update(json!({
                    "sessionUpdate": "tool_call",
                    "toolCallId": "call",
                    "title": format!("Step {step}"),
                    "status": "in_progress",
                }))?;
                std::thread::sleep(Duration::from_millis(100));
            }
            let summary = jiff::Timestamp::now().to_string();
            bridge.call("complete_task", json!({"summary": summary, "verdict": "pass"}))?;
            summary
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
    let mut last_task = None;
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
                let prompt = params["prompt"][0]["text"].as_str().unwrap_or_default();
                let answer = play(prompt, &mut bridge, &mut last_task)?;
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
