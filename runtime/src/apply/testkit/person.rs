//! What a person does in a test.

use taskloom_transports::{Content, EventId, Message, RoomId, UserId};

use super::{DEV, Team, user};

pub struct Person<'a> {
    team: &'a mut Team,
    user: UserId,
    room: RoomId,
    /// Whether the daemon lacks the key for what they send.
    lacks_key: bool,
}

impl<'a> Person<'a> {
    pub(super) fn new(team: &'a mut Team, name: &str) -> Self {
        Self { team, user: user(name), room: DEV.into(), lacks_key: false }
    }

    pub fn in_room(self, room: &str) -> Self {
        Self { room: room.into(), ..self }
    }

    pub fn in_direct_message(self, agent: &str) -> Self {
        let room = self.team.chat.direct_room(agent, self.user.local_part());
        Self { room, ..self }
    }

    pub fn with_a_late_key(self) -> Self {
        Self { lacks_key: true, ..self }
    }

    pub fn says(self, text: &str) -> EventId {
        self.sends(Content::Message(Message::text(text)))
    }

    /// Writes in the thread of `root`.
    pub fn replies(self, root: &EventId, text: &str) -> EventId {
        self.sends(Content::Message(Message::text(text).in_thread(root.clone())))
    }

    pub fn reacts(self, target: &EventId, key: &str) -> EventId {
        self.sends(Content::Reaction { target: target.clone(), key: key.into() })
    }

    pub fn edits(self, target: &EventId, text: &str) -> EventId {
        self.sends(Content::Edit { target: target.clone(), message: Message::text(text) })
    }

    pub fn withdraws(self, target: &EventId) -> EventId {
        self.sends(Content::Redaction { target: target.clone() })
    }

    pub fn sends(self, content: Content) -> EventId {
        let event = self.team.chat.append(&self.room, self.user, content);
        if self.lacks_key {
            self.team.chat.keyless.insert(event.clone());
        }
        self.team.reacts();
        event
    }
}
