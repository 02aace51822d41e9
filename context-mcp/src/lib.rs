//! The MCP server that gives an agent its room and its task tools.
//!
//! Each spawned agent gets a [`ContextSocket`] of its own, with a [`Binding`] that says who is
//! calling and in which [`Role`]. The agent reaches it through the stdio [`bridge`]. The tools need
//! two things of their host, [`ChatContext`] and [`TaskActions`], so this crate works, and is
//! tested, without the runtime.

pub mod actions;
mod binding;
mod bridge;
mod error;
mod host;
mod lines;
mod listening;
mod registry;
mod server;
mod socket_path;
// What `taskloom mcp` and the runtime share. It is no part of the API.
#[doc(hidden)]
pub mod terminal;
mod tools;

// What the API has of other crates, so that a host need not match their versions.
pub use ::{async_trait::async_trait, jiff, serde, serde_json, strum::ParseError, uuid};
pub use binding::{Audience, Binding, Role, SpawnId, ToolSet};
pub use bridge::{SOCKET_VARIABLE, TOKEN_VARIABLE, bridge};
pub use error::ToolError;
pub use host::{ChatContext, Speaker, TaskActions};
// For the runtime's spares. It is no part of the API.
#[doc(hidden)]
pub use listening::Listening;
pub use registry::Registry;
pub use server::{ContextSocket, SERVER_NAME};
// `ContextSocket::path` gives a host the path; these serve the runtime's check of its config.
#[doc(hidden)]
pub use socket_path::{MAX_RUN_DIR_BYTES, socket_path};
pub use tools::{Call, Tool, standard_tools};
