//! The chat model of taskloom, and the transports that carry it.
//!
//! A [`Transport`] logs accounts in. An [`Account`] reads its rooms from a cursor that the caller
//! stores, and sends with ids that make a repeat harmless. [`local::Local`] keeps rooms in one
//! SQLite file; `matrix::Matrix`, behind the `matrix` feature, talks to a homeserver.
//! [`conformance`] checks either of them, or one of your own.

pub mod conformance;
#[doc(hidden)]
pub mod internal;
pub mod local;
#[cfg(feature = "matrix")]
pub mod matrix;
mod model;
mod transport;

// What the API has of other crates, so that a host need not match their versions.
pub use ::{async_trait::async_trait, jiff, serde_json};
pub use model::{
    Attachment, Content, Event, EventId, Invitation, Member, Message, Protection, Replies, Room,
    RoomId, UserId,
};
pub use transport::{Account, Batch, Credential, Error, Login, Page, Result, Transport};
