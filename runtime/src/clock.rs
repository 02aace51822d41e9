//! Notices when the machine has slept, or the daemon has been frozen.
//!
//! A suspend shows in the two clocks: the monotonic one stands still. A paused virtual machine or a
//! stopped process shows only as a missed beat. An idle daemon should not wake for that, so the
//! beat runs only while a turn does.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::Time;

pub const BEAT: Duration = Duration::from_secs(1);
/// A busy machine delays a beat too. Taking that for sleep only gives work a little more time.
const SHORTEST_SLEEP: Duration = Duration::from_secs(3);

/// By the wall clock, and by the monotonic one.
type Moment = (Time, Instant);

struct Looks {
    last: Moment,
    is_beating: bool,
    /// The end of the last sleep.
    woke: Option<Moment>,
}

pub struct Clock(Mutex<Looks>);

impl Clock {
    pub fn new(now: Time) -> Self {
        Self(Mutex::new(Looks { last: (now, Instant::now()), is_beating: false, woke: None }))
    }

    /// Says whether `look` is called every [`BEAT`] from now on.
    pub fn set_beating(&self, is_beating: bool) {
        self.0.lock().is_beating = is_beating;
    }

    /// When the sleep began that has just ended, if one has. Only one caller hears of each.
    pub fn look(&self, now: Time) -> Option<Time> {
        let mut looks = self.0.lock();
        let (last, last_instant) = std::mem::replace(&mut looks.last, (now, Instant::now()));
        let awake = if looks.is_beating { Duration::ZERO } else { last_instant.elapsed() };
        let asleep = now.since(last).saturating_sub(awake);
        if asleep < SHORTEST_SLEEP {
            // The wall clock may have been set back.
            looks.woke.take_if(|(at, _)| at.since(now) > BEAT);
            return None;
        }
        looks.woke = Some(looks.last);
        Some(now - asleep)
    }

    pub fn woke_at(&self) -> Option<Time> {
        self.0.lock().woke.map(|(at, _)| at)
    }

    /// `since`, or the end of a later sleep.
    pub fn awake_since(&self, since: Instant) -> Instant {
        self.0.lock().woke.map_or(since, |(_, woke)| woke.max(since))
    }
}
