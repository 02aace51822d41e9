//! The embedded transport's SQL.

use std::{path::Path, time::Duration};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, config::DbConfig, params};
use serde_json::Value;

use crate::{
    Batch, Content, Error, Event, EventId, Invitation, Member, Page, Replies, Result, Room, RoomId,
    UserId,
};

const VERSION: i64 = 1;
const BATCH: usize = 200;
const SCHEMA: &str = "
    CREATE TABLE rooms (id TEXT PRIMARY KEY, alias TEXT UNIQUE);
    CREATE TABLE members (
        room TEXT NOT NULL, user TEXT NOT NULL, joined INTEGER NOT NULL,
        since INTEGER NOT NULL,  -- the member is shown the events after this one
        inviter TEXT, direct INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (room, user));
    CREATE INDEX members_by_user ON members (user);
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, room TEXT NOT NULL, \
            sender TEXT NOT NULL,
        send_id TEXT NOT NULL, at INTEGER NOT NULL, thread TEXT, content TEXT, edited TEXT, \
            UNIQUE (sender, send_id));
    CREATE INDEX events_by_room ON events (room, seq);
    CREATE INDEX events_by_thread ON events (thread, seq) WHERE thread IS NOT NULL;
    CREATE TABLE files (id TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE leases (user TEXT PRIMARY KEY, lease TEXT NOT NULL);
    CREATE TABLE state (version INTEGER NOT NULL);
    INSERT INTO state VALUES (0);
    PRAGMA user_version = 1;";
// The columns of `events`, by number, which spares each row a search by name.
const SEQ: usize = 0;
const ID: usize = 1;
const ROOM: usize = 2;
const SENDER: usize = 3;
const AT: usize = 5;
const CONTENT: usize = 7;
const EDITED: usize = 8;

/// No part of the API: the version of rusqlite follows matrix-sdk's.
#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Storage(format!("the embedded transport's database: {error}"))
    }
}

pub fn open(path: &Path) -> Result<Connection> {
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(5))?;
    let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > VERSION {
        return Err(Error::Storage(format!("{} was written by a newer taskloom", path.display())));
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512;",
    )?;
    db.set_prepared_statement_cache_capacity(32);
    // Otherwise SQLite plans a statement with `LIMIT ?` or a partial index again each time that its
    // values change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    if version == 0 {
        db.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT;"))?;
    }
    Ok(db)
}

pub fn position(cursor: &str) -> Result<i64> {
    cursor
        .parse()
        .map_err(|_| Error::Refused(format!("`{cursor}` is no cursor of the embedded transport")))
}

fn new_id(sigil: char) -> String {
    format!("{sigil}{}", uuid::Uuid::new_v4().simple())
}

fn newest(db: &Connection) -> Result<i64> {
    let mut query = db.prepare_cached("SELECT coalesce(max(seq), 0) FROM events")?;
    Ok(query.query_row([], |row| row.get(0))?)
}

fn state_changed(db: &Connection) -> Result<()> {
    Ok(db.execute_batch("UPDATE state SET version = version + 1")?)
}

fn require_member(db: &Connection, room: &RoomId, user: &UserId) -> Result<()> {
    let mut query =
        db.prepare_cached("SELECT 1 FROM members WHERE room = ? AND user = ? AND joined")?;
    if !query.exists([room.as_str(), user.as_str()])? {
        return Err(Error::Refused(format!("{user} is not in the room {room}")));
    }
    Ok(())
}

pub fn join(db: &Connection, room: &str, user: &UserId) -> Result<RoomId> {
    if room.starts_with('#') {
        db.execute("INSERT OR IGNORE INTO rooms VALUES (?, ?)", [&new_id('!'), room])?;
    }
    let found = db
        .query_row("SELECT id FROM rooms WHERE ?1 IN (id, alias)", [room], |row| row.get(0))
        .optional()?;
    let id: String = found.ok_or_else(|| Error::NotFound(format!("there is no room {room}")))?;
    let changes = db.execute(
        "INSERT INTO members (room, user, joined, since) VALUES (?, ?, 1, ?)
         ON CONFLICT DO UPDATE SET joined = 1 WHERE NOT joined",
        params![id, user.as_str(), newest(db)?],
    )?;
    if changes > 0 {
        state_changed(db)?;
    }
    Ok(id.into())
}

pub fn invite(
    db: &Connection,
    room: &RoomId,
    from: &UserId,
    user: &UserId,
    direct: bool,
) -> Result<()> {
    require_member(db, room, from)?;
    let member = params![room.as_str(), user.as_str(), newest(db)?, from.as_str(), direct];
    db.execute("INSERT OR IGNORE INTO members VALUES (?, ?, 0, ?, ?, ?)", member)?;
    state_changed(db)
}

