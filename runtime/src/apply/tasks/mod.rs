//! A task, from whoever gives it to its one end.

pub mod absent_peers;
pub mod assign;
pub mod assignees;
pub mod complete;
pub mod deadline;
pub mod end;
pub mod handoff;
pub mod open;
pub mod peers;
pub mod snapshot;
pub mod start;
