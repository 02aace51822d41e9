//! Sleeps until the earliest timer row, and fires it. A timer waits while its room's backlog is not
//! routed, so that a `!stop` or an approval typed in time wins over a deadline that passed while
//! the daemon was away.
//!
//! A connection can be dead for a minute before that shows. So after the machine has slept, and
//! before any card times out or any commit is pushed, an account in the room is asked to read it
//! afresh.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use crate::{
    Result,
    apply::Input,
    hub::{Hub, now},
    model::{Due, Room, Time, Timer},
    store::Db,
};

/// Sleeping is by the monotonic clock and timers are by the wall clock, which can jump, as after a
/// suspend. So a long wait is slept in halves, down to this.
const SHORT_SLEEP: Duration = Duration::from_secs(60);

pub async fn run(hub: Arc<Hub>) {
    let mut health = hub.health.subscribe();
    loop {
        hub.next_timer.store(i64::MAX, Ordering::SeqCst);
        hub.note_sleep().await;
        let next = match fire_due(&hub, now()).await {
            Ok(next) => next,
            Err(error) => {
                tracing::warn!(%error, "a timer could not fire");
                Some(now() + Duration::from_secs(5))
            }
        };
        hub.next_timer.store(next.map_or(i64::MAX, |next| next.0), Ordering::SeqCst);
        let left = next.map_or(Duration::from_hours(24), |next| next.since(now()));
        let sleep = left.min(SHORT_SLEEP.max(left / 2));
        tokio::select! {
            () = tokio::time::sleep(sleep) => {}
            () = hub.timers.notified() => {}
            _ = health.changed() => {}
        }
    }
}

/// Returns when the next one is due.
async fn fire_due(hub: &Arc<Hub>, now: Time) -> Result<Option<Time>> {
    let mut first_error = None;
    for timer in hub.read(|db| db.timers_due(now))? {
        if !hub.read(|db| may_fire(hub, db, &timer))? {
            continue;
        }
        // One timer that fails must not hold up the others.
        if let Err(error) = hub.apply(Input::TimerDue(timer.due.clone())).await {
            first_error.get_or_insert(error);
        }
        if timer.due == Due::Sweep {
            crate::leftovers::remove_forgotten_files(hub).await;
        }
    }
    if let Some(error) = first_error {
        return Err(error);
    }
    hub.read(|db| db.next_timer(now))
}

fn may_fire(hub: &Hub, db: Db<'_>, timer: &Timer) -> Result<bool> {
    let room = match &timer.room {
        Some(room) => db.find::<Room>(room)?,
        None => None,
    };
    let health = hub.health.borrow().clone();
    let mut readers = room.map(|room| room.agents).unwrap_or_default();
    readers.retain(|agent| health.links.contains_key(agent));
    let is_a_push = matches!(timer.due, Due::Push(_));
    if readers.is_empty() && !is_a_push {
        // With no agent of the config left in the room, no backlog will ever come.
        return Ok(health.links.keys().any(|agent| health.may_continue(agent)));
    }
    readers.retain(|agent| health.may_continue(agent));

    let awaits_its_room = timer.due.awaits_its_room();
    let woke_at = hub.clock.woke_at().unwrap_or_default();
    let mut needed = if awaits_its_room { timer.at } else { woke_at };
    if is_a_push {
        readers.retain(|agent| health.is_online(agent));
        needed = needed.max(woke_at);
    }
    if readers.iter().any(|agent| health.links[agent].read_until >= needed) {
        return Ok(true);
    }
    let Some(online) = readers.iter().find(|agent| health.is_online(agent)) else {
        // In an outage, work goes on.
        return Ok(!awaits_its_room && !readers.is_empty());
    };
    if health.links[online].wanted < needed {
        hub.change_link(online, |link| link.wanted = needed);
    }
    Ok(false)
}
