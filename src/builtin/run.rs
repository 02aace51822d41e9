//! `run`: any program as a reviewer. It gets the prompt on its standard input, its output is the
//! answer, and it passes with exit status 0.

use std::{collections::VecDeque, os::fd::OwnedFd, process::Stdio, time::Duration};

use serde_json::json;
use taskloom_runtime::internal::fenced;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Command,
};

use super::{Played, Turn};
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
            let (first, rest) = chunk[..count].split_at(count.min(KEPT - self.start.len()));
            self.start.extend(first);
            self.end.extend(rest);
            self.left_out += self.end.drain(..self.end.len().saturating_sub(KEPT)).count();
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

pub async fn play(words: Vec<String>, turn: Turn) -> Played {
    let (program, arguments) = words.split_first().ok_or("`run` names no program")?;
    // As a tool call, so that a silent program is not taken for a stalled agent.
    let title = std::path::Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    turn.update(json!({"sessionUpdate": "tool_call", "toolCallId": "run", "title": title, "kind": "execute", "status": "in_progress"}));
    // One pipe for both streams keeps their lines in order.
    let (reader, writer) = std::io::pipe()?;
    let mut child = Command::new(program)
        .args(arguments)
        .envs(
            turn.change()
                .into_iter()
                .flat_map(|(base, commit)| [("TASKLOOM_BASE", base), ("TASKLOOM_COMMIT", commit)]),
        )
        .current_dir(turn.workdir())
        .stdin(Stdio::piped())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("{program} can't be run: {error}"))?;
    let (mut stdin, prompt) =
        (child.stdin.take().ok_or("the program has no input")?, format!("{}\n", turn.request()));
    tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });
    let (mut pipe, mut output) =
        (pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?, Output::default());
    let status = tokio::select! {
        status = child.wait() => status?,
        () = output.read(&mut pipe) => child.wait().await?,
    };
    // A server that it left running keeps the pipe open for ever.
    tokio::time::timeout(Duration::from_secs(1), output.read(&mut pipe)).await.ok();
    turn.update(
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "run", "status": "completed"}),
    );

    let output = output.text();
    // A program's lines are not Markdown.
    let is_plain = !output.contains(['\n', '*', '_', '`', '[', '\\', '#']);
    let mut summary = match output.trim() {
        "" => format!("{title} printed nothing, and ended with {status}."),
        line if is_plain => line.to_owned(),
        _ => fenced("", &output),
    };
    if turn.misses_files() {
        summary += "\n\n⚠️ This ran in the shared folder, which lacks the caller's changes. To check those, give this \
                    agent `workspace = \"worktree\"`.";
        // That would be a pass for files that it never saw.
        if status.success() && turn.needs_verdict() {
            turn.call("complete_task", json!({"summary": summary, "status": "failed"})).await?;
            return Ok(summary);
        }
    }
    Ok(turn
        .complete(summary, if status.success() { Verdict::Pass } else { Verdict::ChangesRequested })
        .await?)
}
