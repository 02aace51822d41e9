//! Reads what an actor waits for, and whether it could start a turn.

use crate::{
    Result,
    apply::{spending::limits, tx::Tx},
    decide::ready::{self, Awaited},
    model::{Actor, Step},
};

pub fn by(tx: &Tx<'_>, actor: &Actor) -> Result<Awaited> {
    let key = &actor.key;
    let landing = tx.landing_of(key)?.is_some();
    let mut awaited = Awaited {
        tasks: landing || tx.db.awaits_tasks(key)?,
        landing,
        other: actor.state.handoff.is_some(),
        money: limits::holds_request(tx, &key.thread)?,
        ..Awaited::default()
    };
    for items in tx.db.inbox_counts(key)? {
        awaited.add_items(&items);
    }
    for card in tx.db.open_cards_in(&key.thread)?.iter().filter(|card| card.actor == *key) {
        awaited.add_card(card);
    }
    for claim in tx.db.claims_of(key)? {
        awaited.add_claim(claim);
    }
    Ok(awaited)
}

pub fn could_start(tx: &Tx<'_>, actor: &Actor) -> Result<bool> {
    let thread = tx.thread(&actor.key.thread)?;
    // A turn would change the files that are being read.
    if tx.landing_in(&thread.key)?.is_some_and(|landing| landing.step == Step::Freezing) {
        return Ok(false);
    }
    if limits::holds_request(tx, &thread.key)? {
        return Ok(false);
    }
    let room = tx.room(&thread.room)?;
    Ok(ready::could_start(tx.config, actor, &thread, &room))
}
