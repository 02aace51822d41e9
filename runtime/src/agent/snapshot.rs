//! A commit of a folder's files as they are now, which an assignee's worktree can start from.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::git::{check_repository, git, git_path, git_with};
use crate::{
    Error, Result,
    config::{Config, Workspace},
    model::Snapshot,
};

/// The configured working folders that are in `repository`.
pub async fn workdirs_in(config: &Config, repository: &Path) -> BTreeSet<PathBuf> {
    let of_agents = config.agents.values().map(|agent| &agent.workdir);
    let of_rooms = config.rooms.values().filter_map(|rules| rules.workdir.as_ref());
    let mut found = BTreeSet::new();
    for workdir in BTreeSet::from_iter(of_agents.chain(of_rooms)) {
        if git_path(workdir, "--git-common-dir").await.is_ok_and(|it| it == repository) {
            found.insert(workdir.clone());
        }
    }
    found
}

/// The working folders in the repository of a caller's `folder`, if some agent could start a
/// worktree in one.
pub async fn wanted_by(config: &Config, folder: &Path) -> Result<Option<BTreeSet<PathBuf>>> {
    let users: Vec<_> =
        config.agents.values().filter(|agent| agent.workspace == Workspace::Worktree).collect();
    if check_repository(folder).await.is_err() {
        return Ok(None);
    }
    let workdirs = workdirs_in(config, &git_path(folder, "--git-common-dir").await?).await;
    let of_rooms = config.rooms.values().filter_map(|rules| rules.workdir.as_ref());
    let is_wanted =
        users.iter().map(|agent| &agent.workdir).chain(of_rooms).any(|it| workdirs.contains(it));
    Ok(is_wanted.then_some(workdirs))
}

/// A commit of all that is in a folder's repository now, untracked files too, but none of the
/// daemon's own. It changes neither index nor branch. Its base is the folder's `HEAD`.
pub async fn snapshot(config: &Config, folder: &Path) -> Result<Snapshot> {
    let scratch =
        tempfile::tempdir().map_err(|error| Error::io("making a temporary folder", error))?;
    let (index, own_index) =
        (scratch.path().join("index"), git_path(folder, "--git-dir").await?.join("index"));
    // The copy spares git from reading every file. It keeps its time, by which git knows what may
    // have changed since.
    let copy = || {
        let modified = own_index.metadata()?.modified()?;
        std::fs::copy(&own_index, &index)
            .and_then(|_| std::fs::File::open(&index)?.set_modified(modified))
    };
    if copy().is_err() {
        git_with(folder, Some(&index), &["read-tree", "--reset", "HEAD"]).await?;
    }
    let top = git_path(folder, "--show-toplevel").await?;
    let mut add = vec!["add".to_owned(), "--all".into(), ":/".into()];
    for private in config
        .private_files()
        .into_iter()
        .chain([config.data_dir.clone()])
        .filter_map(|it| it.canonicalize().ok())
    {
        // git refuses to exclude what is ignored anyway.
        if let Ok(inside) = private.strip_prefix(&top).map(Path::to_string_lossy)
            && git(&top, &["check-ignore", "--quiet", "--", &inside]).await.is_err()
        {
            add.push(format!(":(top,literal,exclude){inside}"));
        }
    }
    // Nor can it add a nested repository that has no commit.
    let untracked =
        git_with(&top, Some(&index), &["ls-files", "--others", "--exclude-standard", "-z"]).await?;
    add.extend(
        untracked
            .split('\0')
            .filter(|name| name.ends_with('/'))
            .map(|name| format!(":(top,literal,exclude){name}")),
    );
    // To add a submodule, git would run `git status` in it, and with that the filters that an agent
    // has set there.
    let entries = git_with(&top, Some(&index), &["ls-files", "--stage", "-z"]).await?;
    let submodules =
        entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
    for (_, name) in submodules.filter(|(_, name)| top.join(name).is_dir()) {
        add.push(format!(":(top,literal,exclude){name}"));
        git_with(&top, Some(&index), &["update-index", "--", name]).await?;
    }
    git_with(folder, Some(&index), &add.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let tree = git_with(folder, Some(&index), &["write-tree"]).await?;
    let head = git(folder, &["rev-parse", "HEAD"]).await?;
    let commit = match tree == git(folder, &["rev-parse", &format!("{head}^{{tree}}")]).await? {
        true => head.clone(),
        false => {
            git(folder, &["commit-tree", &tree, "-p", &head, "-m", "Uncommitted work"]).await?
        }
    };
    Ok(Snapshot {
        repository: git_path(folder, "--git-common-dir").await?,
        commit,
        base: Some(head),
        previous: None,
        of_worktree: false,
    })
}
