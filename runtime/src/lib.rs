//! The runtime of taskloom: routing, tasks, actors, the ACP client, the store and the outbox.
//!
//! Programs use it through the `taskloom` crate, which adds the transports and the built-in agents.
//!
//! The store holds the truth; actors and processes are caches of it that can be dropped at any
//! moment. `decide` and `render` are pure, `apply` joins them to `store`, and the rest does the
//! I/O. `ARCHITECTURE.md` has the map.

mod actor;
mod agent;
mod apply;
mod caveat;
mod clock;
pub mod config;
mod decide;
mod disk;
mod error;
mod folders;
mod forges;
mod gateway;
mod git;
mod given_files;
mod handle;
mod hub;
mod ingest;
mod install;
mod landings;
mod leftovers;
mod lock;
mod log;
mod model;
mod outbox;
mod policy;
mod records;
mod render;
#[cfg(test)]
mod simulation;
mod store;
mod timers;

pub use self::{
    apply::Assignment,
    caveat::Caveat,
    error::{Code, Error, Result},
    handle::{
        AgentStatus, Blocker, Capacity, Claim, Collected, Delivered, Figures, Handle, Hold, Metric,
        Resource, ScheduleStatus, Status, ThreadState, ThreadStatus,
    },
    model::{
        ClaimState, GateKind, LandingStatus, LogEntry, LogKind, Measure, Origin, Priority, Reason,
        TaskStatus, Usage, Verdict,
    },
    policy::{PermissionRequest, Ruling},
    records::{Gate, Landing, Records, Request, RequestThread, Task},
    store::{JournalEvent, JournalPage},
};

/// What the `taskloom` crate needs of this one. It is no part of the API, and changes in any
/// release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        actor::{Connected, TerminalSession},
        agent::{probe, warden},
        decide::{credentials::credential_lines, pattern},
        folders::{is_claimed, make_socket_folder},
        gateway::relay,
        git::ownership::refusal as ownership_refusal,
        handle::Parts,
        install::{install, run_step},
        render::{
            markdown::fenced,
            terminal::{introduction, not_a_terminal},
        },
    };

    /// The first argument of a program that is started as a helper.
    pub const HELPER_MARKER: &str = "__taskloom";

    pub mod disk {
        pub use crate::disk::*;
    }
}

/// The same cases in every run of a property test.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
