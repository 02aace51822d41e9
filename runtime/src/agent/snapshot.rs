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
    if check_repository(folder).await.is_err() {
        return Ok(None);
    }
    let repository = git_path(folder, "--git-common-dir").await?;
    let workdirs = workdirs_in(config, &repository).await;
    let in_worktrees = config.agents.values().filter(|it| it.workspace == Workspace::Worktree);
    let of_agents = in_worktrees.map(|agent| &agent.workdir);
    let of_rooms = config.rooms.values().filter_map(|rules| rules.workdir.as_ref());
    let is_wanted = of_agents.chain(of_rooms).any(|workdir| workdirs.contains(workdir));
    Ok(is_wanted.then_some(workdirs))
}

/// A commit of all that is in a folder's repository now, untracked files too, but none of the
/// daemon's own. It changes neither index nor branch. Its base is the folder's `HEAD`.
pub async fn snapshot(config: &Config, folder: &Path) -> Result<Snapshot> {
    let scratch =
        tempfile::tempdir().map_err(|error| Error::io("making a temporary folder", error))?;
    let index = scratch.path().join("index");
    let own_index = git_path(folder, "--git-dir").await?.join("index");
    if copy_index(&own_index, &index).is_err() {
        git_with(folder, Some(&index), &["read-tree", "--reset", "HEAD"]).await?;
    }
    add_all(config, folder, &index).await?;
    let tree = git_with(folder, Some(&index), &["write-tree"]).await?;
    let head = git(folder, &["rev-parse", "HEAD"]).await?;
    let tree_of_head = git(folder, &["rev-parse", &format!("{head}^{{tree}}")]).await?;
    let commit = if tree == tree_of_head {
        head.clone()
    } else {
        git(folder, &["commit-tree", &tree, "-p", &head, "-m", "Uncommitted work"]).await?
    };
    Ok(Snapshot {
        repository: git_path(folder, "--git-common-dir").await?,
        commit,
        base: Some(head),
        previous: None,
        of_worktree: false,
    })
}

/// The copy spares git from reading every file. It keeps its time, by which git knows what may have
/// changed since.
fn copy_index(original: &Path, copy: &Path) -> std::io::Result<()> {
    let modified = original.metadata()?.modified()?;
    std::fs::copy(original, copy)?;
    std::fs::File::open(copy)?.set_modified(modified)
}

/// Adds the files of the repository of `folder` to `index`.
async fn add_all(config: &Config, folder: &Path, index: &Path) -> Result<()> {
    let top = git_path(folder, "--show-toplevel").await?;
    let mut excluded = daemons_files_in(config, &top).await;

    // git can't add a nested repository that has no commit.
    let untracked =
        git_with(&top, Some(index), &["ls-files", "--others", "--exclude-standard", "-z"]).await?;
    let nested = untracked.split('\0').filter(|name| name.ends_with('/'));
    excluded.extend(nested.map(str::to_owned));

    // To add a submodule, git would run `git status` in it, and with that the filters that an agent
    // has set there.
    let entries = git_with(&top, Some(index), &["ls-files", "--stage", "-z"]).await?;
    for name in entries.split('\0').filter_map(submodule_name) {
        if top.join(name).is_dir() {
            excluded.push(name.to_owned());
            git_with(&top, Some(index), &["update-index", "--", name]).await?;
        }
    }

    let exclusions: Vec<_> =
        excluded.iter().map(|name| format!(":(top,literal,exclude){name}")).collect();
    let mut arguments = vec!["add", "--all", ":/"];
    arguments.extend(exclusions.iter().map(String::as_str));
    git_with(folder, Some(index), &arguments).await?;
    Ok(())
}

/// The daemon's own files that git would add, by their paths from `top`.
async fn daemons_files_in(config: &Config, top: &Path) -> Vec<String> {
    let mut private = config.private_files();
    private.push(config.data_dir.clone());
    let mut names = Vec::new();
    for path in private {
        let Ok(path) = path.canonicalize() else { continue };
        let Ok(inside) = path.strip_prefix(top) else { continue };
        let name = inside.to_string_lossy().into_owned();
        // git refuses to exclude what is ignored anyway.
        let is_ignored = git(top, &["check-ignore", "--quiet", "--", &name]).await.is_ok();
        if !is_ignored {
            names.push(name);
        }
    }
    names
}

/// The path in an entry of `git ls-files --stage`, if its mode is a submodule's.
fn submodule_name(entry: &str) -> Option<&str> {
    let (_, name) = entry.strip_prefix("160000 ")?.split_once('\t')?;
    Some(name)
}
