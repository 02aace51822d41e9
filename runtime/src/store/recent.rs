//! The actors, threads and rooms that the last inputs have touched. An input reads each of these a
//! dozen times and changes it several times, and a turn takes several inputs. So a record is
//! decoded once, and written when its table is next queried, or when the input ends.

use std::{
    any::Any,
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::records::Record;
use crate::{Error, Result};

/// Between two batches. It is enough for the live actors of a busy daemon.
const KEPT: usize = 256;

trait Stored: Any {
    fn encode(&self) -> Result<String>;
}

impl<T: Record> Stored for T {
    fn encode(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::internal)
    }
}

struct Known {
    record: Box<dyn Stored>,
    /// What its row holds.
    row: String,
}

struct Table {
    put: &'static str,
    known: HashMap<String, Known>,
    changed: BTreeSet<String>,
}

impl Table {
    fn flush(&mut self, write: impl Fn(&str, &str, &str) -> Result<()>) -> Result<()> {
        while let Some(id) = self.changed.pop_first() {
            let Some(known) = self.known.get_mut(&id) else { break };
            let row = known.record.encode()?;
            if row != known.row {
                write(self.put, &id, &row)?;
                known.row = row;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Recent {
    tables: RefCell<BTreeMap<&'static str, Table>>,
}

impl Recent {
    pub fn get<T: Record>(&self, id: &str) -> Option<T> {
        let tables = self.tables.borrow();
        let known = tables.get(T::TABLE)?.known.get(id)?;
        let record: &dyn Any = &*known.record;
        record.downcast_ref().cloned()
    }

    /// Notes a record whose row holds `row`.
    pub fn keep<T: Record>(&self, id: String, row: String, record: &T) {
        if !matches!(T::TABLE, "actors" | "threads" | "rooms") {
            return;
        }
        let empty = || Table { put: T::PUT, known: HashMap::new(), changed: BTreeSet::new() };
        let mut tables = self.tables.borrow_mut();
        let table = tables.entry(T::TABLE).or_insert_with(empty);
        table.known.insert(id, Known { record: Box::new(record.clone()), row });
    }

    /// Takes a change, if it knows the record. A new one is written at once, so that rows keep
    /// their order of arrival.
    pub fn change<T: Record>(&self, id: &str, record: &T) -> bool {
        let mut tables = self.tables.borrow_mut();
        let Some(table) = tables.get_mut(T::TABLE) else { return false };
        let Some(known) = table.known.get_mut(id) else { return false };
        known.record = Box::new(record.clone());
        table.changed.insert(id.to_owned());
        true
    }

    /// Gives `write` a statement, an id and a row for each change to the tables that are `wanted`.
    pub fn flush(
        &self,
        wanted: impl Fn(&str) -> bool,
        write: impl Fn(&str, &str, &str) -> Result<()>,
    ) -> Result<()> {
        for (name, table) in self.tables.borrow_mut().iter_mut() {
            if !table.changed.is_empty() && wanted(name) {
                table.flush(&write)?;
            }
        }
        Ok(())
    }

    /// All changes must have been flushed.
    pub fn forget_if_many(&self) {
        let count: usize = self.tables.borrow().values().map(|table| table.known.len()).sum();
        self.forget(|_| count > KEPT);
    }

    /// Forgets the tables whose rows a statement is about to change. They must have been flushed.
    pub fn forget(&self, wanted: impl Fn(&str) -> bool) {
        self.tables.borrow_mut().retain(|name, _| !wanted(name));
    }
}
