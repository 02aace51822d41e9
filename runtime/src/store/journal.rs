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
    let seq = u64::from_str_radix(text.strip_prefix('j')?.split_once('-')?.0, 16).ok()?;
    (cursor(store, seq) == text).then_some(seq)
}

impl Db<'_> {
    pub fn record(self, entry: &Entry<'_>) -> Result<()> {
        let summary: String = entry.summary.chars().take(SUMMARY_CHARACTERS).collect();
        let (room, actor) = (entry.room.map(RoomId::as_str), entry.actor.map(ActorKey::id));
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
        self.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    /// The cursor after the newest row.
    pub fn journal_end(self) -> Result<String> {
        Ok(cursor(
            &self.store_id()?,
            self.value("SELECT coalesce(max(seq), 0) FROM journal", [])?.unwrap_or(0),
        ))
    }

    /// The page after a cursor. With a `reader`, only its room's rows, and not its own doings.
    pub fn journal(
        self,
        after: Option<&str>,
        limit: Option<usize>,
        reader: Option<(&RoomId, &ActorKey)>,
    ) -> Result<JournalPage> {
        let store = self.store_id()?;
        let end =
            |which: &str| self.value(&format!("SELECT coalesce({which}(seq), 0) FROM journal"), []);
        let (start, newest): (u64, u64) =
            (end("min")?.unwrap_or(0u64).saturating_sub(1), end("max")?.unwrap_or(0));
        let invalid = || {
            let fix = "Pass a `next_cursor` as it was given, or none to start from the oldest row.";
            Error::new(Code::InvalidCursor, "That is no cursor of this journal.", fix)
        };
        let after = after
            .map_or(Some(start), |it| position(&store, it.trim()))
            .filter(|seq| *seq <= newest);
        let after = after.ok_or_else(invalid)?;
        if after < start {
            return Ok(JournalPage::CursorTooOld { resume_cursor: cursor(&store, start) });
        }
        let limit = limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS);
        let sql = |filter| {
            let columns = "seq, at, kind, subject, origin, caused_by, summary";
            format!("SELECT {columns} FROM journal WHERE seq > ?1 {filter} ORDER BY seq LIMIT ?2")
        };
        type Row = (u64, i64, String, String, String, Option<String>, String);
        let rows: Vec<Row> = match reader {
            None => self.rows(&sql(""), params![after, limit + 1])?,
            Some((room, actor)) => self.rows(
                &sql("AND room = ?3 AND actor IS NOT ?4"),
                params![after, limit + 1, room.as_str(), actor.id()],
            )?,
        };
        let (found, mut bytes, mut events) = (rows.len(), 0, Vec::new());
        for (seq, at, kind, subject, origin, caused_by, summary) in rows.into_iter().take(limit) {
            let origin = serde_json::from_value(origin.into()).map_err(super::damaged)?;
            let (at, cursor) = (Time(at).timestamp(), cursor(&store, seq));
            let event = JournalEvent { seq, at, kind, subject, origin, caused_by, summary, cursor };
            bytes += serde_json::json!(event).to_string().len() + 1;
            if bytes > PAGE_BYTES && !events.is_empty() {
                break;
            }
            events.push(event);
        }
        let has_more = events.len() < found;
        let next = events.last().filter(|_| has_more).map_or(newest, |event| event.seq);
        Ok(JournalPage::Ok { events, next_cursor: cursor(&store, next), has_more })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::store::open_for_writing;

    fn in_a_store(test: impl FnOnce(Db<'_>)) {
        let connection = open_for_writing(":memory:".as_ref()).unwrap();
        Db::with(&connection, |db| {
            test(db);
            Ok(())
        })
        .unwrap();
    }

    fn fill(db: Db<'_>, rows: usize, summary: &str) {
        let (at, origin) = (Time(0), Origin::System);
        let entry = Entry {
            at,
            kind: "k",
            subject: "s",
            origin,
            caused_by: None,
            summary,
            room: None,
            actor: None,
        };
        (0..rows).for_each(|_| db.record(&entry).unwrap());
    }

    #[test]
    fn pages_keep_their_limits_and_skip_nothing() {
        in_a_store(|db| {
            fill(db, 250, &"語".repeat(900));
            let (mut after, mut seen) = (None, Vec::new());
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
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_this_stores_own_cursors_parse(seq: u64, text in "j?[0-9a-f+-]{0,20}|.{0,20}") {
            prop_assert_eq!(position("store", &cursor("store", seq)), Some(seq));
            prop_assert_eq!(position("store", &cursor("another", seq)), None);
            prop_assert_eq!(position("store", &text), None);
        }
    }
}
