//! A turn, from its start to its end, through all its attempts.

pub mod abandon;
pub mod begin;
pub mod blocking;
pub mod carry;
pub mod effects;
pub mod end;
pub mod fallback;
pub mod output;
pub mod progress;
pub mod steer;
