//! What is made ahead of need for an agent with `spare`.

mod keeper;
mod processes;
mod threads;

use std::{sync::Arc, time::Duration};

pub(super) use self::threads::Sandboxed;
use self::{processes::Processes, threads::Threads};
use super::Services;

/// How often the spares are looked after, where there are any.
pub(super) const UPKEEP: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Spares {
    pub(super) processes: Processes,
    pub(super) threads: Threads,
}

impl Spares {
    /// Starts what the config asks for and is missing, and drops what it no longer fits.
    pub fn fill(&self, services: &Arc<Services>) {
        self.processes.fill(services);
        self.threads.fill(services);
    }

    /// Ends the processes that have started, and drops those that are still starting.
    pub async fn end(&self) {
        tokio::join!(self.processes.end(), self.threads.end());
    }
}