pub fn remove(db: &Connection, room: &RoomId, user: &UserId) -> Result<()> {
    db.execute("DELETE FROM members WHERE room = ? AND user = ?", [room.as_str(), user.as_str()])?;
    state_changed(db)
}

pub fn create_direct(db: &Connection, from: &UserId, user: &UserId) -> Result<RoomId> {
    let id = new_id('!');
    db.execute("INSERT INTO rooms VALUES (?, NULL)", [&id])?;
    let room = join(db, &id, from)?;
    invite(db, &room, from, user, true)?;
    Ok(room)
}

pub fn send(
    db: &Connection,
    room: &RoomId,
    sender: &UserId,
    send_id: &str,
    content: &Content,
) -> Result<EventId> {
    let mut earlier =
        db.prepare_cached("SELECT id FROM events WHERE sender = ? AND send_id = ?")?;
    let repeated: Option<String> =
        earlier.query_row([sender.as_str(), send_id], |row| row.get(0)).optional()?;
    if let Some(id) = repeated {
        return Ok(id.into());
    }
    require_member(db, room, sender)?;
    let json = |content: &Content| {
        serde_json::to_string(content).map_err(|error| Error::Refused(error.to_string()))
    };
    let mut thread = None;
    match content {
        Content::Message(message) => thread = message.thread.as_ref().map(EventId::as_str),
        Content::Edit { target, message } => {
            let edited = json(&Content::Message(message.clone()))?;
            let sql = "UPDATE events SET edited = ? WHERE id = ? AND room = ? AND sender = ?";
            let mut update = db.prepare_cached(sql)?;
            update.execute([&edited, target.as_str(), room.as_str(), sender.as_str()])?;
        }
        Content::Redaction { target } => {
            let sql = "UPDATE events SET content = NULL, edited = NULL WHERE id = ? AND sender = ?";
            if db.execute(sql, [target.as_str(), sender.as_str()])? == 0 {
                return Err(Error::Refused("only its sender can withdraw a message".into()));
            }
        }
        _ => {}
    }
    let id = new_id('$');
    let at = Timestamp::now().as_millisecond();
    let mut insert = db.prepare_cached(
        "INSERT INTO events (id, room, sender, send_id, at, thread, content) \
         VALUES (?,?,?,?,?,?,?)",
    )?;
    let content = json(content)?;
    insert.execute(params![id, room.as_str(), sender.as_str(), send_id, at, thread, content])?;
    Ok(id.into())
}

fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

fn content(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Content>> {
    Ok(row.get_ref(column)?.as_str_or_null()?.and_then(|json| serde_json::from_str(json).ok()))
}

/// The event as it was sent, unless it was withdrawn.
fn original(row: &Row<'_>) -> rusqlite::Result<Option<Event>> {
    let text = |column| row.get::<_, String>(column);
    let id = text(ID)?.into();
    let room = text(ROOM)?.into();
    let sender = text(SENDER)?.into();
    let at = time(row.get(AT)?);
    let Some(content) = content(row, CONTENT)? else { return Ok(None) };
    Ok(Some(Event::new(id, room, sender, at, content)))
}

/// The event as history shows it: with its last edit and its replies.
fn current(db: &Connection, row: &Row<'_>) -> rusqlite::Result<Option<Event>> {
    let Some(mut event) = original(row)? else { return Ok(None) };
    if let Some(Content::Message(edit)) = content(row, EDITED)?
        && let Content::Message(message) = &mut event.content
    {
        message.text = edit.text;
        message.html = edit.html;
    }
    let mut replies =
        db.prepare_cached("SELECT count(content), max(at) FROM events WHERE thread = ?")?;
    let (count, last): (u64, Option<i64>) =
        replies.query_row([event.id.as_str()], |row| row.try_into())?;
    event.replies = last.map(|last| Replies { count, last_at: time(last) });
    Ok(Some(event))
}

/// The next batch for `user`, and the version of the rooms' state in it.
pub fn batch(
    db: &Connection,
    user: &UserId,
    after: Option<i64>,
    described: Option<i64>,
) -> Result<(Batch, i64)> {
    let version =
        db.prepare_cached("SELECT version FROM state")?.query_row([], |row| row.get(0))?;
    let mut batch = Batch { cursor: newest(db)?.to_string(), ..Batch::default() };
    let mut memberships =
        db.prepare_cached("SELECT room, joined, inviter, direct FROM members WHERE user = ?")?;
    for membership in memberships.query_map([user.as_str()], |row| row.try_into())? {
        let (room, joined, inviter, direct): (String, bool, Option<String>, bool) = membership?;
        match inviter {
            Some(from) if !joined => {
                batch.invitations.push(Invitation { room: room.into(), from: from.into(), direct })
            }
            _ => batch.joined.push(room.into()),
        }
    }
    if described != Some(version) {
        batch.rooms = batch.joined.iter().map(|id| room(db, id)).collect::<Result<_>>()?;
    }
    // An invited member gets the room's events too, so that none is behind the cursor when it
    // joins.
    let mut events = db.prepare_cached(
        "SELECT e.* FROM events e CROSS JOIN members m ON m.room = e.room AND m.user = ?
         WHERE e.seq > ? AND e.seq > m.since ORDER BY e.seq LIMIT ?",
    )?;
    let wanted = params![user.as_str(), after.unwrap_or(i64::MAX), BATCH];
    let rows = events.query_map(wanted, |row| Ok((row.get::<_, i64>(SEQ)?, original(row)?)))?;
    let rows = rows.collect::<rusqlite::Result<Vec<_>>>()?;
    if let Some((last, _)) = rows.get(BATCH - 1) {
        batch.cursor = last.to_string();
        batch.more = true;
    }
    batch.events = rows.into_iter().filter_map(|(_, event)| event).collect();
    Ok((batch, version))
}

fn room(db: &Connection, id: &RoomId) -> Result<Room> {
    let alias: Option<String> =
        db.query_row("SELECT alias FROM rooms WHERE id = ?", [id.as_str()], |row| row.get(0))?;
    let member = |row: &Row<'_>| {
        Ok(Member { id: row.get::<_, String>(0)?.into(), name: None, joined: row.get(1)? })
    };
    let mut members = db.prepare_cached("SELECT user, joined FROM members WHERE room = ?")?;
    let members = members.query_map([id.as_str()], member)?.collect::<rusqlite::Result<_>>()?;
    let name = alias
        .as_deref()
        .and_then(|alias| alias.trim_start_matches('#').split(':').next())
        .map(str::to_owned);
    Ok(Room { name, aliases: alias.into_iter().collect(), ..Room::new(id.clone(), members) })
}

