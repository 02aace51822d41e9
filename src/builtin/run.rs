//! `run`: any program as a reviewer. It gets the prompt on its standard input, its output is the
//! answer, and it passes with exit status 0.

use std::{
    collections::VecDeque,
    os::fd::OwnedFd,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use serde_json::json;
use taskloom_runtime::internal::fenced;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Command,
};

use super::{Failure, Play, Played, Turn};
use crate::Verdict;

/// Of a long output, this much of the start and as much of the end is kept. Both fit a summary, as
/// any kind of text.
const KEPT: usize = 40 << 10;

#[derive(Default)]
struct Output {
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Output {
    async fn read(&mut self, pipe: &mut pipe::Receiver) {
        let mut chunk = [0; 8192];
        while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
            let room_at_start = KEPT - self.start.len();
            let (first, rest) = chunk[..count].split_at(count.min(room_at_start));
            self.start.extend(first);
            self.end.extend(rest);
            let excess = self.end.len().saturating_sub(KEPT);
            self.end.drain(..excess);
            self.left_out += excess;
        }
    }

    fn text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(format!("\n[{} bytes are left out here]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        console::strip_ansi_codes(&String::from_utf8_lossy(&self.start)).trim_end().to_owned()
    }
}

pub fn player(words: Vec<String>) -> Play {
    Arc::new(move |turn| Box::pin(play(words.clone(), turn)))
}

async fn play(words: Vec<String>, turn: Turn) -> Played {
    let (program, arguments) = words.split_first().ok_or("`run` names no program")?;
    // As a tool call, so that a silent program is not taken for a stalled agent.
    let title = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    turn.update(json!({
        "sessionUpdate": "tool_call",
        "toolCallId": "run",
        "title": title,
        "kind": "execute",
        "status": "in_progress",
    }));
    let (status, output) = execute(program, arguments, &turn).await?;
    turn.update(
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "run", "status": "completed"}),
    );

    // A program's lines are not Markdown.
    let is_plain = !output.contains(['\n', '*', '_', '`', '[', '\\', '#']);
    let mut summary = match output.trim() {
        "" => format!("{title} printed nothing, and ended with {status}."),
        line if is_plain => line.to_owned(),
        _ => fenced("", &output),
    };
    if turn.misses_files() {
        summary += "\n\n⚠️ This ran in the shared folder, which lacks the caller's changes. To \
                    check those, give this agent `workspace = \"worktree\"`.";
        // That would be a pass for files that it never saw.
        if status.success() && turn.needs_verdict() {
            turn.call("complete_task", json!({"summary": summary, "status": "failed"})).await?;
            return Ok(summary);
        }
    }
    let verdict = if status.success() { Verdict::Pass } else { Verdict::ChangesRequested };
    Ok(turn.complete(summary, verdict).await?)
}

/// Runs the program on the turn's request, and returns how it ended and what it printed.
async fn execute(
    program: &str,
    arguments: &[String],
    turn: &Turn,
) -> Result<(ExitStatus, String), Failure> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(turn.workdir()).kill_on_drop(true);
    if let Some((base, commit)) = turn.change() {
        command.env("TASKLOOM_BASE", base).env("TASKLOOM_COMMIT", commit);
    }
    // One pipe for both streams keeps their lines in order.
    let (reader, writer) = std::io::pipe()?;
    command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = command.spawn().map_err(|error| format!("{program} can't be run: {error}"))?;
    // It holds the pipe's writing end, which would keep the output from ending.
    drop(command);

    let mut stdin = child.stdin.take().ok_or("the program has no input")?;
    let prompt = format!("{}\n", turn.request());
    tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });

    let mut pipe = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
    let mut output = Output::default();
    let status = tokio::select! {
        status = child.wait() => status?,
        () = output.read(&mut pipe) => child.wait().await?,
    };
    // A server that it left running keeps the pipe open for ever.
    tokio::time::timeout(Duration::from_secs(1), output.read(&mut pipe)).await.ok();
    Ok((status, output.text()))
}
