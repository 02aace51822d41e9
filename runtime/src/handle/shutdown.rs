//! Ending a team: first its turns, then its posts, then its loops and its store.

use std::time::Duration;

use super::{Handle, start::Background};
use crate::{
    apply::Input,
    hub::{Health, Hub, is_in_a_turn},
    model::{Actor, Seats},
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

/// Whether an actor's process is in a turn. That of a terminal session may last all day, and
/// outlives the daemon.
pub(super) fn holds_up_a_drain(actor: &Actor, seats: &Seats) -> bool {
    let Some(run) = actor.state.run() else { return false };
    !seats.values().flat_map(|seat| &seat.turn).any(|turn| turn.run == *run)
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
        let (busy, seats) = hub.read(|db| Ok((db.busy_actors()?, db.seats()?))).unwrap_or_default();
        if !busy.iter().any(|it| is_watched(&it.key.agent) && holds_up_a_drain(it, &seats)) {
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
