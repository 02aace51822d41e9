//! Shared resources: the claims on them, from actors and from commands.

pub mod claims;
pub mod queue;
pub mod requests;
