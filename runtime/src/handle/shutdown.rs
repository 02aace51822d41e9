//! Ending a team: first its turns, then its posts, then its loops and its store.

use std::time::Duration;

use super::{Handle, start::Background};
use crate::{
    hub::{Hub, is_in_a_turn},
    model::Actor,
};

/// How long the outbox may go on after the turns have ended.
const FLUSH_TIME: Duration = Duration::from_secs(1);
pub(super) const DRAIN_FLUSH_TIME: Duration = Duration::from_secs(30);

impl Handle {
    /// Starts no more turns, waits for the running ones and their posts, and shuts down.
    pub async fn drain(&self) {
        self.hub.health.send_modify(|health| health.draining = true);
        let drained = async {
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

/// Returns when no agent that `is_watched` has a turn running. That of a terminal session may last
/// all day, and outlives the daemon.
pub(super) async fn turns_ended(hub: &Hub, is_watched: impl Fn(&str) -> bool) {
    let has_running_turn = |actor: &Actor| {
        let runs = actor.state.turn.as_ref().is_some_and(|turn| turn.run.is_some());
        runs && is_watched(&actor.key.agent)
    };
    let mut commits = hub.commits.subscribe();
    let mut live = hub.live.subscribe();
    loop {
        let all_rest = live.wait_for(|live| {
            !live.iter().any(|(key, doing)| is_watched(&key.agent) && is_in_a_turn(doing))
        });
        all_rest.await.ok();
        // The supervisor's list trails the store by a moment.
        let mut busy = hub.read(|db| db.busy_actors()).unwrap_or_default();
        for seat in hub.read(|db| db.seats()).unwrap_or_default().values() {
            busy.retain(|actor| actor.state.run() != seat.turn.as_ref().map(|turn| &turn.run));
        }
        if !busy.iter().any(has_running_turn) {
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
