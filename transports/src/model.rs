//! What is said in a room, in terms that every transport shares.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::string_id;

string_id! {
    /// A room's id. It is opaque and case-sensitive.
    RoomId
}
string_id! {
    /// An event's id. It is opaque and case-sensitive.
    EventId
}
string_id! {
    /// A user's id, as in `@ana:example.org`.
    UserId
}

impl UserId {
    /// `ana`, for `@ana:example.org`.
    pub fn local_part(&self) -> &str {
        self.0.trim_start_matches('@').split(':').next().unwrap_or_default()
    }

    /// `example.org`, for `@ana:example.org`.
    pub fn server(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, server)| server)
    }
}

/// One thing that happened in a room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its id.
    pub id: EventId,
    /// Its room.
    pub room: RoomId,
    /// Who sent it.
    pub sender: UserId,
    /// When, by the server's clock.
    pub at: Timestamp,
    /// How it travelled.
    pub protection: Protection,
    /// The public key with which its sender signs their devices, if it was encrypted and they have
    /// one. Whoever has their password can replace it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// What it says.
    pub content: Content,
    /// The replies in the thread that it starts. Only history has this.
    pub replies: Option<Replies>,
}

impl Event {
    /// An event that travelled in the clear.
    pub fn new(id: EventId, room: RoomId, sender: UserId, at: Timestamp, content: Content) -> Self {
        Self {
            id,
            room,
            sender,
            at,
            protection: Protection::Clear,
            identity: None,
            content,
            replies: None,
        }
    }

    /// The message, if it is one.
    pub fn message(&self) -> Option<&Message> {
        match &self.content {
            Content::Message(message) => Some(message),
            _ => None,
        }
    }
}

/// How an event travelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Protection {
    /// Not end-to-end encrypted.
    Clear,
    /// Encrypted, by a device that its owner has not signed.
    Encrypted,
    /// Encrypted, by a device that its owner has cross-signed.
    Signed,
}

/// The size and age of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Replies {
    /// How many there are.
    pub count: u64,
    /// When the newest was sent.
    pub last_at: Timestamp,
}

impl Replies {
    /// `count` replies, of which the newest was sent at `last_at`.
    pub fn new(count: u64, last_at: Timestamp) -> Self {
        Self { count, last_at }
    }
}

/// What an event says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// A new message.
    Message(Message),
    /// New text for a message. Anybody can send one, so the reader must compare the senders.
    Edit {
        /// The message that changes.
        target: EventId,
        /// What it says now.
        message: Message,
    },
    /// A reaction to a message.
    Reaction {
        /// The message.
        target: EventId,
        /// The emoji.
        key: String,
    },
    /// The withdrawal of an event.
    Redaction {
        /// The event.
        target: EventId,
    },
    /// An encrypted event whose key has not come yet. [`Account::event`](crate::Account::event)
    /// tries it again.
    Undecryptable {
        /// The root of its thread, which travels in the clear.
        thread: Option<EventId>,
    },
}

/// A message, received or to be sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    /// Its plain text, without a reply's quote.
    pub text: String,
    /// The same as HTML.
    pub html: Option<String>,
    /// Whether it is a bot's notice, which nothing should answer.
    pub notice: bool,
    /// The root of its thread.
    pub thread: Option<EventId>,
    /// The message that its sender chose to reply to.
    pub reply_to: Option<EventId>,
    /// The users that its sender's client lists as mentioned.
    pub mentions: Vec<UserId>,
    /// The `dev.taskloom` field, which says what a daemon meant by it.
    pub mark: Option<Value>,
    /// Its file.
    pub attachment: Option<Attachment>,
}

impl Message {
    /// A plain message for the main timeline.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The same message, in the thread of `root`.
    pub fn in_thread(self, root: impl Into<Option<EventId>>) -> Self {
        Self { thread: root.into(), ..self }
    }

    /// The `kind` of its mark.
    pub fn kind(&self) -> Option<&str> {
        self.mark.as_ref()?.get("kind")?.as_str()
    }
}

/// A file that a transport holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Its name as the sender gave it: not safe as a path.
    pub name: String,
    /// Its media type.
    pub mime: String,
    /// Its size as the sender gave it.
    pub size: Option<u64>,
    /// Where it is, in the transport's own terms.
    pub source: Value,
}

impl Attachment {
    /// A file that the transport finds again by `source`.
    pub fn new(
        name: impl Into<String>,
        mime: impl Into<String>,
        size: Option<u64>,
        source: Value,
    ) -> Self {
        Self { name: name.into(), mime: mime.into(), size, source }
    }
}

/// A room as one account sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Room {
    /// Its id.
    pub id: RoomId,
    /// Its name.
    pub name: Option<String>,
    /// Its aliases, the main one first.
    pub aliases: Vec<String>,
    /// Whether its messages are end-to-end encrypted.
    pub encrypted: bool,
    /// Whether the account joined or made it as a direct message, where the server remembers that.
    pub direct: bool,
    /// Who is in it or invited to it.
    pub members: Vec<Member>,
    /// The room that an upgrade replaced it with.
    pub successor: Option<RoomId>,
}

impl Room {
    /// An unencrypted room with no name.
    pub fn new(id: RoomId, members: Vec<Member>) -> Self {
        Self {
            id,
            name: None,
            aliases: Vec::new(),
            encrypted: false,
            direct: false,
            members,
            successor: None,
        }
    }
}

/// Somebody in a room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// Their id.
    pub id: UserId,
    /// Their display name there.
    pub name: Option<String>,
    /// False while they are only invited.
    pub joined: bool,
}

impl Member {
    /// Somebody who has joined or is only invited, with no display name.
    pub fn new(id: UserId, joined: bool) -> Self {
        Self { id, name: None, joined }
    }
}

/// An invitation that waits for an answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Invitation {
    /// The room.
    pub room: RoomId,
    /// Who invited.
    pub from: UserId,
    /// Whether it is to a direct message.
    pub direct: bool,
}

impl Invitation {
    /// An invitation to `room`.
    pub fn new(room: RoomId, from: UserId, direct: bool) -> Self {
        Self { room, from, direct }
    }
}
