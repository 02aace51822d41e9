//! Forgets what can't matter any more, a bounded amount at a time.

use std::time::Duration;

use rusqlite::params;

use super::Db;
use crate::{
    Result,
    model::{Thread, Time},
};

const STEP: usize = 500;
const JOURNAL_ROWS: i64 = 10_000;
const JOURNAL_AGE: Duration = Duration::from_hours(14 * 24);
/// A finished thread keeps its sessions and tasks for at least this long.
const THREAD_AGE: Duration = Duration::from_hours(90 * 24);
/// `capacity stats` looks back 7 days.
const CLAIM_AGE: Duration = Duration::from_hours(8 * 24);
const USAGE_AGE: Duration = Duration::from_hours(400 * 24);

impl Db<'_> {
    /// Deletes old rows, keeping `memory` of events, receipts and posts. True if there may be more
    /// to delete.
    pub fn forget(self, now: Time, memory: Duration) -> Result<bool> {
        let old = |table: &str, condition: &str, before: Time| {
            let sql = format!(
                "DELETE FROM {table} WHERE seq IN (SELECT seq FROM {table} WHERE {condition} LIMIT {STEP})"
            );
            self.execute(&sql, [before.0])
        };
        // Rows are in the order of their times, so the oldest `STEP` are the only ones to look at.
        let first = |table: &str| format!("seq < (SELECT min(seq) FROM {table}) + {STEP}");
        let journal = format!(
            "{} AND seq <= (SELECT max(seq) FROM journal) - {JOURNAL_ROWS}
             AND seq < coalesce((SELECT seq FROM journal WHERE at >= ? ORDER BY seq LIMIT 1), 1 << 62)",
            first("journal")
        );
        let newest_old_post =
            "coalesce((SELECT seq FROM posts WHERE created >= ? ORDER BY seq LIMIT 1), 1 << 62)";
        let deleted = [
            old("seen", "at < ?", now - memory)?,
            old("receipts", "at < ?", now - memory)?,
            old("deferred", "NOT holds AND data ->> 'since' < ?", now - memory)?,
            old(
                "posts",
                &format!("state != 'pending' AND seq < {newest_old_post}"),
                now - memory.max(JOURNAL_AGE),
            )?,
            old("claims", "ended < ?", now - CLAIM_AGE)?,
            old("journal", &journal, now - JOURNAL_AGE)?,
            self.forget_threads(now - memory.max(THREAD_AGE), now)?,
        ];
        self.execute("DELETE FROM usage WHERE id < ?", [(now - USAGE_AGE).day()])?;
        Ok(deleted.iter().any(|count| *count > 0))
    }

    /// A thread goes after its children, and only with no work and no post left in it.
    fn forget_threads(self, before: Time, now: Time) -> Result<usize> {
        let threads: Vec<Thread> =
            self.select("WHERE touched < ? ORDER BY touched LIMIT ?", params![before.0, STEP])?;
        for mut thread in threads.clone() {
            let key = thread.key.as_str();
            let has = |sql| self.value::<i64>(sql, [key]).map(|found| found.is_some());
            if self.actors_in(&thread.key)?.iter().any(|actor| actor.state.busy)
                || has("SELECT 1 FROM tasks WHERE thread = ? AND ended IS NULL")?
                || has("SELECT 1 FROM posts WHERE state = 'pending' AND lane = ?")?
                || has("SELECT 1 FROM threads WHERE parent = ?")?
            {
                thread.touched = (before + Duration::from_hours(24)).min(now);
                self.put(&thread)?;
                continue;
            }
            self.execute("DELETE FROM actors WHERE id >= ?1 || '/' AND id < ?1 || '0'", [key])?;
            for table in ["tasks", "cards"] {
                self.execute(&format!("DELETE FROM {table} WHERE thread = ?"), [key])?;
            }
            self.execute("DELETE FROM threads WHERE id = ?", [key])?;
        }
        Ok(threads.len())
    }
}
