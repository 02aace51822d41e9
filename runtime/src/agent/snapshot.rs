//! A commit of a folder's files as they are now, which an assignee's worktree can start from.

use std::{collections::BTreeSet, path::Path};

use super::git::{check_repository, git, git_path, git_with};
use crate::{
    Error, Result,
    config::{Config, Workspace},
    model::Snapshot,
};

/// A snapshot of a caller's folder, if some agent could start a worktree from it.
pub async fn for_assignees(config: &Config, folder: &Path) -> Result<Option<Snapshot>> {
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
pub async fn snapshot(config: &Config, folder: &Path) -> Result<Snapshot> {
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
