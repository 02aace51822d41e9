//! A git worktree and branch for each thread. Nothing here deletes work: what a new round replaces
//! is kept under `refs/taskloom/saved/`, and a worktree with changes is never removed.

use std::{
    ffi::OsStr,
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
    let name = format!(
        "{thread}-{}",
        hex::encode(&Sha256::digest(repository.as_os_str().as_encoded_bytes())[..3])
    );
    let (path, branch) =
        (config.data_dir.join(FOLDER).join(name), format!("taskloom/{thread:.10}"));
    let _lock = lock::require(&path.with_extension("lock"), GIT_TIME + SETUP_TIME).await?;
    let given = given.filter(|snapshot| snapshot.repository == repository);
    if let Some(previous) = given.and_then(|snapshot| snapshot.previous.as_ref()) {
        // One that is gone already is no reason to refuse this round.
        git(workdir, &["update-ref", &previous_ref(&branch), previous]).await.ok();
    }
    let given = given.map(|snapshot| snapshot.commit.as_str());
    let base = git(workdir, &["rev-parse", "--verify", "--quiet", &base_ref(&branch)]).await.ok();
    let (made, set_up) = (path.with_extension("made"), path.with_extension("ready"));
    if !made.exists() || !path.exists() {
        // No agent has been in a worktree whose making was cut short, so that one holds no work.
        tokio::fs::remove_dir_all(&path).await.ok();
        tokio::fs::remove_file(&set_up).await.ok();
        if git(workdir, &["rev-parse", "--verify", "--quiet", &format!("refs/heads/{branch}")])
            .await
            .is_err()
        {
            let start = if let Some(commit) = given {
                commit.to_owned()
            } else {
                start_of(workdir, settings).await?
            };
            git(workdir, &["update-ref", &base_ref(&branch), &start]).await?;
            git(workdir, &["branch", "--no-track", &branch, &start]).await?;
        }
        let _one_at_a_time = lock::require(&path.with_file_name("add.lock"), GIT_TIME).await?;
        git(workdir, &["worktree", "add", "--force", "--force", &path.to_string_lossy(), &branch])
            .await?;
        disk::write(&made, b"")?;
    }
    if let Some(commit) = given.filter(|commit| base.as_deref().is_some_and(|base| base != *commit))
    {
        let own = snapshot(config, &path).await?.commit;
        if base != Some(own.clone()) {
            git(&path, &["update-ref", &format!("refs/taskloom/saved/{own}"), &own]).await?;
        }
        git(&path, &["reset", "--hard", commit]).await?;
        git(&path, &["clean", "--force", "-d"]).await?;
        git(&path, &["update-ref", &base_ref(&branch), commit]).await?;
    }

    let cwd = path
        .join(git(workdir, &["rev-parse", "--show-prefix"]).await?)
        .components()
        .collect::<PathBuf>();
    tokio::fs::create_dir_all(&cwd).await.map_err(|error| Error::io(cwd.display(), error))?;
    let own_git = git_path(&path, "--git-dir").await?;
    let shared = ["objects", "refs/heads/taskloom", "logs/refs/heads/taskloom"]
        .map(|part| repository.join(part));
    let reach = Reach {
        readable: vec![
            repository,
            path.join(".git"),
            own_git.join("commondir"),
            own_git.join("gitdir"),
        ],
        writable: shared.into_iter().chain([path.clone(), own_git]).collect(),
    };
    if let Some(setup) = settings.setup.as_ref().filter(|_| !set_up.exists()) {
        let program = launch::fenced(
            config,
            spawner,
            settings,
            launch::as_agent(settings, setup, &cwd),
            &reach,
        )
        .await?;
        let (exit, _) = spawner.run(&program, SETUP_TIME).await?;
        if exit.status != Some(0) {
            return Err(failed(format!("`setup` failed: {}", one_line(&exit.stderr, 400))));
        }
        disk::write(&set_up, b"")?;
    }
    Ok(Prepared { worktree: Worktree { path, branch }, cwd, reach })
}

/// The commit of `base`, fetched first if it is a remote's branch.
async fn start_of(workdir: &Path, settings: &Agent) -> Result<String> {
    let base = settings.base.as_deref().unwrap_or("HEAD");
    if let Some((remote, _)) = base.split_once('/')
        && git(workdir, &["remote"]).await?.lines().any(|known| known == remote)
    {
        git(workdir, &["fetch", "--quiet", "--", remote]).await?;
    }
    git(workdir, &["rev-parse", "--verify", "--end-of-options", &format!("{base}^{{commit}}")])
        .await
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
    if let Some(base) =
        given.filter(|given| given.commit == start).and_then(|given| given.base.clone())
    {
        start = base;
    }
    let Some(upstream) = commit_of(workdir, settings.base.as_deref().unwrap_or("HEAD")).await
    else {
        return Ok(start);
    };
    match git(workdir, &["merge-base", &upstream, commit]).await {
        Ok(taken) if is_ancestor(workdir, &start, &taken).await => Ok(taken),
        _ => Ok(start),
    }
}

/// What a worktree has changed since it started, committed or not: a summary, and the patch.
pub async fn diff(config: &Config, worktree: &Worktree) -> Result<(String, String)> {
    let (base, now) = (base_ref(&worktree.branch), snapshot(config, &worktree.path).await?.commit);
    let arguments =
        |form| ["diff", "--no-ext-diff", "--no-textconv", "--no-color", form, &base, &now];
    Ok((
        git(&worktree.path, &arguments("--shortstat")).await?,
        git(&worktree.path, &arguments("--patch")).await?,
    ))
}

/// Removes a worktree, unless it has unsaved work. Its branch stays if it has commits of its own.
pub async fn remove(path: &Path) -> Result<bool> {
    let _lock = lock::require(&path.with_extension("lock"), Duration::ZERO).await?;
    let Ok(branch) = git(path, &["symbolic-ref", "--short", "HEAD"]).await else {
        return Ok(false);
    };
    if !git(path, &["status", "--porcelain", "--untracked-files=normal"]).await?.is_empty() {
        return Ok(false);
    }
    let (repository, head) =
        (git_path(path, "--git-common-dir").await?, git(path, &["rev-parse", "HEAD"]).await?);
    git(&repository, &["worktree", "remove", &path.to_string_lossy()]).await?;
    if git(&repository, &["rev-parse", &base_ref(&branch)]).await.is_ok_and(|base| base == head)
        && branch.starts_with("taskloom/")
    {
        git(&repository, &["branch", "--delete", "--force", &branch]).await?;
        git(&repository, &["update-ref", "-d", &base_ref(&branch)]).await?;
        git(&repository, &["update-ref", "-d", &previous_ref(&branch)]).await?;
    }
    for marker in ["made", "ready", "lock"].map(OsStr::new) {
        tokio::fs::remove_file(path.with_extension(marker)).await.ok();
    }
    Ok(true)
}
