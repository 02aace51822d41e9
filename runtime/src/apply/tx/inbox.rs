//! Puts items into an actor's inbox, and takes them out.

use super::Tx;
use crate::{Result, model::*};

impl Tx<'_> {
    /// The item waits for the actor's next turn.
    pub fn deliver(&mut self, actor: &ActorKey, item: InboxItem) -> Result<()> {
        self.deliver_as(actor, item, InboxState::Waiting)
    }

    pub fn deliver_as(
        &mut self,
        actor: &ActorKey,
        item: InboxItem,
        state: InboxState,
    ) -> Result<()> {
        self.put(&InboxRow { id: self.new_id(), actor: actor.clone(), state, item })?;
        self.change_actor(actor, |actor| actor.received += 1)
    }

    /// Returns the rows that it took out.
    pub fn withdraw(
        &mut self,
        actor: &ActorKey,
        is_unwanted: impl Fn(&InboxRow) -> bool,
    ) -> Result<Vec<InboxRow>> {
        let mut rows = self.db.inbox(actor)?;
        rows.retain(is_unwanted);
        for row in &rows {
            self.remove(row)?;
        }
        Ok(rows)
    }
}
