//! Gives a branch to one landing at a time.

use crate::{
    Result,
    apply::tx::Tx,
    decide::landing::{InQueue, Move, next_in_queue},
    model::*,
};

pub fn serve(tx: &mut Tx<'_>, queue: &str) -> Result<()> {
    let landings = tx.db.landings_for(queue)?;
    let mut all = Vec::new();
    for landing in landings.iter().filter(|landing| landing.queued.is_some()) {
        let is_held = match landing.step {
            Step::Gates => tx.judged(landing)?.iter().any(|gate| gate.is_waiting),
            _ => is_held(tx, landing)?,
        };
        all.push(InQueue { landing, is_held });
    }
    if let Some(next) = next_in_queue(&all) {
        tx.move_landing(&next.id, Move::ItsTurn)?;
    }
    Ok(())
}

/// Whether a person has written in its thread since it began, and the turn for that has not ended.
pub fn is_held(tx: &Tx<'_>, landing: &Landing) -> Result<bool> {
    for Actor { key, state } in tx.db.actors_in(&landing.author.thread)? {
        let is_later = |row: &InboxRow| {
            let is_unheard = row.state == InboxState::Waiting || row.asked_at > landing.heard;
            is_unheard && row.item.said().is_some()
        };
        if !state.unanswered.is_empty() || tx.db.inbox(&key)?.iter().any(is_later) {
            return Ok(true);
        }
    }
    Ok(false)
}
