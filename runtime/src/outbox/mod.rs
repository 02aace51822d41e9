//! Sends what `apply` has written.
//!
//! **Order.** The posts of a thread leave in the order that they were written, one at a time;
//! threads don't wait for each other. Progress and edits leave only when their agent has nothing
//! else to send.
//!
//! **Once.** A row's id is its transaction id, so a second send after a lost reply is harmless. And
//! nothing is sent while its account is behind: whatever did get through comes back in the timeline
//! first and is marked as sent, which holds after the server has forgotten the id, or for a new
//! device.
//!
//! **Failures.** A rate limit pauses the agent, and an outage the thread; neither drops a row. So
//! does a room that forbids the agent to post, up to `max_backlog_age`. A post that the server
//! refuses for good is reported, and the ones behind it go on.

mod queue;
mod send;
mod work;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{task::JoinSet, time::Instant};
use tracing::Instrument;

pub use self::queue::{Entry, Queue, Sent};
use self::send::Reply;
#[cfg(test)]
pub use self::send::{Destination, destination};
use crate::hub::Hub;

/// The rows that are kept in memory. The rest wait in the store.
const WINDOW: usize = 5_000;
const PAGE: usize = 200;

pub async fn run(hub: Arc<Hub>) {
    let (mut queue, mut sending, mut recording, mut loaded) =
        (Queue::default(), JoinSet::new(), JoinSet::new(), 0);
    let (mut health, start, mut unread) = (hub.health.subscribe(), Instant::now(), true);
    loop {
        while unread && queue.len() < WINDOW {
            let rows = hub
                .read(|db| db.pending_posts(loaded, PAGE))
                .inspect_err(|error| tracing::warn!(%error, "the outbox can't be read"));
            let rows = rows.unwrap_or_default();
            unread = rows.len() == PAGE;
            for (seq, post) in rows {
                loaded = seq;
                queue.push(Entry::new(seq, &post));
            }
        }
        let entries = {
            let health = health.borrow_and_update();
            let online = |agent: &str| {
                health.unwritable.is_none()
                    && health.links.get(agent).is_some_and(|link| link.online)
            };
            queue.take(start.elapsed(), online)
        };
        for entry in entries {
            let (hub, span) = (hub.clone(), tracing::info_span!("outbox", agent = entry.agent));
            sending.spawn(
                async move {
                    let sent =
                        std::panic::AssertUnwindSafe(send::send(&hub, &entry)).catch_unwind().await;
                    (entry, sent.unwrap_or(Reply::Settled(Sent::Later)))
                }
                .instrument(span),
            );
        }
        let wake = start
            + queue
                .next_change(start.elapsed())
                .unwrap_or(start.elapsed() + Duration::from_hours(1));
        tokio::select! {
            Some(Ok((entry, reply))) = sending.join_next() => {
                queue.answered(&entry);
                match reply {
                    Reply::Settled(sent) => queue.finish(entry, sent, start.elapsed()),
                    Reply::Posted { room, event, copy } => {
                        let hub = hub.clone();
                        let id = entry.id.clone();
                        recording.spawn(async move { (send::record(&hub, id, room, event, copy).await, entry) });
                    }
                }
            }
            Some(Ok((sent, entry))) = recording.join_next() => queue.finish(entry, sent, start.elapsed()),
            () = hub.outbox.notified() => unread = true,
            _ = health.changed() => {
                queue.forget_outage();
                unread = true;
            }
            () = tokio::time::sleep_until(wake) => {}
        }
    }
}
