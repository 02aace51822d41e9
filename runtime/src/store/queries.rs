//! Every lookup that is not by id. None reads finished history, except by index and within a limit.

use rusqlite::params;
use taskloom_transports::{EventId, RoomId, UserId};

use super::{Db, Record, records::decode};
use crate::{Result, model::*};

/// The ids that start with `prefix/`, as a range: `0` is the character after `/`.
fn under(prefix: &str) -> [String; 2] {
    [format!("{prefix}/"), format!("{prefix}0")]
}

impl Db<'_> {
    pub fn rooms(self) -> Result<Vec<Room>> {
        self.select("ORDER BY seq", [])
    }

    /// A room with an agent in it, by id or alias. Of an upgraded room and its successor, the
    /// newer. A room can claim any alias, so the one that the config led to comes first.
    pub fn room_named(self, name: &str) -> Result<Option<Room>> {
        if let Some(room) = self.find::<Room>(&name.into())?.filter(|room| room.successor.is_none())
        {
            return Ok(Some(room));
        }
        let named = self.rooms()?.into_iter().filter(|room| room.names().any(|it| it == name));
        Ok(named.max_by_key(|room| {
            (!room.agents.is_empty(), room.configured.contains(name), room.successor.is_none())
        }))
    }

    /// The first event that holds up a room.
    pub fn first_held(self, room: &RoomId) -> Result<Option<Deferred>> {
        Ok(self.select("WHERE room = ? AND holds = 1 ORDER BY seq LIMIT 1", [room.as_str()])?.pop())
    }

    /// Whether an event of `sender` that lacks its key holds up the room.
    pub fn is_held_by(self, room: &RoomId, sender: &UserId) -> Result<bool> {
        let sql = "SELECT 1 FROM deferred WHERE room = ? AND holds = 1
            AND data ->> '$.incoming.event.sender' = ?
            AND data -> '$.incoming.event.content.undecryptable' IS NOT NULL LIMIT 1";
        Ok(self.value::<i64>(sql, [room.as_str(), sender.as_str()])?.is_some())
    }

    /// The newest events that lack their key, of those before `order`.
    pub fn undecrypted(self, order: i64, limit: usize) -> Result<Vec<Deferred>> {
        let clause = "WHERE data -> '$.incoming.event.content.undecryptable' IS NOT NULL
            AND data ->> 'order' < ? ORDER BY seq DESC LIMIT ?";
        self.select(clause, params![order, limit])
    }

    pub fn thread_at(self, room: &RoomId, root: &EventId) -> Result<Option<Thread>> {
        Ok(self
            .select("WHERE root = ? AND +room = ? LIMIT 1", [root.as_str(), room.as_str()])?
            .pop())
    }

    /// The same, in whatever room.
    pub fn thread_with_root(self, root: &EventId) -> Result<Option<Thread>> {
        Ok(self.select("WHERE root = ? LIMIT 1", [root.as_str()])?.pop())
    }

    /// The threads at the top of requests in which an agent has worked, the last active first.
    pub fn newest_requests(self, limit: usize) -> Result<Vec<Thread>> {
        let clause = "INDEXED BY threads_by_age WHERE parent IS NULL
            AND coalesce(data ->> 'title', data ->> 'task', data ->> 'agent') IS NOT NULL
            ORDER BY touched DESC LIMIT ?";
        self.select(clause, [limit])
    }

    /// The newest records whose indexed `column` names this thread, oldest first.
    pub fn newest_where<T: Record>(
        self,
        column: &str,
        thread: &ThreadKey,
        limit: usize,
    ) -> Result<Vec<T>> {
        let clause = format!("WHERE {column} = ? ORDER BY seq DESC LIMIT ?");
        let mut records = self.select(&clause, params![thread.as_str(), limit])?;
        records.reverse();
        Ok(records)
    }

    /// A thread with its room.
    pub fn place_of(self, thread: &ThreadKey) -> Result<(Thread, Room)> {
        let thread: Thread = self.get(thread)?;
        let room = self.get(&thread.room)?;
        Ok((thread, room))
    }

    pub fn direct_thread(self, room: &RoomId) -> Result<Option<Thread>> {
        Ok(self.select("WHERE room = ? AND kind = 'direct'", [room.as_str()])?.pop())
    }

    pub fn children(self, thread: &ThreadKey) -> Result<Vec<Thread>> {
        self.select("WHERE parent = ? ORDER BY seq", [thread.as_str()])
    }

    /// Parents come before their children.
    pub fn with_descendants(self, mut threads: Vec<Thread>) -> Result<Vec<Thread>> {
        let mut next = 0;
        while let Some(thread) = threads.get(next) {
            let children = self.children(&thread.key)?;
            threads.extend(children);
            next += 1;
        }
        Ok(threads)
    }

    pub fn actors_in(self, thread: &ThreadKey) -> Result<Vec<Actor>> {
        self.select("WHERE id >= ? AND id < ?", under(thread.as_str()))
    }

    pub fn first_actor_in(self, thread: &ThreadKey) -> Result<Option<Actor>> {
        Ok(self
            .select("WHERE id >= ? AND id < ? ORDER BY +seq LIMIT 1", under(thread.as_str()))?
            .pop())
    }

    pub fn busy_actors(self) -> Result<Vec<Actor>> {
        self.select("WHERE busy ORDER BY seq", [])
    }

    /// The first of these agents' actors that could start a turn, in rooms that no event holds up.
    pub fn ready_actors(self, agents: &[String], limit: usize) -> Result<Vec<(ActorKey, Ready)>> {
        let sql = "SELECT id, rank, since FROM actors
            WHERE rank IS NOT NULL AND agent IN (SELECT value FROM json_each(?)) AND NOT EXISTS (
                SELECT 1 FROM deferred WHERE holds = 1
                AND room = (SELECT room FROM threads WHERE id = actors.data ->> '$.key.thread'))
            ORDER BY rank, since LIMIT ?";
        let read = |(id, rank, since): (String, String, i64)| {
            let (thread, agent) =
                id.split_once('/').ok_or_else(|| super::damaged("an actor's id"))?;
            let rank = serde_json::from_value(rank.into()).map_err(super::damaged)?;
            Ok((ActorKey::new(&thread.into(), agent), Ready { rank, since: Time(since) }))
        };
        self.rows(sql, params![serde_json::json!(agents), limit])?.into_iter().map(read).collect()
    }

    pub fn inbox(self, actor: &ActorKey) -> Result<Vec<InboxRow>> {
        self.select("WHERE actor = ? ORDER BY seq", [actor.id()])
    }

    /// It reads no item's text.
    pub fn inbox_counts(self, actor: &ActorKey) -> Result<Vec<InboxCount>> {
        let sql = "SELECT state, said IS NOT NULL, result IS NOT NULL, count(*) FROM inbox
            WHERE actor = ? GROUP BY 1, 2, 3";
        let read = |(state, is_message, is_result, count): (String, _, _, _)| {
            let state = serde_json::from_value(state.into()).map_err(super::damaged)?;
            Ok(InboxCount { state, is_message, is_result, count })
        };
        self.rows(sql, [actor.id()])?.into_iter().map(read).collect()
    }

    pub fn messages_waiting_in(self, thread: &ThreadKey) -> Result<usize> {
        let sql = "SELECT count(*) FROM inbox
            WHERE actor >= ? AND actor < ? AND state = 'waiting' AND said IS NOT NULL";
        Ok(self.value(sql, under(thread.as_str()))?.unwrap_or(0))
    }

    pub fn rows_saying(self, event: &EventId) -> Result<Vec<InboxRow>> {
        self.select("WHERE said = ?", [event.as_str()])
    }

    pub fn newest_task_in(self, thread: &ThreadKey) -> Result<Option<Task>> {
        Ok(self.select("WHERE thread = ? ORDER BY seq DESC LIMIT 1", [thread.as_str()])?.pop())
    }

    pub fn open_tasks_of(self, caller: &ActorKey) -> Result<Vec<Task>> {
        self.select("WHERE caller = ? AND ended IS NULL ORDER BY seq", [caller.id()])
    }

    pub fn awaits_tasks(self, caller: &ActorKey) -> Result<bool> {
        let sql =
            "SELECT 1 FROM tasks WHERE caller = ? AND ended IS NULL AND notify != 'none' LIMIT 1";
        Ok(self.value::<i64>(sql, [caller.id()])?.is_some())
    }

    /// The newest first.
    pub fn tasks_of(self, caller: &ActorKey, limit: usize) -> Result<Vec<Task>> {
        self.select("WHERE caller = ? ORDER BY seq DESC LIMIT ?", params![caller.id(), limit])
    }

    /// The newest first.
    pub fn newest_tasks(self, limit: Option<usize>) -> Result<Vec<Task>> {
        self.select("ORDER BY seq DESC LIMIT ?", [limit.map_or(-1, |limit| limit as i64)])
    }

    /// The open tasks of an agent or peer or, with `None`, those that wait for an assignee.
    pub fn open_tasks_for(self, assignee: Option<&str>) -> Result<Vec<Task>> {
        self.select(
            "INDEXED BY tasks_open WHERE ended IS NULL AND assignee IS ? ORDER BY seq",
            [assignee],
        )
    }

    pub fn open_tasks(self) -> Result<Vec<Task>> {
        self.select("INDEXED BY tasks_open WHERE ended IS NULL ORDER BY seq", [])
    }

    pub fn load_of(self, assignee: &str) -> Result<usize> {
        Ok(self
            .value("SELECT count(*) FROM tasks WHERE ended IS NULL AND assignee = ?", [assignee])?
            .unwrap_or(0))
    }

    pub fn open_task_counts(self) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT data ->> 'status', count(*) FROM tasks INDEXED BY tasks_open
            WHERE ended IS NULL GROUP BY 1";
        self.rows(sql, [])
    }

    /// Pending posts in the order that they were written, with their places in it.
    pub fn pending_posts(self, after: i64, limit: usize) -> Result<Vec<(i64, Post)>> {
        let sql = "SELECT seq, data FROM posts INDEXED BY posts_pending
            WHERE state = 'pending' AND seq > ? ORDER BY seq LIMIT ?";
        let rows: Vec<(i64, String)> = self.rows(sql, params![after, limit])?;
        rows.iter().map(|(seq, data)| Ok((*seq, decode(data)?))).collect()
    }

    pub fn pending_in(self, lane: &str) -> Result<Vec<Post>> {
        self.select("WHERE state = 'pending' AND lane = ?", [lane])
    }

    pub fn outbox_depth(self) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM posts WHERE state = 'pending'", [])?.unwrap_or(0))
    }

    pub fn post_of(self, event: &EventId) -> Result<Option<Post>> {
        Ok(self.select("WHERE event = ?", [event.as_str()])?.pop())
    }

    /// The oldest first.
    pub fn open_cards_in(self, thread: &ThreadKey) -> Result<Vec<Card>> {
        self.select("WHERE thread = ? AND closed IS NULL ORDER BY seq", [thread.as_str()])
    }

    pub fn cards_closed_since(self, thread: &ThreadKey, since: Time) -> Result<Vec<Card>> {
        self.select("WHERE thread = ? AND closed >= ?", params![thread.as_str(), since.0])
    }

    pub fn open_cards(self) -> Result<Vec<Card>> {
        self.select("WHERE closed IS NULL ORDER BY seq", [])
    }

    /// The claims that have not ended, in the order of arrival.
    pub fn claims_on(self, resource: &str) -> Result<Vec<Claim>> {
        self.select("WHERE resource = ? AND ended IS NULL ORDER BY seq", [resource])
    }

    pub fn claims_ended_since(self, resource: &str, since: Time) -> Result<Vec<Claim>> {
        self.select("WHERE resource = ? AND ended >= ?", params![resource, since.0])
    }

    pub fn claims_of(self, actor: &ActorKey) -> Result<Vec<Claim>> {
        self.select("WHERE actor = ? AND ended IS NULL", [actor.id()])
    }

    pub fn timers_due(self, now: Time) -> Result<Vec<Timer>> {
        self.select("WHERE at <= ? ORDER BY at", [now.0])
    }

    pub fn next_timer(self, after: Time) -> Result<Option<Time>> {
        Ok(self
            .value("SELECT at FROM timers WHERE at > ? ORDER BY at LIMIT 1", [after.0])?
            .map(Time))
    }

    pub fn turns_on(self, day: &str, person: &str) -> Result<u64> {
        let rows: Vec<Usage> =
            self.select("WHERE id >= ? AND id < ?", under(&format!("{day}/{person}")))?;
        Ok(rows.iter().filter(|usage| usage.person == person).map(|usage| usage.turns).sum())
    }

    /// In dollars, by everybody.
    pub fn cost_on(self, day: &str) -> Result<f64> {
        let sql = "SELECT total(data ->> '$.cost.USD') FROM usage WHERE id >= ? AND id < ?";
        Ok(self.value(sql, under(day))?.unwrap_or(0.0))
    }

    pub fn usage_of(self, person: &str, since_day: &str) -> Result<Vec<Usage>> {
        self.select("WHERE id >= ? AND data ->> 'person' = ?", [since_day, person])
    }

    pub fn usage_since(self, day: &str) -> Result<Vec<Usage>> {
        self.select("WHERE id >= ? ORDER BY id", [day])
    }
}
