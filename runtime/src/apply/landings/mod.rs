//! A landing, from `land` to its one end.
//!
//! An input only moves a landing, with `Tx::move_landing`. What follows from its step, such as its
//! gates' tasks, its place in the queue and its posts, is derived in `advance`.

pub mod advance;
pub mod by_author;
pub mod by_person;
pub mod end;
pub mod findings;
pub mod gates;
pub mod progress;
pub mod queue;
pub mod restored;
pub mod start;
