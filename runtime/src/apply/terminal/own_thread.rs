//! The thread in which a session's tools act outside a turn.

use taskloom_context_mcp::SpawnId;
use taskloom_transports::RoomId;

use crate::{
    Result,
    apply::{budgets, tx::Tx},
    model::*,
    render::terminal,
};

/// Gives the session a new thread in `room`, which nobody sees yet.
pub fn open(tx: &mut Tx<'_>, agent: &str, session: SpawnId, room: RoomId) -> Result<()> {
    let seat = tx.seat(agent, session)?;
    if let Some(earlier) = &seat.own_thread
        && tx.db.find::<Thread>(earlier)?.is_some_and(|thread| thread.room == room)
    {
        return Ok(());
    }
    let mut thread = Thread::new(tx.new_id(), room, ThreadKind::InRoom, tx.now);
    thread.requester = tx.config.owner_of(agent);
    thread.speaker = thread.requester.clone();
    tx.put(&thread)?;
    tx.db.put_seat(agent, Seat { own_thread: Some(thread.key), ..seat })
}

/// Whether this is the session's own thread, and the actor has no turn there.
pub fn is_outside_a_turn(tx: &Tx<'_>, actor: &Actor, session: SpawnId) -> Result<bool> {
    let ActorKey { thread, agent } = &actor.key;
    if actor.state.run().is_some() || !tx.config.is_terminal(agent) {
        return Ok(false);
    }
    Ok(tx.db.seat_of(agent, session)?.is_some_and(|it| it.own_thread.as_ref() == Some(thread)))
}

/// A session asks for one thing after another all day. With nothing left open, what it asks for
/// next may have the full number of tasks again.
pub fn renew_tasks_if_idle(tx: &mut Tx<'_>, actor: &Actor) -> Result<()> {
    if actor.state.busy || !tx.db.open_tasks_of(&actor.key)?.is_empty() {
        return Ok(());
    }
    budgets::renew_tasks(tx, &tx.thread(&actor.key.thread)?)
}

/// Posts the root of a session's own thread, which is about to be needed. Other threads have one.
pub fn post_root(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let Some(owner) = tx.config.owner_of(&key.agent) else { return Ok(()) };
    let mut thread = tx.thread(&key.thread)?;
    if thread.kind != ThreadKind::InRoom || thread.root.is_some() || thread.root_post.is_some() {
        return Ok(());
    }
    let place = Place::Root(thread.key.clone());
    thread.root_post =
        Some(tx.post(&key.agent, &thread.room, place, terminal::root(&owner), None)?);
    thread.title = Some(terminal::title(&owner));
    thread.agent = Some(key.agent.clone());
    thread.touched = tx.now;
    tx.put(&thread)
}
