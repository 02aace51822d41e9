//! Edits and redactions. They change a message that still waits, and an edit that adds a mention
//! wakes that agent.

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Event, EventId, Message};

use crate::{
    Result,
    apply::{
        identities,
        routing::{arrival::Arrival, message, placement::Placement},
        turns::abandon,
        tx::Tx,
    },
    model::*,
};

pub fn edited(
    tx: &mut Tx<'_>,
    edit: &Event,
    target: &EventId,
    new: &Message,
    arrival: Arrival<'_>,
) -> Result<()> {
    let Some(mut original) = senders_own(tx, edit, target)? else { return Ok(()) };
    if !counts(tx, edit, new)? {
        return Ok(());
    }
    for mut row in tx.db.rows_saying(target)? {
        if still_waits(tx, &row)?
            && let InboxItem::Message(said) = &mut row.item
        {
            said.text = new.text.clone();
            tx.put(&row)?;
        }
    }

    let mut as_original = edit.clone();
    as_original.id = target.clone();
    let at = Placement::of(tx, &as_original, new, &original, arrival)?;
    let mut added = at.recipients(tx)?;
    added.retain(|recipient| {
        at.addressed.agents.iter().any(|(agent, _)| agent == recipient.agent())
    });
    added.retain(|recipient| original.woke.iter().all(|agent| agent != recipient.agent()));
    if added.is_empty() || at.command(tx).is_some() {
        return Ok(());
    }
    original.woke.extend(added.iter().map(|recipient| recipient.agent().to_owned()));
    tx.put(&original)?;
    message::deliver(tx, &at, &added, None)
}

/// Servers pass on redactions that they have not carried out, so only the sender's own, or a
/// user's, counts.
pub fn redacted(tx: &mut Tx<'_>, redaction: &Event, target: &EventId) -> Result<()> {
    if senders_own(tx, redaction, target)?.is_none() && !tx.config.is_user(&redaction.sender) {
        return Ok(());
    }
    for row in tx.db.rows_saying(target)? {
        if !still_waits(tx, &row)? {
            continue;
        }
        tx.remove(&row)?;
        if row.state == InboxState::Carried {
            abandon::turn_if_empty(tx, &row.actor)?;
        }
    }
    Ok(())
}

/// `target`, if the sender of `event` has sent it, and in the same room.
fn senders_own(tx: &Tx<'_>, event: &Event, target: &EventId) -> Result<Option<Seen>> {
    let seen = tx.db.find::<Seen>(target)?;
    Ok(seen.filter(|seen| seen.sender == event.sender && seen.room == event.room))
}

/// Whether an edit would count as a message.
fn counts(tx: &mut Tx<'_>, edit: &Event, new: &Message) -> Result<bool> {
    Ok(tx.config.is_user(&edit.sender)
        && identities::lack(tx, edit)?.is_none()
        && !new.notice
        && new.mark.is_none()
        && new.text.len() <= MAX_TEXT_BYTES)
}

fn still_waits(tx: &Tx<'_>, row: &InboxRow) -> Result<bool> {
    Ok(row.state == InboxState::Waiting || tx.actor(&row.actor)?.state.is_held_at_start())
}
