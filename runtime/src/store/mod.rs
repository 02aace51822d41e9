//! The truth: one SQLite file in WAL mode, with one writer and any number of readers.
//!
//! All SQL is in this module. A crash leaves the last commit, whole.

#[cfg(test)]
mod in_memory;
mod journal;
mod landings;
mod log;
mod members;
mod open;
mod queries;
mod recent;
mod records;
mod retention;
mod seats;
mod writer;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

#[cfg(test)]
pub use self::in_memory::InMemory;
pub use self::{
    journal::{Entry, JournalEvent, JournalPage},
    log::{Batch, LogFile},
    open::{FILE, IS_BACKUP},
    records::{Db, Record},
    writer::Writer,
};
use crate::{Code, Error, Result};

/// Readers run on the runtime's threads, and few of those read at the same moment.
const IDLE_READERS: usize = 4;

/// No part of the API: the version of rusqlite follows matrix-sdk's.
#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => damaged(error),
            Some(
                DiskFull
                | ReadOnly
                | SystemIoFailure
                | CannotOpen
                | PermissionDenied
                | DatabaseBusy
                | DatabaseLocked
                | OutOfMemory
                | FileLockingProtocolFailed,
            ) => Self::new(
                Code::StoreUnwritable,
                format!("The store can't be written: {error}."),
                "Free some disk space, or make `data_dir` writable. Work then goes on by itself.",
            ),
            _ => Self::internal(format!("The store failed: {error}.")),
        }
    }
}

fn damaged(why: impl std::fmt::Display) -> Error {
    let fix = "Point `data_dir` at a backup, or move the file away to start with an empty store.";
    Error::new(
        Code::StoreDamaged,
        format!("The store, {FILE} in `data_dir`, is damaged: {why}."),
        fix,
    )
}

/// Read-only connections. A read goes by index and waits for no writer, so it needs no thread of
/// its own.
pub struct Readers {
    file: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

impl Readers {
    pub fn new(data_dir: &Path) -> Self {
        Self { file: data_dir.join(FILE), idle: Mutex::default() }
    }

    pub fn data_dir(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Runs `job` on one snapshot of the store.
    pub fn read<T>(&self, job: impl FnOnce(Db<'_>) -> Result<T>) -> Result<T> {
        let taken = self.idle.lock().pop();
        let connection = match taken {
            Some(connection) => connection,
            None => open::open_for_reading(&self.file)?,
        };
        connection.prepare_cached("BEGIN")?.execute([])?;
        let result = job(Db::new(&connection, &recent::Recent::default()));
        connection.prepare_cached("COMMIT")?.execute([])?;
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_READERS {
            idle.push(connection);
        }
        result
    }

    /// Writes a consistent copy of the store into `folder`.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        let copy = folder.join(FILE);
        open::open_for_reading(&self.file)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
        open::mark_as_backup(&copy)?;
        std::fs::File::open(&copy)
            .and_then(|file| file.sync_all())
            .map_err(|error| Error::io(copy.display(), error))
    }
}
