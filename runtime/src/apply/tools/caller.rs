//! Who may call a tool that acts.

use taskloom_context_mcp::SpawnId;

use crate::{
    Error, Result,
    apply::{terminal::own_thread, tx::Tx},
    model::{Actor, ActorKey},
    render::terminal,
};

/// The process that makes a call.
#[derive(Clone, Debug)]
pub struct ToolCaller {
    pub actor: ActorKey,
    pub spawn: SpawnId,
}

impl ToolCaller {
    /// The actor, if its turn is running in that very process, or if this is a terminal session in
    /// its own thread.
    pub(super) fn in_its_turn(&self, tx: &Tx<'_>) -> Result<Actor> {
        let actor = tx.actor(&self.actor)?;
        if actor.state.turn.as_ref().is_some_and(|turn| turn.spawn == Some(self.spawn)) {
            return Ok(actor);
        }
        if !own_thread::is_outside_a_turn(tx, &actor, self.spawn)? {
            return Err(Error::stopped());
        }
        if tx.thread(&self.actor.thread)?.stopped {
            return Err(terminal::own_thread_stopped());
        }
        Ok(actor)
    }
}
