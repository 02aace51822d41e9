//! From a mention to the model's first request, with the real Codex in a large repository.
//!
//! It all runs in a copy of this program whose network has loopback alone.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use axum::{Json, Router, http::header::CONTENT_TYPE};
use serde_json::{Value, json};
use taskloom::config::Preset;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    process::Command,
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    Report, Result, agent,
    local::Team,
    repository::{self, flush_the_disk, git},
    scratch,
    site::post,
};

pub const OFFLINE: &str = "starts-offline";
const SAMPLES: usize = 9;
/// For the next spare to be made.
const SPARE_TIME: Duration = Duration::from_secs(6);
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn run(report: &mut Report) -> Result {
    let adapter = Preset::Codex.install().await?;
    let mut offline = Command::new("bwrap");
    offline.args(["--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid"]);
    offline.arg("--die-with-parent").arg(std::env::current_exe()?).arg(OFFLINE).arg(adapter);
    for name in ["http_proxy", "https_proxy", "all_proxy"] {
        offline.env_remove(name).env_remove(name.to_uppercase());
    }
    let output = offline.stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
    let [cold, spare, floor]: [Vec<f64>; 3] = serde_json::from_slice(&output.stdout)?;
    let name = "mention to the model's first request: `codex`, `confine`, 20,000 files";
    report.compare(name, "ms", &cold, &floor, 1.0);
    report.compare("the same with `spare = 1` and `setup`", "ms", &spare, &floor, 0.3);
    Ok(())
}

/// Prints the samples.
pub async fn measure(adapter: PathBuf) -> Result {
    let folder = scratch()?;
    let work = repository::large(folder.path()).await?;
    let mut model = Model::start().await?;
    let env = json!({
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "none",
        "CODEX_CONFIG": r#"{"model": "scripted"}"#,
    });
    let cold = json!({
        "preset": "codex", "workdir": work, "workspace": "worktree", "confine": {}, "env": env,
    });
    let mut ready = cold.clone();
    ready["spare"] = 1.into();
    ready["setup"] = json!(["true"]);
    let config = json!({"agents": {"cold": cold, "ready": ready}});
    let mut team = Team::start(folder.path(), config).await?;
    let by_hand = ByHand::new(adapter, work, folder.path(), &model.url)?;

    let mut samples = [Vec::new(), Vec::new(), Vec::new()];
    // The first start of each fills its home folder, and does not count.
    for number in 0..=SAMPLES {
        sleep(SPARE_TIME).await;
        let floor = by_hand.sample(number, &mut model).await?;
        let cold = mention(&mut team, "cold", &mut model).await?;
        let ready = mention(&mut team, "ready", &mut model).await?;
        if number > 0 {
            samples.iter_mut().zip([cold, ready, floor]).for_each(|(all, time)| all.push(time));
        }
    }
    println!("{}", json!(samples));
    team.handle.shutdown().await;
    Ok(())
}

async fn mention(team: &mut Team, agent: &str, model: &mut Model) -> Result<f64> {
    settle().await?;
    let start = Instant::now();
    post(&*team.ana.account, &team.room, None, &format!("@{agent} hello")).await?;
    let time = model.next_request(start).await?;
    team.ana.wait(|message| message.kind() == Some("answer")).await?;
    Ok(time)
}

/// Codex goes on working for a moment after a turn.
async fn settle() -> Result {
    sleep(Duration::from_secs(1)).await;
    flush_the_disk().await
}

/// Answers every request at once, and tells when one of a turn has come.
struct Model {
    url: String,
    requests: mpsc::UnboundedReceiver<Instant>,
}

impl Model {
    async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let (seen, requests) = mpsc::unbounded_channel();
        let answer = async move |Json(request): Json<Value>| {
            // Without tools, it is a side job, such as naming the session.
            if request["tools"].as_array().is_some_and(|tools| !tools.is_empty()) {
                seen.send(Instant::now()).ok();
            }
            let content = json!([{"type": "output_text", "text": "ok"}]);
            let item =
                json!({"type": "message", "id": "m", "role": "assistant", "content": content});
            let events = [
                json!({"type": "response.created", "response": {"id": "r"}}),
                json!({"type": "response.output_item.added", "item": item}),
                json!({"type": "response.output_text.delta", "item_id": "m", "delta": "ok"}),
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"id": "r"}}),
            ];
            (
                [(CONTENT_TYPE, "text/event-stream")],
                events.map(|it| format!("data: {it}\n\n")).concat(),
            )
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Ok(Self { url, requests })
    }

    /// In milliseconds after `start`.
    async fn next_request(&mut self, start: Instant) -> Result<f64> {
        loop {
            let came = timeout(PATIENCE, self.requests.recv()).await?.ok_or("the model ended")?;
            if came > start {
                return Ok((came - start).as_secs_f64() * 1000.0);
            }
        }
    }
}

/// The same adapter, with the features that a confined one has, and with no MCP server.
struct ByHand {
    adapter: PathBuf,
    work: PathBuf,
    home: PathBuf,
}

impl ByHand {
    fn new(adapter: PathBuf, work: PathBuf, folder: &Path, url: &str) -> Result<Self> {
        let home = folder.join("home");
        let provider = json!({"name": "scripted", "base_url": url, "env_key": "CODEX_API_KEY"});
        let settings = json!({
            "model": "scripted",
            "model_provider": "scripted",
            "model_providers": {"scripted": provider},
            "check_for_update_on_startup": false,
            "analytics": {"enabled": false},
            "features": {"plugins": false, "apps": false, "multi_agent": false, "goals": false},
        });
        std::fs::create_dir_all(home.join(".codex"))?;
        std::fs::write(home.join(".codex/config.toml"), toml::to_string(&settings)?)?;
        Ok(Self { adapter, work, home })
    }

    async fn sample(&self, number: usize, model: &mut Model) -> Result<f64> {
        settle().await?;
        let start = Instant::now();
        let name = format!("by-hand-{number}");
        git(&self.work, &["worktree", "add", "--quiet", &format!("../{name}")]).await?;
        let cwd = self.work.with_file_name(name);
        let mut command = Command::new(&self.adapter);
        command.current_dir(&cwd).env("HOME", &self.home).env("CODEX_API_KEY", "none");
        command.env("CODEX_ACP_PROMPT_SUGGESTIONS", "false").env_remove("CODEX_HOME");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut adapter = command.kill_on_drop(true).spawn()?;
        let mut input = adapter.stdin.take().ok_or("no pipe")?;
        let mut output = BufReader::new(adapter.stdout.take().ok_or("no pipe")?).lines();
        let mut call = async |method: &str, params: Value| -> Result<Value> {
            let request = agent::line(json!({"id": method, "method": method, "params": params}));
            input.write_all(request.as_bytes()).await?;
            loop {
                let line = timeout(PATIENCE, output.next_line()).await??;
                let reply: Value = serde_json::from_str(&line.ok_or("the adapter ended")?)?;
                if reply["id"] == method {
                    return Ok(reply.get("result").ok_or(reply.to_string())?.clone());
                }
            }
        };
        call("initialize", json!({"protocolVersion": 1})).await?;
        let session = call("session/new", json!({"cwd": cwd, "mcpServers": []})).await?;
        let prompt = json!([{"type": "text", "text": "hello"}]);
        call("session/prompt", json!({"sessionId": session["sessionId"], "prompt": prompt}))
            .await?;
        drop(input);
        timeout(PATIENCE, adapter.wait()).await??;
        model.next_request(start).await
    }
}
