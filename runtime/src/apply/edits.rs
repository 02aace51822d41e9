//! Edits and redactions. They change a message that still waits, and an edit that adds a mention
//! wakes that agent.

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Event, EventId, Message};

use super::{Cx, backlog::Arrival};
use crate::{Result, decide::command, model::*};

impl Cx<'_> {
    fn still_waits(&self, item: &InboxRow) -> Result<bool> {
        Ok(item.state == InboxState::Waiting || self.actor(&item.actor)?.state.is_held_at_start())
    }

    pub(super) fn edited(
        &mut self,
        edit: &Event,
        target: &EventId,
        message: &Message,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        let original = self
            .db
            .find::<Seen>(target)?
            .filter(|it| it.sender == edit.sender && it.room == edit.room);
        let counts = self.config.is_user(&edit.sender) && !message.notice && message.mark.is_none();
        let Some(mut original) = original.filter(|_| counts) else { return Ok(()) };
        if self.unprotected(&self.room(&edit.room)?, edit).is_some()
            || message.text.len() > MAX_TEXT_BYTES
        {
            return Ok(());
        }
        for mut item in self.db.items_saying(target)? {
            if let (true, InboxItem::Message(said)) = (self.still_waits(&item)?, &mut item.item) {
                said.text = message.text.clone();
                self.db.put(&item)?;
            }
        }
        let mut as_original = edit.clone();
        as_original.id = target.clone();
        let scene = self.scene(&as_original, message, &original, arrival)?;
        let mut added = self.recipients(&scene)?;
        let is_new = |agent: &str| {
            scene.addressed.agents.iter().any(|it| it.0 == agent)
                && !original.woke.iter().any(|it| it == agent)
        };
        added.retain(|recipient| is_new(recipient.agent()));
        if command::parse(&message.text, &self.names_in(&scene)).is_none() && !added.is_empty() {
            original.woke.extend(added.iter().map(|it| it.agent().to_owned()));
            self.db.put(&original)?;
            self.wake(&scene, &added, None)?;
        }
        Ok(())
    }

    /// Servers pass on redactions that they have not carried out, so only the sender's own, or a
    /// user's, counts.
    pub(super) fn redacted(&mut self, target: &EventId, redaction: &Event) -> Result<()> {
        let own = self
            .db
            .find::<Seen>(target)?
            .is_some_and(|it| it.room == redaction.room && it.sender == redaction.sender);
        if own || self.config.is_user(&redaction.sender) {
            for item in self.db.items_saying(target)? {
                if !self.still_waits(&item)? {
                    continue;
                }
                self.withdraw(&item.actor, |it| it.id == item.id)?;
                if item.state == InboxState::Carried {
                    self.abandon_if_empty(&item.actor)?;
                }
            }
        }
        Ok(())
    }
}
