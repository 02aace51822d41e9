//! Runs git, within limits of time and output.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{io::AsyncReadExt, process::Command};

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

pub async fn git_with(folder: &Path, index: Option<&Path>, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .args(arguments)
        .current_dir(folder);
    command
        .env("GIT_TERMINAL_PROMPT", "0")
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .envs(index.map(|it| ("GIT_INDEX_FILE", it)));
    let run = async {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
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
    result.map_err(|error| {
        failed(format!("`git {}` failed in {}: {error}", arguments[0], folder.display()))
    })
}

pub async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    git_with(folder, None, arguments).await
}

pub async fn git_path(folder: &Path, which: &str) -> Result<PathBuf> {
    git(folder, &["rev-parse", "--path-format=absolute", which]).await.map(PathBuf::from)
}

/// The commit that `name` stands for, if there is one.
pub async fn commit_of(folder: &Path, name: &str) -> Option<String> {
    git(
        folder,
        &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")],
    )
    .await
    .ok()
}

pub async fn is_ancestor(folder: &Path, ancestor: &str, of: &str) -> bool {
    git(folder, &["merge-base", "--is-ancestor", ancestor, of]).await.is_ok()
}

/// Fails unless `folder` is in a repository that has a commit.
pub async fn check_repository(folder: &Path) -> Result<()> {
    git(folder, &["rev-parse", "--verify", "HEAD"]).await.map(drop)
}
