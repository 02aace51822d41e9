//! Remembers what a turn has done through its tools, for the prompt that resumes it.

use crate::{Result, apply::tx::Tx, model::ActorKey};

const MAX_EFFECTS: usize = 200;

pub fn note(tx: &mut Tx<'_>, key: &ActorKey, effect: String) -> Result<()> {
    tx.change_actor(key, |actor| {
        if let Some(turn) = &mut actor.turn
            && turn.effects.len() < MAX_EFFECTS
        {
            turn.effects.push(effect);
        }
    })
}
