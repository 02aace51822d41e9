//! Has the say on a spare's hosts. Until it has a thread, there is nobody to ask.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;

use crate::{config::host::Host, decide::host::Refusal, gateway::Doorkeeper};

#[derive(Default)]
pub struct Waiting {
    of_thread: OnceLock<Arc<dyn Doorkeeper>>,
    has_refused: AtomicBool,
}

impl Waiting {
    pub fn hand_over(&self, keeper: Arc<dyn Doorkeeper>) {
        self.of_thread.set(keeper).ok();
    }

    /// Whether it has refused a host that a person might have allowed.
    pub fn has_refused(&self) -> bool {
        self.has_refused.load(Ordering::SeqCst)
    }
}

#[async_trait]
impl Doorkeeper for Waiting {
    async fn admit(&self, host: &Host) -> Result<(), Refusal> {
        if let Some(keeper) = self.of_thread.get() {
            return keeper.admit(host).await;
        }
        self.has_refused.store(true, Ordering::SeqCst);
        Err(Refusal::NotListed)
    }

    async fn refused(&self, host: &Host, why: Refusal) {
        if let Some(keeper) = self.of_thread.get() {
            keeper.refused(host, why).await;
        }
    }
}
