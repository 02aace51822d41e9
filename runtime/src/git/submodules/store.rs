//! The daemon's own bare repository for one submodule, shared by all threads. A commit that a ref
//! there reaches is whole.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    Error, Result,
    agent::Reach,
    disk,
    git::{OWN_FOLDER, command::failed, digest, pointers::read_small, repository::Repository},
    leftovers::entries,
};

/// More branches than this in a submodule count as unsaved work.
const MAX_BRANCHES: usize = 100;

pub(super) struct Store {
    pub repository: Repository,
}

/// A repository to copy from.
pub(super) struct Source<'a> {
    pub git_folder: &'a Path,
    /// Set if an agent chooses what is copied. By a link, a `.git` file or `alternates`, a confined
    /// one could have any repository of the machine copied to where it can read it.
    pub bounds: Option<&'a [PathBuf]>,
}

impl Store {
    pub fn of(parent: &Repository, name: &str) -> Self {
        let dir = parent.dir.join(OWN_FOLDER).join("modules").join(digest(name));
        Self { repository: Repository::at(&parent.git, dir) }
    }

    /// Makes it, unless it is there. `commit` shows its kind of ids.
    pub async fn make(&self, commit: &str) -> Result<()> {
        if self.repository.dir.exists() {
            return Ok(());
        }
        let scratch = self.new_repository(commit).await?;
        // Another thread may have been quicker.
        std::fs::rename(scratch.path().join("new"), &self.repository.dir).ok();
        Ok(())
    }

    /// An empty bare repository, as `new` in a temporary folder beside the store.
    pub async fn new_repository(&self, commit: &str) -> Result<tempfile::TempDir> {
        let Repository { git, dir, .. } = &self.repository;
        let folder = dir.parent().unwrap_or(dir);
        let io = |error| Error::io(folder.display(), error);
        std::fs::create_dir_all(folder).map_err(io)?;
        let scratch = tempfile::tempdir_in(folder).map_err(io)?;
        let ids =
            if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        let init = git.command(scratch.path(), &["init", "--bare", "--template=", ids, "new"]);
        init.env("GIT_DEFAULT_REF_FORMAT", "files").text().await?;
        Ok(scratch)
    }

    /// The store, with the objects of another repository too. Nothing else of that one is read.
    pub fn reading(&self, git_folder: &Path) -> Repository {
        Repository { more_objects: Some(git_folder.join("objects")), ..self.repository.clone() }
    }

    pub async fn has(&self, commit: &str) -> Result<bool> {
        if self.repository.commit_of(commit).await?.is_none() {
            return Ok(false);
        }
        let unreached = self.repository.run(&["rev-list", "-1", commit, "--not", "--all"]).await;
        Ok(unreached.is_ok_and(|unreached| unreached.is_empty()))
    }

    /// Copies `commit` and its history from another repository.
    pub async fn take(&self, commit: &str, source: &Source<'_>) -> Result<()> {
        if self.has(commit).await? {
            return Ok(());
        }
        if let Err(error) = self.copy(commit, source).await {
            let Some(shallow) = read_small(&source.git_folder.join("shallow")) else {
                return Err(error);
            };
            self.end_history_at(&shallow)?;
            self.copy(commit, source).await?;
        }
        self.repository.keep(commit).await
    }

    async fn copy(&self, commit: &str, source: &Source<'_>) -> Result<()> {
        let present = self.repository.run(&["for-each-ref", "--format=^%(objectname)"]).await?;
        let revisions = format!("{commit}\n{present}\n").into_bytes();
        let mut pack =
            self.reading(source.git_folder).command(&["pack-objects", "--quiet", "--revs"]);
        if let Some(bounds) = source.bounds
            && self.repository.git.config.confines_any()
        {
            let writable = vec![self.repository.dir.clone()];
            pack = pack.within(Reach { writable, readable: bounds.into(), repository: None });
        }
        pack.path(self.repository.dir.join("objects/pack/pack")).input(revisions).text().await?;
        Ok(())
    }

    /// Adds the commits at which a shallow clone's history ends to its own.
    fn end_history_at(&self, shallow: &str) -> Result<()> {
        let file = self.repository.dir.join("shallow");
        let own = read_small(&file).unwrap_or_default();
        let ends: BTreeSet<_> = own.lines().chain(shallow.lines()).filter(|it| is_id(it)).collect();
        disk::write(&file, ends.into_iter().flat_map(|id| [id, "\n"]).collect::<String>())
    }

    /// Copies another repository's branches and stash. Returns whether it has them all.
    pub async fn take_branches(&self, source: &Source<'_>) -> bool {
        let Some(tips) = branch_tips(source.git_folder) else { return false };
        for tip in tips {
            if self.take(&tip, source).await.is_err() {
                return false;
            }
        }
        true
    }

    pub async fn fetch(&self, commit: &str) -> Result<()> {
        let fetch = |wanted| {
            let arguments =
                ["fetch", "--quiet", "--no-write-fetch-head", "--no-tags", "origin", wanted];
            // As `git submodule` does, since a URL in `.gitmodules` is not the user's own word.
            self.repository.command(&arguments).env("GIT_PROTOCOL_FROM_USER", "0").text()
        };
        // Not every server gives a commit by its id.
        if fetch(commit).await.is_err() {
            fetch("+refs/heads/*:refs/remotes/origin/*").await?;
        }
        if self.repository.commit_of(commit).await?.is_none() {
            return Err(failed(format!("its remote lacks the commit {commit}.")));
        }
        self.repository.keep(commit).await
    }
}

fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Read from its files, since git would read its config. `None` if they can't all be.
fn branch_tips(git_folder: &Path) -> Option<BTreeSet<String>> {
    if git_folder.join("reftable").exists() {
        return None;
    }
    let mut tips = BTreeSet::new();
    if git_folder.join("packed-refs").exists() {
        for line in read_small(&git_folder.join("packed-refs"))?.lines() {
            let Some((id, name)) = line.split_once(' ') else { continue };
            if name.starts_with("refs/heads/") || name == "refs/stash" {
                tips.insert(id.to_owned());
            }
        }
    }
    let mut unread = vec![git_folder.join("refs/heads"), git_folder.join("refs/stash")];
    while let Some(path) = unread.pop() {
        if path.is_dir() && !path.is_symlink() {
            unread.extend(entries(&path));
        } else {
            tips.extend(read_small(&path).map(|id| id.trim().to_owned()));
        }
    }
    tips.retain(|id| is_id(id));
    (tips.len() <= MAX_BRANCHES).then_some(tips)
}
