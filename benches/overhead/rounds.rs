//! From `start_task_threads` to the reviewer's prompt, in a review's second round, on Synapse.

use std::{path::Path, time::Instant};

use serde_json::json;

use crate::{
    Report, Result,
    daemon::Daemon,
    milliseconds,
    repository::{self, flush_the_disk, git},
    site::{Site, post},
};

const SAMPLES: usize = 11;

pub async fn run(report: &mut Report) -> Result {
    let site = Site::start(json!({})).await?;
    let work = repository::large(site.folder.path()).await?;
    let room =
        site.room(&[&site.register("lead").await?, &site.register("reviewer").await?]).await?;
    let mut config = site.config(&[("lead".into(), 0), ("reviewer".into(), 0)])?;
    for agent in ["lead", "reviewer"] {
        config["agents"][agent]["workdir"] = json!(work);
        config["agents"][agent]["workspace"] = "worktree".into();
    }
    let daemon = Daemon::start(site.folder.path(), config).await?;
    let mut ana = site.client("ana").await?;

    let mut times = Vec::new();
    let mut floor = Vec::new();
    for _ in 0..SAMPLES {
        let (_, answer) = ana.ask(&room, None, "@lead where").await?;
        let root = answer.thread.ok_or("no thread")?;
        let worktree = answer.text.lines().next().unwrap_or_default();
        let mut waited = 0.0;
        for _ in 0..2 {
            flush_the_disk().await?;
            post(&*ana.account, &room, Some(&root), "@lead round").await?;
            let mut figure = None;
            let mut has_merged = false;
            // The result and the lead's answer to it come in either order.
            ana.wait(|message| {
                let line = message.text.lines().find_map(|line| line.strip_prefix("waited "));
                figure = figure.or(line.and_then(|line| line.parse().ok()));
                has_merged |= message.text.starts_with("merged");
                figure.is_some() && has_merged
            })
            .await?;
            waited = figure.ok_or("the reviewer has no figure")?;
        }
        times.push(waited);

        // The first refreshes the index.
        git(Path::new(worktree), &["status"]).await?;
        flush_the_disk().await?;
        let start = Instant::now();
        git(Path::new(worktree), &["status"]).await?;
        post(&*ana.account, &room, None, "a note").await?;
        floor.push(milliseconds(start));
    }
    let name = "`start_task_threads` to the reviewer's prompt: second round, 20,000 files";
    report.compare(name, "ms", &times, &floor, 3.0);
    daemon.stop().await
}
