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
        let asked_at = self.asked_at(actor, &item)?;
        self.put(&InboxRow { id: self.new_id(), actor: actor.clone(), state, item, asked_at })?;
        self.change_actor(actor, |actor| actor.received += 1)
    }

    fn asked_at(&self, actor: &ActorKey, item: &InboxItem) -> Result<i64> {
        Ok(match item {
            InboxItem::Message(_) | InboxItem::Slash(_) => self.order(),
            InboxItem::Task(id) | InboxItem::Result(id) => {
                self.db.find::<Task>(id)?.map_or(0, |task| task.asked_at)
            }
            InboxItem::Landing(id) => self.db.get::<Landing>(id)?.asked_at,
            InboxItem::Handoff { from, .. } => {
                self.actor(&ActorKey::new(&actor.thread, from))?.state.asked_at
            }
            _ => self.actor(actor)?.state.asked_at,
        })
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
