//! What threads leave in the data folder.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    agent::files,
    hub::Hub,
    model::{Thread, ThreadKey},
};

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The folders under `name` in the data folder, with the threads that they belong to.
pub fn thread_folders(hub: &Hub, name: &str) -> Vec<(PathBuf, ThreadKey)> {
    let thread =
        |path: &Path| Some(ThreadKey::from(path.file_name()?.to_str()?.split('-').next()?));
    let folders =
        entries(&hub.config().data_dir.join(name)).into_iter().filter(|path| path.is_dir());
    folders.filter_map(|path| thread(&path).map(|thread| (path, thread))).collect()
}

/// Removes the files of threads that the store has forgotten, and copies that no post is waiting to
/// send.
pub async fn remove_forgotten_files(hub: &Hub) {
    for (path, thread) in thread_folders(hub, files::DOWNLOADS) {
        if hub.read(|db| db.find::<Thread>(&thread)).is_ok_and(|thread| thread.is_none()) {
            tokio::fs::remove_dir_all(path).await.ok();
        }
    }
    if hub.read(|db| db.outbox_depth()) == Ok(0) {
        let is_old = |path: &PathBuf| {
            path.metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > Duration::from_hours(1)))
        };
        for path in entries(&hub.config().data_dir.join(files::OUTGOING)).into_iter().filter(is_old)
        {
            tokio::fs::remove_file(path).await.ok();
        }
    }
}
