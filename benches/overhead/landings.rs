//! A queue of approved landings in a large repository, each with a check that takes a second.

use std::{path::Path, time::Instant};

use serde_json::json;
use taskloom::transports::EventId;
use tokio::process::Command;

use crate::{
    Report, Result, agent,
    local::{ROOM, Team},
    repository::{self, flush_the_disk, git},
    scratch,
    site::post,
};

const LANDINGS: usize = 20;
const SAMPLES: usize = 3;

pub async fn run(report: &mut Report) -> Result {
    let folder = scratch()?;
    let work = repository::large(folder.path()).await?;
    git(folder.path(), &["clone", "--quiet", "--bare", "work", "remote.git"]).await?;
    git(folder.path(), &["clone", "--quiet", "remote.git", "by-hand"]).await?;
    git(&work, &["remote", "add", "origin", "../remote.git"]).await?;
    let by_hand = folder.path().join("by-hand");
    let config = json!({
        "agents": {
            "lead": {"command": agent::command(0)?, "workdir": work, "workspace": "worktree"},
            "tests": {"run": ["sleep", "1"], "workdir": work},
        },
        "rooms": {ROOM: {"land": {"remote": "origin", "checks": ["tests"]}}},
    });
    let mut team = Team::start(folder.path(), config).await?;
    let mut threads = Vec::new();
    for _ in 0..LANDINGS {
        threads.push(team.ana.open(&team.room, "lead").await?);
    }

    let mut times = Vec::new();
    let mut floor = Vec::new();
    for _ in 0..SAMPLES {
        for root in &threads {
            team.ana.ask(&team.room, Some(root), "@lead edit").await?;
            post(&*team.ana.account, &team.room, Some(root), "!land").await?;
            team.ana.wait(|message| message.kind() == Some("approval")).await?;
        }
        // This moves the branch, so that even the first landing is checked again.
        floor.push(script(&by_hand).await?);
        times.push(approve_all(&mut team, &threads).await?);
    }
    report.compare("20 approved landings, 20,000 files, a check of 1 s", "s", &times, &floor, 1.15);
    team.handle.shutdown().await;
    Ok(())
}

async fn approve_all(team: &mut Team, threads: &[EventId]) -> Result<f64> {
    flush_the_disk().await?;
    let start = Instant::now();
    for root in threads {
        post(&*team.ana.account, &team.room, Some(root), "!approve").await?;
    }
    for _ in threads {
        let end = team.ana.wait(|message| message.kind() == Some("landing")).await?;
        if end.mark.is_none_or(|mark| !mark["commit"].is_string()) {
            return Err(end.text.into());
        }
    }
    Ok(start.elapsed().as_secs_f64())
}

/// Lands as many changes, in a checkout that it keeps. Returns how long that took.
async fn script(checkout: &Path) -> Result<f64> {
    git(checkout, &["pull", "--quiet", "--ff-only"]).await?;
    let mut changes = Vec::new();
    for _ in 0..LANDINGS {
        git(checkout, &["switch", "--quiet", "--detach", "main"]).await?;
        git(checkout, &["add", &agent::write_new_file(checkout)?]).await?;
        git(checkout, &["commit", "--quiet", "--message=A change"]).await?;
        changes.push(git(checkout, &["rev-parse", "HEAD"]).await?);
    }
    git(checkout, &["switch", "--quiet", "main"]).await?;

    flush_the_disk().await?;
    let start = Instant::now();
    for change in changes {
        git(checkout, &["merge", "--quiet", "--no-edit", "--no-ff", &change]).await?;
        Command::new("sleep").arg("1").current_dir(checkout).status().await?;
        git(checkout, &["push", "--quiet", "origin", "main"]).await?;
    }
    Ok(start.elapsed().as_secs_f64())
}
