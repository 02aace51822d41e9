//! Moves a turn that has lost its model to another program. It is then resumed like any other.

use std::time::Duration;

use crate::{
    Result,
    apply::tx::Tx,
    config::Agent,
    decide::fallback::{has_untried_program, moves_at, next_program},
    model::*,
    render::{journal, notice},
};

/// The pause behind a blocker, cut short if another program's time comes before its end.
pub fn pause(tx: &Tx<'_>, agent: &Agent, turn: &Turn, usual: Duration) -> Duration {
    match moves_at(agent, turn) {
        Some(at) if has_untried_program(agent, turn) => usual.min(at.since(tx.now)),
        _ => usual,
    }
}

/// Sets the program of the attempt that is about to begin. The thread hears of each move to one
/// that the turn has not tried.
pub fn choose_program(tx: &mut Tx<'_>, key: &ActorKey, agent: &Agent) -> Result<()> {
    let mut actor = tx.actor(key)?;
    let state = &mut actor.state;
    if state.program > agent.fallbacks.len() {
        state.replace_program(0);
        return tx.put(&actor);
    }
    let Some(turn) = &mut state.turn else { return Ok(()) };
    if moves_at(agent, turn).is_none_or(|at| at > tx.now) {
        return Ok(());
    }
    let next = next_program(agent, state.program);
    let (from, to) = (agent.in_program(state.program), agent.in_program(next));
    let fact = journal::fell_back(&key.agent, &turn.id, &to.program_name());
    let notice = notice::fell_back(&key.agent, &from, &to, state.mode.as_deref());
    let is_untried = has_untried_program(agent, turn);
    turn.moves += 1;
    turn.without_model = None;
    state.replace_program(next);

    tx.journal(Some(&tx.thread(&key.thread)?.room), fact)?;
    tx.log(key, LogKind::Notice, &notice.text)?;
    if is_untried {
        state.blocked = None;
        tx.say_as(key, notice)?;
    }
    tx.put(&actor)
}
