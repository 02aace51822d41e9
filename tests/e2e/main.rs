//! End to end, with real parts: the binary, child processes, sockets, SQLite and Synapse.
//!
//! One test binary, since each would link everything again.

mod agents;
mod bounds;
mod cli;
mod confinement;
mod docs;
mod durability;
mod git;
mod http;
mod init;
mod landing;
mod layers;
mod library;
mod limits;
mod log;
#[cfg(feature = "matrix")]
mod matrix;
mod page;
mod people;
mod presets;
mod routing;
mod spares;
mod spending;
mod stop;
mod support;
mod terminal;
mod verdicts;
mod workspaces;
