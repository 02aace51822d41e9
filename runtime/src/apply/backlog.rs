//! Routes each event once, and in its room's order, even where one can't be decrypted yet.
//!
//! Such an event from a user holds up its room for a short while, since it may be a stop. After
//! that the room goes on, and the event keeps its place in the order, so that a later stop still
//! covers it.

use std::time::Duration;

use taskloom_transports::{Content, Event, EventId, RoomId};

use super::{Cx, Nudge};
use crate::{Result, model::*, render::notice};

const HOLD: Duration = Duration::from_secs(30);

fn is_undecryptable(event: &Event) -> bool {
    matches!(event.content, Content::Undecryptable { .. })
}

/// How an event comes to be routed.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    /// The agent whose account saw it.
    pub agent: &'a str,
    pub order: i64,
    pub missed: bool,
}

impl Cx<'_> {
    /// The next place in the order of routed events and stops.
    pub(super) fn next_order(&self) -> Result<i64> {
        let order =
            self.db.setting("order")?.and_then(|it| it.parse::<i64>().ok()).unwrap_or(0) + 1;
        self.db.set("order", &order.to_string()).map(|()| order)
    }

    pub fn take_event(&mut self, agent: &str, incoming: Incoming, missed: bool) -> Result<()> {
        let event = &incoming.event;
        if self.db.find::<Seen>(&event.id)?.is_some() {
            return Ok(());
        }
        let room = event.room.clone();
        if let Some(waiting) = self.db.find::<Deferred>(&event.id)? {
            if is_undecryptable(&waiting.incoming.event) && !is_undecryptable(event) {
                let decrypted = Deferred { incoming, agent: agent.to_owned(), ..waiting };
                return match decrypted.holds {
                    true => self.db.put(&decrypted).and_then(|()| self.drain(&room)),
                    false => self.route_deferred(decrypted),
                };
            }
            return Ok(());
        }
        let (order, held) = (self.next_order()?, self.db.first_held(&room)?.is_some());
        if !held && !is_undecryptable(event) {
            return self.route(incoming, Arrival { agent, order, missed });
        }
        let mut holds = !is_undecryptable(event) || self.config.is_user(&event.sender);
        if !holds {
            let Some(sender) = self.config.name_of(&event.sender) else { return Ok(()) };
            match self.db.post_of(&event.id)? {
                // A card counts as shown from here on, even to an account that can't read it yet.
                Some(post) => self.card_shown(&post.id, order)?,
                // After a restore, it may show that stored work is done, and its key is on its way
                // from key backup.
                None => holds = missed && self.config.agents.contains_key(sender),
            }
        }
        self.db.put(&Deferred {
            incoming,
            agent: agent.to_owned(),
            order,
            holds,
            since: self.now,
        })?;
        if holds && !held {
            self.set_timer(Due::Backlog(room), self.now + HOLD, None)?;
        }
        Ok(())
    }

    /// Routes a room's held events, up to one that may still get its key in time.
    pub(super) fn drain(&mut self, room: &RoomId) -> Result<()> {
        while let Some(first) = self.db.first_held(room)? {
            if !is_undecryptable(&first.incoming.event) {
                self.route_deferred(first)?;
            } else if self.now < first.since + HOLD && first.since <= self.now {
                return self.set_timer(Due::Backlog(room.clone()), first.since + HOLD, None);
            } else {
                self.report_undecryptable(&first)?;
                self.db.put(&Deferred { holds: false, ..first })?;
            }
        }
        self.nudge(Nudge::Released);
        self.clear_timer(&Due::Backlog(room.clone()))
    }

    fn route_deferred(&mut self, deferred: Deferred) -> Result<()> {
        self.db.delete::<Deferred>(&deferred.incoming.event.id)?;
        self.route(
            deferred.incoming,
            Arrival { agent: &deferred.agent, order: deferred.order, missed: true },
        )
    }

    /// Gives up on an event that turned out to be nothing that routing reads.
    pub fn forget_deferred(&mut self, id: &EventId) -> Result<()> {
        let Some(deferred) = self.db.find::<Deferred>(id)? else { return Ok(()) };
        self.db.delete::<Deferred>(id)?;
        self.drain(&deferred.incoming.event.room)
    }

    fn report_undecryptable(&mut self, deferred: &Deferred) -> Result<()> {
        let event = &deferred.incoming.event;
        self.journal(
            "undecryptable",
            event.id.as_str(),
            Some(&event.room),
            &format!("no key for an event of {}", event.sender),
        )?;
        // A device that lacks one key lacks many, and one notice says it all.
        let key = format!("undecryptable {} {}", event.room, event.sender);
        if !self.config.is_user(&event.sender)
            || self.db.find::<Receipt>(&key)?.is_some_and(|last| self.now.since(last.at) < HOLD)
        {
            return Ok(());
        }
        self.db.put(&Receipt {
            id: key,
            arguments: String::new(),
            result: ().into(),
            at: self.now,
        })?;
        let Content::Undecryptable { thread } = &event.content else { return Ok(()) };
        // It may be an edit, which can't be a thread's root, so the notice replies in no new
        // thread.
        let draft = notice::undecryptable().mentioning([event.sender.clone()]);
        self.post(&deferred.agent, &event.room, Place::Room(thread.clone()), draft, None).map(drop)
    }
}