pub fn history(
    db: &Connection,
    room: &RoomId,
    user: &UserId,
    thread: Option<&EventId>,
    before: Option<i64>,
    limit: u32,
) -> Result<Page> {
    require_member(db, room, user)?;
    let sql = if thread.is_some() {
        "SELECT * FROM events WHERE thread = ?2 AND +room = ?1 AND seq < ?3 \
         ORDER BY seq DESC LIMIT ?4"
    } else {
        "SELECT * FROM events WHERE room = ?1 AND ?2 IS NULL AND seq < ?3 \
         ORDER BY seq DESC LIMIT ?4"
    };
    let mut query = db.prepare_cached(sql)?;
    let wanted =
        params![room.as_str(), thread.map(EventId::as_str), before.unwrap_or(i64::MAX), limit];
    let rows = query.query_map(wanted, |row| Ok((row.get::<_, i64>(SEQ)?, current(db, row)?)))?;
    let rows = rows.collect::<rusqlite::Result<Vec<_>>>()?;
    let is_full = rows.len() == limit as usize;
    let older = match rows.last() {
        Some((seq, _)) if is_full => Some(seq.to_string()),
        _ => None,
    };
    Ok(Page { events: rows.into_iter().filter_map(|(_, event)| event).collect(), older })
}

pub fn event(db: &Connection, room: &RoomId, user: &UserId, id: &EventId) -> Result<Event> {
    require_member(db, room, user)?;
    let mut query = db.prepare_cached("SELECT * FROM events WHERE id = ? AND room = ?")?;
    let event = query.query_row([id.as_str(), room.as_str()], |row| current(db, row)).optional()?;
    event.flatten().ok_or_else(|| Error::NotFound(format!("this room has no event {id}")))
}

pub fn put_file(db: &Connection, data: &[u8]) -> Result<String> {
    let id = new_id('f');
    db.execute("INSERT INTO files VALUES (?, ?)", params![id, data])?;
    Ok(id)
}

pub fn file(db: &Connection, id: &str, limit: u64) -> Result<Vec<u8>> {
    let sql = "SELECT CASE WHEN length(data) <= ? THEN data END FROM files WHERE id = ?";
    let found: Option<Option<Vec<u8>>> =
        db.query_row(sql, params![limit.min(i64::MAX as u64), id], |row| row.get(0)).optional()?;
    let data = found.ok_or_else(|| Error::NotFound("there is no such file".into()))?;
    data.ok_or_else(|| Error::TooLarge(format!("the file has more than {limit} bytes")))
}

pub fn lease(db: &Connection, user: &UserId) -> Result<Option<Value>> {
    let sql = "SELECT lease FROM leases WHERE user = ?";
    Ok(db.query_row(sql, [user.as_str()], |row| row.get(0)).optional()?)
}

pub fn set_lease(db: &Connection, user: &UserId, lease: &Value) -> Result<()> {
    db.execute("INSERT OR REPLACE INTO leases VALUES (?, ?)", params![user.as_str(), lease])?;
    Ok(())
}
