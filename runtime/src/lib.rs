//! The runtime of taskloom: routing, tasks, actors, the ACP client, the store and the outbox.
//!
//! Programs use it through the `taskloom` crate, which adds the transports and the built-in agents.
//!
//! The store holds the truth; actors and processes are caches of it that can be dropped at any moment. `decide` and
//! `render` are pure, `apply` joins them to `store`, and the rest does the I/O. `ARCHITECTURE.md` has the map.

mod actor;
mod agent;
mod apply;
pub mod config;
mod decide;
mod error;
mod handle;
mod hub;
mod ingest;
mod leftovers;
mod lock;
mod model;
mod outbox;
mod policy;
mod render;
#[cfg(test)]
mod simulation;
mod store;
mod timers;

pub use self::{
    agent::{check_agent, warden},
    apply::Assignment,
    decide::credentials::credential_lines,
    error::{Code, Error, Result},
    handle::*,
    model::{ClaimState, Origin, Priority, Reason, TaskStatus, Usage, Verdict},
    policy::{PermissionRequest, Ruling},
    store::{JournalEvent, JournalPage},
};
