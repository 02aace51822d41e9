//! A confined process's only way out.
//!
//! Inside there is no network device. The [`relay`] listens on the loopback there, and passes each
//! connection to the process's own Unix socket, with the port that it came to. That port is a
//! [`Door`]: the proxy, a service, or a forwarded port of the machine. Nothing inside is trusted,
//! the relay included: all that a door allows is decided here.
//!
//! Each connection is a task of its own, with fixed buffers. They all end with their [`Gateway`].

mod address;
mod doors;
mod forward;
mod path;
mod proxy;
mod relay;
mod serve;
mod service;
#[cfg(test)]
mod tests;
mod way_out;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use tokio::{net::UnixListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::way_out::{Stream, WayOut};
pub use self::{doors::Doors, relay::relay, service::Service};
use crate::{Error, Result, config::host::Host, decide::host::Refusal};

pub const SOCKET_PREFIX: &str = "network-";
/// For one process. Package managers open up to 64 at once.
const MAX_CONNECTIONS: usize = 128;
/// So many more are told that they are too many. Any beyond those are closed.
const MAX_REFUSALS: usize = 16;
/// For each direction of a connection.
const BUFFER: usize = 64 << 10;
/// With no byte in either direction. A model may think for 10 minutes before its first.
const IDLE_TIME: Duration = Duration::from_mins(15);

/// Has the say on hosts that are not listed.
#[async_trait]
pub trait Doorkeeper: Send + Sync {
    /// It may wait for a person, for as long as an approval stays open.
    async fn admit(&self, host: &Host) -> Result<(), Refusal>;

    /// Hears of every refusal, its own too.
    async fn refused(&self, host: &Host, why: Refusal);

    /// Whether it has refused a host only because there is nobody to ask yet.
    fn has_put_off(&self) -> bool {
        false
    }
}

/// For a process that works for no thread, so that there is nobody to ask.
pub struct NoOtherHosts;

#[async_trait]
impl Doorkeeper for NoOtherHosts {
    async fn admit(&self, _: &Host) -> Result<(), Refusal> {
        Err(Refusal::NotListed)
    }

    async fn refused(&self, _: &Host, _: Refusal) {}
}

/// What the connections of one process share.
struct Rules {
    agent: String,
    doors: Doors,
    keeper: Arc<dyn Doorkeeper>,
    way_out: WayOut,
    idle_time: Duration,
}

/// The socket of one confined process.
pub struct Gateway {
    socket: PathBuf,
    ports: Vec<u16>,
    listening: AbortOnDropHandle<()>,
}

impl Gateway {
    pub fn open(
        folder: &Path,
        agent: &str,
        doors: Doors,
        keeper: Arc<dyn Doorkeeper>,
    ) -> Result<Self> {
        let way_out = WayOut::from_env();
        let rules = Rules { agent: agent.into(), doors, keeper, way_out, idle_time: IDLE_TIME };
        Self::with_rules(folder, rules)
    }

    fn with_rules(folder: &Path, rules: Rules) -> Result<Self> {
        // As long as a context socket's name, which `run_dir` is checked to leave room for.
        let id = uuid::Uuid::new_v4().simple().to_string();
        let socket = folder.join(format!("{SOCKET_PREFIX}{id:.12}.sock"));
        let listener =
            UnixListener::bind(&socket).map_err(|error| Error::io(socket.display(), error))?;
        let ports = rules.doors.ports();
        let listening = tokio::spawn(listen(listener, Arc::new(rules)).in_current_span());
        Ok(Self { socket, ports, listening: AbortOnDropHandle::new(listening) })
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// What the [`relay`] takes before its program.
    pub fn relay_arguments(&self) -> [std::ffi::OsString; 2] {
        let ports: Vec<_> = self.ports.iter().map(u16::to_string).collect();
        [self.socket.clone().into(), ports.join(",").into()]
    }

    /// Ends its connections, and takes no more.
    pub fn close(&self) {
        self.listening.abort();
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        std::fs::remove_file(&self.socket).ok();
    }
}

/// Passes bytes both ways, until both have ended.
async fn join(near: &mut impl Stream, far: &mut impl Stream) -> std::io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(near, far, BUFFER, BUFFER).await?;
    Ok(())
}

async fn listen(listener: UnixListener, rules: Arc<Rules>) {
    let mut served = JoinSet::new();
    let mut refused = JoinSet::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "a confined agent's socket can't accept");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        while served.try_join_next().or_else(|| refused.try_join_next()).is_some() {}
        if served.len() < MAX_CONNECTIONS {
            served.spawn(serve::connection(stream, rules.clone()).in_current_span());
        } else if refused.len() < MAX_REFUSALS {
            refused.spawn(serve::one_too_many(stream, rules.clone()));
        }
    }
}
