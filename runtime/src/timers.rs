//! Sleeps until the earliest timer row, and fires it. A timer waits while its room's backlog is not
//! routed, so that a `!stop` or an approval typed in time wins over a deadline that passed while
//! the daemon was away.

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
    let agents = room.map(|room| room.agents).unwrap_or_default();
    let health = hub.health.borrow();
    let room_is_read = agents.iter().any(|agent| health.links.contains_key(agent));
    if room_is_read {
        return Ok(agents.iter().any(|agent| health.may_continue(agent)));
    }
    // With no agent of the config left in the room, no backlog will ever come.
    Ok(health.links.keys().any(|agent| health.may_continue(agent)))
}
