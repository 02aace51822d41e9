//! Whether this user may use the repository of each working folder.

use std::{collections::BTreeMap, path::Path};

use rustix::fs::{Access, access};
use taskloom::{Code, Config, Error, Result, config::Workspace};

use super::report::Report;
use crate::cli::repository;

pub async fn check(report: &mut Report, config: &Config) {
    for (folder, has_worktrees) in folders(config) {
        let subject = format!("repository at {}", folder.display());
        match usable(folder, has_worktrees).await {
            Ok(true) => report.fine(&subject, "git lets this user work in it"),
            Ok(false) => {}
            Err(error) => report.fault(&subject, &error),
        }
    }
}

/// Each with whether worktrees are made of it.
fn folders(config: &Config) -> BTreeMap<&Path, bool> {
    let mut folders = BTreeMap::<_, bool>::new();
    for agent in config.agents.values() {
        *folders.entry(agent.workdir.as_path()).or_default() |=
            agent.workspace == Workspace::Worktree;
    }
    let has_worktrees = folders.values().any(|it| *it);
    for workdir in config.rooms.values().filter_map(|rules| rules.workdir.as_deref()) {
        *folders.entry(workdir).or_default() |= has_worktrees;
    }
    folders
}

/// False for a folder that is in no repository.
async fn usable(folder: &Path, has_worktrees: bool) -> Result<bool> {
    let Some(git_dir) = repository::find(folder).await? else { return Ok(false) };
    if has_worktrees && let Err(error) = access(&git_dir, Access::WRITE_OK) {
        let message =
            format!("{} can't be written, as worktrees need: {error}.", git_dir.display());
        let fix = "Work in a clone that the daemon's user owns, or let that user write this one.";
        return Err(Error::new(Code::WorkspaceFailed, message, fix));
    }
    Ok(true)
}
