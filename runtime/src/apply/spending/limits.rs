//! Whether a request or the day has reached its limit in money, and what that does to turns.

use crate::{
    Error, Result,
    apply::{
        turns::blocking,
        tx::{Nudge, Stale, Tx},
    },
    decide::spending::{has_reached, is_used_up},
    model::*,
    render::spending,
};

/// Whether the request of this thread has spent all that it may.
pub fn holds_request(tx: &Tx<'_>, thread: &ThreadKey) -> Result<bool> {
    let limits = &tx.config.limits;
    if limits.max_cost_per_request.is_none() {
        return Ok(false);
    }
    Ok(is_used_up(limits, &tx.request_of(thread)?.spending))
}

/// Whether either limit is in the way of this actor's turn.
pub fn hold(tx: &Tx<'_>, key: &ActorKey) -> Result<bool> {
    Ok(holds_request(tx, &key.thread)? || of_the_day(tx)?.is_some())
}

/// Whether an attempt may begin today. If not, the actor waits until midnight, or a reload.
pub fn admit_today(tx: &mut Tx<'_>, key: &ActorKey) -> Result<bool> {
    let Some(blocker) = of_the_day(tx)? else { return Ok(true) };
    let until_midnight = tx.now.next_midnight().since(tx.now);
    blocking::block(tx, key, Some(blocker), until_midnight)?;
    Ok(false)
}

pub fn after_a_cost(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    if holds_request(tx, &key.thread)? {
        tx.derive_again(Stale::Request(tx.thread(&key.thread)?.request));
    }
    enforce_day(tx)
}

/// A reload may have raised or lowered either limit.
pub fn configured(tx: &mut Tx<'_>) -> Result<()> {
    for card in tx.db.open_cards()? {
        if card.subject == Subject::Budget {
            tx.derive_again(Stale::Request(card.actor.thread));
        }
    }
    enforce_day(tx)
}

/// Each turn is kept. One that ends by itself before its process hears of this stands.
pub fn interrupt(tx: &mut Tx<'_>, actors: &[Actor]) {
    for actor in actors {
        if let Some(run) = actor.state.run() {
            tx.nudge(Nudge::Interrupt(actor.key.clone(), run.clone()));
        }
    }
}

fn enforce_day(tx: &mut Tx<'_>) -> Result<()> {
    if of_the_day(tx)?.is_some() {
        interrupt(tx, &tx.db.busy_actors()?);
    }
    Ok(())
}

/// The blocker, if the day's money is spent.
fn of_the_day(tx: &Tx<'_>) -> Result<Option<Error>> {
    let Some(limit) = tx.config.limits.max_cost_per_day else { return Ok(None) };
    let spent = tx.db.cost_on(&tx.now.day())?;
    Ok(has_reached(Some(spent), Some(limit)).then(|| spending::day_used_up(spent, limit)))
}
