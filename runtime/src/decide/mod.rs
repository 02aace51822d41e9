//! The rules, as plain functions: state and an input go in, a decision comes out. Nothing here has
//! a clock, a socket, SQL or an `await`.

pub mod address;
pub mod addressed;
pub mod answer;
pub mod brief;
pub mod budget;
pub mod capacity;
pub mod card;
pub mod command;
pub mod credentials;
pub mod fallback;
pub mod gates;
pub mod host;
pub mod inbox;
pub mod landing;
pub mod lease;
pub mod mention;
pub mod peer;
pub mod permission;
pub mod polling;
pub mod proposal;
pub mod protect;
pub mod protection;
pub mod ready;
pub mod role;
pub mod route;
pub mod settings;
pub mod slots;
pub mod spare;
pub mod spending;
pub mod task;
pub mod trouble;
pub mod turn;

use std::time::Duration;

/// `first`, doubled for each earlier try, up to `longest`.
pub fn back_off(first: Duration, tries: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << tries.min(20)).min(longest)
}

/// One of taskloom's own patterns.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a pattern in the source is valid")
}
