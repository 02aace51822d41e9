//! What threads leave in the data folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{
    agent::files,
    git::worktree,
    hub::Hub,
    model::{Thread, ThreadKey},
};

/// A younger copy may belong to a post that is not committed yet.
const COPY_AGE: Duration = Duration::from_hours(1);

/// What can be listed of a folder, which is nothing if it is missing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

/// The folders under `name` in the data folder, with the threads that they belong to. Those of
/// spares are left out.
pub fn thread_folders(hub: &Hub, name: &str) -> Vec<(PathBuf, ThreadKey)> {
    let mut folders = Vec::new();
    for path in entries(&hub.config().data_dir.join(name)) {
        if path.is_dir()
            && let Some(thread) = thread_of(&path)
            && !hub.is_reserved(&thread)
        {
            folders.push((path, thread));
        }
    }
    folders
}

fn thread_of(folder: &Path) -> Option<ThreadKey> {
    let name = folder.file_name()?.to_str()?;
    let key = name.split('-').next()?;
    Some(ThreadKey::from(key))
}

/// Removes the files of threads that the store has forgotten, and copies that no post is waiting to
/// send.
pub async fn remove_forgotten_files(hub: &Hub) {
    for (path, thread) in thread_folders(hub, files::DOWNLOADS) {
        if let Ok(None) = hub.read(|db| db.find::<Thread>(&thread)) {
            tokio::fs::remove_dir_all(path).await.ok();
        }
    }
    if hub.read(|db| db.outbox_depth()) != Ok(0) {
        return;
    }
    for path in entries(&hub.config().data_dir.join(files::OUTGOING)) {
        if age(&path).is_some_and(|age| age > COPY_AGE) {
            tokio::fs::remove_file(path).await.ok();
        }
    }
}

/// Removes the worktrees of spares that no thread has taken, and none will.
pub async fn remove_spare_worktrees(hub: Arc<Hub>) {
    for path in worktree::spares(&hub.config().data_dir) {
        let Some(thread) = thread_of(&path) else { continue };
        let is_left = || {
            !hub.is_reserved(&thread)
                && matches!(hub.read(|db| db.find::<Thread>(&thread)), Ok(None))
        };
        if is_left()
            && let Err(error) = worktree::remove(&hub.git(), &path, is_left).await
        {
            tracing::warn!(%error, "a spare's worktree stays");
        }
    }
}

fn age(file: &Path) -> Option<Duration> {
    let modified = file.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}
