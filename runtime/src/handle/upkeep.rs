//! Backups, and clearing away what finished threads leave on disk.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::Handle;
use crate::{
    Code, Error, Result,
    agent::files,
    decide::slots::Use,
    disk,
    git::worktree::{self, Removal},
    hub::Hub,
    leftovers::{entries, thread_folders},
    model::ThreadKey,
    store::Readers,
};

/// What [`Handle::gc`] did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Collected {
    /// The worktrees and folders of files that it removed.
    pub removed: Vec<PathBuf>,
    /// The worktrees of finished threads that it left, since they have unsaved work.
    pub unsaved: Vec<PathBuf>,
}

impl Handle {
    /// Writes a consistent copy of the store, the rooms of the embedded transport, the recovery
    /// keys and the files that wait to be sent into a new or empty folder, which then works as a
    /// `data_dir`.
    pub async fn backup(&self, folder: impl Into<PathBuf>) -> Result<()> {
        let folder = folder.into();
        if !entries(&folder).is_empty() {
            return Err(Error::new(
                Code::InvalidArguments,
                format!("{} is not empty.", folder.display()),
                "Name a new folder.",
            ));
        }
        disk::make_folder(&folder)?;
        let readers = self.hub.readers.clone();
        let data_dir = self.config().data_dir.clone();
        let target = folder.clone();
        let copying = tokio::task::spawn_blocking(move || copy_store(&readers, &data_dir, &target));
        match copying.await {
            Ok(copied) => copied?,
            Err(panic) => return Err(Error::internal(panic)),
        }
        // After the store, so that the rooms hold all that its cursors point at.
        self.hub.transport.backup(&folder).await.map_err(|error| Error::io(folder.display(), error))
    }

    /// Removes the worktrees and downloaded files of threads with no work left.
    pub async fn gc(&self) -> Result<Collected> {
        let hub = &self.hub;
        let mut collected = Collected::default();
        for (path, thread) in thread_folders(hub, worktree::FOLDER) {
            if !is_finished(hub, &thread)? {
                continue;
            }
            // In a task of its own, which keeps the worktree's lock until its files are gone.
            match tokio::spawn(remove(hub.clone(), path.clone(), thread))
                .await
                .map_err(Error::internal)?
            {
                Ok(Removal::Removed) => collected.removed.push(path),
                Ok(Removal::Unsaved) => collected.unsaved.push(path),
                Ok(Removal::InUse) => {}
                Err(error) => {
                    tracing::warn!(%error, "a worktree stays");
                    collected.unsaved.push(path);
                }
            }
        }
        for (path, thread) in thread_folders(hub, files::DOWNLOADS) {
            if !is_finished(hub, &thread)? {
                continue;
            }
            // An idle process in a sandbox has the folder itself mounted, and would not see a new
            // one.
            let has_process = hub.live.borrow().keys().any(|key| key.thread == thread);
            let folders = if has_process { entries(&path) } else { vec![path] };
            for folder in folders {
                if tokio::fs::remove_dir_all(&folder).await.is_ok() {
                    collected.removed.push(folder);
                }
            }
        }
        Ok(collected)
    }
}

/// Copies the store, and the files that its posts wait to send.
fn copy_store(readers: &Readers, data_dir: &Path, target: &Path) -> Result<()> {
    readers.copy_to(target).map_err(|error| Error::io(target.display(), error.message))?;
    for path in entries(&data_dir.join(files::OUTGOING)) {
        // One that has gone meanwhile has been sent.
        let Ok(data) = std::fs::read(&path) else { continue };
        let name = path.file_name().unwrap_or_default();
        disk::write(&target.join(files::OUTGOING).join(name), &data)?;
    }
    Ok(())
}

async fn remove(hub: Arc<Hub>, path: PathBuf, thread: ThreadKey) -> Result<Removal> {
    worktree::remove(&hub.git(), &path, || is_finished(&hub, &thread) == Ok(true)).await
}

fn is_finished(hub: &Hub, thread: &ThreadKey) -> Result<bool> {
    let is_active =
        hub.live.borrow().iter().any(|(key, doing)| key.thread == *thread && *doing != Use::Idle);
    if is_active {
        return Ok(false);
    }
    let actors = hub.read(|db| db.actors_in(thread))?;
    Ok(actors.iter().all(|actor| !actor.state.busy))
}
