//! Work for an agent whose account another daemon holds.
//!
//! That daemon may have just died. So what is asked of the agent waits in its inboxes here too, and
//! goes once the rooms show that the holder has dealt with it. What is left when this daemon gets
//! the account is its own to do.

use crate::{
    Result,
    apply::{presence, tx::Tx},
    model::*,
};

/// The holder has posted `mark` as this actor. An answer that lists its messages covers those
/// alone.
pub fn holder_posted(tx: &mut Tx<'_>, actor: &ActorKey, mark: &Mark) -> Result<()> {
    for event in mark.answers.iter().flatten() {
        // The holder knows its own tasks, so it may have routed the message to another actor.
        let mut rows = tx.db.rows_saying(event)?;
        rows.retain(|row| {
            row.state == InboxState::Waiting && presence::is_occupied(tx, &row.actor.agent)
        });
        if rows.iter().any(|row| row.actor.agent == actor.agent) {
            rows.retain(|row| row.actor.agent == actor.agent);
        }
        for row in rows {
            tx.remove(&row)?;
        }
    }
    let lists_messages = mark.answers.as_ref().is_some_and(|listed| !listed.is_empty());
    let shows_work =
        matches!(mark.kind, Kind::Answer | Kind::Message | Kind::Handoff | Kind::Result);
    if shows_work && !lists_messages {
        tx.withdraw(actor, |row| row.state == InboxState::Waiting && row.item.said().is_some())?;
    }
    Ok(())
}

/// Drops the messages that have waited for `max_backlog_age`.
pub fn forget_old(tx: &mut Tx<'_>) -> Result<()> {
    let oldest = tx.now - tx.config.limits.max_backlog_age;
    for Actor { key, state } in tx.db.busy_actors()? {
        if presence::is_occupied(tx, &key.agent) && state.turn.is_none() {
            tx.withdraw(&key, |row| row.item.said().is_some_and(|said| said.at < oldest))?;
        }
    }
    Ok(())
}
