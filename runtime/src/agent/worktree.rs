//! A git worktree and branch for each thread. Nothing here deletes work: what a new round replaces is kept under
//! `refs/taskloom/saved/`, and a worktree with changes is never removed.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use sha2::{Digest, Sha256};
use tokio::{io::AsyncReadExt, process::Command};

use super::{
    files::MAX_FILE_BYTES,
    launch::{self, Reach},
    process::Spawner,
};
use crate::{
    Code, Error, Result,
    config::{Agent, Config, Workspace},
    model::{Snapshot, ThreadKey, Worktree},
    render::one_line,
};

pub const FOLDER: &str = "worktrees";
const GIT_TIME: Duration = Duration::from_mins(10);
const SETUP_TIME: Duration = Duration::from_mins(30);
/// The daemon runs git in folders that agents write, so git must run nothing that it finds there.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "user.name=taskloom",
    "user.email=taskloom@localhost",
    "commit.gpgSign=false",
];

fn failed(message: String) -> Error {
    Error::new(
        Code::WorkspaceFailed,
        message,
        "Check `workdir`, `base` and `setup`: a worktree needs a git repository with a commit.",
    )
}

async fn git_with(folder: &Path, index: Option<&Path>, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments).current_dir(folder);
    command
        .env("GIT_TERMINAL_PROMPT", "0")
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .envs(index.map(|it| ("GIT_INDEX_FILE", it)));
    let run = async {
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(std::io::ErrorKind::BrokenPipe.into());
        };
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let output_read = async { { stdout }.take(MAX_FILE_BYTES).read_to_end(&mut output).await };
        let errors_read = async { { stderr }.take(MAX_FILE_BYTES).read_to_end(&mut errors).await };
        tokio::try_join!(output_read, errors_read)?;
        match child.wait().await?.success() {
            true => Ok(String::from_utf8_lossy(&output).trim_end_matches('\n').to_owned()),
            false => Err(std::io::Error::other(one_line(&String::from_utf8_lossy(&errors), 400))),
        }
    };
    let result = tokio::time::timeout(GIT_TIME, run).await.unwrap_or_else(|late| Err(late.into()));
    result.map_err(|error| failed(format!("`git {}` failed in {}: {error}", arguments[0], folder.display())))
}

async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    git_with(folder, None, arguments).await
}

async fn git_path(folder: &Path, which: &str) -> Result<PathBuf> {
    git(folder, &["rev-parse", "--path-format=absolute", which]).await.map(PathBuf::from)
}

/// A snapshot of a caller's folder, if some agent could start a worktree from it.
pub async fn snapshot_for_assignees(config: &Config, folder: &Path) -> Result<Option<Snapshot>> {
    let users =
        config.agents.values().filter(|agent| agent.workspace == Workspace::Worktree).map(|agent| &agent.workdir);
    let workdirs: BTreeSet<_> = users.collect();
    if workdirs.is_empty() || check_repository(folder).await.is_err() {
        return Ok(None);
    }
    let own = git_path(folder, "--git-common-dir").await?;
    for workdir in workdirs.into_iter().chain(config.rooms.values().filter_map(|rules| rules.workdir.as_ref())) {
        if git_path(workdir, "--git-common-dir").await.is_ok_and(|repository| repository == own) {
            return snapshot(config, folder).await.map(Some);
        }
    }
    Ok(None)
}

