//! The submodules of a checkout.
//!
//! In a worktree each has a repository where git expects one, under the worktree's own git folder.
//! An agent can write that, so the daemon's git never runs in it, or in a person's. It runs in a
//! [`Store`], which takes objects from those and lends its own to the worktrees.

mod entries;
mod fill;
mod origins;
mod published;
mod store;

use std::path::{Component, Path, PathBuf};

use self::store::{Source, Store};
pub(super) use self::{
    entries::{Link, links_in, named_links_in},
    fill::{Existing, fill},
    origins::Origins,
    published::check_published,
};
use super::{checkout::Checkout, pointers::read_pointer, snapshot::Files};
use crate::{Result, leftovers};

/// A submodule's place in a checkout. Neither its folder nor its repository need exist yet.
struct Submodule {
    name: String,
    /// With its store as the repository, and the git folder that the daemon would give it.
    checkout: Checkout,
    store: Store,
}

/// The git folder that the `.git` in `top` is or leads to, if there is one.
fn git_folder_of(top: &Path) -> Option<PathBuf> {
    let dir = read_pointer(&top.join(".git"), "gitdir: ").unwrap_or_else(|| ".git".into());
    top.join(dir).canonicalize().ok()
}

/// Whether `folder` with `path` after it is inside `folder`, with no symbolic link on the way.
fn leads_inside(folder: &Path, path: &Path) -> bool {
    let mut reached = folder.to_owned();
    path.components().all(|part| {
        reached.push(part);
        matches!(part, Component::Normal(_)) && !reached.is_symlink()
    })
}

impl Submodule {
    /// `None` if it has no name, or its name or path would lead elsewhere.
    async fn of(parent: &Checkout, link: &Link) -> Result<Option<Self>> {
        let Some(name) = &link.name else { return Ok(None) };
        let git_folder = Path::new("modules").join(name);
        let is_safe = leads_inside(&parent.top, Path::new(&link.path))
            && leads_inside(&parent.own_dir, &git_folder);
        if name.is_empty() || !is_safe {
            return Ok(None);
        }
        let store = Store::of(&parent.repository, name);
        let checkout = Checkout {
            repository: store.repository.clone(),
            top: parent.top.join(&link.path),
            own_dir: parent.own_dir.join(git_folder),
            name: parent.name.clone(),
            bounds: parent.bounds.clone(),
            origins: parent.origins.of_submodule(&parent.repository, &link.path).await?,
        };
        Ok(Some(Self { name: name.clone(), checkout, store }))
    }
}

/// The files of `link.commit` that a submodule now has otherwise. One that is not checked out has
/// none.
pub(super) async fn altered(parent: &Checkout, link: &Link) -> Result<Vec<String>> {
    let Some(git_folder) = git_folder_of(&parent.top.join(&link.path)) else {
        return Ok(Vec::new());
    };
    let Some(Submodule { mut checkout, store, .. }) = Submodule::of(parent, link).await? else {
        return Ok(Vec::new());
    };
    store.make(&link.commit).await?;
    checkout.repository = store.reading(&git_folder);
    checkout.own_dir = git_folder;
    checkout.altered(&link.commit).await
}

/// The files of a submodule that has `link.commit` checked out, as a commit in its store.
pub(super) async fn snapshot(parent: &Checkout, link: &Link) -> Result<Files> {
    let as_it_is = |has_more| Files { commit: link.commit.clone(), has_more, ..Files::default() };
    let top = parent.top.join(&link.path);
    if leftovers::entries(&top).is_empty() {
        return Ok(as_it_is(false));
    }
    let Some(Submodule { mut checkout, store, .. }) = Submodule::of(parent, link).await? else {
        return Ok(as_it_is(true));
    };
    let Some(git_folder) = git_folder_of(&top) else { return Ok(as_it_is(true)) };
    store.make(&link.commit).await?;
    checkout.repository = store.reading(&git_folder);
    checkout.own_dir = git_folder.clone();
    let mut files = checkout.snapshot(&link.commit).await?;

    let source = Source { git_folder: &git_folder, bounds: Some(&checkout.bounds) };
    if let Err(error) = store.take(&files.commit, &source).await {
        // A partial clone lacks objects. Its remote has them, but no edits.
        if files.commit != link.commit {
            return Err(error);
        }
        files.has_more = true;
    }
    if checkout.name.is_some() {
        files.has_more |= !store.take_branches(&source).await;
    }
    Ok(files)
}
