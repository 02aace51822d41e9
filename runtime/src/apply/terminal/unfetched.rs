//! Work that waits for a terminal session to fetch it.

use std::time::Duration;

use crate::{
    Result,
    apply::{
        turns::{abandon, progress},
        tx::Tx,
    },
    model::*,
    render::terminal,
};

/// A session that takes its work within this time has nothing posted about its wait.
const PATIENCE: Duration = Duration::from_secs(2);

/// Keeps a timer for an actor of a terminal agent, for as long as it has a turn to start.
pub fn watch(tx: &mut Tx<'_>, actor: &Actor) -> Result<()> {
    let due = Due::Unfetched(actor.key.clone());
    if actor.state.ready.is_none() {
        return tx.clear_timer(&due);
    }
    if tx.db.find::<Timer>(&due)?.is_some() {
        return Ok(());
    }
    let room = tx.thread(&actor.key.thread)?.room;
    tx.set_timer(due, tx.now + PATIENCE, Some(&room))
}

/// Says why the work waits and, with no session, drops what has waited for `max_backlog_age`.
pub fn look(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let state = tx.actor(key)?.state;
    let Some((ready, owner)) = state.ready.zip(tx.config.owner_of(&key.agent)) else {
        return Ok(());
    };
    if !tx.db.is_away(tx.config, &key.agent)? {
        if ready.rank != Rank::Result {
            progress::show_waiting(tx, key, terminal::WAITING)?;
        }
        return Ok(());
    }
    let limit = tx.config.limits.max_backlog_age;
    if !state.told_away {
        tx.change_actor(key, |actor| actor.told_away = true)?;
        tx.say_as(key, terminal::away(&key.agent, &owner, limit))?;
    }

    // A task ends by a timer of its own.
    let expiry = |row: &InboxRow| match &row.item {
        InboxItem::Task(_) => None,
        item => Some(item.said().map_or(ready.since, |said| said.at) + limit),
    };
    let now = tx.now;
    if !tx.withdraw(key, |row| expiry(row).is_some_and(|at| at <= now))?.is_empty() {
        tx.say_as(key, terminal::never_came(&key.agent, limit))?;
        abandon::turn_if_empty(tx, key)?;
    }
    let Some(next) = tx.db.inbox(key)?.iter().filter_map(expiry).min() else { return Ok(()) };
    let room = tx.thread(&key.thread)?.room;
    tx.set_timer(Due::Unfetched(key.clone()), next, Some(&room))
}
