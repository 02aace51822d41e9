//! Has the say on a spare's hosts. Until it has a thread, there is nobody to ask.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;

use crate::{
    config::{Agent, Confine, OtherHosts, host::Host},
    decide::host::Refusal,
    gateway::Doorkeeper,
};

pub struct Waiting {
    /// Whether a person is asked about other hosts, once there is one.
    will_ask: bool,
    of_thread: OnceLock<Arc<dyn Doorkeeper>>,
    has_refused: AtomicBool,
}

impl Waiting {
    pub fn new(settings: &Agent) -> Self {
        let asks = |confine: &Confine| confine.other_hosts == OtherHosts::Ask;
        let will_ask = settings.confine.as_ref().is_some_and(asks);
        Self { will_ask, of_thread: OnceLock::new(), has_refused: AtomicBool::new(false) }
    }

    pub fn hand_over(&self, keeper: Arc<dyn Doorkeeper>) {
        self.of_thread.set(keeper).ok();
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

    fn has_put_off(&self) -> bool {
        self.will_ask && self.has_refused.load(Ordering::SeqCst)
    }
}