/// A commit of all that is in a folder's repository now, untracked files too, but none of the daemon's own. It changes
/// neither index nor branch.
async fn snapshot(config: &Config, folder: &Path) -> Result<Snapshot> {
    let scratch = tempfile::tempdir().map_err(|error| Error::io("making a temporary folder", error))?;
    let (index, own_index) = (scratch.path().join("index"), git_path(folder, "--git-dir").await?.join("index"));
    // The copy spares git from reading every file. It keeps its time, by which git knows what may have changed since.
    let copy = || {
        let modified = own_index.metadata()?.modified()?;
        std::fs::copy(&own_index, &index).and_then(|_| std::fs::File::open(&index)?.set_modified(modified))
    };
    if copy().is_err() {
        git_with(folder, Some(&index), &["read-tree", "--reset", "HEAD"]).await?;
    }
    let top = git_path(folder, "--show-toplevel").await?;
    let mut add = vec!["add".to_owned(), "--all".into(), ":/".into()];
    for private in
        config.private_files().into_iter().chain([config.data_dir.clone()]).filter_map(|it| it.canonicalize().ok())
    {
        // git refuses to exclude what is ignored anyway.
        if let Ok(inside) = private.strip_prefix(&top).map(Path::to_string_lossy)
            && git(&top, &["check-ignore", "--quiet", "--", &inside]).await.is_err()
        {
            add.push(format!(":(top,literal,exclude){inside}"));
        }
    }
    // Nor can it add a nested repository that has no commit.
    let untracked = git_with(&top, Some(&index), &["ls-files", "--others", "--exclude-standard", "-z"]).await?;
    add.extend(
        untracked.split('\0').filter(|name| name.ends_with('/')).map(|name| format!(":(top,literal,exclude){name}")),
    );
    git_with(folder, Some(&index), &add.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let tree = git_with(folder, Some(&index), &["write-tree"]).await?;
    let commit = match tree == git(folder, &["rev-parse", "HEAD^{tree}"]).await? {
        true => git(folder, &["rev-parse", "HEAD"]).await?,
        false => git(folder, &["commit-tree", &tree, "-p", "HEAD", "-m", "Uncommitted work"]).await?,
    };
    Ok(Snapshot { repository: git_path(folder, "--git-common-dir").await?, commit })
}

/// A thread's worktree, ready for a turn.
pub struct Prepared {
    pub worktree: Worktree,
    /// The agent's working folder in it.
    pub cwd: PathBuf,
    pub reach: Reach,
}

fn base_ref(branch: &str) -> String {
    branch.replacen("taskloom/", "refs/taskloom/base/", 1)
}

/// Makes the worktree if it is missing, and moves it to a caller's snapshot that it has not started from yet.
pub async fn prepare(
    config: &Config,
    spawner: &Spawner,
    settings: &Agent,
    workdir: &Path,
    thread: &ThreadKey,
    given: Option<&Snapshot>,
) -> Result<Prepared> {
    let repository = git_path(workdir, "--git-common-dir").await?;
    let name = format!("{thread}-{}", hex::encode(&Sha256::digest(repository.as_os_str().as_encoded_bytes())[..3]));
    let (path, branch) = (config.data_dir.join(FOLDER).join(name), format!("taskloom/{thread:.10}"));
    let _lock = crate::lock::acquire(&path.with_extension("lock"), GIT_TIME + SETUP_TIME).await?;
    let given = given.filter(|snapshot| snapshot.repository == repository).map(|snapshot| snapshot.commit.as_str());
    let base = git(workdir, &["rev-parse", "--verify", "--quiet", &base_ref(&branch)]).await.ok();
    let (made, set_up) = (path.with_extension("made"), path.with_extension("ready"));
    if !made.exists() || !path.exists() {
        // No agent has been in a worktree whose making was cut short, so that one holds no work.
        tokio::fs::remove_dir_all(&path).await.ok();
        tokio::fs::remove_file(&set_up).await.ok();
        if git(workdir, &["rev-parse", "--verify", "--quiet", &format!("refs/heads/{branch}")]).await.is_err() {
            let start = if let Some(commit) = given { commit.to_owned() } else { start_of(workdir, settings).await? };
            git(workdir, &["update-ref", &base_ref(&branch), &start]).await?;
            git(workdir, &["branch", "--no-track", &branch, &start]).await?;
        }
        let _one_at_a_time = crate::lock::acquire(&path.with_file_name("add.lock"), GIT_TIME).await?;
        git(workdir, &["worktree", "add", "--force", "--force", &path.to_string_lossy(), &branch]).await?;
        super::files::write(&made, b"")?;
    }
    if let Some(commit) = given.filter(|commit| base.as_deref().is_some_and(|base| base != *commit)) {
        let own = snapshot(config, &path).await?.commit;
        if base != Some(own.clone()) {
            git(&path, &["update-ref", &format!("refs/taskloom/saved/{own}"), &own]).await?;
        }
        git(&path, &["reset", "--hard", commit]).await?;
        git(&path, &["clean", "--force", "-d"]).await?;
        git(&path, &["update-ref", &base_ref(&branch), commit]).await?;
    }

    let cwd = path.join(git(workdir, &["rev-parse", "--show-prefix"]).await?).components().collect::<PathBuf>();
    tokio::fs::create_dir_all(&cwd).await.map_err(|error| Error::io(cwd.display(), error))?;
    let own_git = git_path(&path, "--git-dir").await?;
    let shared = ["objects", "refs/heads/taskloom", "logs/refs/heads/taskloom"].map(|part| repository.join(part));
    let reach = Reach {
        readable: vec![repository, path.join(".git"), own_git.join("commondir"), own_git.join("gitdir")],
        writable: shared.into_iter().chain([path.clone(), own_git]).collect(),
    };
    if let Some(setup) = settings.setup.as_ref().filter(|_| !set_up.exists()) {
        let program =
            launch::fenced(config, spawner, settings, launch::as_agent(settings, setup, &cwd), &reach).await?;
        let (process, _, mut stdout) = spawner.spawn(&program)?;
        let mut sink = tokio::io::sink();
        let (exit, _) = tokio::join!(process.end(SETUP_TIME), tokio::io::copy(&mut stdout, &mut sink));
        if exit.status != Some(0) {
            return Err(failed(format!("`setup` failed: {}", one_line(&exit.stderr, 400))));
        }
        super::files::write(&set_up, b"")?;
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
    git(workdir, &["rev-parse", "--verify", "--end-of-options", &format!("{base}^{{commit}}")]).await
}

/// What a worktree has changed since it started, committed or not: a summary, and the patch.
pub async fn diff(config: &Config, worktree: &Worktree) -> Result<(String, String)> {
    let (base, now) = (base_ref(&worktree.branch), snapshot(config, &worktree.path).await?.commit);
    let arguments = |form| ["diff", "--no-ext-diff", "--no-textconv", "--no-color", form, &base, &now];
    Ok((git(&worktree.path, &arguments("--shortstat")).await?, git(&worktree.path, &arguments("--patch")).await?))
}

/// Removes a worktree, unless it has unsaved work. Its branch stays if it has commits of its own.
pub async fn remove(path: &Path) -> Result<bool> {
    let Ok(branch) = git(path, &["symbolic-ref", "--short", "HEAD"]).await else { return Ok(false) };
    if !git(path, &["status", "--porcelain", "--untracked-files=normal"]).await?.is_empty() {
        return Ok(false);
    }
    let (repository, head) = (git_path(path, "--git-common-dir").await?, git(path, &["rev-parse", "HEAD"]).await?);
    git(&repository, &["worktree", "remove", &path.to_string_lossy()]).await?;
    if git(&repository, &["rev-parse", &base_ref(&branch)]).await.is_ok_and(|base| base == head)
        && branch.starts_with("taskloom/")
    {
        git(&repository, &["branch", "--delete", "--force", &branch]).await?;
        git(&repository, &["update-ref", "-d", &base_ref(&branch)]).await?;
    }
    for marker in ["made", "ready", "lock"].map(OsStr::new) {
        tokio::fs::remove_file(path.with_extension(marker)).await.ok();
    }
    Ok(true)
}

/// Fails unless `folder` is in a repository that has a commit.
pub async fn check_repository(folder: &Path) -> Result<()> {
    git(folder, &["rev-parse", "--verify", "HEAD"]).await.map(drop)
}
