//! The private socket through which the command line reaches a running daemon's
//! [`Handle`](taskloom::Handle).
//!
//! A connection carries one request, as a line of JSON, and then one line for each reply. The
//! daemon notes the socket's path in its data folder.

mod client;
mod listener;
mod server;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskloom::{Assignment, Config, Hold, transports::Message};
use taskloom_runtime::internal::TerminalSession;

pub use self::{
    client::{Connection, ask},
    listener::Server,
    server::reload,
};

/// A prompt of 256 KiB can take six times that as JSON.
const LINE_LIMIT: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Assign(Assignment),
    /// The same with `from`, which a daemon from before an upgrade must refuse, and not ignore.
    AssignFrom(Assignment),
    RunSchedule(usize),
    Wait(String),
    Stop(String),
    Backup(PathBuf),
    Reload,
    Drain,
    Gc,
    Trust {
        user: String,
        identity: String,
    },
    Resources,
    Stats,
    Plan {
        resource: String,
        minutes: u32,
    },
    Book {
        resource: String,
        reason: String,
        minutes: u32,
        start: Option<Timestamp>,
    },
    Release(String),
    /// Replies each time that the claim changes, and holds it for as long as the connection is
    /// open.
    Hold(Hold),
    Post {
        user: String,
        room: String,
        message: Box<Message>,
    },
    /// Replies with each batch of a room's events, the first being its recent history.
    Watch {
        user: String,
        room: String,
    },
    /// Replies with `null` once the session has its agent, and then with each wake-up. It has the
    /// agent for as long as the connection is open.
    Connect(TerminalSession),
    /// Replies with a tool's result or error.
    Call {
        session: TerminalSession,
        tool: String,
        arguments: serde_json::Value,
    },
}

impl Request {
    /// Whether its connection can stay open for long.
    fn waits(&self) -> bool {
        matches!(
            self,
            Self::Wait(_)
                | Self::Hold(_)
                | Self::Watch { .. }
                | Self::Connect(_)
                | Self::Call { .. }
        )
    }
}

fn address_file(config: &Config) -> PathBuf {
    config.data_dir.join("control")
}
