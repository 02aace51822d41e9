//! No wake-up is lost: whoever has work to do has been nudged.

use crate::{model::*, simulation::Machine};

/// An actor with a waiting item or an interrupted turn, and nothing in its way.
pub fn every_waiting_item_is_woken(machine: &Machine) {
    let daemon = &machine.daemon;
    let rows = daemon.read(|db| db.all::<InboxRow>());
    let mut keys: Vec<_> = rows.iter().map(|row| &row.actor).collect();
    keys.sort();
    keys.dedup();
    for key in keys {
        let state = daemon.read(|db| db.get::<Actor>(key)).state;
        let thread: Thread = daemon.read(|db| db.get(&key.thread));
        let has_work = state.turn.is_some()
            || rows.iter().any(|row| row.actor == *key && row.state == InboxState::Waiting);
        let asks_for_money = |card: &Card| card.subject == Subject::Budget;
        let is_held = state.turn.as_ref().is_some_and(|turn| turn.run.is_some())
            || state.blocked.as_ref().is_some_and(|blocked| blocked.waiting)
            || daemon.read(|db| db.open_cards_in(&thread.request)).iter().any(asks_for_money)
            || thread.paused
            || thread.stopped;
        assert_eq!(state.ready.is_some(), has_work && !is_held, "whether {key:?} is ready");
        if state.ready.is_some() {
            assert!(daemon.processes.woken.contains(key), "nobody woke {key:?}");
        }
    }
}

pub fn no_loop_sleeps_past_its_work(machine: &Machine) {
    let daemon = &machine.daemon;
    if !daemon.outbox.has_news {
        let unread = daemon.read(|db| db.pending_posts(daemon.outbox.loaded, 1));
        assert!(unread.is_empty(), "nobody woke the outbox for {unread:?}");
    }
    if !daemon.timers.is_awake
        && daemon.is_ready()
        && let Some(next) = daemon.read(|db| db.next_timer(daemon.timers.looked))
    {
        let wakes_in_time = daemon.timers.wakes_at.is_some_and(|at| at <= next);
        assert!(wakes_in_time, "nobody woke the timers for {next}");
    }
}

pub fn nothing_is_left(machine: &Machine) {
    let daemon = &machine.daemon;
    assert_eq!(daemon.read(|db| db.busy_actors()), [], "work is left");
    assert!(daemon.read(|db| db.all::<InboxRow>()).is_empty(), "an inbox is not empty");
    assert_eq!(daemon.read(|db| db.claims_on("build")), [], "a claim starves");
    assert_eq!(daemon.read(|db| db.outbox_depth()), 0, "a post is left");
}
