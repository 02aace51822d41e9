//! Money: what is counted, and what happens at a limit.

pub mod counting;
pub mod limits;
pub mod request;
