//! The queue for a shared resource, and its calendar.

use std::{cmp::Reverse, time::Duration};

use crate::{
    config::{Resource, Schedule, Window},
    model::{Claim, ClaimState, Time},
};

pub const HORIZON: Duration = Duration::from_hours(14 * 24);
/// Waiting this long is worth one step of priority, so no claim waits for ever.
const STEP: Duration = Duration::from_mins(30);
/// More than one window a minute leaves no stretch free anyway.
const MAX_WINDOWS: usize = 25_000;

/// A booking whose time has come stands before all others.
pub fn urgency(claim: &Claim, now: Time) -> u64 {
    if claim.booked {
        return u64::MAX;
    }
    let steps = now.since(claim.since).as_secs() / STEP.as_secs();
    claim.priority as u64 + steps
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
    taken: Vec<Stretch>,
}

/// Slots that are taken from `start` until just before `end`.
struct Stretch {
    start: Time,
    end: Time,
    slots: usize,
}

impl Stretch {
    fn contains(&self, time: Time) -> bool {
        self.start <= time && time < self.end
    }

    fn overlaps(&self, start: Time, end: Time) -> bool {
        self.start < end && start < self.end
    }
}

impl Calendar {
    /// The windows up to `until`, the holders and the bookings.
    pub fn new(resource: &Resource, claims: &[Claim], now: Time, until: Time) -> Self {
        let mut calendar = Self { slots: resource.slots, taken: Vec::new() };
        for window in &resource.windows {
            calendar.add_window(window, now, until);
        }
        for claim in claims {
            calendar.add_claim(claim, now);
        }
        calendar
    }

    /// A window takes every slot.
    fn add_window(&mut self, window: &Window, now: Time, until: Time) {
        let length = Duration::from_mins(window.minutes.into());
        // One that has started already may still be open.
        let first = next_start(window, now - length);
        let starts = std::iter::successors(first, |start| next_start(window, *start));
        for start in starts.take_while(|start| *start < until).take(MAX_WINDOWS) {
            self.taken.push(Stretch { start, end: start + length, slots: self.slots });
        }
    }

    fn add_claim(&mut self, claim: &Claim, now: Time) {
        match claim.state {
            ClaimState::Booked => self.take(claim.since, claim.length()),
            ClaimState::Offered | ClaimState::Granted => {
                let left = claim.until.map_or(claim.length(), |until| until.since(now));
                self.take(now, left);
            }
            ClaimState::Queued | ClaimState::Ended => {}
        }
    }

    pub fn take(&mut self, from: Time, length: Duration) {
        let end = from + length.max(Duration::from_millis(1));
        self.taken.push(Stretch { start: from, end, slots: 1 });
    }

    pub fn is_free(&self, from: Time, length: Duration) -> bool {
        let overlapping: Vec<_> =
            self.taken.iter().filter(|it| it.overlaps(from, from + length)).collect();
        // Use rises only where a stretch starts, so those are the times to check.
        overlapping.iter().all(|it| used_at(&overlapping, from.max(it.start)) < self.slots)
    }

    /// A free stretch starts now, or when something ends.
    pub fn earliest(&self, now: Time, length: Duration) -> Option<Time> {
        let mut starts = vec![now];
        starts.extend(self.ends_after(now));
        starts.sort();
        starts
            .into_iter()
            .take_while(|start| *start <= now + HORIZON)
            .find(|start| self.is_free(*start, length))
    }

    /// The next time that something ends.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        self.ends_after(now).min()
    }

    fn ends_after(&self, now: Time) -> impl Iterator<Item = Time> {
        self.taken.iter().map(|stretch| stretch.end).filter(move |end| *end > now)
    }
}

fn next_start(window: &Window, after: Time) -> Option<Time> {
    let start = Schedule::next(&window.cron, &window.time_zone, after.timestamp()).ok()?;
    Some(Time::from(start))
}

fn used_at(stretches: &[&Stretch], time: Time) -> usize {
    stretches.iter().filter(|it| it.contains(time)).map(|it| it.slots).sum()
}

/// The queued claims that get a slot now. One that can't start, or doesn't fit before a window,
/// keeps its place.
pub fn grants<'a>(
    calendar: &mut Calendar,
    claims: &'a [Claim],
    can_start: impl Fn(&Claim) -> bool,
    now: Time,
) -> Vec<&'a Claim> {
    let mut granted = Vec::new();
    for claim in queue(claims, now) {
        if can_start(claim) && calendar.is_free(now, claim.length()) {
            calendar.take(now, claim.length());
            granted.push(claim);
        }
    }
    granted
}

/// The holder that is asked to yield, if it is less urgent than the first claim in line.
pub fn holder_to_yield(claims: &[Claim], now: Time) -> Option<&Claim> {
    let first = *queue(claims, now).first()?;
    let holders = claims.iter().filter(|claim| claim.state == ClaimState::Granted);
    let lowest = holders.min_by_key(|claim| (claim.booked, claim.priority))?;
    if lowest.asked_to_yield || lowest.booked || lowest.priority as u64 >= urgency(first, now) {
        return None;
    }
    Some(lowest)
}

/// When a claim next starts or ends, or a slot opens for one that is queued.
pub fn next_review(calendar: &Calendar, claims: &[Claim], now: Time) -> Option<Time> {
    let mut times = Vec::new();
    for claim in claims {
        times.extend(claim.ends());
        if claim.state == ClaimState::Booked {
            times.push(claim.since);
        }
    }
    if claims.iter().any(|claim| claim.state == ClaimState::Queued) {
        times.extend(calendar.next_change(now));
    }
    times.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Priority;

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
