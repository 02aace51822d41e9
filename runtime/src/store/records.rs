//! Reads and writes any record by its id.

use rusqlite::{Connection, OptionalExtension, Params, params, types::FromSql};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result, model::*};

/// A connection, inside a transaction.
#[derive(Clone, Copy)]
pub struct Db<'a>(pub(super) &'a Connection);

/// What a table holds.
pub trait Record: Serialize + DeserializeOwned {
    const TABLE: &'static str;
    type Id: ?Sized;

    fn id(&self) -> String;
    fn text_of(id: &Self::Id) -> String;
}

macro_rules! record {
    ($record:ty, $table:literal, $id:ty, |$it:ident| $field:expr, $text:expr) => {
        impl Record for $record {
            const TABLE: &'static str = $table;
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
record!(Deferred, "deferred", taskloom_transports::EventId, |it| it.incoming.event.id, ToString::to_string);
record!(Thread, "threads", ThreadKey, |it| it.key, ToString::to_string);
record!(Actor, "actors", ActorKey, |it| it.key, ActorKey::id);
record!(Item, "inbox", str, |it| it.id, ToString::to_string);
record!(Task, "tasks", TaskId, |it| it.id, ToString::to_string);
record!(Post, "posts", PostId, |it| it.id, ToString::to_string);
record!(Card, "cards", PostId, |it| it.id, ToString::to_string);
record!(Claim, "claims", ClaimId, |it| it.id, ToString::to_string);
record!(Timer, "timers", Due, |it| it.due, |due| serde_json::json!(due).to_string());
record!(Receipt, "receipts", str, |it| it.id, ToString::to_string);
record!(Usage, "usage", str, |it| format!("{}/{}/{}", it.day, it.person, it.agent), ToString::to_string);

pub(super) fn decode<T: Record>(data: &str) -> Result<T> {
    serde_json::from_str(data).map_err(|error| super::damaged(format!("a row of `{}`: {error}", T::TABLE)))
}

impl Db<'_> {
    pub fn find<T: Record>(self, id: &T::Id) -> Result<Option<T>> {
        Ok(self.select("WHERE id = ?", [T::text_of(id)])?.pop())
    }

    /// A record that another one refers to.
    pub fn get<T: Record>(self, id: &T::Id) -> Result<T> {
        self.find(id)?.ok_or_else(|| Error::internal(format!("`{}` lacks {}.", T::TABLE, T::text_of(id))))
    }

    pub fn put<T: Record>(self, record: &T) -> Result<()> {
        let data = serde_json::to_string(record).map_err(Error::internal)?;
        let sql = format!(
            "INSERT INTO {} (id, data) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET data = ?2 WHERE data != ?2",
            T::TABLE
        );
        self.execute(&sql, params![record.id(), data]).map(drop)
    }

    pub fn delete<T: Record>(self, id: &T::Id) -> Result<bool> {
        Ok(self.execute(&format!("DELETE FROM {} WHERE id = ?", T::TABLE), [T::text_of(id)])? > 0)
    }

    pub fn setting(self, key: &str) -> Result<Option<String>> {
        self.value("SELECT value FROM settings WHERE key = ?", [key])
    }

    pub fn set(self, key: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO settings VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
        self.execute(sql, [key, value]).map(drop)
    }

    /// The id that this store and its backups share.
    pub fn store_id(self) -> Result<String> {
        self.setting("store")?.ok_or_else(|| super::damaged("it has no id"))
    }

    pub(super) fn execute(self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn value<V: FromSql>(self, sql: &str, params: impl Params) -> Result<Option<V>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
    }

    pub(super) fn rows<V>(self, sql: &str, params: impl Params) -> Result<Vec<V>>
    where
        V: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>,
    {
        let mut query = self.0.prepare_cached(sql)?;
        Ok(query.query_map(params, |row| V::try_from(row))?.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn select<T: Record>(self, clause: &str, params: impl Params) -> Result<Vec<T>> {
        let rows: Vec<(String,)> = self.rows(&format!("SELECT data FROM {} {clause}", T::TABLE), params)?;
        rows.iter().map(|(data,)| decode(data)).collect()
    }
}
