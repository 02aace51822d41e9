//! Time in which the machine slept counts toward no deadline.

use crate::{Result, apply::tx::Tx, decide::task::Move, model::*};

/// The sleep began at `since`, and has just ended.
pub fn slept(tx: &mut Tx<'_>, since: Time) -> Result<()> {
    let length = tx.now.since(since);
    for task in tx.db.open_tasks()? {
        tx.move_task(&task, Move::Slept(since))?;
    }
    for card in tx.db.open_cards()? {
        if let Some(timer) = tx.db.find::<Timer>(&Due::Card(card.id))?
            && timer.at > since
        {
            tx.set_timer(timer.due, timer.at + length, timer.room.as_ref())?;
        }
    }
    for resource in tx.config.resources.keys() {
        for mut claim in tx.db.claims_on(resource)? {
            claim.until = claim.until.map(|until| until + length);
            claim.heard_until = claim.heard_until.map(|until| until + length);
            tx.put(&claim)?;
        }
    }
    Ok(())
}
