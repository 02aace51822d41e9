//! Removes a finished thread's worktree, unless it has unsaved work.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{FOLDER, Locked, Mark};
use crate::{
    Result,
    git::{
        checkout::remove_folder, command::Git, pointers::read_pointer, repository::Repository,
        trust,
    },
    leftovers::entries,
};

pub enum Removal {
    Removed,
    Unsaved,
    /// Its thread has work again.
    InUse,
}

/// Its branch stays if it has commits of its own.
pub async fn remove(git: &Git, path: &Path, is_finished: impl Fn() -> bool) -> Result<Removal> {
    let git = Locked::lock(git, path, Duration::from_secs(5)).await?;
    if let Some(repository) = read_pointer(&Mark::Spare.file(path), "") {
        if !is_finished() {
            return Ok(Removal::InUse);
        }
        Locked::new(&Repository::at(&git, repository), path).remove_spare().await?;
        return Ok(Removal::Removed);
    }
    let Some(worktree) = Locked::open_locked(&git, path).await? else {
        // A round or a removal was cut short. `Moving` stays, for a follow-up to finish.
        for mark in [Mark::Made, Mark::Indexed, Mark::Index] {
            mark.clear(path)?;
        }
        remove_folder(path).await?;
        return Ok(Removal::Removed);
    };
    let head = worktree.head().await?;
    let files = worktree.checkout.snapshot(&head).await?;
    let is_saved = files.commit == head || worktree.has_landed(&files.commit).await?;
    if !is_saved || files.has_more {
        return Ok(Removal::Unsaved);
    }
    let repository = worktree.repository();
    repository.set_ref(&worktree.refs.last, &files.commit).await?;

    // A turn is stored before it looks for the mark, so either it misses that, and waits for the
    // lock, or it is seen here.
    Mark::Made.clear(path)?;
    if !is_finished() {
        Mark::Made.hold(path, &repository.dir)?;
        return Ok(Removal::InUse);
    }
    worktree.checkout.unregister().await?;
    remove_folder(path).await?;
    worktree.forget_if_unchanged(&files.commit).await?;
    // A finished thread has no open landing.
    for name in [&worktree.refs.change, &worktree.refs.merged] {
        repository.delete_ref(name).await?;
    }
    for mark in [Mark::Ready, Mark::Indexed, Mark::Index, Mark::Lock] {
        mark.clear(path)?;
    }
    Ok(Removal::Removed)
}

/// The worktrees that were made ahead of need, whole or not.
pub fn spares(data_dir: &Path) -> Vec<PathBuf> {
    let is_mark = |path: &PathBuf| path.extension().is_some_and(|it| it == Mark::Spare.as_ref());
    let marks = entries(&data_dir.join(FOLDER)).into_iter().filter(is_mark);
    marks.map(|mark| mark.with_extension("")).collect()
}

impl Locked {
    /// Its own mark goes last, so that a crash leaves a spare.
    async fn remove_spare(&self) -> Result<()> {
        let repository = self.repository();
        for mark in [Mark::Made, Mark::Ready, Mark::Round, Mark::Indexed, Mark::Index] {
            mark.clear(self.path())?;
        }
        remove_folder(self.path()).await?;
        if repository.dir.is_dir() {
            trust::check(repository).await?;
            self.checkout.unregister().await?;
            let [base, tip] = repository.commits_of([&self.refs.base, &self.refs.branch]).await?;
            // A person may have taken the branch for their own.
            if tip == base && !repository.is_checked_out(&self.refs.branch).await? {
                repository.delete_ref(&self.refs.branch).await?;
            }
            repository.delete_ref(&self.refs.base).await?;
        }
        for mark in [Mark::Moving, Mark::Spare, Mark::Lock] {
            mark.clear(self.path())?;
        }
        Ok(())
    }

    async fn forget_if_unchanged(&self, files: &str) -> Result<()> {
        let repository = self.repository();
        let refs = &self.refs;
        let base = repository.commit_of(&refs.base).await?;
        let tip = repository.commit_of(&refs.branch).await?;
        let is_unchanged = base.as_deref() == Some(files) && (tip.is_none() || tip == base);
        if !is_unchanged || repository.is_checked_out(&refs.branch).await? {
            return Ok(());
        }
        for name in
            [&refs.branch, &refs.last, &refs.previous, &refs.landed, &refs.landed_at, &refs.base]
        {
            repository.delete_ref(name).await?;
        }
        Mark::Round.clear(self.path())
    }
}
