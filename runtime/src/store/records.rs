//! Reads and writes any record by its id.

use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, types::FromSql};
use serde::{Serialize, de::DeserializeOwned};

use super::{recent::Recent, writer::savepoint};
use crate::{Error, Result, model::*};

/// A connection, inside a transaction.
#[derive(Clone, Copy)]
pub struct Db<'a> {
    connection: &'a Connection,
    recent: &'a Recent,
}

/// What a table holds.
pub trait Record: Clone + Serialize + DeserializeOwned + 'static {
    const TABLE: &'static str;
    const FIND: &'static str;
    const PUT: &'static str;
    type Id: ?Sized;

    fn id(&self) -> String;
    fn text_of(id: &Self::Id) -> String;
}

macro_rules! record {
    ($record:ty, $table:literal, $id:ty, |$it:ident| $field:expr, $text:expr) => {
        impl Record for $record {
            const TABLE: &'static str = $table;
            const FIND: &'static str = concat!("SELECT data FROM ", $table, " WHERE id = ?");
            const PUT: &'static str = concat!(
                "INSERT INTO ",
                $table,
                " (id, data) VALUES (?1, ?2)",
                " ON CONFLICT (id) DO UPDATE SET data = ?2 WHERE data != ?2"
            );
            type Id = $id;

            fn id(&self) -> String {
                let $it = self;
                Self::text_of(&$field)
            }

            fn text_of(id: &$id) -> String {
                $text(id)
            }
        }
    };
}

record!(Room, "rooms", taskloom_transports::RoomId, |it| it.id, ToString::to_string);
record!(Person, "people", taskloom_transports::UserId, |it| it.id, ToString::to_string);
record!(Seen, "seen", taskloom_transports::EventId, |it| it.id, ToString::to_string);
record!(
    Deferred,
    "deferred",
    taskloom_transports::EventId,
    |it| it.incoming.event.id,
    ToString::to_string
);
record!(Thread, "threads", ThreadKey, |it| it.key, ToString::to_string);
record!(Actor, "actors", ActorKey, |it| it.key, ActorKey::id);
record!(InboxRow, "inbox", str, |it| it.id, ToString::to_string);
record!(Task, "tasks", TaskId, |it| it.id, ToString::to_string);
record!(Post, "posts", PostId, |it| it.id, ToString::to_string);
record!(Card, "cards", PostId, |it| it.id, ToString::to_string);
record!(Claim, "claims", ClaimId, |it| it.id, ToString::to_string);
record!(Landing, "landings", LandingId, |it| it.id, ToString::to_string);
record!(Review, "reviews", str, |it| it.id, ToString::to_string);
record!(Timer, "timers", Due, |it| it.due, |due| serde_json::json!(due).to_string());
record!(Receipt, "receipts", str, |it| it.id, ToString::to_string);
record!(
    Usage,
    "usage",
    str,
    |it| format!("{}/{}/{}", it.day, it.person, it.agent),
    ToString::to_string
);

pub(super) fn decode<T: Record>(data: &str) -> Result<T> {
    serde_json::from_str(data)
        .map_err(|error| super::damaged(format!("a row of `{}`: {error}", T::TABLE)))
}

impl<'a> Db<'a> {
    pub(super) fn new(connection: &'a Connection, recent: &'a Recent) -> Self {
        Self { connection, recent }
    }

