//! The journal: every significant change, numbered without gaps, and read in pages.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use taskloom_transports::RoomId;

use super::Db;
use crate::{
    Code, Error, Result,
    model::{ActorKey, Origin, Time},
};

const PAGE_ROWS: usize = 100;
/// 40 kB, less what stands around the rows.
const PAGE_BYTES: usize = 39_000;
const SUMMARY_CHARACTERS: usize = 500;

/// A row to add.
pub struct Entry<'a> {
    pub at: Time,
    pub kind: &'a str,
    pub subject: &'a str,
    pub origin: Origin,
    pub caused_by: Option<&'a str>,
    pub summary: &'a str,
    pub room: Option<&'a RoomId>,
    /// The actor whose doing it was.
    pub actor: Option<&'a ActorKey>,
}

/// One row of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JournalEvent {
    /// Its number.
    pub seq: u64,
    /// When it happened.
    pub at: Timestamp,
    /// What happened, as in `task_ended`.
    pub kind: String,
    /// The id of what it happened to.
    pub subject: String,
    /// Whose doing it was.
    pub origin: Origin,
    /// The event or turn that led to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
    /// One line about it. Never what somebody wrote.
    pub summary: String,
    /// Where to go on after this row. It is left out of JSON, whose pages have `next_cursor`.
    #[serde(skip)]
    pub cursor: String,
}

/// A stretch of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum JournalPage {
    /// The rows after the cursor.
    #[non_exhaustive]
    Ok {
        /// Oldest first.
        events: Vec<JournalEvent>,
        /// Where to go on.
        next_cursor: String,
        /// Whether more rows are there already.
        has_more: bool,
    },
    /// Rows after the cursor have been forgotten.
    #[non_exhaustive]
    CursorTooOld {
        /// The start of what is left.
        resume_cursor: String,
    },
}

/// A position, with a check that ties it to one store.
fn cursor(store: &str, seq: u64) -> String {
    let check = Sha256::new().chain_update(store).chain_update(seq.to_be_bytes()).finalize();
    format!("j{seq:x}-{}", hex::encode(&check[..4]))
}

fn position(store: &str, text: &str) -> Option<u64> {
    let (digits, _check) = text.strip_prefix('j')?.split_once('-')?;
    let seq = u64::from_str_radix(digits, 16).ok()?;
    (cursor(store, seq) == text).then_some(seq)
}

fn invalid_cursor() -> Error {
    let fix = "Pass a `next_cursor` as it was given, or none to start from the oldest row.";
    Error::new(Code::InvalidCursor, "That is no cursor of this journal.", fix)
}

/// The columns that make a [`JournalEvent`], in the order of [`Row`].
const COLUMNS: &str = "seq, at, kind, subject, origin, caused_by, summary";
type Row = (u64, i64, String, String, String, Option<String>, String);

fn event_of(store: &str, row: Row) -> Result<JournalEvent> {
    let (seq, at, kind, subject, origin, caused_by, summary) = row;
    let at = Time(at).timestamp();
    let origin = serde_json::from_value(origin.into()).map_err(super::damaged)?;
    let cursor = cursor(store, seq);
    Ok(JournalEvent { seq, at, kind, subject, origin, caused_by, summary, cursor })
}

/// As many of `rows` as fit a page's bytes. The first always does.
fn events_that_fit(store: &str, rows: impl Iterator<Item = Row>) -> Result<Vec<JournalEvent>> {
    let mut events = Vec::new();
    let mut bytes = 0;
    for row in rows {
        let event = event_of(store, row)?;
        bytes += serde_json::json!(event).to_string().len() + 1;
        if bytes > PAGE_BYTES && !events.is_empty() {
            break;
        }
        events.push(event);
    }
    Ok(events)
}

