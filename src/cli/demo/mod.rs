//! `demo`: a whole review on the embedded transport, with no config, account or model.

mod author;
mod land;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use taskloom::{
    Agent, Assignment, Builder, Error, Handle, Helpers, Result, Task, Verdict,
    config::{Permissions, Preset},
};

pub use self::author::with_author;
use super::{exit_code, invalid, parse_preset, timeline::Timeline};
use crate::reviewers::{NAMES, git};

const ROOM: &str = "#demo:local";

#[derive(clap::Args)]
pub struct Arguments {
    /// The git repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,
    /// Have a real coding agent review too: claude, codex, gemini or opencode
    #[arg(long, value_name = "NAME", value_parser = parse_preset)]
    preset: Option<Preset>,
    /// Take two changes through reviews, a check and an approval to main, in a scratch copy of the
    /// repository. They pass alone and break together, so one is sent back
    #[arg(long, conflicts_with = "preset")]
    land: bool,
}

/// Exits 1 unless every reviewer says pass.
pub async fn run(Arguments { repo, preset, land }: Arguments) -> Result<ExitCode> {
    let no_commit = |why| {
        invalid(
            format!("{} has no commit to review: {why}", repo.display()),
            "Name a git repository with --repo DIR.",
        )
    };
    let commit = git(&repo, &["log", "-1", "--format=%h: %s"]).await.map_err(no_commit)?;
    let data =
        tempfile::tempdir().map_err(|error| Error::io("making a temporary folder", error))?;
    if land {
        return land::run(&repo, data.path()).await;
    }
    let team = team(data.path(), &repo, preset)?.start().await?;
    let Some(task) = then_shut_down(&team, review(&team, commit.trim())).await? else {
        return Ok(ExitCode::FAILURE);
    };
    let asks_for_changes =
        |it: &Task| it.parent.is_some() && it.verdict == Some(Verdict::ChangesRequested);
    let verdict = if task.said_pass() {
        "Verdict: pass"
    } else if team.records().tasks(None)?.iter().any(asks_for_changes) {
        "Verdict: changes requested"
    } else {
        "No pass: a reviewer gave no verdict"
    };
    out!("\n{}", console::style(verdict).bold());
    Ok(exit_code(task.said_pass()))
}

/// `None` after Ctrl-C.
async fn then_shut_down<T>(
    team: &Handle,
    show: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    let shown = tokio::select! {
        shown = show => Some(shown),
        _ = tokio::signal::ctrl_c() => None,
    };
    team.shutdown().await;
    std::fs::remove_dir(team.config().socket_dir()).ok();
    shown.transpose()
}

/// The daemon would wait for the cause to go; a demo had better say what it is.
fn fail_if_blocked(team: &Handle) -> Result<()> {
    match team.status()?.blockers.pop() {
        Some(blocker) => Err(Error::new(blocker.code, blocker.message, blocker.fix)),
        None => Ok(()),
    }
}

fn team(data: &Path, repo: &Path, preset: Option<Preset>) -> Result<Builder> {
    let mut agents = Vec::new();
    for name in NAMES {
        agents.push((name.to_owned(), Helpers::agent_named(name)?));
    }
    if let Some(preset) = preset {
        agents.push((preset.to_string(), coding_reviewer(preset)));
    }
    let lead = Agent::dispatch(agents.iter().map(|(name, _)| name));
    agents.push(("lead".to_owned(), lead));

    let mut team = Builder::new(data);
    for (name, agent) in agents {
        team = team.agent(name, agent.in_room(ROOM).in_folder(repo));
    }
    Ok(team)
}

fn coding_reviewer(preset: Preset) -> Agent {
    let mut agent = Agent::preset(preset);
    // Nobody is there to approve, and a demo changes nothing.
    agent.permissions = Permissions::Deny;
    let allowed = ["read", "search", "execute:git show", "execute:git diff", "execute:git log"];
    agent.allow = allowed.map(String::from).into();
    agent.can_delegate = Some(false);
    let instructions = "Read the commit with `git show`, and change nothing. Give each fault with \
                        its file and line.";
    agent.instructions = Some(instructions.into());
    agent
}

/// Shows the room until the lead's result is in it.
async fn review(team: &Handle, commit: &str) -> Result<Task> {
    team.ready().await;
    let you = team.person("@you:local").await?;
    you.join(ROOM).await?;
    let mut cursor = you.sync(None, Duration::ZERO).await?.cursor;
    let assignment = Assignment::new("lead", format!("Review commit {commit}"), ROOM);
    let task = team.assign(assignment.needing_verdict()).await?;
    let mut timeline = Timeline::default();
    loop {
        let batch = you.sync(Some(&cursor), Duration::from_secs(30)).await?;
        for event in &batch.events {
            timeline.show(event);
            let Some(mark) = event.message().and_then(|message| message.mark.as_ref()) else {
                continue;
            };
            if mark["kind"] == "result" && mark["task_id"] == task.task_id {
                return team.records().task(&task.task_id);
            }
        }
        fail_if_blocked(team)?;
        cursor = batch.cursor;
    }
}
