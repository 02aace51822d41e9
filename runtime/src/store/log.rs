//! The log's own SQLite file. It is apart from the store, whose writer it must never hold up, and
//! nothing depends on it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, ToSql, params};

use crate::{
    Code, Error, Result,
    model::{LogEntry, LogKind, ThreadKey},
};

const FILE: &str = "log.db";
const AGE: Duration = Duration::from_hours(14 * 24);
const THREAD_BYTES: i64 = 5 << 20;
/// What an entry counts for beside its text, so that short ones are bounded too.
const ENTRY_BYTES: usize = 200;

/// `at` is in microseconds. The trigger keeps each thread's size.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -256;
    CREATE TABLE IF NOT EXISTS entries (
        thread TEXT NOT NULL, at INTEGER NOT NULL, bytes INTEGER NOT NULL, agent TEXT NOT NULL,
        turn TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (at)
    );
    CREATE INDEX IF NOT EXISTS entries_by_thread ON entries (thread, at);
    CREATE TABLE IF NOT EXISTS sizes (thread TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TRIGGER IF NOT EXISTS grows AFTER INSERT ON entries BEGIN
        INSERT INTO sizes VALUES (new.thread, new.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
    END;
    CREATE TRIGGER IF NOT EXISTS shrinks AFTER DELETE ON entries BEGIN
        UPDATE sizes SET bytes = bytes - old.bytes WHERE thread = old.thread;
        DELETE FROM sizes WHERE thread = old.thread AND bytes = 0;
    END;";

/// Entries by their times, of which no two are the same. One replaces an earlier one of its time.
pub type Batch = BTreeMap<Timestamp, (ThreadKey, LogEntry)>;

pub struct LogFile(Connection);

fn unusable(error: rusqlite::Error) -> Error {
    let message = format!("The log, {FILE} in `data_dir`, can't be used: {error}.");
    Error::new(Code::Io, message, "Free some disk space or, if the file is damaged, remove it.")
}

impl LogFile {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let connection = Connection::open(data_dir.join(FILE)).map_err(unusable)?;
        connection.execute_batch(SCHEMA).map_err(unusable)?;
        Ok(Self(connection))
    }

    /// Adds the entries, and forgets what is then too old or too much.
    pub fn write(&mut self, batch: &Batch, now: Timestamp) -> Result<()> {
        write(&mut self.0, batch, now).map_err(unusable)
    }

    /// The oldest first.
    pub fn read(data_dir: &Path, thread: &ThreadKey, now: Timestamp) -> Result<Vec<LogEntry>> {
        let file = data_dir.join(FILE);
        if !file.exists() {
            return Ok(Vec::new());
        }
        read(&file, thread, now).map_err(unusable)
    }
}

fn write(connection: &mut Connection, batch: &Batch, now: Timestamp) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let run = |sql, params: &[&dyn ToSql]| transaction.prepare_cached(sql)?.execute(params);
    for (thread, LogEntry { at, agent, turn, kind, text }) in batch.values() {
        let at = at.as_microsecond();
        let bytes = text.len() + ENTRY_BYTES;
        run("DELETE FROM entries WHERE at = ?", params![at])?;
        let row = params![thread.as_str(), at, bytes, agent, turn, kind.to_string(), text];
        run("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
    }
    let oldest_of_too_many = "DELETE FROM entries
        WHERE at = (SELECT min(at) FROM entries WHERE thread = ?1)
        AND (SELECT bytes FROM sizes WHERE thread = ?1) > ?2";
    let threads: BTreeSet<_> = batch.values().map(|(thread, _)| thread.as_str()).collect();
    for thread in threads {
        while run(oldest_of_too_many, params![thread, THREAD_BYTES])? > 0 {}
    }
    run("DELETE FROM entries WHERE at < ?", params![oldest_kept(now)])?;
    transaction.commit()
}

fn read(file: &Path, thread: &ThreadKey, now: Timestamp) -> rusqlite::Result<Vec<LogEntry>> {
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if !connection.table_exists(None, "entries")? {
        return Ok(Vec::new());
    }
    let sql =
        "SELECT at, agent, turn, kind, text FROM entries WHERE thread = ? AND at >= ? ORDER BY at";
    let entry = |row: &rusqlite::Row<'_>| {
        Ok(LogEntry {
            at: Timestamp::from_microsecond(row.get(0)?).unwrap_or_default(),
            agent: row.get(1)?,
            turn: row.get(2)?,
            kind: row.get::<_, String>(3)?.parse().unwrap_or(LogKind::Notice),
            text: row.get(4)?,
        })
    };
    connection.prepare(sql)?.query_map(params![thread.as_str(), oldest_kept(now)], entry)?.collect()
}

fn oldest_kept(now: Timestamp) -> i64 {
    (now - AGE).as_microsecond()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn batch(thread: &str, entries: impl IntoIterator<Item = (u64, String)>) -> Batch {
        let row = |(second, text)| {
            let at = START + Duration::from_secs(second);
            let entry =
                LogEntry { at, agent: "lead".into(), turn: "t".into(), kind: LogKind::Tool, text };
            (at, (thread.into(), entry))
        };
        entries.into_iter().map(row).collect()
    }

    #[test]
    fn a_thread_keeps_its_newest_5_mib_for_14_days() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogFile::open(folder.path()).unwrap();
        let texts = |thread: &str, now| -> Vec<String> {
            let entries = LogFile::read(folder.path(), &thread.into(), now).unwrap();
            entries.iter().map(|entry| entry.text.trim_end().to_owned()).collect()
        };
        log.write(&batch("quiet", [(0, "running".into())]), START).unwrap();
        log.write(&batch("quiet", [(0, "completed".into())]), START).unwrap();
        let long = |number: u64| (number, format!("{number}{}", " ".repeat(1 << 20)));
        log.write(&batch("busy", (1..=7).map(long)), START).unwrap();
        assert_eq!(texts("quiet", START), ["completed"]);
        assert_eq!(texts("busy", START), ["4", "5", "6", "7"]);

        let later = START + AGE + Duration::from_secs(7);
        assert_eq!(texts("busy", later), ["7"]);
        log.write(&Batch::new(), later).unwrap();
        assert!(texts("quiet", START).is_empty());
        drop(log);
        assert!(folder.path().join(FILE).metadata().unwrap().len() < 2 << 20);
    }
}
