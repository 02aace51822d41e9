//! What the runtime asks of a chat network.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use crate::{Attachment, Content, Event, EventId, Invitation, Room, RoomId, UserId};

/// Why a call failed, by what the caller should do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server can't be reached. Try again later.
    #[error("{0}")]
    Unreachable(String),
    /// Try again after this long.
    #[error("the server's rate limit asks for a pause of {0:.1?}")]
    RateLimited(Duration),
    /// The credentials don't work. Connect again, and expect that to fail until they change.
    #[error("{0}")]
    Login(String),
    /// The transport's own files can't be read or written. Try again later.
    #[error("{0}")]
    Storage(String),
    /// No such room, event or file is visible to this account.
    #[error("{0}")]
    NotFound(String),
    /// It is over a size limit.
    #[error("{0}")]
    TooLarge(String),
    /// The server refuses, and will again.
    #[error("{0}")]
    Refused(String),
    /// The room does not let this account send, until somebody who runs it changes that.
    #[error("{0}")]
    Forbidden(String),
    /// The device's keys are damaged. Connect again, which makes a new device if the credentials
    /// allow that.
    #[error("{0}")]
    DeviceLost(String),
}

impl Error {
    /// Whether the same call can work later.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::RateLimited(_)
                | Self::Login(_)
                | Self::Storage(_)
                | Self::DeviceLost(_)
        )
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

/// The result of a transport's call.
pub type Result<T> = std::result::Result<T, Error>;

/// How an account proves who it is.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Credential {
    /// It needn't: the transport is in this process.
    None,
    /// A password.
    Password(String),
    /// An access token.
    Token(String),
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credential(..)")
    }
}

/// An account to log in to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Login {
    /// Whose it is.
    pub user: UserId,
    /// The proof.
    pub credential: Credential,
}

impl Login {
    /// A login of `user`.
    pub fn new(user: impl Into<UserId>, credential: Credential) -> Self {
        Self { user: user.into(), credential }
    }
}

/// What happened since a cursor.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// The events, in each room's own order. One may come again in a later batch; none is skipped,
    /// except in an `unreadable` room.
    pub events: Vec<Event>,
    /// Joined rooms that changed. The first batch after connecting has them all.
    pub rooms: Vec<Room>,
    /// Every room that the account is in.
    pub joined: Vec<RoomId>,
    /// Every invitation that waits.
    pub invitations: Vec<Invitation>,
    /// Where the next batch starts.
    pub cursor: String,
    /// Whether more events are known to wait behind these.
    pub more: bool,
    /// Whether keys may have come for events that could not be decrypted.
    pub new_keys: bool,
    /// The rooms for which the server refuses events that came after the last batch.
    pub unreadable: Vec<RoomId>,
}

/// A stretch of history, newest first. Messages have their latest text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// The events. There can be fewer than were asked for, or none, even if more follow.
    pub events: Vec<Event>,
    /// Where the next, older page starts.
    pub older: Option<String>,
}

impl Page {
    /// A page, with the start of the next one if there may be more.
    pub fn new(events: Vec<Event>, older: Option<String>) -> Self {
        Self { events, older }
    }
}

/// A chat network.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// The name that agents are told, as in `matrix`.
    fn name(&self) -> &str;

    /// Whether only this program can speak as its users. It then needs neither credentials nor an
    /// access list.
    fn is_in_process(&self) -> bool {
        false
    }

    /// Logs in, with the same device as last time if it can.
    async fn connect(&self, login: &Login) -> Result<Arc<dyn Account>>;

    /// A link that opens an event in a person's client.
    fn link(&self, _room: &RoomId, _event: &EventId) -> Option<String> {
        None
    }

    /// Copies what a restored backup needs into `folder`, laid out as in the data folder.
    async fn backup(&self, _folder: &std::path::Path) -> Result<()> {
        Ok(())
    }
}

/// One logged-in account. Every call ends in bounded time, and none tries again by itself.
#[async_trait]
pub trait Account: Send + Sync + 'static {
    /// What happened since `cursor`, waiting up to `wait` for news. With no cursor there are no
    /// events.
    ///
    /// Any cursor that this account was once given works again, also after a restart. A room that
    /// it has just joined starts at its invitation.
    async fn sync(&self, cursor: Option<&str>, wait: Duration) -> Result<Batch>;

    /// Sends an event. A second call with the same `id` returns the first one's event.
    async fn send(&self, room: &RoomId, id: &str, content: &Content) -> Result<EventId>;

    /// A page of a room's events or, with `thread`, of that thread's replies.
    async fn history(
        &self,
        room: &RoomId,
        thread: Option<&EventId>,
        from: Option<&str>,
        limit: u32,
    ) -> Result<Page>;

    /// One event of this room.
    async fn event(&self, room: &RoomId, id: &EventId) -> Result<Event>;

    /// Joins a room by id or alias.
    async fn join(&self, room: &str) -> Result<RoomId>;

    /// Creates a direct message, and invites `user` to it.
    async fn create_direct(&self, user: &UserId, encrypted: bool) -> Result<RoomId>;

    /// Stores a file for a message in `room`, encrypted if the room is.
    async fn upload(
        &self,
        room: &RoomId,
        name: &str,
        mime: &str,
        data: Vec<u8>,
    ) -> Result<Attachment>;

    /// Reads a file of at most `limit` bytes.
    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Vec<u8>>;

    /// The lease as it was last set, by any daemon.
    async fn lease(&self) -> Result<Option<Value>>;

    /// Replaces the lease.
    async fn set_lease(&self, lease: Value) -> Result<()>;

    /// Shows or hides the typing indicator. It may hide by itself after 30 s.
    async fn typing(&self, _room: &RoomId, _on: bool) -> Result<()> {
        Ok(())
    }

    /// A user's [`identity`](Event::identity), as the server has it now.
    async fn identity(&self, _user: &UserId) -> Result<Option<String>> {
        Ok(None)
    }

    /// Sets up what only the account's owner may, such as key backup. [`Error::Refused`] names what
    /// is left broken. It can be called again after any failure.
    async fn prepare(&self) -> Result<()> {
        Ok(())
    }
}
