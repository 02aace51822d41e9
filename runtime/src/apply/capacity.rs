//! Claims on shared resources, from actors and from commands.

use std::time::Duration;

use serde_json::{Value, json};
use taskloom_context_mcp::actions::{ClaimCapacity, MAX_CLAIM_MINUTES};

use super::{Cx, ToolCaller};
use crate::{
    Code, Error, Result,
    config::Resource,
    decide::capacity::{Calendar, HORIZON, grants, queue, urgency},
    model::*,
};

/// How long a command's claim outlives the last word from its process.
pub const HEARTBEAT_GRACE: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_mins(MAX_CLAIM_MINUTES as u64);
const OFFER_TIME: Duration = Duration::from_secs(30);
const MAX_OPEN: usize = 1_000;

fn not_yours(id: &ClaimId) -> Error {
    Error::new(
        Code::ClaimNotFound,
        format!("{id} is no claim of yours."),
        "Use the id that the claim returned.",
    )
}

impl<'a> Cx<'a> {
    fn resource(&self, name: &str) -> Result<&'a Resource> {
        self.config.resources.get(name).ok_or_else(|| {
            let known: Vec<_> = self.config.resources.keys().map(String::as_str).collect();
            let fix = if known.is_empty() {
                "Add [resources.NAME] to the config.".into()
            } else {
                format!("Name one of: {}.", known.join(", "))
            };
            Error::new(Code::ResourceNotFound, format!("There is no resource `{name}`."), fix)
        })
    }

    /// The start of the earliest free stretch.
    pub fn plan_claim(&self, resource: &str, minutes: u32) -> Result<Time> {
        if !(1..=MAX_CLAIM_MINUTES).contains(&minutes) {
            return Err(Error::new(
                Code::InvalidArguments,
                "A claim lasts from 1 to 1440 minutes.",
                "Correct the minutes.",
            ));
        }
        let calendar = Calendar::new(
            self.resource(resource)?,
            &self.db.claims_on(resource)?,
            self.now,
            self.now + HORIZON + LONGEST,
        );
        calendar.earliest(self.now, Duration::from_mins(minutes.into())).ok_or_else(|| {
            Error::new(
                Code::CapacityUnavailable,
                format!("{resource} is not free for {minutes} minutes within 14 days."),
                "Ask for less time.",
            )
        })
    }

    pub fn claim_capacity(&mut self, calling: &ToolCaller, call: &ClaimCapacity) -> Result<Value> {
        let key = self.enter(calling)?.key;
        let start = call.starts_at.map(Time::from).filter(|start| *start > self.now);
        let is_same = |claim: &Claim| {
            claim.resource == call.resource
                && start == (claim.state == ClaimState::Booked).then_some(claim.since)
        };
        let earlier = self.db.claims_of(&key)?.into_iter().find(is_same);
        let is_new = earlier.is_none();
        let mut claim = earlier.unwrap_or_else(|| {
            Claim::new(self.short_id("claim"), &call.resource, &call.reason, call.minutes, self.now)
        });
        (claim.actor, claim.priority) =
            (Some(key.clone()), call.priority.unwrap_or(claim.priority));
        let claim = self.stake(claim, call.minutes, start, is_new)?;
        if is_new {
            self.did(&key, format!("claim_capacity: {} on {}", claim.id, claim.resource))?;
        }
        let mut result = json!({"claim_id": claim.id, "status": claim.state});
        let claims = self.db.claims_on(&claim.resource)?;
        match claim.state {
            ClaimState::Booked => {
                result["delivery"] =
                    format!("End your turn. The grant will be a new turn at {}.", claim.since)
                        .into()
            }
            ClaimState::Queued => {
                let holder = |it: &Claim| json!({"holder": it.owner(), "reason": it.reason, "until": it.until.map(Time::timestamp)});
                result["position"] = queue(&claims, self.now)
                    .iter()
                    .position(|it| it.id == claim.id)
                    .map(|at| at + 1)
                    .into();
                result["holders"] = claims.iter().filter(|it| it.has_slot()).map(holder).collect();
                result["delivery"] =
                    "End your turn now. The grant will come to you as a new turn.".into();
            }
            _ => {
                (result["until"], result["yield_requested"]) =
                    (json!(claim.until.map(Time::timestamp)), claim.asked_to_yield.into())
            }
        }
        Ok(result)
    }

    /// Makes or renews a command's claim, whose process must be heard from again within
    /// [`HEARTBEAT_GRACE`].
    pub fn hold(&mut self, wanted: Claim) -> Result<Claim> {
        self.doing = (Origin::Human, None, None);
        let earlier = self.db.find::<Claim>(&wanted.id)?;
        if earlier.as_ref().is_some_and(|claim| claim.actor.is_some()) {
            return Err(not_yours(&wanted.id));
        }
        let earlier = earlier.filter(|claim| claim.ended.is_none());
        let (is_new, minutes) = (earlier.is_none(), wanted.minutes);
        let mut claim = earlier.unwrap_or(Claim { since: self.now, ..wanted });
        let start = Some(claim.since).filter(|_| claim.state == ClaimState::Booked);
        claim.heard_until = Some(self.now + HEARTBEAT_GRACE);
        self.stake(claim, minutes, start, is_new)
    }

    /// Reserves a stretch for people: from `start`, or the earliest that is free.
    pub fn book(
        &mut self,
        resource: &str,
        reason: &str,
        minutes: u32,
        start: Option<Time>,
    ) -> Result<Claim> {
        self.doing = (Origin::Human, None, None);
        let earliest = self.plan_claim(resource, minutes)?;
        let claim = Claim::new(self.short_id("claim"), resource, reason, minutes, self.now);
        self.stake(claim, minutes, Some(start.unwrap_or(earliest).max(self.now)), true)
    }

    fn stake(
        &mut self,
        mut claim: Claim,
        minutes: u32,
        start: Option<Time>,
        is_new: bool,
    ) -> Result<Claim> {
        let (resource, name) = (self.resource(&claim.resource)?, claim.resource.clone());
        let mut others = self.db.claims_on(&name)?;
        others.retain(|other| other.id != claim.id);
        if is_new {
            let earliest = self.plan_claim(&name, minutes)?;
            if others.len() >= MAX_OPEN {
                return Err(Error::new(
                    Code::TooLarge,
                    format!("{name} has 1,000 open claims, which is the limit."),
                    "Try later.",
                ));
            }
            if let Some(start) = start {
                let is_free = || {
                    Calendar::new(resource, &others, self.now, start + LONGEST)
                        .is_free(start, claim.length())
                };
                if start > self.now + HORIZON || !is_free() {
                    let message = format!(
                        "{name} can't be booked at {start}: it is taken then, or that is over 14 days ahead."
                    );
                    return Err(Error::new(
                        Code::CapacityUnavailable,
                        message,
                        format!("The earliest free start is {earliest}."),
                    ));
                }
                (claim.state, claim.since, claim.booked) = (ClaimState::Booked, start, true);
            }
            self.journal_claim("claim_made", &claim)?;
        } else if claim.state == ClaimState::Granted {
            // A holder is never thrown out, so it renews even into a window or a booking, and is
            // asked to yield.
            claim.until = Some(self.now + Duration::from_mins(minutes.into()));
        } else if claim.state == ClaimState::Queued {
            claim.minutes = minutes;
        }
        self.db.put(&claim)?;
        self.touched.extend(claim.actor.clone());
        self.review_claims(&name, Some(&claim.id))?;
        self.db.get(&claim.id)
    }

    /// Releases an actor's claim or, with no `calling`, a command's. A repeat is harmless.
    pub fn release_capacity(&mut self, calling: Option<&ToolCaller>, id: &ClaimId) -> Result<()> {
        let owner = calling.map(|calling| self.enter(calling)).transpose()?.map(|actor| actor.key);
        let claim = self
            .db
            .find::<Claim>(id)?
            .filter(|claim| claim.actor == owner)
            .ok_or_else(|| not_yours(id))?;
        self.end_claim(claim)
    }

    pub(super) fn release_claims(
        &mut self,
        actor: &ActorKey,
        which: impl Fn(&Claim) -> bool,
    ) -> Result<()> {
        self.db
            .claims_of(actor)?
            .into_iter()
            .filter(which)
            .try_for_each(|claim| self.end_claim(claim))
    }

    fn end_claim(&mut self, claim: Claim) -> Result<()> {
        if claim.ended.is_some() {
            return Ok(());
        }
        self.withdraw_claim_letters(&claim)?;
        self.touched_resources.insert(claim.resource.clone());
        self.journal_claim(if claim.expired { "claim_expired" } else { "claim_released" }, &claim)?;
        self.db.put(&Claim { state: ClaimState::Ended, ended: Some(self.now), ..claim })
    }

    fn withdraw_claim_letters(&mut self, claim: &Claim) -> Result<()> {
        let is_its = |item: &InboxRow| {
            item.state == InboxState::Waiting
                && matches!(&item.item, InboxItem::Grant(id) | InboxItem::Yield(id) if *id == claim.id)
        };
        claim.actor.as_ref().map_or(Ok(()), |actor| self.withdraw(actor, is_its).map(drop))
    }

    fn journal_claim(&mut self, kind: &str, claim: &Claim) -> Result<()> {
        let room = claim
            .actor
            .as_ref()
            .map(|actor| self.thread(&actor.thread))
            .transpose()?
            .map(|thread| thread.room);
        self.journal(
            kind,
            claim.id.as_str(),
            room.as_ref(),
            &format!("{} on {}", claim.owner(), claim.resource),
        )
    }

    /// The turn that an offer waited for is starting, so the claim's time starts too.
    pub(super) fn take_up_grant(&mut self, id: &ClaimId) -> Result<()> {
        let Some(claim) =
            self.db.find::<Claim>(id)?.filter(|claim| claim.state == ClaimState::Offered)
        else {
            return Ok(());
        };
        self.touched_resources.insert(claim.resource.clone());
        self.grant(claim)
    }

    fn grant(&mut self, claim: Claim) -> Result<()> {
        self.journal_claim("claim_granted", &claim)?;
        self.count(
            Measure::CapacityWait,
            &claim.resource,
            self.now.since(claim.since).as_secs_f64(),
        );
        self.db.put(&Claim {
            state: ClaimState::Granted,
            offered: None,
            granted: Some(self.now),
            until: Some(self.now + claim.length()),
            ..claim
        })
    }

    /// Moves a resource's claims on. `asking` is the claim whose owner is calling just now, and so
    /// needs no new turn.
    pub(super) fn review_claims(&mut self, name: &str, asking: Option<&ClaimId>) -> Result<()> {
        let (now, resource) = (self.now, self.config.resources.get(name));
        let mut can_start = Vec::new();
        let claims = self.db.claims_on(name)?;
        let commands_wait =
            claims.iter().any(|claim| claim.state == ClaimState::Queued && claim.actor.is_none());
        for mut claim in claims {
            if resource.is_none()
                || claim.until.into_iter().chain(claim.heard_until).any(|end| end <= now)
            {
                self.end_claim(Claim { expired: true, ..claim })?;
                continue;
            }
            // An offer that finds no process must not keep the slot from a command that one of the
            // live agents waits in.
            let passed_over =
                commands_wait && claim.offered.is_some_and(|at| now >= at + OFFER_TIME);
            let free = match &claim.actor {
                _ if passed_over => false,
                Some(key) if asking != Some(&claim.id) => {
                    let actor = self.actor(key)?;
                    self.could_start(&actor, &self.thread(&key.thread)?)?
                        && !self.environment.unavailable.contains_key(&key.agent)
                }
                _ => true,
            };
            let taken_back =
                claim.state == ClaimState::Offered && (!free || asking == Some(&claim.id));
            if taken_back || (claim.state == ClaimState::Booked && claim.since <= now) {
                self.withdraw_claim_letters(&claim)?;
                (claim.state, claim.offered) = (ClaimState::Queued, None);
                self.db.put(&claim)?;
            }
            can_start.extend(free.then_some(claim.id));
        }
        let Some(resource) = resource else { return Ok(()) };
        let claims = self.db.claims_on(name)?;
        let mut calendar = Calendar::new(resource, &claims, now, now + LONGEST);
        for claim in grants(&mut calendar, &claims, |claim| can_start.contains(&claim.id), now) {
            match claim.actor.as_ref().filter(|_| asking != Some(&claim.id)) {
                Some(actor) => {
                    self.db.put(&Claim {
                        state: ClaimState::Offered,
                        offered: Some(now),
                        ..claim.clone()
                    })?;
                    self.deliver(actor, InboxItem::Grant(claim.id.clone()), InboxState::Waiting)?;
                }
                None => self.grant(claim.clone())?,
            }
        }
        let claims = self.db.claims_on(name)?;
        self.ask_to_yield(&claims)?;
        let starts = claims
            .iter()
            .filter(|claim| claim.state == ClaimState::Booked)
            .map(|claim| claim.since);
        let ends = claims.iter().flat_map(|claim| [claim.until, claim.heard_until]).flatten();
        let opening = calendar
            .next_change(now)
            .filter(|_| claims.iter().any(|claim| claim.state == ClaimState::Queued));
        match starts.chain(ends).chain(opening).min() {
            Some(at) => self.set_timer(Due::Resource(name.to_owned()), at, None),
            None => self.clear_timer(&Due::Resource(name.to_owned())),
        }
    }

    fn ask_to_yield(&mut self, claims: &[Claim]) -> Result<()> {
        let Some(first) = queue(claims, self.now).first().copied() else { return Ok(()) };
        let lowest = claims
            .iter()
            .filter(|it| it.state == ClaimState::Granted)
            .min_by_key(|it| (it.booked, it.priority));
        let in_the_way = |it: &&Claim| {
            !it.asked_to_yield && !it.booked && (it.priority as u64) < urgency(first, self.now)
        };
        let Some(holder) = lowest.filter(in_the_way) else { return Ok(()) };
        self.db.put(&Claim { asked_to_yield: true, ..holder.clone() })?;
        self.journal_claim("yield_requested", holder)?;
        let Some(actor) = &holder.actor else { return Ok(()) };
        let text = format!(
            "More urgent work waits for {}, which {} holds. It has been asked to yield.",
            holder.resource, actor.agent
        );
        self.say_as(actor, Draft::notice("yield_requested", text))?;
        self.deliver(actor, InboxItem::Yield(holder.id.clone()), InboxState::Waiting)
    }
}
