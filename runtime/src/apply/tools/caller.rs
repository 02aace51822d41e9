//! Who may call a tool that acts.

use taskloom_context_mcp::SpawnId;

use crate::{
    Error, Result,
    apply::tx::Tx,
    model::{Actor, ActorKey},
};

/// The process that makes a call.
#[derive(Clone, Debug)]
pub struct ToolCaller {
    pub actor: ActorKey,
    pub spawn: SpawnId,
}

impl ToolCaller {
    /// The actor, if its turn is running in that very process.
    pub(super) fn in_its_turn(&self, tx: &Tx<'_>) -> Result<Actor> {
        let actor = tx.actor(&self.actor)?;
        if actor.state.turn.as_ref().is_none_or(|turn| turn.spawn != Some(self.spawn)) {
            return Err(Error::stopped());
        }
        Ok(actor)
    }
}
