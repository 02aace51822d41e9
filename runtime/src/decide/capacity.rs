//! The queue for a shared resource, and its calendar.

use std::{cmp::Reverse, time::Duration};

use crate::{
    config::{Resource, Schedule},
    model::{Claim, ClaimState, Time},
};

pub const HORIZON: Duration = Duration::from_hours(14 * 24);
/// Waiting this long is worth one step of priority, so no claim waits for ever.
const STEP: Duration = Duration::from_mins(30);
/// More than one window a minute leaves no stretch free anyway.
const MAX_WINDOWS: usize = 25_000;

/// A booking whose time has come stands before all others.
pub fn urgency(claim: &Claim, now: Time) -> u64 {
    let steps = now.since(claim.since).as_secs() / STEP.as_secs();
    if claim.booked { u64::MAX } else { claim.priority as u64 + steps }
}

/// The queued claims, first in line first.
pub fn queue(claims: &[Claim], now: Time) -> Vec<&Claim> {
    let mut queued: Vec<_> =
        claims.iter().filter(|claim| claim.state == ClaimState::Queued).collect();
    queued.sort_by_key(|claim| (Reverse(urgency(claim, now)), claim.since));
    queued
}

/// What takes a resource's slots, as stretches of time.
pub struct Calendar {
    slots: usize,
    /// Start, end, and the slots taken.
    taken: Vec<(Time, Time, usize)>,
}

impl Calendar {
    /// The windows up to `until`, the holders and the bookings.
    pub fn new(resource: &Resource, claims: &[Claim], now: Time, until: Time) -> Self {
        let mut calendar = Self { slots: resource.slots, taken: Vec::new() };
        for window in &resource.windows {
            let length = Duration::from_mins(window.minutes.into());
            let next = |after: &Time| {
                Schedule::next(&window.cron, &window.time_zone, after.timestamp())
                    .ok()
                    .map(Time::from)
            };
            let starts = std::iter::successors(next(&(now - length)), next)
                .take_while(|start| *start < until);
            calendar.taken.extend(
                starts.take(MAX_WINDOWS).map(|start| (start, start + length, resource.slots)),
            );
        }
        for claim in claims {
            match claim.state {
                ClaimState::Booked => calendar.take(claim.since, claim.length()),
                ClaimState::Offered | ClaimState::Granted => {
                    calendar
                        .take(now, claim.until.map_or(claim.length(), |until| until.since(now)));
                }
                ClaimState::Queued | ClaimState::Ended => {}
            }
        }
        calendar
    }

    pub fn take(&mut self, from: Time, length: Duration) {
        self.taken.push((from, from + length.max(Duration::from_millis(1)), 1));
    }

    pub fn is_free(&self, from: Time, length: Duration) -> bool {
        let overlapping: Vec<_> = self
            .taken
            .iter()
            .filter(|(start, end, _)| *start < from + length && from < *end)
            .collect();
        let used_at = |at: Time| {
            overlapping.iter().filter(|it| it.0 <= at && at < it.1).map(|it| it.2).sum::<usize>()
        };
        overlapping.iter().all(|(start, ..)| used_at(from.max(*start)) < self.slots)
    }

    /// A free stretch starts now, or when something ends.
    pub fn earliest(&self, now: Time, length: Duration) -> Option<Time> {
        let mut starts: Vec<_> = self
            .taken
            .iter()
            .map(|(_, end, _)| *end)
            .filter(|end| *end > now)
            .chain([now])
            .collect();
        starts.sort();
        starts
            .into_iter()
            .take_while(|start| *start <= now + HORIZON)
            .find(|start| self.is_free(*start, length))
    }

    /// The next time that something ends.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        self.taken.iter().map(|(_, end, _)| *end).filter(|end| *end > now).min()
    }
}

/// The queued claims that get a slot now. One that can't start, or doesn't fit before a window,
/// keeps its place.
pub fn grants<'a>(
    calendar: &mut Calendar,
    claims: &'a [Claim],
    can_start: impl Fn(&Claim) -> bool,
    now: Time,
) -> Vec<&'a Claim> {
    let mut granted = queue(claims, now);
    granted.retain(|claim| {
        let fits = can_start(claim) && calendar.is_free(now, claim.length());
        if fits {
            calendar.take(now, claim.length());
        }
        fits
    });
    granted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{config::Window, model::Priority};

    fn minute(number: u64) -> Time {
        Time(0) + Duration::from_mins(number)
    }

    fn claim(id: &str, priority: Priority, since: u64) -> Claim {
        Claim { priority, ..Claim::new(id.into(), "build", "", 30, minute(since)) }
    }

    #[test]
    fn half_an_hour_of_waiting_is_one_step_up() {
        let first = |now| {
            let claims = [claim("old", Priority::Batch, 0), claim("new", Priority::Release, now)];
            queue(&claims, minute(now))[0].id.to_string()
        };
        assert_eq!([first(89), first(90)], ["new", "old"]);
    }

    #[test]
    fn a_plan_goes_around_windows_and_bookings() {
        let nightly = Window::new("0 2 * * *", 90);
        let resource = Resource { slots: 1, windows: vec![nightly] };
        let booking = Claim { state: ClaimState::Booked, ..claim("booked", Priority::Pr, 220) };
        let calendar = Calendar::new(&resource, &[booking], minute(100), minute(2000) + HORIZON);
        let earliest = |minutes| calendar.earliest(minute(100), Duration::from_mins(minutes));
        assert_eq!(
            [earliest(20), earliest(21), earliest(1400)],
            [Some(minute(100)), Some(minute(250)), None]
        );
    }
}
