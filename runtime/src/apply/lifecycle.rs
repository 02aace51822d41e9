//! What a start, a new config or a drain changes in the store.

use crate::{
    Result,
    apply::{
        capacity::requests,
        landings::restored,
        reviews, schedules, spending, stop,
        tasks::{self, absent_peers, open},
        terminal::seat,
        timers,
        turns::{self, blocking},
        tx::{Cause, Stale, Tx},
    },
    decide::{landing, task::Move, turn::Ending},
    model::*,
    render::{journal, summary},
};

/// With an id's 32 bytes, as much as a turn's usual writes together.
const PROBE_IDS: usize = 2048;

/// No process of the last daemon runs any more, so each of its attempts ends as interrupted. A
/// terminal session was none of those.
pub fn started(tx: &mut Tx<'_>) -> Result<()> {
    let left = tx.last_alive()?.unwrap_or(tx.now);
    // The first release swept, and kept no note of that.
    if tx.db.find::<Timer>(&Due::Sweep)?.is_some() && tx.forgotten_before()? == Time::default() {
        timers::note_swept(tx, left)?;
    }
    let of_sessions = seat::started(tx)?;
    for Actor { key, state } in tx.db.busy_actors()? {
        if let Some(task) = tx.work_of(&key)? {
            tx.move_task(&task, Move::DaemonLeft(left))?;
        }
        if let Some(run) = state.run().filter(|run| !of_sessions.contains(run)) {
            let report = Ending::Interrupted.into();
            tx.because(Cause::actor(&key), |tx| turns::end::attempt(tx, &key, run, report))?;
        }
    }
    requests::await_commands(tx)?;
    restored::started(tx)?;
    reviews::progress::started(tx)?;
    tx.journal(None, journal::daemon_started())?;
    configured(tx)
}

/// A restart or a reload may be the fix for a blocker, so all blocked work is tried at once.
pub fn configured(tx: &mut Tx<'_>) -> Result<()> {
    seat::configured(tx)?;
    for Actor { key, state } in tx.db.busy_actors()? {
        blocking::unblock(tx, &key)?;
        if !tx.config.agents.contains_key(&key.agent) && state.run().is_none() {
            dismiss(tx, &key)?;
        }
        // Its resource may have left the config.
        for claim in tx.db.claims_of(&key)? {
            tx.derive_again(Stale::Resource(claim.resource));
        }
        tx.derive_again(Stale::Actor(key));
    }
    for landing in tx.db.open_landings()? {
        tx.move_landing(&landing.id, landing::Move::Resumes)?;
    }
    spending::limits::configured(tx)?;
    reviews::progress::configured(tx)?;
    serve_queues(tx)?;
    absent_peers::look_everywhere(tx)?;
    schedules::plan(tx)?;
    timers::plan_sweep(tx)
}

/// Work that already waits for a process hears of the drain, as later work does.
pub fn draining(tx: &mut Tx<'_>) -> Result<()> {
    for actor in tx.db.busy_actors()? {
        tx.derive_again(Stale::Actor(actor.key));
    }
    tx.journal(None, journal::daemon_draining())
}

/// The tasks, claims and landings that waited for an agent go on, if it can act now.
pub fn serve_queues(tx: &mut Tx<'_>) -> Result<()> {
    for resource in tx.config.resources.keys() {
        tx.derive_again(Stale::Resource(resource.clone()));
    }
    for landing in tx.db.open_landings()? {
        tx.derive_again(Stale::Landing(landing.id));
    }
    open::wanted(tx)
}

/// Ends the work of an agent that has left the config, so that its callers don't wait for it.
fn dismiss(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    if let Some(task) = tx.work_of(key)? {
        tasks::end::task(tx, &task.id, summary::agent_removed(&key.agent))?;
    }
    stop::actor(tx, key)
}

/// A write that shows whether the store takes writes again.
pub fn probe(tx: &mut Tx<'_>) -> Result<()> {
    tx.db.set("probe", &tx.new_id::<String>().repeat(PROBE_IDS))
}
