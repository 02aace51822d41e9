//! A real store that needs no folder and no thread, for tests.

use std::time::Duration;

use rusqlite::{Connection, backup::Backup};

use super::{Db, Record, open::open_for_writing, recent::Recent};
use crate::Result;

pub struct InMemory(Connection, Recent);

impl InMemory {
    pub fn new() -> Self {
        Self(open_for_writing(":memory:".as_ref()).unwrap(), Recent::default())
    }

    /// Runs `job` as the writer does: all of its writes stay, or none.
    pub fn run<T>(&self, job: impl FnOnce(Db<'_>) -> Result<T>) -> Result<T> {
        Db::new(&self.0, &self.1).run(job)
    }

    pub fn copy(&self) -> Self {
        let mut copy = Self::new();
        let backup = Backup::new(&self.0, &mut copy.0).unwrap();
        backup.run_to_completion(i32::MAX, Duration::ZERO, None).unwrap();
        drop(backup);
        copy.run(|db| db.set(super::IS_BACKUP, "yes")).unwrap();
        copy
    }
}

impl Db<'_> {
    /// A whole table, in the order of arrival.
    pub fn all<T: Record>(self) -> Result<Vec<T>> {
        self.select("ORDER BY seq", [])
    }
}
