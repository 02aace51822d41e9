//! Whether this daemon may take an account's lease.
//!
//! The holder changes the lease every half minute. Another daemon takes it once it has watched it
//! stay the same for three times that, with the server in reach throughout, so neither a skewed
//! clock nor an outage moves a lease.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Time;

pub const RENEWAL: Duration = Duration::from_secs(30);
const ABANDONED: Duration = Duration::from_secs(90);
/// A lease whose own time is this old is not worth watching: no clock is off by so much.
const LONG_DEAD: Duration = Duration::from_hours(24);

/// As it stands in the account's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub store: Option<String>,
    pub run: String,
    pub at: Option<Time>,
}

/// A daemon that wants a lease.
pub struct Claimant<'a> {
    pub store: &'a str,
    /// Its run's id, once it has held the lease.
    pub run: Option<&'a str>,
    /// For how long it has seen the lease stay the same.
    pub watched: Duration,
    pub had_outage: bool,
}

pub fn may_take(found: &Lease, claimant: &Claimant<'_>, now: Time) -> bool {
    let is_own = match claimant.run {
        Some(run) => found.run == run,
        None => found.store.as_deref() == Some(claimant.store),
    };
    let long_dead = found.at.is_some_and(|at| now.since(at) > LONG_DEAD) && !claimant.had_outage;
    is_own || long_dead || claimant.watched >= ABANDONED
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_passes_to_its_own_store_at_a_start_and_to_another_only_when_abandoned() {
        let found = Lease { store: Some("one".into()), run: "first".into(), at: Some(Time(0)) };
        let soon = Time(1_000);
        let days_later = Time(0) + LONG_DEAD * 2;
        let starting =
            |store| Claimant { store, run: None, watched: Duration::ZERO, had_outage: false };
        assert!(may_take(&found, &starting("one"), soon));
        assert!(!may_take(&found, &Claimant { run: Some("replaced"), ..starting("one") }, soon));
        assert!(!may_take(&found, &starting("two"), soon));
        assert!(may_take(&found, &Claimant { watched: ABANDONED, ..starting("two") }, soon));
        assert!(may_take(&found, &starting("two"), days_later));
        assert!(!may_take(&found, &Claimant { had_outage: true, ..starting("two") }, days_later));
    }
}
