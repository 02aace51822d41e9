//! How an event comes to be routed.

use std::time::Duration;

use taskloom_transports::Event;

use crate::model::Time;

#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    /// The agent whose account saw it.
    pub agent: &'a str,
    /// Its place among the routed events and stops.
    pub order: i64,
    /// Whether the daemon was away, or lacked its key, when it was sent.
    pub missed: bool,
}

impl Arrival<'_> {
    /// The age of an event that was missed. One that comes live is new, whatever its server's clock
    /// says.
    pub fn missed_for(&self, event: &Event, now: Time) -> Option<Duration> {
        self.missed.then(|| now.since(event.at.into()))
    }
}
