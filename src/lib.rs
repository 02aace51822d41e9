//! Coding agents in a team's chat rooms, with work that is never lost, never doubled and always
//! under a person's control.
//!
//! A program gets a team from a [`Builder`], and then uses its [`Handle`]. The team runs on the
//! program's own tokio runtime, and installs no logger and no signal handler. taskloom starts the
//! program's own binary again for its small helper processes, so `main` must begin with
//! [`Helpers::run`].
//!
//! ```standalone_crate
//! use taskloom::{Agent, Assignment, Builder, Helpers};
//!
//! fn main() -> taskloom::Result<()> {
//!     Helpers::new().run();
//!     let data = tempfile::tempdir().expect("a folder for the store");
//!     tokio::runtime::Runtime::new().expect("a runtime").block_on(async {
//!         let team = Builder::new(data.path())
//!             .agent("lead", Agent::dispatch(["counter"]).in_room("#dev:local"))
//!             .agent("counter", Agent::run(["wc", "-w"]).in_room("#dev:local"))
//!             .start()
//!             .await?;
//!         let assignment = Assignment::new("lead", "count these four words", "#dev:local");
//!         let task = team.assign(assignment).await?;
//!         let task = team.wait(&task.task_id).await?;
//!         assert!(task.passed() && task.summary.unwrap_or_default().ends_with('4'));
//!         team.shutdown().await;
//!         Ok(())
//!     })
//! }
//! ```

mod builder;
mod builtin;
mod helpers;
#[cfg(feature = "matrix")]
pub mod synapse;

// The crates whose types are in the API, so that a host need not match their versions.
pub use ::{futures, jiff, serde, serde_json, tokio, uuid};
pub use taskloom_context_mcp::{
    Audience, Binding, Call, ParseError, Role, SpawnId, Tool, ToolError,
};
pub use taskloom_runtime::{
    AgentStatus, Assignment, Blocker, Capacity, Caveat, Claim, ClaimState, Code, Collected,
    Delivered, Error, Figures, Gate, GateKind, Handle, Hold, JournalEvent, JournalPage, Landing,
    LandingStatus, LogEntry, LogKind, Measure, Metric, Origin, PermissionRequest, Priority, Reason,
    Records, Request, RequestThread, Resource, Result, Ruling, ScheduleStatus, Status, Task,
    TaskStatus, ThreadState, ThreadStatus, Usage, Verdict,
    config::{self, Agent, Config},
};
pub use taskloom_transports as transports;

pub use self::{
    builder::Builder,
    builtin::{AttachedFile, Turn},
    helpers::Helpers,
};

/// Compiles the manual's examples with the tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;
