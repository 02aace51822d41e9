//! When a turn that has lost its model moves to another of its agent's programs.

use crate::{
    Code,
    config::Agent,
    model::{Time, Turn},
};

/// Whether this blocker moves a turn on from `program`. A fallback that is not installed must not
/// hold a turn that the other programs could finish.
pub fn moves_on(code: Code, program: usize) -> bool {
    match code {
        Code::AgentRateLimited | Code::AgentAuthRequired => true,
        Code::AgentNotFound => program > 0,
        _ => false,
    }
}

/// When the turn moves on, if its model stays out of reach.
pub fn moves_at(agent: &Agent, turn: &Turn) -> Option<Time> {
    if agent.fallbacks.is_empty() {
        return None;
    }
    Some(turn.without_model? + agent.wait_for_model())
}

/// After the last comes the first again, whose model may be back.
pub fn next_program(agent: &Agent, current: usize) -> usize {
    (current + 1) % (agent.fallbacks.len() + 1)
}

/// Whether the turn has not been in every program yet.
pub fn has_untried_program(agent: &Agent, turn: &Turn) -> bool {
    turn.moves < agent.fallbacks.len()
}

/// Whether it has been blocked in all of them, and only looks for one that is back.
pub fn goes_round(agent: &Agent, turn: &Turn) -> bool {
    turn.moves > agent.fallbacks.len()
}
