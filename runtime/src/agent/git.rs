//! Runs git, within limits of time and output.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    time::timeout,
};

use super::files::MAX_FILE_BYTES;
use crate::{Code, Error, Result, render::one_line};

pub const GIT_TIME: Duration = Duration::from_mins(10);
/// The daemon runs git in folders that agents write, so git must run nothing that it finds there.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "user.name=taskloom",
    "user.email=taskloom@localhost",
    "commit.gpgSign=false",
];

pub fn failed(message: String) -> Error {
    Error::new(
        Code::WorkspaceFailed,
        message,
        "Check `workdir`, `base` and `setup`: a worktree needs a git repository with a commit.",
    )
}

/// Runs git on `index`, if that is given, in place of the folder's own.
pub async fn git_with(folder: &Path, index: Option<&Path>, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    for setting in SETTINGS {
        command.args(["-c", setting]);
    }
    command.args(arguments).current_dir(folder);
    command.env("GIT_TERMINAL_PROMPT", "0").env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
    if let Some(index) = index {
        command.env("GIT_INDEX_FILE", index);
    }
    let output =
        timeout(GIT_TIME, output_of(command)).await.unwrap_or_else(|late| Err(late.into()));
    output.map_err(|error| {
        failed(format!("`git {}` failed in {}: {error}", arguments[0], folder.display()))
    })
}

/// What a command prints. If it fails, the error is its standard error.
async fn output_of(mut command: Command) -> io::Result<String> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (output, errors) = tokio::try_join!(read_and_close(stdout), read_and_close(stderr))?;
    if !child.wait().await?.success() {
        return Err(io::Error::other(one_line(&String::from_utf8_lossy(&errors), 400)));
    }
    Ok(String::from_utf8_lossy(&output).trim_end_matches('\n').to_owned())
}

/// The pipe is closed at the limit, so that a git with more to say ends and does not wait.
async fn read_and_close(pipe: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(MAX_FILE_BYTES).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

pub async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    git_with(folder, None, arguments).await
}

pub async fn git_path(folder: &Path, which: &str) -> Result<PathBuf> {
    git(folder, &["rev-parse", "--path-format=absolute", which]).await.map(PathBuf::from)
}

/// The commit that `name` stands for, if there is one.
pub async fn commit_of(folder: &Path, name: &str) -> Option<String> {
    let commit = format!("{name}^{{commit}}");
    git(folder, &["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).await.ok()
}

pub async fn is_ancestor(folder: &Path, ancestor: &str, of: &str) -> bool {
    git(folder, &["merge-base", "--is-ancestor", ancestor, of]).await.is_ok()
}

/// Fails unless `folder` is in a repository that has a commit.
pub async fn check_repository(folder: &Path) -> Result<()> {
    git(folder, &["rev-parse", "--verify", "HEAD"]).await?;
    Ok(())
}
