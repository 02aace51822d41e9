//! Ending a team: first its turns, then its posts, then its loops and its store.

use std::time::Duration;

use super::{Handle, start::Background};
use crate::{
    Result,
    apply::Input,
    hub::{Health, Hub, is_in_a_turn},
    model::Actor,
    store::Db,
};

/// How long the outbox may go on after the turns have ended.
const FLUSH_TIME: Duration = Duration::from_secs(1);
pub(super) const DRAIN_FLUSH_TIME: Duration = Duration::from_secs(30);

impl Handle {
    /// Starts no more turns, waits for the running ones and their posts, and shuts down. Work that
    /// has to wait for the next start gets a notice.
    pub async fn drain(&self) {
        let begins = |health: &mut Health| !std::mem::replace(&mut health.draining, true);
        let is_first = self.hub.health.send_if_modified(begins);
        let drained = async {
            if is_first {
                self.hub.apply(Input::Draining).await.ok();
            }
            turns_ended(&self.hub, |_| true).await;
            flush(&self.hub, DRAIN_FLUSH_TIME).await;
        };
        self.hub.stopping.run_until_cancelled(drained).await;
        self.shutdown().await;
    }

    /// Interrupts the running turns, and returns when every process is gone. The next start resumes
    /// them.
    pub async fn shutdown(&self) {
        self.hub.stopping.cancel();
        self.running.supervision.stop().await;
        flush(&self.hub, FLUSH_TIME).await;

        let (loops, lock) = match self.running.background.lock().take() {
            Some(Background { loops, lock }) => (loops, Some(lock)),
            None => (Vec::new(), None),
        };
        let accounts = std::mem::take(&mut *self.running.accounts.lock());
        for task in accounts.into_values().chain(loops) {
            task.abort();
            task.await.ok();
        }
        self.hub.close().await;
        self.hub.health.send_modify(|health| {
            health.links.clear();
            health.ready = true;
        });
        drop(lock);
    }

    /// Returns once a shutdown has begun, or a drain has ended.
    pub async fn stopping(&self) {
        self.hub.stopping.cancelled().await;
    }
}

/// The actors whose process is in a turn. That of a terminal session may last all day, and outlives
/// the daemon.
pub(super) fn in_a_turn(db: Db<'_>) -> Result<Vec<Actor>> {
    let mut actors = db.busy_actors()?;
    actors.retain(|actor| actor.state.run().is_some());
    for seat in db.seats()?.values() {
        actors.retain(|actor| actor.state.run() != seat.turn.as_ref().map(|turn| &turn.run));
    }
    Ok(actors)
}

/// Returns when no agent that `is_watched` has a process in a turn.
pub(super) async fn turns_ended(hub: &Hub, is_watched: impl Fn(&str) -> bool) {
    let mut commits = hub.commits.subscribe();
    let mut live = hub.live.subscribe();
    loop {
        let all_rest = live.wait_for(|live| {
            !live.iter().any(|(key, doing)| is_watched(&key.agent) && is_in_a_turn(doing))
        });
        all_rest.await.ok();
        // The supervisor's list trails the store by a moment.
        let running = hub.read(in_a_turn).unwrap_or_default();
        if !running.iter().any(|actor| is_watched(&actor.key.agent)) {
            return;
        }
        commits.changed().await.ok();
    }
}

/// Waits for the outbox to empty, for as long as an account is left to send.
pub(super) async fn flush(hub: &Hub, patience: Duration) {
    let has_posts = || hub.read(|db| db.outbox_depth()).is_ok_and(|depth| depth > 0);
    let has_accounts = || !hub.health.borrow().links.is_empty();
    let mut commits = hub.commits.subscribe();
    let emptied = async {
        while has_posts() && has_accounts() {
            commits.changed().await.ok();
        }
    };
    tokio::time::timeout(patience, emptied).await.ok();
}
