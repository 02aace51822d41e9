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
            (self.watched, self.had_outage) = (None, true);
        }
    }

    pub(super) async fn renew(&mut self, reader: &Reader<'_>) -> Result<(), Failure> {
        let store = reader.hub.read(|db| db.store_id())?;
        if let Some(found) =
            reader.account.lease().await?.and_then(|it| serde_json::from_value::<Lease>(it).ok())
        {
            let since = self
                .watched
                .take()
                .filter(|(watched, _)| *watched == found)
                .map_or_else(Instant::now, |it| it.1);
            let (run, watched) = (self.run.as_deref(), since.elapsed());
            if !may_take(
                &found,
                &Claimant { store: &store, run, watched, had_outage: self.had_outage },
                now(),
            ) {
                self.watched = Some((found, since));
                let fix = "Stop that daemon, or give this agent an account of its own. A stopped daemon's lease ends after 90 s.";
                return Err(Error::new(
                    Code::AgentOccupied,
                    format!("another daemon runs {}.", reader.user),
                    fix,
                )
                .into());
            }
        }
        let run = self.run.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        reader
            .account
            .set_lease(json!(Lease { store: Some(store), run: run.clone(), at: Some(now()) }))
            .await?;
        self.run = Some(run);
        Ok(())
    }

    pub(super) async fn keep(&mut self, reader: &Reader<'_>) -> Result<Infallible, Failure> {
        loop {
            tokio::time::sleep(RENEWAL).await;
            self.renew(reader).await?;
        }
    }
}
