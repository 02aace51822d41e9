//! A git worktree and branch for each thread. Nothing here deletes work: what a new round replaces
//! is kept under `refs/taskloom/saved/`, and a worktree with changes is never removed.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};

use super::{
    git::{GIT_TIME, commit_of, failed, git, git_path, is_ancestor},
    launch::{self, Reach},
    process::Spawner,
    snapshot::snapshot,
};
use crate::{
    Error, Result,
    config::{Agent, Config},
    disk, lock,
    model::{Snapshot, ThreadKey, Worktree},
    render::one_line,
};

pub const FOLDER: &str = "worktrees";
const SETUP_TIME: Duration = Duration::from_mins(30);

// The extensions of the empty files beside a worktree.
pub(super) const LOCK: &str = "lock";
/// git has made it whole.
const MADE: &str = "made";
/// `setup` has succeeded in it.
const SET_UP: &str = "ready";

/// A thread's worktree, ready for a turn.
pub struct Prepared {
    pub worktree: Worktree,
    /// The agent's working folder in it.
    pub cwd: PathBuf,
    pub reach: Reach,
}

pub(super) fn base_ref(branch: &str) -> String {
    branch.replacen("taskloom/", "refs/taskloom/base/", 1)
}

/// Keeps the commit of the round before from git's own clean-up.
fn previous_ref(branch: &str) -> String {
    branch.replacen("taskloom/", "refs/taskloom/previous/", 1)
}

/// Makes the worktree if it is missing, and moves it to a caller's snapshot that it has not started
/// from yet.
pub async fn prepare(
    config: &Config,
    spawner: &Spawner,
    settings: &Agent,
    workdir: &Path,
    thread: &ThreadKey,
    given: Option<&Snapshot>,
) -> Result<Prepared> {
    let repository = git_path(workdir, "--git-common-dir").await?;
    let digest = Sha256::digest(repository.as_os_str().as_encoded_bytes());
    let name = format!("{thread}-{}", hex::encode(&digest[..3]));
    let worktree = Worktree {
        path: config.data_dir.join(FOLDER).join(name),
        branch: format!("taskloom/{thread:.10}"),
    };
    let Worktree { path, branch } = &worktree;
    let _lock = lock::require(&path.with_extension(LOCK), GIT_TIME + SETUP_TIME).await?;

    let given = given.filter(|snapshot| snapshot.repository == repository);
    if let Some(previous) = given.and_then(|snapshot| snapshot.previous.as_ref()) {
        // One that is gone already is no reason to refuse this round.
        git(workdir, &["update-ref", &previous_ref(branch), previous]).await.ok();
    }
    let given = given.map(|snapshot| snapshot.commit.as_str());
    let base = git(workdir, &["rev-parse", "--verify", "--quiet", &base_ref(branch)]).await.ok();
    if !path.with_extension(MADE).exists() || !path.exists() {
        make(&worktree, settings, workdir, given).await?;
    }
    if let Some(commit) = given
        && let Some(base) = base
        && base != commit
    {
        start_round(config, &worktree, &base, commit).await?;
    }

    let prefix = git(workdir, &["rev-parse", "--show-prefix"]).await?;
    let cwd: PathBuf = path.join(prefix).components().collect();
    tokio::fs::create_dir_all(&cwd).await.map_err(|error| Error::io(cwd.display(), error))?;
    let reach = reach_of(path, repository).await?;
    if let Some(setup) = &settings.setup
        && !path.with_extension(SET_UP).exists()
    {
        let program = launch::as_agent(settings, setup, &cwd);
        let program = launch::fenced(config, spawner, settings, program, &reach).await?;
        let (exit, _) = spawner.run(&program, SETUP_TIME).await?;
        if exit.status != Some(0) {
            return Err(failed(format!("`setup` failed: {}", one_line(&exit.stderr, 400))));
        }
        disk::write(&path.with_extension(SET_UP), b"")?;
    }
    Ok(Prepared { worktree, cwd, reach })
}

/// Makes the worktree. A branch that is not there yet starts at the `given` commit, or at `base`.
async fn make(
    worktree: &Worktree,
    settings: &Agent,
    workdir: &Path,
    given: Option<&str>,
) -> Result<()> {
    let Worktree { path, branch } = worktree;
    // No agent has been in a worktree whose making was cut short, so that one holds no work.
    tokio::fs::remove_dir_all(path).await.ok();
    tokio::fs::remove_file(path.with_extension(SET_UP)).await.ok();
    let full_name = format!("refs/heads/{branch}");
    let has_branch = git(workdir, &["rev-parse", "--verify", "--quiet", &full_name]).await.is_ok();
    if !has_branch {
        let start = match given {
            Some(commit) => commit.to_owned(),
            None => start_of(workdir, settings).await?,
        };
        git(workdir, &["update-ref", &base_ref(branch), &start]).await?;
        git(workdir, &["branch", "--no-track", branch, &start]).await?;
    }
    let _one_at_a_time = lock::require(&path.with_file_name("add.lock"), GIT_TIME).await?;
    let folder = path.to_string_lossy();
    git(workdir, &["worktree", "add", "--force", "--force", &folder, branch]).await?;
    disk::write(&path.with_extension(MADE), b"")
}

