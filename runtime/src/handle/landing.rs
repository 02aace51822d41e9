//! Landings, for a host program.

use taskloom_transports::EventId;

use super::Handle;
use crate::{
    Error, Landing, Result,
    apply::{Input, refusal_key},
    model::{self, LandingId, Receipt, Step},
    store::Db,
};

impl Handle {
    /// As `!land` in the thread whose first message is `root`. `message` is a title, and perhaps a
    /// body in further lines; if it is empty, the title is the request's first line.
    ///
    /// It returns once the change is frozen. A refusal is an error with the reason as its code.
    pub async fn land(&self, room: &str, root: &EventId, message: &str) -> Result<Landing> {
        self.ready().await;
        let id: LandingId =
            format!("landing-{:.16}", uuid::Uuid::new_v4().simple().to_string()).into();
        let mut commits = self.hub.commits.subscribe();
        let (room, message) = (room.to_owned(), message.to_owned());
        self.hub
            .apply(Input::Land { landing: id.clone(), room, root: root.clone(), message })
            .await?;
        while self.hub.read(|db| is_being_frozen(db, &id))? {
            if self.hub.stopping.run_until_cancelled(commits.changed()).await.is_none() {
                return Err(Error::shutting_down());
            }
        }
        self.records().landing(id.as_str())
    }

    /// Returns a landing once it has ended.
    pub async fn wait_for_landing(&self, landing_id: &str) -> Result<Landing> {
        let read = || self.records().landing(landing_id);
        self.wait_until(read, |landing| landing.status.has_ended()).await
    }

    /// Stops a landing, as `!stop` in a gate's thread does: its author is told, and starts no task
    /// or landing until a person writes there. If its push has begun, it may still land.
    pub async fn cancel_landing(&self, landing_id: &str) -> Result<Landing> {
        self.hub.apply(Input::CancelLanding(landing_id.trim().into())).await?;
        self.records().landing(landing_id)
    }
}

/// Fails with the refusal, if that is what came of it.
fn is_being_frozen(db: Db<'_>, id: &LandingId) -> Result<bool> {
    if let Some(landing) = db.find::<model::Landing>(id)? {
        return Ok(landing.step == Step::Freezing);
    }
    let refusal = db.get::<Receipt>(&refusal_key(id))?.result;
    Err(serde_json::from_value(refusal).map_err(Error::internal)?)
}
