//! Backups, and clearing away what finished threads leave on disk.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Handle;
use crate::{
    Code, Error, Result,
    agent::{files, worktree},
    disk,
    leftovers::{entries, thread_folders},
    model::ThreadKey,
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
        let (folder, readers) = (folder.into(), self.hub.readers.clone());
        if !entries(&folder).is_empty() {
            return Err(Error::new(
                Code::InvalidArguments,
                format!("{} is not empty.", folder.display()),
                "Name a new folder.",
            ));
        }
        disk::make_folder(&folder)?;
        let (copy, outgoing) = (folder.clone(), self.config().data_dir.join(files::OUTGOING));
        let write = move || {
            readers.copy_to(&copy).map_err(|error| Error::io(copy.display(), error.message))?;
            // One that has gone meanwhile has been sent.
            for (path, data) in entries(&outgoing)
                .into_iter()
                .filter_map(|path| std::fs::read(&path).ok().map(|data| (path, data)))
            {
                disk::write(
                    &copy.join(files::OUTGOING).join(path.file_name().unwrap_or_default()),
                    &data,
                )?;
            }
            Ok::<_, Error>(())
        };
        tokio::task::spawn_blocking(write).await.map_err(Error::internal)??;
        // After the store, so that the rooms hold all that its cursors point at.
        self.hub.transport.backup(&folder).await.map_err(|error| Error::io(folder.display(), error))
    }

    /// Removes the worktrees and downloaded files of threads with no work left.
    pub async fn gc(&self) -> Result<Collected> {
        let (hub, mut collected) = (&self.hub, Collected::default());
        let is_finished = |thread: &ThreadKey| -> Result<bool> {
            let is_live = hub.live.borrow().iter().any(|(key, doing)| {
                key.thread == *thread && *doing != crate::decide::slots::Use::Idle
            });
            Ok(!is_live
                && hub.read(|db| db.actors_in(thread))?.iter().all(|actor| !actor.state.busy))
        };
        for (path, thread) in thread_folders(hub, worktree::FOLDER) {
            if is_finished(&thread)? {
                let removed = worktree::remove(&path)
                    .await
                    .inspect_err(|error| tracing::warn!(%error, "a worktree stays"));
                if removed == Ok(true) { &mut collected.removed } else { &mut collected.unsaved }
                    .push(path);
            }
        }
        for (path, thread) in thread_folders(hub, files::DOWNLOADS) {
            if !is_finished(&thread)? {
                continue;
            }
            // An idle process in a sandbox has the folder itself mounted, and would not see a new
            // one.
            let has_process = hub.live.borrow().keys().any(|key| key.thread == thread);
            for folder in if has_process { entries(&path) } else { vec![path] } {
                collected
                    .removed
                    .extend(tokio::fs::remove_dir_all(&folder).await.is_ok().then_some(folder));
            }
        }
        Ok(collected)
    }
}