/// Moves a worktree that started from `base` to `commit`, and saves what it has changed since.
async fn start_round(config: &Config, worktree: &Worktree, base: &str, commit: &str) -> Result<()> {
    let Worktree { path, branch } = worktree;
    let own = snapshot(config, path).await?.commit;
    if own != base {
        git(path, &["update-ref", &format!("refs/taskloom/saved/{own}"), &own]).await?;
    }
    git(path, &["reset", "--hard", commit]).await?;
    git(path, &["clean", "--force", "-d"]).await?;
    git(path, &["update-ref", &base_ref(branch), commit]).await?;
    Ok(())
}

/// What an agent needs in order to work and commit in the worktree at `path`.
async fn reach_of(path: &Path, repository: PathBuf) -> Result<Reach> {
    let own_git = git_path(path, "--git-dir").await?;
    let writable = vec![
        repository.join("objects"),
        repository.join("refs/heads/taskloom"),
        repository.join("logs/refs/heads/taskloom"),
        path.to_owned(),
        own_git.clone(),
    ];
    let readable =
        vec![repository, path.join(".git"), own_git.join("commondir"), own_git.join("gitdir")];
    Ok(Reach { writable, readable })
}

/// The commit of `base`, fetched first if it is a remote's branch.
async fn start_of(workdir: &Path, settings: &Agent) -> Result<String> {
    let base = settings.base.as_deref().unwrap_or("HEAD");
    if let Some((remote, _)) = base.split_once('/')
        && git(workdir, &["remote"]).await?.lines().any(|known| known == remote)
    {
        git(workdir, &["fetch", "--quiet", "--", remote]).await?;
    }
    let commit = format!("{base}^{{commit}}");
    git(workdir, &["rev-parse", "--verify", "--end-of-options", &commit]).await
}

/// Where the change in a caller's `commit` starts. That is where its worktree started, or the base
/// of the task that it started from, unless it has taken in more of `base` since.
pub async fn base_of_change(
    worktree: &Worktree,
    settings: &Agent,
    workdir: &Path,
    given: Option<&Snapshot>,
    commit: &str,
) -> Result<String> {
    let mut start = git(workdir, &["rev-parse", "--verify", &base_ref(&worktree.branch)]).await?;
    if let Some(given) = given
        && given.commit == start
        && let Some(base) = &given.base
    {
        start = base.clone();
    }
    let upstream = settings.base.as_deref().unwrap_or("HEAD");
    let Some(upstream) = commit_of(workdir, upstream).await else { return Ok(start) };
    match git(workdir, &["merge-base", &upstream, commit]).await {
        Ok(taken) if is_ancestor(workdir, &start, &taken).await => Ok(taken),
        _ => Ok(start),
    }
}

/// What a worktree has changed since it started, committed or not: a summary, and the patch.
pub async fn diff(config: &Config, worktree: &Worktree) -> Result<(String, String)> {
    let base = base_ref(&worktree.branch);
    let now = snapshot(config, &worktree.path).await?.commit;
    let arguments =
        |form| ["diff", "--no-ext-diff", "--no-textconv", "--no-color", form, &base, &now];
    let summary = git(&worktree.path, &arguments("--shortstat")).await?;
    let patch = git(&worktree.path, &arguments("--patch")).await?;
    Ok((summary, patch))
}

/// Removes a worktree, unless it has unsaved work. Its branch stays if it has commits of its own.
pub async fn remove(path: &Path) -> Result<bool> {
    let _lock = lock::require(&path.with_extension(LOCK), Duration::ZERO).await?;
    let Ok(branch) = git(path, &["symbolic-ref", "--short", "HEAD"]).await else {
        return Ok(false);
    };
    if !git(path, &["status", "--porcelain", "--untracked-files=normal"]).await?.is_empty() {
        return Ok(false);
    }
    let repository = git_path(path, "--git-common-dir").await?;
    let head = git(path, &["rev-parse", "HEAD"]).await?;
    git(&repository, &["worktree", "remove", &path.to_string_lossy()]).await?;
    let base = git(&repository, &["rev-parse", &base_ref(&branch)]).await;
    let has_no_commits = base.is_ok_and(|base| base == head);
    if has_no_commits && branch.starts_with("taskloom/") {
        git(&repository, &["branch", "--delete", "--force", &branch]).await?;
        git(&repository, &["update-ref", "-d", &base_ref(&branch)]).await?;
        git(&repository, &["update-ref", "-d", &previous_ref(&branch)]).await?;
    }
    for marker in [MADE, SET_UP, LOCK] {
        tokio::fs::remove_file(path.with_extension(marker)).await.ok();
    }
    Ok(true)
}
