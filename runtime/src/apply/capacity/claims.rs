//! Grants and ends one claim.

use crate::{
    Result,
    apply::tx::Tx,
    model::*,
    render::journal::{self, ClaimChange},
};

pub fn grant(tx: &mut Tx<'_>, mut claim: Claim) -> Result<()> {
    record(tx, ClaimChange::ClaimGranted, &claim)?;
    let waited = tx.now.since(claim.since);
    tx.count(Measure::CapacityWait, &claim.resource, waited.as_secs_f64());
    claim.state = ClaimState::Granted;
    claim.offered = None;
    claim.granted = Some(tx.now);
    claim.until = Some(tx.now + claim.length());
    tx.put(&claim)
}

/// The turn that an offer waited for is starting, so the claim's time starts too.
pub fn take_up_offer(tx: &mut Tx<'_>, id: &ClaimId) -> Result<()> {
    match tx.db.find::<Claim>(id)? {
        Some(claim) if claim.state == ClaimState::Offered => grant(tx, claim),
        _ => Ok(()),
    }
}

/// Ends a claim, unless it has ended.
pub fn end(tx: &mut Tx<'_>, mut claim: Claim) -> Result<()> {
    if claim.ended.is_some() {
        return Ok(());
    }
    withdraw_items(tx, &claim)?;
    let change = if claim.expired { ClaimChange::ClaimExpired } else { ClaimChange::ClaimReleased };
    record(tx, change, &claim)?;
    claim.state = ClaimState::Ended;
    claim.ended = Some(tx.now);
    tx.put(&claim)
}

pub fn release_all(tx: &mut Tx<'_>, actor: &ActorKey) -> Result<()> {
    for claim in tx.db.claims_of(actor)? {
        end(tx, claim)?;
    }
    Ok(())
}

/// Ends the claims that an actor holds, and returns them. Those that wait keep their places.
pub fn release_held(tx: &mut Tx<'_>, actor: &ActorKey) -> Result<Vec<Claim>> {
    let mut held = tx.db.claims_of(actor)?;
    held.retain(|claim| claim.state == ClaimState::Granted);
    for claim in &held {
        end(tx, claim.clone())?;
    }
    Ok(held)
}

/// Takes back what its actor has not heard of it yet.
pub fn withdraw_items(tx: &mut Tx<'_>, claim: &Claim) -> Result<()> {
    let Some(actor) = &claim.actor else { return Ok(()) };
    let is_about_it = |item: &InboxItem| match item {
        InboxItem::Grant(id) | InboxItem::Yield(id) => *id == claim.id,
        _ => false,
    };
    tx.withdraw(actor, |row| row.state == InboxState::Waiting && is_about_it(&row.item))?;
    Ok(())
}

/// Writes a claim's row in the journal.
pub fn record(tx: &mut Tx<'_>, change: ClaimChange, claim: &Claim) -> Result<()> {
    let room = match &claim.actor {
        Some(actor) => Some(tx.thread(&actor.thread)?.room),
        None => None,
    };
    tx.journal(room.as_ref(), journal::claim(change, claim))
}
