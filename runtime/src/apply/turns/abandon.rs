//! Drops an actor's turn with all that it carries. Whatever its process still reports is stale.

use crate::{
    Result,
    apply::{
        approvals::cards,
        capacity::claims,
        turns::progress,
        tx::{Nudge, Tx},
    },
    model::*,
    render::progress::STOPPED,
};

pub fn turn(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let mut actor = tx.actor(key)?;
    let turn = actor.state.turn.take();
    actor.state.sequels = 0;
    actor.state.unanswered.clear();
    let time = turn.as_ref().map(|turn| tx.now.since(turn.began)).unwrap_or_default();
    let cost = turn.as_ref().and(actor.state.meter.cost.clone());
    progress::end(tx, &mut actor, STOPPED, &Spent { time, cost, tokens: None })?;
    tx.put(&actor)?;

    let Some(turn) = turn else { return Ok(()) };
    tx.withdraw(key, |row| row.state == InboxState::Carried)?;
    cards::withdraw(tx, key, Subject::dies_with_turn)?;
    claims::release_held(tx, key)?;
    if let Some(run) = turn.run {
        tx.nudge(Nudge::Cancel(key.clone(), run));
    }
    Ok(())
}

/// For a turn that has lost some of what it carried.
pub fn turn_if_empty(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    if tx.db.inbox(key)?.iter().any(|row| row.state == InboxState::Carried) {
        return Ok(());
    }
    turn(tx, key)
}

/// Drops what would have followed the turn: its handoff, and what `!retry` would run.
pub fn plans(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    tx.change_actor(key, |actor| {
        actor.handoff = None;
        actor.take_failure();
    })
}
