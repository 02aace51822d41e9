//! The lookups of landings.

use super::Db;
use crate::{Result, model::*};

impl Db<'_> {
    /// The oldest first.
    pub fn open_landings(self) -> Result<Vec<Landing>> {
        self.select("INDEXED BY landings_open WHERE ended IS NULL ORDER BY seq", [])
    }

    /// The open ones of one branch, whatever their step. The oldest first.
    pub fn landings_for(self, queue: &str) -> Result<Vec<Landing>> {
        self.select("WHERE ended IS NULL AND queue = ? ORDER BY seq", [queue])
    }

    pub fn newest_landing_in(self, thread: &ThreadKey) -> Result<Option<Landing>> {
        Ok(self.select("WHERE thread = ? ORDER BY seq DESC LIMIT 1", [thread.as_str()])?.pop())
    }

    /// The newest first.
    pub fn newest_landings(self, limit: Option<usize>) -> Result<Vec<Landing>> {
        self.select("ORDER BY seq DESC LIMIT ?", [limit.map_or(-1, |limit| limit as i64)])
    }

    /// False for a store of format 1, which only a daemon brings up to date.
    pub fn knows_landings(self) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE name = 'landings'";
        Ok(self.value::<i64>(sql, [])?.is_some())
    }
}
