//! A session's coming and going, and the one turn that it has read.

use std::time::Duration;

use serde_json::{Value, json};
use taskloom_context_mcp::SpawnId;

use crate::{
    Result,
    apply::{
        capacity::claims,
        receipts,
        turns::{
            begin::{self, NewSession},
            effects,
            end::{self, Report},
            progress,
        },
        tx::{Cause, Stale, Tx},
    },
    decide::turn::Ending,
    model::*,
    render::{effect, terminal},
};

/// How long a start keeps a seat, and its turn, for a session that tries twice a second.
pub const TIME_TO_RETURN: Duration = Duration::from_secs(3);

pub fn opened(tx: &mut Tx<'_>, agent: &str, session: SpawnId) -> Result<()> {
    if !tx.config.is_terminal(agent) {
        return Err(terminal::not_a_terminal(agent));
    }
    let seat = match tx.db.seat(agent)? {
        Some(own) if own.session == session => Seat { presence: Presence::Here, ..own },
        Some(other) if other.presence != Presence::Gone => return Err(terminal::occupied(agent)),
        _ => Seat { session, presence: Presence::Here, turn: None, own_thread: None },
    };
    derive_actors(tx, agent)?;
    tx.db.put_seat(agent, seat)
}

/// What their work and their claims wait for depends on the seat.
fn derive_actors(tx: &mut Tx<'_>, agent: &str) -> Result<()> {
    for actor in tx.db.busy_actors()?.into_iter().filter(|actor| actor.key.agent == agent) {
        tx.derive_again(Stale::Actor(actor.key));
    }
    Ok(())
}

pub fn left(tx: &mut Tx<'_>, agent: &str, session: SpawnId) -> Result<()> {
    match tx.db.seat_of(agent, session)? {
        Some(seat) => vacate(tx, agent, seat),
        None => Ok(()),
    }
}

/// Every session has lost its connection. Returns the attempts that go on all the same.
pub fn started(tx: &mut Tx<'_>) -> Result<Vec<RunId>> {
    let mut runs = Vec::new();
    for (agent, seat) in tx.db.seats()? {
        if seat.presence != Presence::Gone {
            runs.extend(seat.turn.as_ref().map(|turn| turn.run.clone()));
            tx.db.put_seat(&agent, Seat { presence: Presence::Expected, ..seat })?;
            tx.set_timer(Due::Session(agent), tx.now + TIME_TO_RETURN, None)?;
        }
    }
    Ok(runs)
}

pub fn give_up_on(tx: &mut Tx<'_>, agent: &str) -> Result<()> {
    match tx.db.seat(agent)? {
        Some(seat) if seat.presence == Presence::Expected => vacate(tx, agent, seat),
        _ => Ok(()),
    }
}

/// An agent that has become another kind, or has left the config, loses its session.
pub fn configured(tx: &mut Tx<'_>) -> Result<()> {
    for (agent, seat) in tx.db.seats()? {
        if seat.presence != Presence::Gone && !tx.config.is_terminal(&agent) {
            vacate(tx, &agent, seat)?;
        }
    }
    Ok(())
}

/// The seat still names its turn, so that the same session, if it is back, does not take its calls
/// for that turn into its own thread.
fn vacate(tx: &mut Tx<'_>, agent: &str, seat: Seat) -> Result<()> {
    interrupt(tx, &seat)?;
    if let Some(thread) = &seat.own_thread {
        claims::release_held(tx, &ActorKey::new(thread, agent))?;
    }
    derive_actors(tx, agent)?;
    tx.db.put_seat(agent, Seat { presence: Presence::Gone, ..seat })
}

fn interrupt(tx: &mut Tx<'_>, seat: &Seat) -> Result<()> {
    let Some(turn) = &seat.turn else { return Ok(()) };
    let Some(mut actor) = tx.running(&turn.actor, &turn.run)? else { return Ok(()) };
    let time = time_in_turn(tx, &actor);
    progress::end(tx, &mut actor, terminal::INTERRUPTED, &Spent { time, ..Spent::default() })?;
    tx.put(&actor)?;
    for claim in claims::release_held(tx, &turn.actor)? {
        effects::note(tx, &turn.actor, effect::claim_lost(&claim))?;
    }
    end::attempt(tx, &turn.actor, &turn.run, Ending::Interrupted.into())
}

fn time_in_turn(tx: &Tx<'_>, actor: &Actor) -> Duration {
    actor.state.turn.as_ref().map(|turn| tx.now.since(turn.began)).unwrap_or_default()
}

fn receipt_key(agent: &str, turn: &TurnId) -> receipts::Key {
    receipts::Key { id: format!("read {agent} {turn}"), digest: String::new() }
}

/// The session is about to get `given` for this attempt. False if it must not.
pub fn read(tx: &mut Tx<'_>, turn: ReadTurn, new: NewSession, given: &Value) -> Result<bool> {
    let key = turn.actor.clone();
    let seat = tx.seat(&key.agent, new.process.spawn)?;
    if !begin::session_ready(tx, &key, &turn.run, new)? {
        return Ok(false);
    }
    if tx.actor(&key)?.state.progress.is_some() {
        progress::show_outlook(tx, &key)?;
    }
    receipts::keep(tx, receipt_key(&key.agent, &turn.id), &json!({"thread": key.thread}))?;
    tx.db.put_given(&key.agent, given)?;
    tx.db.put_seat(&key.agent, Seat { turn: Some(turn), ..seat })?;
    Ok(true)
}

/// The session lets go of what a stop or an interruption has ended: its turn, or its own thread.
pub fn move_on(tx: &mut Tx<'_>, agent: &str, session: SpawnId) -> Result<()> {
    let mut seat = tx.seat(agent, session)?;
    if let Some(turn) = &seat.turn
        && !tx.db.still_runs(turn)?
    {
        seat.turn = None;
    }
    if tx.db.has_stopped_thread(&seat)? {
        seat.own_thread = None;
    }
    tx.db.put_seat(agent, seat)
}

/// The tool `end_turn`. False if that turn had ended before.
pub fn end_turn(
    tx: &mut Tx<'_>,
    (agent, session): (&str, SpawnId),
    id: &TurnId,
    text: String,
) -> Result<bool> {
    let mut seat = tx.seat(agent, session)?;
    let Some(turn) = seat.turn.take_if(|turn| turn.id == *id) else {
        return if has_ended(tx, agent, id)? { Ok(false) } else { Err(terminal::not_your_turn()) };
    };
    let actor = tx.running(&turn.actor, &turn.run)?.ok_or_else(terminal::turn_is_over)?;
    let report = Report { text, time: time_in_turn(tx, &actor), ..Ending::Finished.into() };
    tx.because(Cause::actor(&actor.key), |tx| end::attempt(tx, &actor.key, &turn.run, report))?;
    tx.db.put_given(agent, &Value::Null)?;
    tx.db.put_seat(agent, seat)?;
    Ok(true)
}

fn has_ended(tx: &Tx<'_>, agent: &str, id: &TurnId) -> Result<bool> {
    let Some(read) = receipts::replay(tx, &receipt_key(agent, id))? else { return Ok(false) };
    let thread = read["thread"].as_str().unwrap_or_default().into();
    Ok(tx.actor(&ActorKey::new(&thread, agent))?.state.turn.is_none_or(|turn| turn.id != *id))
}
