//! File locks, which the system frees when their process dies.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

use crate::{Error, Result};

/// An exclusive lock on `path`, held until the file is dropped. `None` if another holds it for
/// longer than `patience`.
pub async fn acquire(path: &Path, patience: Duration) -> Result<Option<File>> {
    let failed = |error| Error::io(format!("locking {}", path.display()), error);
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(failed)?;
    }
    let deadline = tokio::time::Instant::now() + patience;
    loop {
        let file = File::options().create(true).append(true).open(path).map_err(failed)?;
        match file.try_lock() {
            // Its last holder has removed it, so it locks nothing.
            Ok(()) if file.metadata().map_err(failed)?.nlink() == 0 => {}
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if tokio::time::Instant::now() >= deadline => {
                return Ok(None);
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

/// The same, where nothing can go on without the lock.
pub async fn require(path: &Path, patience: Duration) -> Result<File> {
    let busy =
        || Error::io(format!("locking {}", path.display()), "other work has held it for too long");
    acquire(path, patience).await?.ok_or_else(busy)
}