impl Db<'_> {
    pub fn record(self, entry: &Entry<'_>) -> Result<()> {
        let summary: String = entry.summary.chars().take(SUMMARY_CHARACTERS).collect();
        let room = entry.room.map(RoomId::as_str);
        let actor = entry.actor.map(ActorKey::id);
        let row = params![
            entry.at.0,
            entry.kind,
            entry.subject,
            entry.origin.to_string(),
            entry.caused_by,
            summary,
            room,
            actor
        ];
        self.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        Ok(())
    }

    /// The cursor after the newest row.
    pub fn journal_end(self) -> Result<String> {
        let store = self.store_id()?;
        Ok(cursor(&store, self.newest_journal_seq()?))
    }

    /// The page after a cursor. With a `reader`, only its room's rows, and not its own doings.
    pub fn journal(
        self,
        after: Option<&str>,
        limit: Option<usize>,
        reader: Option<(&RoomId, &ActorKey)>,
    ) -> Result<JournalPage> {
        let store = self.store_id()?;
        let start = self.oldest_journal_seq()?.saturating_sub(1);
        let newest = self.newest_journal_seq()?;
        let after = match after {
            Some(text) => position(&store, text.trim()).ok_or_else(invalid_cursor)?,
            None => start,
        };
        if after > newest {
            return Err(invalid_cursor());
        }
        if after < start {
            return Ok(JournalPage::CursorTooOld { resume_cursor: cursor(&store, start) });
        }
        let limit = limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS);
        // One row over the limit shows whether there are more.
        let rows = self.journal_rows(after, limit + 1, reader)?;
        let found = rows.len();
        let events = events_that_fit(&store, rows.into_iter().take(limit))?;
        let has_more = events.len() < found;
        let next = match events.last() {
            Some(last) if has_more => last.seq,
            _ => newest,
        };
        Ok(JournalPage::Ok { events, next_cursor: cursor(&store, next), has_more })
    }

    /// 0 for an empty journal.
    fn oldest_journal_seq(self) -> Result<u64> {
        let seq = self.value("SELECT coalesce(min(seq), 0) FROM journal", [])?;
        Ok(seq.unwrap_or(0))
    }

    /// 0 for an empty journal.
    fn newest_journal_seq(self) -> Result<u64> {
        let seq = self.value("SELECT coalesce(max(seq), 0) FROM journal", [])?;
        Ok(seq.unwrap_or(0))
    }

    fn journal_rows(
        self,
        after: u64,
        limit: usize,
        reader: Option<(&RoomId, &ActorKey)>,
    ) -> Result<Vec<Row>> {
        let sql = |filter| {
            format!("SELECT {COLUMNS} FROM journal WHERE seq > ?1 {filter} ORDER BY seq LIMIT ?2")
        };
        match reader {
            None => self.rows(&sql(""), params![after, limit]),
            Some((room, actor)) => self.rows(
                &sql("AND room = ?3 AND actor IS NOT ?4"),
                params![after, limit, room.as_str(), actor.id()],
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::store::InMemory;

    fn in_a_store(test: impl FnOnce(Db<'_>)) {
        let job = |db: Db<'_>| {
            test(db);
            Ok(())
        };
        InMemory::new().run(job).unwrap();
    }

    fn fill(db: Db<'_>, rows: usize, summary: &str) {
        let entry = Entry {
            at: Time(0),
            kind: "k",
            subject: "s",
            origin: Origin::System,
            caused_by: None,
            summary,
            room: None,
            actor: None,
        };
        for _ in 0..rows {
            db.record(&entry).unwrap();
        }
    }

    #[test]
    fn pages_keep_their_limits_and_skip_nothing() {
        in_a_store(|db| {
            fill(db, 250, &"語".repeat(900));
            let mut after = None;
            let mut seen = Vec::new();
            loop {
                let page = db.journal(after.as_deref(), None, None).unwrap();
                assert!(serde_json::to_string(&page).unwrap().len() <= 40_000);
                let JournalPage::Ok { events, next_cursor, has_more } = page else {
                    panic!("nothing was forgotten")
                };
                assert!(events.iter().all(|event| event.summary.chars().count() == 500));
                seen.extend(events.iter().map(|event| event.seq));
                after = Some(next_cursor);
                if !has_more {
                    break;
                }
            }
            assert_eq!(seen, (1..=250).collect::<Vec<_>>());
        });
    }

    #[test]
    fn the_newest_rows_stay_and_an_old_cursor_says_where_to_resume() {
        in_a_store(|db| {
            let start = db.journal_end().unwrap();
            fill(db, 10_700, "old");
            assert!(!db.forget(Time(0) + Duration::from_hours(13 * 24), Duration::ZERO).unwrap());
            while db.forget(Time(0) + Duration::from_hours(15 * 24), Duration::ZERO).unwrap() {}

            let Ok(JournalPage::CursorTooOld { resume_cursor }) =
                db.journal(Some(&start), None, None)
            else {
                panic!()
            };
            let Ok(JournalPage::Ok { events, .. }) = db.journal(Some(&resume_cursor), None, None)
            else {
                panic!()
            };
            assert_eq!(events[0].seq, 701);
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_this_stores_own_cursors_parse(seq: u64, text in "j?[0-9a-f+-]{0,20}|.{0,20}") {
            prop_assert_eq!(position("store", &cursor("store", seq)), Some(seq));
            prop_assert_eq!(position("store", &cursor("another", seq)), None);
            prop_assert_eq!(position("store", &text), None);
        }
    }
}
