//! The identity that signs a person's devices. Their password is enough to replace it, so the first
//! one that is seen is pinned, and only the operator pins another.

use taskloom_transports::{Event, UserId};

use crate::{
    Result,
    apply::tx::Tx,
    decide::protection::{self, Lack},
    model::Person,
    render::journal,
};

/// Pins it, unless the user has one pinned.
pub fn seen(tx: &mut Tx<'_>, user: &UserId, identity: &str) -> Result<()> {
    if tx.person(user)?.identity.is_some() {
        return Ok(());
    }
    pin(tx, user, identity)
}

pub fn pin(tx: &mut Tx<'_>, user: &UserId, identity: &str) -> Result<()> {
    tx.put(&Person { identity: Some(identity.to_owned()), ..tx.person(user)? })?;
    tx.journal(None, journal::identity_pinned(user, identity))
}

/// What an event of a user or an approver lacks in order to command an agent.
pub fn lack(tx: &mut Tx<'_>, event: &Event) -> Result<Option<Lack>> {
    let room = tx.room(&event.room)?;
    let mut pinned = None;
    if protection::needs_signature(tx.config, &room) {
        if let Some(identity) = &event.identity {
            seen(tx, &event.sender, identity)?;
        }
        pinned = tx.person(&event.sender)?.identity;
    }
    Ok(protection::lack(tx.config, &room, event, pinned.as_deref()))
}
