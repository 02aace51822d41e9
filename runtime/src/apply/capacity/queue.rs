//! Moves a resource's queue on: what has run out ends, and free slots go to the first in line.

use std::time::Duration;

use taskloom_context_mcp::actions::MAX_CLAIM_MINUTES;

use crate::{
    Result,
    apply::{awaited, capacity::claims, tx::Tx},
    decide::capacity::{Calendar, grants, holder_to_yield, next_review},
    model::*,
    render::{journal::ClaimChange, notice},
};

pub const LONGEST_CLAIM: Duration = Duration::from_mins(MAX_CLAIM_MINUTES as u64);
/// How long an offer keeps a slot from a command.
const OFFER_TIME: Duration = Duration::from_secs(30);

/// `asking` is the claim whose owner is calling just now, and so needs no new turn.
pub fn review(tx: &mut Tx<'_>, name: &str, asking: Option<&ClaimId>) -> Result<()> {
    let can_start = bring_up_to_date(tx, name, asking)?;
    let Some(resource) = tx.config.resources.get(name) else { return Ok(()) };

    let open = tx.db.claims_on(name)?;
    let mut calendar = Calendar::new(resource, &open, tx.now, tx.now + LONGEST_CLAIM);
    for claim in grants(&mut calendar, &open, |claim| can_start.contains(&claim.id), tx.now) {
        match &claim.actor {
            Some(actor) if asking != Some(&claim.id) => offer(tx, claim.clone(), actor)?,
            _ => claims::grant(tx, claim.clone())?,
        }
    }

    let open = tx.db.claims_on(name)?;
    if let Some(holder) = holder_to_yield(&open, tx.now) {
        ask_to_yield(tx, holder.clone())?;
    }
    let due = Due::Resource(name.to_owned());
    match next_review(&calendar, &open, tx.now) {
        Some(at) => tx.set_timer(due, at, None),
        None => tx.clear_timer(&due),
    }
}

/// Ends the claims that have run out, and queues the bookings that are due and the offers that
/// can't be used. Returns the claims whose owners could start now.
fn bring_up_to_date(tx: &mut Tx<'_>, name: &str, asking: Option<&ClaimId>) -> Result<Vec<ClaimId>> {
    let is_configured = tx.config.resources.contains_key(name);
    let open = tx.db.claims_on(name)?;
    let a_command_waits =
        open.iter().any(|claim| claim.state == ClaimState::Queued && claim.actor.is_none());
    let mut can_start = Vec::new();
    for mut claim in open {
        if !is_configured || claim.ends().is_some_and(|end| end <= tx.now) {
            claim.expired = true;
            claims::end(tx, claim)?;
            continue;
        }
        // An offer that finds no process must not keep the slot from a command that one of the
        // live agents waits in.
        let is_passed_over =
            a_command_waits && claim.offered.is_some_and(|at| tx.now >= at + OFFER_TIME);
        let is_asking = asking == Some(&claim.id);
        let could_start = !is_passed_over && (is_asking || owner_could_start(tx, &claim)?);
        let goes_to_queue = match claim.state {
            ClaimState::Offered => is_asking || !could_start,
            ClaimState::Booked => claim.since <= tx.now,
            _ => false,
        };
        if goes_to_queue {
            claims::withdraw_items(tx, &claim)?;
            claim.state = ClaimState::Queued;
            claim.offered = None;
            tx.put(&claim)?;
        }
        if could_start {
            can_start.push(claim.id);
        }
    }
    Ok(can_start)
}

fn owner_could_start(tx: &Tx<'_>, claim: &Claim) -> Result<bool> {
    let Some(key) = &claim.actor else { return Ok(true) };
    if tx.unavailable.contains_key(&key.agent) || tx.db.is_away(tx.config, &key.agent)? {
        return Ok(false);
    }
    awaited::could_start(tx, &tx.actor(key)?)
}

/// Keeps a slot for an actor until its turn starts. A terminal session may never fetch that, so its
/// time runs at once.
fn offer(tx: &mut Tx<'_>, mut claim: Claim, actor: &ActorKey) -> Result<()> {
    if tx.config.is_terminal(&actor.agent) {
        tx.deliver(actor, InboxItem::Grant(claim.id.clone()))?;
        return claims::grant(tx, claim);
    }
    claim.state = ClaimState::Offered;
    claim.offered = Some(tx.now);
    tx.put(&claim)?;
    tx.deliver(actor, InboxItem::Grant(claim.id))
}

fn ask_to_yield(tx: &mut Tx<'_>, mut holder: Claim) -> Result<()> {
    holder.asked_to_yield = true;
    tx.put(&holder)?;
    claims::record(tx, ClaimChange::YieldRequested, &holder)?;
    let Some(actor) = &holder.actor else { return Ok(()) };
    tx.say_as(actor, notice::yield_requested(&holder.resource, &actor.agent))?;
    tx.deliver(actor, InboxItem::Yield(holder.id))
}
