//! The rules, as plain functions: state and an input go in, a decision comes out. Nothing here has
//! a clock, a socket, SQL or an `await`.

pub mod address;
pub mod answer;
pub mod approval;
pub mod brief;
pub mod capacity;
pub mod command;
pub mod credentials;
pub mod lease;
pub mod mention;
pub mod route;
pub mod slots;
pub mod task;
pub mod trouble;
pub mod turn;

use std::time::Duration;

/// `first`, doubled for each earlier try, up to `longest`.
pub fn back_off(first: Duration, tries: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << tries.min(20)).min(longest)
}

/// One of this crate's own patterns.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a pattern in the source is valid")
}
