//! Sends what `apply` has written.
//!
//! **Order.** The posts of a thread leave in the order that they were written, one at a time;
//! threads don't wait for each other. Progress and edits leave only when their agent has nothing
//! else to send.
//!
//! **Once.** A row's id is its transaction id, so a second send after a lost reply is harmless. And
//! nothing is sent while its account is behind: whatever did get through comes back in the timeline
//! first and is marked as sent, which holds after the server has forgotten the id, or for a new
//! device. A new device may have to wait for the key to its own earlier posts, and sends nothing to
//! that room meanwhile.
//!
//! **Failures.** A rate limit pauses the agent, and an outage the thread; neither drops a row. So
//! does a room that forbids the agent to post, up to `max_backlog_age`. A post that the server
//! refuses for good is reported, and the ones behind it go on.

mod compose;
mod destination;
mod queue;
mod send;
mod work;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{task::JoinSet, time::Instant};
use tracing::Instrument;

#[cfg(test)]
pub use self::destination::{Destination, destination};
pub use self::queue::{Entry, Queue, Sent};
use self::send::SendOutcome;
use crate::hub::{Health, Hub};

/// The rows that are kept in memory. The rest wait in the store.
const WINDOW: usize = 5_000;
const PAGE: usize = 200;
/// Anything that matters ends this sleep early.
const IDLE_SLEEP: Duration = Duration::from_hours(1);
const READ_RETRY: Duration = Duration::from_secs(1);

pub async fn run(hub: Arc<Hub>) {
    let mut outbox = Outbox::new(hub.clone());
    let mut health = hub.health.subscribe();
    loop {
        outbox.load_rows();
        let entries = outbox.take_ready(&health.borrow_and_update());
        for entry in entries {
            outbox.start_sending(entry);
        }
        let wake = outbox.next_wake();
        tokio::select! {
            Some(Ok((entry, outcome))) = outbox.sending.join_next() => {
                outbox.answered(entry, outcome);
            }
            Some(Ok((entry, sent))) = outbox.recording.join_next() => outbox.finish(entry, sent),
            () = hub.outbox.notified() => outbox.has_unread_rows = true,
            _ = health.changed() => {}
            () = tokio::time::sleep_until(wake) => {}
        }
    }
}

struct Outbox {
    hub: Arc<Hub>,
    queue: Queue,
    /// The queue's times are since this moment.
    started: Instant,
    /// The newest row that the queue has been given.
    last_loaded: i64,
    has_unread_rows: bool,
    /// The agents that could send when it last looked.
    online: Vec<String>,
    /// The posts that wait for the server.
    sending: JoinSet<(Entry, SendOutcome)>,
    /// The posts that the server has taken, and that wait for the store.
    recording: JoinSet<(Entry, Sent)>,
}

impl Outbox {
    fn new(hub: Arc<Hub>) -> Self {
        Self {
            hub,
            queue: Queue::default(),
            started: Instant::now(),
            last_loaded: 0,
            has_unread_rows: true,
            online: Vec::new(),
            sending: JoinSet::new(),
            recording: JoinSet::new(),
        }
    }

    fn load_rows(&mut self) {
        while self.has_unread_rows && self.queue.len() < WINDOW {
            let rows = match self.hub.read(|db| db.pending_posts(self.last_loaded, PAGE)) {
                Ok(rows) => rows,
                Err(error) => {
                    tracing::warn!(%error, "the outbox can't be read");
                    return;
                }
            };
            self.has_unread_rows = rows.len() == PAGE;
            for (seq, post) in rows {
                self.last_loaded = seq;
                self.queue.push(Entry::new(seq, &post));
            }
        }
    }

    fn take_ready(&mut self, health: &Health) -> Vec<Entry> {
        // The post of an agent that has no account any more is given to another when its time
        // comes.
        let is_gone = |agent: &str| health.ready && !health.links.contains_key(agent);
        let may_send = |agent: &str| {
            health.unwritable.is_none() && (health.is_online(agent) || is_gone(agent))
        };
        let online = health.links.keys().filter(|agent| may_send(agent));
        if !online.clone().eq(&self.online) {
            self.online = online.cloned().collect();
            self.queue.forget_outage();
        }
        self.queue.take(self.started.elapsed(), may_send)
    }

    fn start_sending(&mut self, entry: Entry) {
        let hub = self.hub.clone();
        let span = tracing::info_span!("outbox", agent = entry.agent);
        let sending = async move {
            let outcome = AssertUnwindSafe(send::send(&hub, &entry)).catch_unwind().await;
            (entry, outcome.unwrap_or(SendOutcome::NoEvent(Sent::Later)))
        };
        self.sending.spawn(sending.instrument(span));
    }

    fn answered(&mut self, entry: Entry, outcome: SendOutcome) {
        self.queue.answered(&entry);
        match outcome {
            SendOutcome::NoEvent(sent) => self.finish(entry, sent),
            SendOutcome::Posted(posted) => {
                let hub = self.hub.clone();
                self.recording.spawn(async move {
                    let sent = send::record(&hub, entry.id.clone(), posted).await;
                    (entry, sent)
                });
            }
        }
    }

    fn finish(&mut self, entry: Entry, sent: Sent) {
        self.queue.finish(entry, sent, self.started.elapsed());
    }

    fn next_wake(&self) -> Instant {
        let now = self.started.elapsed();
        let latest = now + if self.has_unread_rows { READ_RETRY } else { IDLE_SLEEP };
        self.started + self.queue.next_change(now).map_or(latest, |at| at.min(latest))
    }
}
