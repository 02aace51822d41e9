//! `assign`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use taskloom::{Assignment, Code, Config, Error, Records, Result, Task};

use super::{Format, exit_code, invalid, print_json, printable};
use crate::control::{Request, ask};

/// How long `--wait` waits for a daemon that has gone away, as for an upgrade.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// An agent's name, or a role
    agent: String,
    /// What it should do
    prompt: String,
    /// The room for the task's thread, by alias or id
    #[arg(long)]
    room: String,
    /// Start from this checkout's files, uncommitted ones included
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Print the task when it has ended, and exit 0 only if it is complete and asks for no changes
    #[arg(long)]
    wait: bool,
    /// Fail the task unless the agent says `pass` or `changes_requested`
    #[arg(long)]
    needs_verdict: bool,
    /// A key that makes a repeat of this command return the first task
    #[arg(long, value_name = "ID")]
    operation_id: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(config: &Config, arguments: Arguments) -> Result<ExitCode> {
    let mut assignment = Assignment::new(arguments.agent, arguments.prompt, arguments.room)
        .once(arguments.operation_id);
    assignment.needs_verdict = arguments.needs_verdict;
    let request = match &arguments.from {
        Some(folder) => Request::AssignFrom(assignment.starting_from(absolute(folder)?)),
        None => Request::Assign(assignment),
    };
    let mut task: Task = ask(config, request).await?;
    if arguments.wait {
        let replayed = task.replayed;
        task = wait(config, &task.task_id).await?;
        task.replayed = replayed;
    }
    print(&task, arguments.format.json);
    // A daemon from before an upgrade ignores the flag, so the verdict is checked here too.
    let passed = if arguments.needs_verdict { task.said_pass() } else { task.passed() };
    Ok(exit_code(!arguments.wait || passed))
}

pub fn print(task: &Task, json: bool) {
    if json {
        return print_json(task);
    }
    out!("{}", super::tasks::line(task));
    if let Some(summary) = &task.summary {
        out!("\n{}", printable(summary));
    }
}

/// The daemon runs in another folder, and is told the path as text.
fn absolute(folder: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(folder).map_err(|error| Error::io(folder.display(), error))?;
    if path.to_str().is_none() {
        return Err(invalid(
            format!("The path {} is not UTF-8.", path.display()),
            "Name a link to it.",
        ));
    }
    Ok(path)
}

/// The task outlives a restart of the daemon, and so does the wait.
pub async fn wait(config: &Config, id: &str) -> Result<Task> {
    let mut away = Duration::ZERO;
    loop {
        let asked = tokio::time::Instant::now();
        match ask(config, Request::Wait(id.to_owned())).await {
            Err(error) if error.code == Code::NotRunning && away < PATIENCE => {
                let stored = Records::open(config).and_then(|records| records.task(id));
                if let Ok(task) = stored
                    && task.status.has_ended()
                {
                    return Ok(task);
                }
                let pause = Duration::from_millis(500);
                away = if asked.elapsed() > pause { Duration::ZERO } else { away + pause };
                tokio::time::sleep(pause).await;
            }
            // Too many commands wait already.
            Err(error) if error.code == Code::TooLarge => {
                let task = Records::open(config)?.task(id)?;
                if task.status.has_ended() {
                    return Ok(task);
                }
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            result => return result,
        }
    }
}
