//! Reading the chat, as `ingest` does.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use taskloom_transports::{self as chat, Content, Event, RoomId};

use super::{Chat, Daemon, user};
use crate::{
    apply::{Input, Synced},
    model::{Incoming, Seen},
};

#[derive(Default)]
pub struct Accounts {
    /// The agents whose backlog has been routed since the start.
    caught_up: BTreeSet<String>,
    /// Those that are up to date just now.
    pub online: BTreeSet<String>,
    /// Each one's rooms, as they were last applied.
    rooms: BTreeMap<String, Vec<chat::Room>>,
}

impl Daemon {
    /// The agents that have their account.
    pub fn agents(&self) -> Vec<String> {
        let agents = self.config.agents.keys();
        agents.filter(|agent| !self.unavailable.contains_key(*agent)).cloned().collect()
    }

    /// Whether turns may start and timers may fire.
    pub fn is_ready(&self) -> bool {
        self.agents().iter().all(|agent| self.accounts.caught_up.contains(agent))
    }

    pub fn cursor(&self, agent: &str) -> usize {
        self.read(|db| db.setting(&format!("cursor {}", user(agent)))).unwrap().parse().unwrap()
    }

    pub(super) fn find_places(&mut self, chat: &Chat) {
        let end = chat.events.len();
        for agent in self.agents() {
            self.read_events(chat, &agent, end..end);
        }
    }

    /// Every account reads all that is new. Each step of a daemon returns whether it did anything.
    pub fn sync(&mut self, chat: &Chat) -> bool {
        let mut moved = false;
        for agent in self.agents() {
            let new = self.cursor(&agent)..chat.events.len();
            let has_same_rooms =
                self.accounts.rooms.get(&agent) == Some(&chat.rooms_of(&user(&agent)));
            if !new.is_empty() || !has_same_rooms || !self.accounts.online.contains(&agent) {
                self.read_events(chat, &agent, new);
                moved = true;
            }
        }
        moved
    }

    /// One account reads the events of its rooms that are at these places.
    pub fn read_events(&mut self, chat: &Chat, agent: &str, places: Range<usize>) {
        let rooms = chat.rooms_of(&user(agent));
        let is_visible = |event: &&Event| rooms.iter().any(|room| room.id == event.room);
        let events = chat.events[places.clone()].iter().filter(is_visible);
        let mut batch = Synced {
            events: events.map(|event| look_up(chat, event)).collect(),
            cursor: Some(places.end.to_string()),
            missed: !self.accounts.online.contains(agent),
            ..Synced::default()
        };
        if self.accounts.rooms.get(agent) != Some(&rooms) {
            batch.joined = Some(rooms.iter().map(|room| room.id.clone()).collect());
            batch.rooms = rooms.clone();
            self.accounts.rooms.insert(agent.to_owned(), rooms);
        }
        self.tell(chat, Input::Synced { agent: agent.to_owned(), user: user(agent), batch });
        self.timers.is_awake |= self.timers.awaits_a_read;

        if places.end == chat.events.len() && self.accounts.online.insert(agent.to_owned()) {
            self.accounts.caught_up.insert(agent.to_owned());
            self.health_changed();
            self.tell(chat, Input::AccountOnline);
        }
    }

    /// Whether an account in this room is up to date.
    pub(super) fn has_read(&self, chat: &Chat, room: Option<&RoomId>) -> bool {
        self.accounts.online.iter().any(|agent| {
            let is_there = chat.rooms_of(&user(agent)).iter().any(|it| Some(&it.id) == room);
            is_there && self.cursor(agent) == chat.events.len()
        })
    }

    /// The homeserver is out of reach, until the accounts next read all that is new.
    pub fn go_offline(&mut self) {
        self.accounts.online.clear();
        self.health_changed();
    }

    /// Tries the events that lacked their key again.
    pub fn decrypt(&mut self, chat: &Chat) -> bool {
        let mut moved = false;
        for deferred in self.read(|db| db.undecrypted(i64::MAX, 1_000)).into_iter().rev() {
            let id = &deferred.incoming.event.id;
            if !chat.keyless.contains(id) && self.accounts.online.contains(&deferred.agent) {
                let incoming = Box::new(look_up(chat, chat.event(id)));
                self.tell(chat, Input::Decrypted { agent: deferred.agent, incoming });
                moved = true;
            }
        }
        moved
    }
}

/// An event as it can be read now, with the one that it points at.
fn look_up(chat: &Chat, event: &Event) -> Incoming {
    let mut incoming = Incoming::from(chat.as_read(&event.id));
    let target = match &incoming.event.content {
        Content::Message(message) => message.thread.as_ref().or(message.reply_to.as_ref()),
        Content::Reaction { target, key } if key == "🛑" => Some(target),
        _ => None,
    };
    incoming.target = target.map(|target| Seen::of(&chat.as_read(target), chat.now));
    incoming
}
