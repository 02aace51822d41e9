//! `!retry`: a thread's paused, blocked and failed work runs again.

use crate::{
    Result,
    apply::{routing::placement::Placement, turns::blocking, tx::Tx},
    decide::landing::Move,
    model::*,
    render::command,
};

/// It replies only if there is nothing to run.
pub fn run(tx: &mut Tx<'_>, at: &Placement<'_>, key: &ThreadKey) -> Result<Option<Draft>> {
    let thread = tx.thread(key)?;
    let mut has_work = thread.paused;
    if thread.paused {
        tx.put(&Thread { paused: false, turns: Vec::new(), ..thread })?;
    }
    if let Some(landing) = tx.landing_in(key)?.filter(|landing| landing.blocker.is_some()) {
        has_work = true;
        tx.move_landing(&landing.id, Move::Resumes)?;
    }
    for Actor { key, state } in tx.db.actors_in(key)? {
        if tx.config.may_use(&at.event.sender, &key.agent) {
            has_work |= state.blocked.is_some() || !state.failed.is_empty();
            run_again(tx, &key)?;
        }
    }
    Ok(if has_work { None } else { Some(command::nothing_to_retry()) })
}

/// A failed turn that had effects is resumed, so that they don't happen again.
fn run_again(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    blocking::unblock(tx, key)?;
    let (items, turn) = tx.change_actor(key, ActorState::take_failure)?;
    if let Some(turn) = turn {
        let resumed = Turn {
            run: None,
            spawn: None,
            crashes: 0,
            began: tx.now,
            moves: 0,
            without_model: None,
            ..turn
        };
        tx.change_actor(key, |actor| actor.turn = Some(resumed))?;
    }
    for item in items {
        tx.deliver(key, item)?;
    }
    Ok(())
}
