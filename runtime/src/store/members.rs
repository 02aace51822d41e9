//! Who is in a room. One can have thousands, so a message reads only those that it needs, and a
//! change writes only what differs.

use std::collections::HashMap;

use rusqlite::{Params, params};
use taskloom_transports::{Member, RoomId, UserId};

use super::Db;
use crate::Result;

impl Db<'_> {
    fn members_where(self, condition: &str, params: impl Params) -> Result<Vec<Member>> {
        let sql = format!("SELECT user, name, joined FROM members WHERE {condition} ORDER BY user");
        let member = |(user, name, joined): (String, _, _)| {
            let mut member = Member::new(user.into(), joined);
            member.name = name;
            member
        };
        Ok(self.rows(&sql, params)?.into_iter().map(member).collect())
    }

    pub fn members(self, room: &RoomId) -> Result<Vec<Member>> {
        self.members_where("room = ?", [room.as_str()])
    }

    pub fn members_among(self, room: &RoomId, users: &[UserId]) -> Result<Vec<Member>> {
        let condition = "room = ? AND user IN (SELECT value FROM json_each(?))";
        self.members_where(condition, params![room.as_str(), serde_json::json!(users)])
    }

    /// All whose display name or local part stands in `text`, which is in lower case, after an `@`
    /// or at its start. Perhaps others too: SQLite knows the case of ASCII letters alone.
    pub fn members_named_in(self, room: &RoomId, text: &str) -> Result<Vec<Member>> {
        let stands_in_it = "(
            instr(?2, lower(substr(user, 2, instr(user, ':') - 2)))
            OR instr(?2, lower(trim(name)))
            OR (length(name) != octet_length(name) AND length(?2) != octet_length(?2)))";
        let initial = text.trim_start().chars().next().filter(char::is_ascii_lowercase);
        let Some(initial) = initial.filter(|_| !text.contains('@')) else {
            let condition = format!("room = ?1 AND {stands_in_it}");
            return self.members_where(&condition, [room.as_str(), text]);
        };
        // These comparisons are far quicker than those functions, and leave few rows for them.
        let condition = format!(
            "room = ?1 AND (user COLLATE NOCASE BETWEEN '@' || ?3 AND '@' || ?4
                OR name COLLATE NOCASE BETWEEN ?3 AND ?4 OR name NOT BETWEEN '!' AND '~')
            AND {stands_in_it}"
        );
        let (first, last) = (initial.to_string(), format!("{initial}{}", char::MAX));
        self.members_where(&condition, [room.as_str(), text, &first, &last])
    }

    pub fn has_two_members(self, room: &RoomId) -> Result<bool> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM members WHERE room = ? LIMIT 3)";
        Ok(self.value(sql, [room.as_str()])? == Some(2))
    }

    pub fn has_joined(self, room: &RoomId, user: &UserId) -> Result<bool> {
        let sql = "SELECT joined FROM members WHERE room = ? AND user = ?";
        Ok(self.value(sql, [room.as_str(), user.as_str()])?.unwrap_or(false))
    }

    pub fn set_members(self, room: &RoomId, members: &[Member]) -> Result<()> {
        let stored = self.members(room)?;
        let mut left: HashMap<_, _> = stored.iter().map(|member| (&member.id, member)).collect();
        for member in members {
            if left.remove(&member.id) != Some(member) {
                let row = params![room.as_str(), member.id.as_str(), member.name, member.joined];
                self.execute("INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?)", row)?;
            }
        }
        for user in left.keys() {
            let sql = "DELETE FROM members WHERE room = ? AND user = ?";
            self.execute(sql, [room.as_str(), user.as_str()])?;
        }
        Ok(())
    }

    pub fn remove_member(self, room: &RoomId, user: &UserId) -> Result<()> {
        let sql = "DELETE FROM members WHERE room = ? AND user = ? AND joined";
        self.execute(sql, [room.as_str(), user.as_str()])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::InMemory;

    #[test]
    fn a_name_at_the_start_is_found_in_any_case_and_with_any_space_before_it() {
        let room = RoomId::from("!room");
        for (user, name, text) in [
            ("@tom:x", None, "tom: see this"),
            ("@Tom:x", Some("Other"), " tom, see this"),
            ("@a:x", Some("Zoë"), "zoë, see this"),
            ("@a:x", Some(" Doe, Jane"), "doe, jane: see this"),
            ("@a:x", Some("Émile"), "émile, see this"),
            ("@a:x", Some("Tom"), "see this, @tom"),
        ] {
            let mut member = Member::new(user.into(), true);
            member.name = name.map(str::to_owned);
            let found = InMemory::new().run(|db| {
                db.set_members(&room, &[member.clone(), Member::new("@tim:x".into(), true)])?;
                db.members_named_in(&room, text)
            });
            assert_eq!(found, Ok(vec![member]), "{text}");
        }
    }
}
