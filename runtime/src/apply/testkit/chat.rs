//! The homeserver, and the clock.

use std::collections::{BTreeMap, BTreeSet};

use taskloom_transports::{
    self as chat, Content, Event, EventId, Member, Protection, RoomId, UserId,
};

use crate::model::{Mark, PostId, Time};

/// 2027-01-15, 08:00 UTC.
const START: Time = Time(1_800_000_000_000);

pub fn user(name: &str) -> UserId {
    format!("@{name}:x").into()
}

pub struct Chat {
    pub now: Time,
    pub rooms: Vec<chat::Room>,
    /// Those of all rooms, in order. A cursor is a place in this.
    pub events: Vec<Event>,
    /// The events that no daemon can decrypt yet.
    pub keyless: BTreeSet<EventId>,
    /// The transaction ids that the server remembers.
    pub transactions: BTreeMap<PostId, EventId>,
    /// Whether all that happens is printed.
    pub narrates: bool,
}

/// A message of an agent's, as its room shows it.
#[derive(Clone, Debug)]
pub struct Posted {
    pub id: EventId,
    pub room: RoomId,
    pub sender: UserId,
    pub thread: Option<EventId>,
    pub text: String,
    pub mentions: Vec<UserId>,
    pub mark: Mark,
}

impl Chat {
    pub fn new(narrates: bool) -> Self {
        Self {
            now: START,
            rooms: Vec::new(),
            events: Vec::new(),
            keyless: BTreeSet::new(),
            transactions: BTreeMap::new(),
            narrates,
        }
    }

    pub fn narrate(&self, line: impl FnOnce() -> String) {
        if self.narrates {
            println!("{:>11.1} s  {}", self.now.since(START).as_secs_f64(), line());
        }
    }

    /// `!dev` gets the alias `#dev:x`.
    pub fn add_room(&mut self, id: &str, members: &[&str]) -> &mut chat::Room {
        let members = members.iter().map(|name| Member::new(user(name), true)).collect();
        let mut room = chat::Room::new(id.into(), members);
        room.aliases.push(format!("#{}:x", id.trim_start_matches('!')));
        self.rooms.push(room);
        self.rooms.last_mut().unwrap()
    }

    /// The direct message of these two, which is made if they have none.
    pub fn direct_room(&mut self, agent: &str, person: &str) -> RoomId {
        let id = format!("!{agent}-and-{person}");
        if self.rooms.iter().all(|room| room.id.as_str() != id) {
            self.add_room(&id, &[agent, person]).direct = true;
        }
        id.into()
    }

    pub fn rooms_of(&self, user: &UserId) -> Vec<chat::Room> {
        let is_member = |room: &&chat::Room| room.members.iter().any(|member| member.id == *user);
        self.rooms.iter().filter(is_member).cloned().collect()
    }

    pub fn append(&mut self, room: &RoomId, sender: UserId, content: Content) -> EventId {
        let id = EventId::from(format!("${}", self.events.len()));
        let mut event = Event::new(id.clone(), room.clone(), sender, self.now.timestamp(), content);
        if self.rooms.iter().any(|it| it.id == *room && it.encrypted) {
            event.protection = Protection::Signed;
        }
        self.narrate(|| format!("{id} in {room}, {}: {}", event.sender, told(&event.content)));
        self.events.push(event);
        id
    }

    /// An event's place among all.
    pub fn place(&self, id: &EventId) -> usize {
        id.as_str().trim_start_matches('$').parse().unwrap()
    }

    pub fn event(&self, id: &EventId) -> &Event {
        &self.events[self.place(id)]
    }

    /// An event as a daemon can read it now.
    pub fn as_read(&self, id: &EventId) -> Event {
        let mut event = self.event(id).clone();
        if self.keyless.contains(id) {
            let thread = event.message().and_then(|message| message.thread.clone());
            event.content = Content::Undecryptable { thread };
        }
        event
    }

    /// The agents' messages, as they were first sent.
    pub fn posts(&self) -> Vec<Posted> {
        self.events.iter().filter_map(Posted::of).collect()
    }
}

impl Posted {
    fn of(event: &Event) -> Option<Self> {
        let message = event.message()?;
        Some(Self {
            id: event.id.clone(),
            room: event.room.clone(),
            sender: event.sender.clone(),
            thread: message.thread.clone(),
            text: message.text.clone(),
            mentions: message.mentions.clone(),
            mark: Mark::parse(message.mark.as_ref()?)?,
        })
    }
}

fn told(content: &Content) -> String {
    match content {
        Content::Message(message) => {
            let mut line = format!("{:?}", message.text);
            line.extend(message.thread.as_ref().map(|root| format!(" under {root}")));
            line.extend(message.mark.as_ref().map(|mark| format!(" {mark}")));
            line
        }
        Content::Edit { target, message } => format!("edits {target} to {:?}", message.text),
        other => format!("{other:?}"),
    }
}
