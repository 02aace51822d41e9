//! The branch that holds all of a thread's work, for a post to name.
//!
//! Agents seldom commit, and their worktree's own branch is theirs, so this is a second one. Each
//! save is a child of the last, so a person can merge it again and again. A crash leaves it at the
//! last save.

use std::path::Path;

use super::{Locked, short_name};
use crate::{
    Result,
    git::{command::Git, locks},
};

/// Saves a worktree's files as they are now. Returns their branch, unless nothing has changed since
/// it started or last landed.
pub async fn save(git: &Git, path: &Path) -> Result<Option<String>> {
    let Some(worktree) = Locked::open(git, path).await? else { return Ok(None) };
    let repository = worktree.repository();
    let refs = &worktree.refs;
    locks::remove_stale(&worktree.checkout, &refs.all());
    let head = worktree.head().await?;
    let files = worktree.checkout.snapshot(&head).await?.commit;
    repository.set_ref(&refs.last, &files).await?;
    let tree = repository.tree_of(&files).await?;
    if tree == repository.tree_of(&refs.base).await? || worktree.has_landed(&files).await? {
        return Ok(None);
    }

    let commit = match repository.commit_of(&refs.work).await? {
        None => files,
        Some(last) if repository.is_ancestor(&last, &head).await? => files,
        Some(last) if !repository.is_ancestor(&head, &last).await? => {
            repository.commit_work(&tree, &[&last, &head]).await?
        }
        Some(last) if tree == repository.tree_of(&last).await? => {
            return Ok(Some(short_name(&refs.work)));
        }
        Some(last) => repository.commit_work(&tree, &[&last]).await?,
    };
    // A branch that a person has checked out must not move under their files.
    let mut branch = refs.work.clone();
    if repository.is_checked_out(&branch).await? {
        branch = format!("refs/heads/taskloom/work/at-{commit:.10}");
    }
    repository.set_ref(&branch, &commit).await?;
    Ok(Some(short_name(&branch)))
}