    /// Runs one input, so that all of its writes stay or none.
    pub(super) fn run<T>(self, job: impl FnOnce(Db<'_>) -> Result<T>) -> Result<T> {
        self.part(|| {
            let value = job(self)?;
            self.flush(|_| true)?;
            Ok(value)
        })
    }

    /// Runs a part of an input, so that all of its writes stay or none, and the input can go on.
    pub fn part<T>(self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        self.flush(|_| true)?;
        let result = savepoint(self.connection, job);
        if result.is_err() {
            self.recent.forget(|_| true);
        }
        result
    }

    pub fn find<T: Record>(self, id: &T::Id) -> Result<Option<T>> {
        let id = T::text_of(id);
        if let Some(record) = self.recent.get(&id) {
            return Ok(Some(record));
        }
        let row = self
            .connection
            .prepare_cached(T::FIND)?
            .query_row([&id], |row| row.get::<_, String>(0));
        let Some(row) = row.optional()? else { return Ok(None) };
        let record = decode(&row)?;
        self.recent.keep(id, row, &record);
        Ok(Some(record))
    }

    /// A record that another one refers to.
    pub fn get<T: Record>(self, id: &T::Id) -> Result<T> {
        self.find(id)?
            .ok_or_else(|| Error::internal(format!("`{}` lacks {}.", T::TABLE, T::text_of(id))))
    }

    pub fn put<T: Record>(self, record: &T) -> Result<()> {
        let id = record.id();
        if !self.recent.change(&id, record) {
            let row = serde_json::to_string(record).map_err(Error::internal)?;
            self.write(T::PUT, &id, &row)?;
            self.recent.keep(id, row, record);
        }
        Ok(())
    }

    pub fn delete<T: Record>(self, id: &T::Id) -> Result<()> {
        self.delete_row(T::TABLE, &T::text_of(id))
    }

    /// The same, for a record that is at hand.
    pub fn remove<T: Record>(self, record: &T) -> Result<()> {
        self.delete_row(T::TABLE, &record.id())
    }

    fn delete_row(self, table: &str, id: &str) -> Result<()> {
        self.execute(&format!("DELETE FROM {table} WHERE id = ?"), [id])?;
        Ok(())
    }

    pub fn setting(self, key: &str) -> Result<Option<String>> {
        self.value("SELECT value FROM settings WHERE key = ?", [key])
    }

    pub fn set(self, key: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO settings VALUES (?1, ?2)
            ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
        self.execute(sql, [key, value])?;
        Ok(())
    }

    /// A setting that holds JSON.
    pub fn stored<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        let Some(text) = self.setting(key)? else { return Ok(None) };
        serde_json::from_str(&text).map(Some).map_err(super::damaged)
    }

    pub fn store(self, key: &str, value: &impl Serialize) -> Result<()> {
        self.set(key, &serde_json::json!(value).to_string())
    }

    /// The id that this store and its backups share.
    pub fn store_id(self) -> Result<String> {
        self.setting("store")?.ok_or_else(|| super::damaged("it has no id"))
    }

    fn write(self, put: &str, id: &str, row: &str) -> Result<()> {
        self.connection.prepare_cached(put)?.execute([id, row])?;
        Ok(())
    }

    fn flush(self, tables: impl Fn(&str) -> bool) -> Result<()> {
        self.recent.flush(tables, |put, id, row| self.write(put, id, row))
    }

    /// A statement that will see every change so far to the tables that it names.
    fn prepare(self, sql: &str) -> Result<CachedStatement<'a>> {
        self.flush(|table| sql.contains(table))?;
        Ok(self.connection.prepare_cached(sql)?)
    }

    pub(super) fn execute(self, sql: &str, params: impl Params) -> Result<usize> {
        let mut statement = self.prepare(sql)?;
        self.recent.forget(|table| sql.contains(table));
        Ok(statement.execute(params)?)
    }

    pub(super) fn value<V: FromSql>(self, sql: &str, params: impl Params) -> Result<Option<V>> {
        Ok(self.prepare(sql)?.query_row(params, |row| row.get(0)).optional()?)
    }

    pub(super) fn rows<V>(self, sql: &str, params: impl Params) -> Result<Vec<V>>
    where
        V: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>,
    {
        let mut query = self.prepare(sql)?;
        Ok(query.query_map(params, |row| V::try_from(row))?.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn select<T: Record>(self, clause: &str, params: impl Params) -> Result<Vec<T>> {
        let rows: Vec<(String,)> =
            self.rows(&format!("SELECT data FROM {} {clause}", T::TABLE), params)?;
        rows.iter().map(|(data,)| decode(data)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::InMemory;

    #[test]
    fn every_kind_of_read_sees_a_change_and_an_error_undoes_it() {
        let store = InMemory::new();
        let key = ActorKey::new(&"thread".into(), "lead");
        let actor =
            |busy| Actor { key: key.clone(), state: ActorState { busy, ..ActorState::default() } };
        let changed = store.run(|db| {
            db.put(&actor(false))?;
            db.put(&actor(true))?;
            assert_eq!((db.find(&key)?, db.busy_actors()?), (Some(actor(true)), vec![actor(true)]));
            db.put(&actor(false))
        });
        changed.unwrap();
        let undone = store.run(|db| {
            assert_eq!(db.find(&key)?, Some(actor(false)));
            db.put(&actor(true))?;
            db.delete::<Actor>(&key)?;
            assert_eq!(db.find::<Actor>(&key)?, None);
            Err::<(), _>(Error::stopped())
        });
        assert_eq!(undone, Err(Error::stopped()));
        assert_eq!(store.run(|db| db.find(&key)), Ok(Some(actor(false))));
    }
}
