//! Shared resources, for people and their commands.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Handle;
use crate::{
    ClaimState, Error, Priority, Result,
    apply::{HEARTBEAT_GRACE, Input},
    decide::capacity::queue,
    hub::now,
    model::{self, Time},
};

/// A claim on a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// Its id.
    pub claim_id: String,
    /// Where it stands.
    pub status: ClaimState,
    /// The agent, or `command line`.
    pub holder: String,
    /// What it is for.
    pub reason: String,
    /// How urgent it is.
    pub priority: Priority,
    /// How long it is for.
    pub minutes: u32,
    /// When it joined the queue or, for a booking, when it starts.
    pub since: Timestamp,
    /// When its time runs out, once it is granted.
    pub until: Option<Timestamp>,
    /// Whether more urgent work waits for it.
    pub yield_requested: bool,
}

/// A resource, with its claims: holders, then the queue in order, then bookings.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// Its name.
    pub name: String,
    /// How many may hold it at once.
    pub slots: usize,
    /// The claims that have not ended.
    pub claims: Vec<Claim>,
}

/// The claims on one resource that ended within some hours.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// The resource.
    pub resource: String,
    /// How far back this looks.
    pub hours: u64,
    /// The claims that were granted.
    pub holds: usize,
    /// Those whose time ran out.
    pub expiries: usize,
    /// The median wait for a grant.
    pub median_wait_seconds: u64,
    /// The longest.
    pub longest_wait_seconds: u64,
    /// The median time that a slot was held.
    pub median_hold_seconds: u64,
    /// The longest.
    pub longest_hold_seconds: u64,
}

/// A command's wish for a slot.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hold {
    /// The claim's id: a new one, or that of a booking.
    pub claim_id: String,
    /// The resource.
    pub resource: String,
    /// What it is for.
    pub reason: String,
    /// How long it is expected to take.
    pub minutes: u32,
    /// How urgent it is.
    pub priority: Priority,
}

impl Hold {
    /// A new claim, of the default priority.
    pub fn new(resource: impl Into<String>, reason: impl Into<String>, minutes: u32) -> Self {
        let claim_id = format!("claim-{:.16}", uuid::Uuid::new_v4().simple().to_string());
        Self {
            claim_id,
            resource: resource.into(),
            reason: reason.into(),
            minutes,
            priority: Priority::default(),
        }
    }
}

// The stored record is no part of the API.
#[doc(hidden)]
impl From<&model::Claim> for Claim {
    fn from(claim: &model::Claim) -> Self {
        Self {
            claim_id: claim.id.to_string(),
            status: claim.state,
            holder: claim.owner().to_owned(),
            reason: claim.reason.clone(),
            priority: claim.priority,
            minutes: claim.minutes,
            since: claim.since.timestamp(),
            until: claim.until.map(Time::timestamp),
            yield_requested: claim.asked_to_yield,
        }
    }
}

/// The shared resources of a team.
#[derive(Debug)]
pub struct Capacity<'a>(&'a Handle);

impl Handle {
    /// The shared resources.
    pub fn capacity(&self) -> Capacity<'_> {
        Capacity(self)
    }
}

impl Capacity<'_> {
    /// Every resource.
    pub fn list(&self) -> Result<Vec<Resource>> {
        let mut resources = Vec::new();
        for (name, resource) in &self.0.config().resources {
            let claims = self.0.hub.read(|db| db.claims_on(name))?;
            let holders = claims.iter().filter(|claim| claim.has_slot());
            let queued = queue(&claims, now());
            let booked = claims.iter().filter(|claim| claim.state == ClaimState::Booked);
            let claims = holders.chain(queued).chain(booked).map(Claim::from).collect();
            resources.push(Resource { name: name.clone(), slots: resource.slots, claims });
        }
        Ok(resources)
    }

    /// Makes or renews a claim. It ends a minute after the last call, unless it is released first.
    pub async fn hold(&self, hold: &Hold) -> Result<Claim> {
        let reason = crate::render::one_line(&hold.reason, 200);
        let id = hold.claim_id.as_str().into();
        let mut wanted = model::Claim::new(id, &hold.resource, &reason, hold.minutes, now());
        wanted.priority = hold.priority;
        let claim: model::Claim = self.0.hub.ask(Input::HoldClaim(wanted)).await?;
        Ok(Claim::from(&claim))
    }

    /// Returns when a claim has changed, or when it is time to renew it.
    pub async fn changed(&self, claim: &Claim) -> Result<()> {
        let hub = &self.0.hub;
        let id = claim.claim_id.as_str().into();
        let mut journal = hub.journal.subscribe();
        let changed = async {
            while let Some(stored) = hub.read(|db| db.find::<model::Claim>(&id))? {
                if Claim::from(&stored) != *claim {
                    break;
                }
                journal.changed().await.ok();
            }
            Ok::<_, Error>(())
        };
        tokio::time::timeout(HEARTBEAT_GRACE / 3, changed).await.unwrap_or(Ok(()))
    }

    /// Ends a command's claim, or a booking that [`book`](Self::book) made.
    pub async fn release(&self, claim_id: &str) -> Result<()> {
        self.0.hub.apply(Input::ReleaseClaim(claim_id.trim().into())).await?;
        Ok(())
    }

    /// The start of the earliest free stretch within 14 days.
    pub async fn plan(&self, resource: &str, minutes: u32) -> Result<Timestamp> {
        let resource = resource.to_owned();
        let start: Time = self.0.hub.ask(Input::PlanClaim { resource, minutes }).await?;
        Ok(start.timestamp())
    }

    /// Reserves a slot from `start`, or for the earliest free stretch.
    pub async fn book(
        &self,
        resource: &str,
        reason: &str,
        minutes: u32,
        start: Option<Timestamp>,
    ) -> Result<Claim> {
        let resource = resource.to_owned();
        let reason = crate::render::one_line(reason, 200);
        let booking = Input::BookClaim { resource, reason, minutes, start: start.map(Time::from) };
        let claim: model::Claim = self.0.hub.ask(booking).await?;
        Ok(Claim::from(&claim))
    }

    /// Waits, holds and expiries over 24 hours and over 7 days.
    pub fn stats(&self) -> Result<Vec<Figures>> {
        let mut all = Vec::new();
        for resource in self.0.config().resources.keys() {
            for hours in [24, 7 * 24] {
                let since = now() - Duration::from_hours(hours);
                let claims = self.0.hub.read(|db| db.claims_ended_since(resource, since))?;
                all.push(figures(resource, hours, &claims));
            }
        }
        Ok(all)
    }
}

fn figures(resource: &str, hours: u64, claims: &[model::Claim]) -> Figures {
    let mut waits = Vec::new();
    let mut holds = Vec::new();
    for claim in claims {
        let Some(granted) = claim.granted else { continue };
        waits.push(granted.since(claim.since).as_secs());
        if let Some(ended) = claim.ended {
            holds.push(ended.since(granted).as_secs());
        }
    }
    waits.sort_unstable();
    holds.sort_unstable();
    let median = |sorted: &[u64]| sorted.get(sorted.len() / 2).copied().unwrap_or(0);
    let longest = |sorted: &[u64]| sorted.last().copied().unwrap_or(0);
    Figures {
        resource: resource.to_owned(),
        hours,
        holds: claims.iter().filter(|claim| claim.granted.is_some()).count(),
        expiries: claims.iter().filter(|claim| claim.expired).count(),
        median_wait_seconds: median(&waits),
        longest_wait_seconds: longest(&waits),
        median_hold_seconds: median(&holds),
        longest_hold_seconds: longest(&holds),
    }
}
