//! Routes each event once, and in its room's order, even where one can't be decrypted yet.
//!
//! Such an event from a user holds up its room for a short while, since it may be a stop. After
//! that the room goes on, and the event keeps its place in the order, so that a later stop still
//! covers it.

use std::time::Duration;

use taskloom_transports::{Content, Event, EventId, RoomId};

use crate::{
    Result,
    apply::{
        approvals::cards,
        receipts,
        routing::{arrival::Arrival, echo, event},
        tx::{Nudge, Tx},
    },
    model::*,
    render::{journal, notice},
};

const HOLD: Duration = Duration::from_secs(30);

/// Takes an event that `agent`'s account has seen, or has just decrypted.
pub fn take(tx: &mut Tx<'_>, agent: &str, incoming: Incoming, missed: bool) -> Result<()> {
    let event = &incoming.event;
    if tx.db.find::<Seen>(&event.id)?.is_some() {
        return Ok(());
    }
    if let Some(deferred) = tx.db.find::<Deferred>(&event.id)? {
        if is_undecryptable(&deferred.incoming.event) && !is_undecryptable(event) {
            return decrypted(tx, Deferred { incoming, agent: agent.to_owned(), ..deferred });
        }
        return Ok(());
    }
    // It may have been routed, and forgotten since.
    if missed && Time::from(event.at) < tx.forgotten_before()? {
        echo::note_sent(tx, event)?;
        return Ok(());
    }
    let arrival = Arrival { agent, order: tx.next_order()?, missed };
    let room_is_held = tx.db.first_held(&event.room)?.is_some();
    if !room_is_held && !is_undecryptable(event) {
        return event::route(tx, incoming, arrival);
    }
    defer(tx, incoming, arrival, room_is_held)
}

/// Routes a room's held events, up to one that may still get its key in time.
pub fn drain(tx: &mut Tx<'_>, room: &RoomId) -> Result<()> {
    while let Some(first) = tx.db.first_held(room)? {
        let hold_ends = first.since + HOLD;
        if !is_undecryptable(&first.incoming.event) {
            route(tx, first)?;
        } else if (first.since..hold_ends).contains(&tx.now) {
            return tx.set_timer(Due::Backlog(room.clone()), hold_ends, None);
        } else {
            report_undecryptable(tx, &first)?;
            tx.put(&Deferred { holds: false, ..first })?;
        }
    }
    tx.nudge(Nudge::Released);
    tx.clear_timer(&Due::Backlog(room.clone()))
}

/// Gives up on an event that turned out to be nothing that routing reads.
pub fn forget(tx: &mut Tx<'_>, id: &EventId) -> Result<()> {
    let Some(deferred) = tx.db.find::<Deferred>(id)? else { return Ok(()) };
    tx.remove(&deferred)?;
    drain(tx, &deferred.incoming.event.room)
}

fn is_undecryptable(event: &Event) -> bool {
    matches!(event.content, Content::Undecryptable { .. })
}

fn defer(
    tx: &mut Tx<'_>,
    incoming: Incoming,
    arrival: Arrival<'_>,
    room_is_held: bool,
) -> Result<()> {
    let event = &incoming.event;
    // The outbox does not wait for a room that is held up.
    echo::note_sent(tx, event)?;
    let holds = if !is_undecryptable(event) || tx.config.is_user(&event.sender) {
        true
    } else {
        let Some(sender) = tx.config.name_of(&event.sender) else { return Ok(()) };
        if let Some(post) = tx.db.post_of(&event.id)? {
            // A card counts as shown from here on, even to an account that can't read it yet.
            cards::shown(tx, &post.id, arrival.order)?;
            false
        } else {
            // After a restore, it may show that stored work is done, and its key is on its way
            // from key backup.
            arrival.missed && tx.config.agents.contains_key(sender)
        }
    };
    if holds && !room_is_held {
        tx.set_timer(Due::Backlog(event.room.clone()), tx.now + HOLD, None)?;
    }
    let agent = arrival.agent.to_owned();
    tx.put(&Deferred { incoming, agent, order: arrival.order, holds, since: tx.now })
}

/// If its room has gone on without it, it is routed at once.
fn decrypted(tx: &mut Tx<'_>, deferred: Deferred) -> Result<()> {
    if !deferred.holds {
        return route(tx, deferred);
    }
    echo::note_sent(tx, &deferred.incoming.event)?;
    tx.put(&deferred)?;
    drain(tx, &deferred.incoming.event.room)
}

fn route(tx: &mut Tx<'_>, deferred: Deferred) -> Result<()> {
    tx.remove(&deferred)?;
    let arrival = Arrival { agent: &deferred.agent, order: deferred.order, missed: true };
    event::route(tx, deferred.incoming, arrival)
}

fn report_undecryptable(tx: &mut Tx<'_>, deferred: &Deferred) -> Result<()> {
    let event = &deferred.incoming.event;
    tx.journal(Some(&event.room), journal::undecryptable(event))?;
    if !tx.config.is_user(&event.sender) {
        return Ok(());
    }
    // A device that lacks one key lacks many, and one notice says it all.
    let id = format!("undecryptable {} {}", event.room, event.sender);
    if !receipts::is_first_in(tx, id, HOLD)? {
        return Ok(());
    }

    let Content::Undecryptable { thread } = &event.content else { return Ok(()) };
    // It may be an edit, which can't be a thread's root, so the notice replies in no new thread.
    let draft = notice::undecryptable().mentioning([event.sender.clone()]);
    tx.post(&deferred.agent, &event.room, Place::Room(thread.clone()), draft, None)?;
    Ok(())
}
