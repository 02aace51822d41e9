//! What actors, commands and people ask of a resource: to plan, claim, renew, book and release.

use std::time::Duration;

use serde_json::Value;
use taskloom_context_mcp::actions::{ClaimCapacity, MAX_CLAIM_MINUTES};

use crate::{
    Result,
    apply::{
        capacity::{
            claims,
            queue::{self, LONGEST_CLAIM},
        },
        turns::effects,
        tx::Tx,
    },
    config::Resource,
    decide::capacity::{Calendar, HORIZON},
    model::*,
    render::{effect, journal::ClaimChange, refusal, tool_result},
};

/// How long a command's claim outlives the last word from its process.
pub const HEARTBEAT_GRACE: Duration = Duration::from_secs(60);
const MAX_OPEN: usize = 1_000;

/// The start of the earliest free stretch.
pub fn plan(tx: &Tx<'_>, name: &str, minutes: u32) -> Result<Time> {
    if !(1..=MAX_CLAIM_MINUTES).contains(&minutes) {
        return Err(refusal::bad_minutes());
    }
    let until = tx.now + HORIZON + LONGEST_CLAIM;
    let calendar = Calendar::new(resource(tx, name)?, &tx.db.claims_on(name)?, tx.now, until);
    let earliest = calendar.earliest(tx.now, Duration::from_mins(minutes.into()));
    earliest.ok_or_else(|| refusal::never_free(name, minutes))
}

/// The tool `claim_capacity`. A second call for the same resource and start renews the claim.
pub fn claim(tx: &mut Tx<'_>, actor: &ActorKey, call: &ClaimCapacity) -> Result<Value> {
    let start = call.starts_at.map(Time::from).filter(|start| *start > tx.now);
    let is_same = |claim: &Claim| {
        let booked_for = (claim.state == ClaimState::Booked).then_some(claim.since);
        claim.resource == call.resource && booked_for == start
    };
    let claim = match tx.db.claims_of(actor)?.into_iter().find(is_same) {
        Some(mut earlier) => {
            earlier.priority = call.priority.unwrap_or(earlier.priority);
            renew(tx, earlier, call.minutes)?
        }
        None => {
            let id = tx.short_id("claim");
            let mut new = Claim::new(id, &call.resource, &call.reason, call.minutes, tx.now);
            new.actor = Some(actor.clone());
            new.priority = call.priority.unwrap_or_default();
            let claim = make(tx, new, start)?;
            effects::note(tx, actor, effect::claimed(&claim))?;
            claim
        }
    };
    Ok(tool_result::claim(&claim, &tx.db.claims_on(&claim.resource)?, tx.now))
}

/// Makes or renews a command's claim, whose process must be heard from again within
/// [`HEARTBEAT_GRACE`].
pub fn hold(tx: &mut Tx<'_>, wanted: Claim) -> Result<Claim> {
    let heard_until = Some(tx.now + HEARTBEAT_GRACE);
    match tx.db.find::<Claim>(&wanted.id)? {
        Some(earlier) if earlier.actor.is_some() => Err(refusal::not_your_claim(&wanted.id)),
        Some(earlier) if earlier.ended.is_none() => {
            renew(tx, Claim { heard_until, ..earlier }, wanted.minutes)
        }
        _ => make(tx, Claim { since: tx.now, heard_until, ..wanted }, None),
    }
}

/// After a start, each command that held a claim gets time to be heard from again.
pub fn await_commands(tx: &mut Tx<'_>) -> Result<()> {
    for name in tx.config.resources.keys() {
        for mut claim in tx.db.claims_on(name)? {
            if claim.heard_until.is_some() {
                claim.heard_until = Some(tx.now + HEARTBEAT_GRACE);
                tx.put(&claim)?;
            }
        }
    }
    Ok(())
}

/// Reserves a stretch for people: from `start`, or the earliest that is free.
pub fn book(
    tx: &mut Tx<'_>,
    resource: &str,
    reason: &str,
    minutes: u32,
    start: Option<Time>,
) -> Result<Claim> {
    let earliest = plan(tx, resource, minutes)?;
    let start = start.unwrap_or(earliest).max(tx.now);
    let claim = Claim::new(tx.short_id("claim"), resource, reason, minutes, tx.now);
    make(tx, claim, Some(start))
}

/// Releases an actor's claim or, with no `owner`, a command's. A repeat is harmless.
pub fn release(tx: &mut Tx<'_>, owner: Option<&ActorKey>, id: &ClaimId) -> Result<()> {
    match tx.db.find::<Claim>(id)? {
        Some(claim) if claim.actor.as_ref() == owner => claims::end(tx, claim),
        _ => Err(refusal::not_your_claim(id)),
    }
}

fn resource<'a>(tx: &Tx<'a>, name: &str) -> Result<&'a Resource> {
    tx.config.resources.get(name).ok_or_else(|| {
        let known: Vec<_> = tx.config.resources.keys().map(String::as_str).collect();
        refusal::no_such_resource(name, &known)
    })
}

/// A new claim joins the queue or, with a `start`, is booked.
fn make(tx: &mut Tx<'_>, mut claim: Claim, start: Option<Time>) -> Result<Claim> {
    let name = &claim.resource;
    let resource = resource(tx, name)?;
    let earliest = plan(tx, name, claim.minutes)?;
    let others = tx.db.claims_on(name)?;
    if others.len() >= MAX_OPEN {
        return Err(refusal::too_many_claims(name));
    }
    if let Some(start) = start {
        let calendar = || Calendar::new(resource, &others, tx.now, start + LONGEST_CLAIM);
        if start > tx.now + HORIZON || !calendar().is_free(start, claim.length()) {
            return Err(refusal::not_free_then(name, start, earliest));
        }
        claim.state = ClaimState::Booked;
        claim.since = start;
        claim.booked = true;
    }
    claims::record(tx, ClaimChange::ClaimMade, &claim)?;
    submit(tx, &claim)
}

fn renew(tx: &mut Tx<'_>, mut claim: Claim, minutes: u32) -> Result<Claim> {
    resource(tx, &claim.resource)?;
    match claim.state {
        // A holder is never thrown out, so it renews even into a window or a booking, and is asked
        // to yield.
        ClaimState::Granted => claim.until = Some(tx.now + Duration::from_mins(minutes.into())),
        ClaimState::Queued => claim.minutes = minutes,
        _ => {}
    }
    submit(tx, &claim)
}

/// Stores a claim whose owner is calling, and returns it as it stands once the queue has moved.
fn submit(tx: &mut Tx<'_>, claim: &Claim) -> Result<Claim> {
    tx.put(claim)?;
    queue::review(tx, &claim.resource, Some(&claim.id))?;
    tx.db.get(&claim.id)
}
