//! One daemon for each account, by a lease in the account's data. Best effort: Matrix has no compare-and-set.
//!
//! The holder changes the lease every half minute. Another daemon takes it once it has watched it stay the same for
//! three times that, with the server in reach throughout, so neither a skewed clock nor an outage moves a lease.

use std::{convert::Infallible, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Failure, Reader};
use crate::{Code, Error, hub::now, model::Time};

const RENEWAL: Duration = Duration::from_secs(30);
const ABANDONED: Duration = Duration::from_secs(90);
/// A lease whose own time is this old is not worth watching: no clock is off by so much.
const LONG_DEAD: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct Lease {
    /// This run's id, once it has held the lease.
    run: Option<String>,
    /// Another's lease, and since when it has not changed.
    watched: Option<(Value, Instant)>,
    had_outage: bool,
}

impl Lease {
    pub fn note_failure(&mut self, code: Code) {
        if code != Code::AgentOccupied {
            (self.watched, self.had_outage) = (None, true);
        }
    }

    pub(super) async fn renew(&mut self, reader: &Reader<'_>) -> Result<(), Failure> {
        let store = reader.hub.read(|db| db.store_id())?;
        if let Some(found) = reader.account.lease().await?.filter(|found| found["run"].is_string()) {
            let is_ours = self.run.as_ref().map_or(found["store"] == store, |run| found["run"] == *run);
            let long_dead =
                found["at"].as_i64().is_some_and(|at| now().since(Time(at)) > LONG_DEAD) && !self.had_outage;
            let since =
                self.watched.take().filter(|(watched, _)| *watched == found).map_or_else(Instant::now, |it| it.1);
            if !is_ours && !long_dead && since.elapsed() < ABANDONED {
                self.watched = Some((found, since));
                let fix = "Stop that daemon, or give this agent an account of its own. A stopped daemon's lease ends after 90 s.";
                return Err(
                    Error::new(Code::AgentOccupied, format!("another daemon runs {}.", reader.user), fix).into()
                );
            }
        }
        let run = self.run.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        reader.account.set_lease(json!({"store": store, "run": run, "at": now().0})).await?;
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
