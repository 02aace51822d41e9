//! Where a worktree's change starts: all that it has taken from the branch, or landed there.
//!
//! A landing adds a commit that the worktree's own history lacks, so git alone can't say. The base
//! is therefore a commit of the daemon's, whose history has each of those. It keeps work that the
//! branch has since undone, so that this is no part of the change, and does not come back.

use std::collections::HashSet;

use super::{
    describe::first_few,
    merge::{Lines, apply, merge},
};
use crate::{
    Result,
    git::{
        index::{Index, scratch_folder},
        repository::Repository,
        snapshot::fields,
        worktree::Refs,
    },
};

pub(super) struct Base {
    pub commit: String,
    /// The first few files in which it has work that the branch has undone.
    pub left_out: Vec<String>,
}

/// `taken` are the newest commits in the worktree's history that have been on the branch: first
/// any that were rewound, and last one that it still has. `tree` has the worktree's files.
pub(super) async fn of(
    repository: &Repository,
    refs: &Refs,
    taken: &[String],
    tree: &str,
) -> Result<Base> {
    let landed = repository.commit_of(&refs.landed).await?;
    let landed_at = match landed {
        Some(_) => repository.commit_of(&refs.landed_at).await?,
        None => None,
    };
    let mut base = landed.or_else(|| taken.first().cloned()).unwrap_or_default();
    let mut newest = None;
    for commit in taken {
        if repository.is_ancestor(commit, &base).await? {
            continue;
        }
        let is_older = match &landed_at {
            Some(at) => at != commit && repository.is_ancestor(commit, at).await?,
            None => false,
        };
        base = take_in(repository, &base, commit, is_older).await?;
        newest = (!is_older).then_some(commit);
    }
    let Some(newest) = newest else { return Ok(Base { commit: base, left_out: Vec::new() }) };

    // The worktree has merged that commit. So where it has edited undone work, it means the edit.
    let files = repository.commit_work(tree, &[&base]).await?;
    let reworked = apply(repository, &base, &files, newest).await?.conflicts;
    if !reworked.is_empty() {
        let tree = with_files_of(repository, &base, newest, &reworked).await?;
        base = repository.commit_work(&tree, &[&base]).await?;
    }
    let undone = differing(repository, &base, newest).await?;
    let kept = differing(repository, tree, newest).await?;
    let mut left_out: Vec<_> = undone.intersection(&kept).cloned().collect();
    left_out.sort();
    Ok(Base { commit: base, left_out: first_few(&left_out) })
}

/// `base` with what `commit` has changed. Where both have changed something, the later one counts.
async fn take_in(
    repository: &Repository,
    base: &str,
    commit: &str,
    is_older: bool,
) -> Result<String> {
    let (lines, later) =
        if is_older { (Lines::TakeFirst, base) } else { (Lines::TakeSecond, commit) };
    let merged = merge(repository, base, commit, lines).await?;
    let tree = with_files_of(repository, &merged.tree, later, &merged.conflicts).await?;
    repository.commit_work(&tree, &[base, commit]).await
}

/// `tree`, with `paths` as `other` has or lacks them.
async fn with_files_of(
    repository: &Repository,
    tree: &str,
    other: &str,
    paths: &[Vec<u8>],
) -> Result<String> {
    let paths: HashSet<_> = paths.iter().map(Vec::as_slice).collect();
    let listing = repository.command(&[
        "diff-tree",
        "-r",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
        tree,
        other,
    ]);
    let listing = listing.bytes().await?;
    let mut entries = Vec::new();
    for entry in fields(&listing).chunks_exact(2).filter(|entry| paths.contains(entry[1])) {
        // As in `:OLD_MODE MODE OLD_ID ID STATUS`. The mode 0 removes a path.
        if let [_, mode, _, id, _] = entry[0].split(|byte| *byte == b' ').collect::<Vec<_>>()[..] {
            entries.extend([mode, b" ", id, b"\t", entry[1], b"\0"].concat());
        }
    }
    let no_files = scratch_folder()?;
    let index = Index::empty(repository, no_files.path())?;
    index.run(&["read-tree", tree]).await?;
    index.command(&["update-index", "-z", "--index-info"]).input(entries).bytes().await?;
    index.run(&["write-tree"]).await
}

async fn differing(repository: &Repository, one: &str, other: &str) -> Result<HashSet<String>> {
    let listing = repository
        .run(&["diff-tree", "-r", "-z", "--no-renames", "--name-only", one, other])
        .await?;
    Ok(listing.split_terminator('\0').map(str::to_owned).collect())
}
