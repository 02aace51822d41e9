//! From an account's batch to the actors' inboxes: `sync`, then `backlog`, then `event`, which
//! hands each kind of event on.

pub mod arrival;
pub mod backlog;
pub mod echo;
pub mod edits;
pub mod event;
pub mod message;
pub mod placement;
pub mod sync;
