//! The branch that holds all of a thread's work, for a post to name.
//!
//! Agents seldom commit, and their worktree's own branch is theirs, so this is a second one. Each
//! save is a child of the last, so a person can merge it again and again. A crash leaves it at the
//! last save.

use std::time::Duration;

use super::{
    git::{commit_of, failed, git, git_path, is_ancestor},
    snapshot::snapshot,
    worktree::{LOCK, base_ref},
};
use crate::{Result, config::Config, lock, model::Worktree};

/// The lock is held for longer only while a new round is set up.
const LOCK_TIME: Duration = Duration::from_secs(30);

/// Saves a worktree's files as they are now. Returns their branch, unless nothing has changed since
/// it started.
pub async fn save(config: &Config, worktree: &Worktree) -> Result<Option<String>> {
    let folder = &worktree.path;
    let _lock = lock::require(&folder.with_extension(LOCK), LOCK_TIME).await?;
    if !folder.exists() {
        return Ok(None);
    }
    // Without its `.git` file, git would take it for a part of any repository around it.
    if folder.canonicalize().ok() != Some(git_path(folder, "--show-toplevel").await?) {
        return Err(failed(format!("{} is no worktree any more.", folder.display())));
    }
    let tree_of = async |commit: &str| {
        git(folder, &["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await
    };
    let files = snapshot(config, folder).await?;
    let head = files.base.as_ref().unwrap_or(&files.commit);
    let tree = tree_of(&files.commit).await?;
    if tree == tree_of(&base_ref(&worktree.branch)).await? {
        return Ok(None);
    }

    let mut branch = worktree.branch.replacen("taskloom/", "taskloom/work/", 1);
    let commit = match commit_of(folder, &format!("refs/heads/{branch}")).await {
        None => files.commit.clone(),
        Some(last) if is_ancestor(folder, &last, head).await => files.commit.clone(),
        Some(last) => {
            let has_head = is_ancestor(folder, head, &last).await;
            if has_head && tree == tree_of(&last).await? {
                return Ok(Some(branch));
            }
            let mut arguments = vec!["commit-tree", &tree, "-m", "Uncommitted work", "-p", &last];
            if !has_head {
                arguments.extend(["-p", head]);
            }
            git(folder, &arguments).await?
        }
    };
    // A branch that a person has checked out must not move under their files.
    let full_name = format!("refs/heads/{branch}");
    let checkout = git(folder, &["for-each-ref", "--format=%(worktreepath)", &full_name]).await?;
    if !checkout.is_empty() {
        branch = format!("taskloom/work/at-{commit:.10}");
    }
    // A sandboxed agent can write this ref, and could make it a link to another.
    git(folder, &["update-ref", "--no-deref", &format!("refs/heads/{branch}"), &commit]).await?;
    Ok(Some(branch))
}
