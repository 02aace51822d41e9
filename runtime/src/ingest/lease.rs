//! One daemon for each account, by a lease in the account's data. Best effort: Matrix has no
//! compare-and-set.

use std::convert::Infallible;

use serde_json::json;
use tokio::time::Instant;

use super::{Failure, Reader};
use crate::{
    Code, Error,
    decide::lease::{Claimant, Lease, RENEWAL, may_take},
    hub::now,
};

#[derive(Default)]
pub struct Tenancy {
    /// This run's id, once it has held the lease.
    run: Option<String>,
    /// Another's lease, and since when it has not changed.
    watched: Option<(Lease, Instant)>,
    had_outage: bool,
}

impl Tenancy {
    pub fn note_failure(&mut self, code: Code) {
        if code != Code::AgentOccupied {
            self.watched = None;
            self.had_outage = true;
        }
    }

    pub(super) async fn renew(&mut self, reader: &Reader<'_>) -> Result<(), Failure> {
        let store = reader.hub.read(|db| db.store_id())?;
        if let Some(stored) = reader.account.lease().await?
            && let Ok(found) = serde_json::from_value::<Lease>(stored)
            && !self.take_or_watch(found, &store)
        {
            let message = format!("another daemon runs {}.", reader.user);
            let fix = "Stop that daemon, or give this agent an account of its own. A stopped \
                       daemon's lease ends after 90 s.";
            return Err(Error::new(Code::AgentOccupied, message, fix).into());
        }
        let run = self.run.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let lease = Lease { store: Some(store), run: run.clone(), at: Some(now()) };
        reader.account.set_lease(json!(lease)).await?;
        self.run = Some(run);
        Ok(())
    }

    /// Whether this run may take the lease that it found. If not, it watches that lease for change.
    fn take_or_watch(&mut self, found: Lease, store: &str) -> bool {
        let unchanged_since = match self.watched.take() {
            Some((watched, since)) if watched == found => since,
            _ => Instant::now(),
        };
        let claimant = Claimant {
            store,
            run: self.run.as_deref(),
            watched: unchanged_since.elapsed(),
            had_outage: self.had_outage,
        };
        if may_take(&found, &claimant, now()) {
            return true;
        }
        self.watched = Some((found, unchanged_since));
        false
    }

    pub(super) async fn keep(&mut self, reader: &Reader<'_>) -> Result<Infallible, Failure> {
        loop {
            tokio::time::sleep(RENEWAL).await;
            self.renew(reader).await?;
        }
    }
}
