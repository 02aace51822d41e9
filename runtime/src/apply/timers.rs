//! Fires a timer whose time has come.

use std::time::Duration;

use crate::{
    Result,
    apply::{
        approvals::cards,
        capacity::queue,
        catchup, occupied, reviews,
        routing::backlog,
        schedules,
        tasks::{absent_peers, deadline},
        terminal::{seat, unfetched},
        turns::blocking,
        tx::Tx,
    },
    decide::landing::Move,
    model::*,
};

const SWEEP_EVERY: Duration = Duration::from_hours(6);
/// Between the batches of one sweep, so that other inputs get the writer.
const SWEEP_PAUSE: Duration = Duration::from_millis(200);

/// Does nothing if the timer has been moved or cleared since it was read.
pub fn fire(tx: &mut Tx<'_>, due: &Due) -> Result<()> {
    let Some(timer) = tx.db.find::<Timer>(due)? else { return Ok(()) };
    if timer.at > tx.now {
        return Ok(());
    }
    if let Some(room) = &timer.room
        && tx.db.first_held(room)?.is_some()
    {
        return Ok(());
    }
    tx.clear_timer(due)?;
    match due {
        Due::Deadline(task) | Due::Expiry(task) => deadline::passed(tx, task),
        Due::Card(card) => cards::close(tx, tx.db.get(card)?, Decision::TimedOut, None),
        Due::Retry(actor) => blocking::unblock(tx, actor),
        Due::Resource(name) => queue::review(tx, name, None),
        Due::Backlog(room) => backlog::drain(tx, room),
        Due::Brief(room, person) => catchup::brief_due(tx, room, person, timer.at),
        Due::Schedule(key) => schedules::run(tx, key),
        Due::Sweep => sweep(tx),
        Due::PeerLeft(task) => absent_peers::end_task(tx, task),
        Due::LandingRetry(id) => move_landing(tx, id, Move::Resumes),
        Due::Push(id) => move_landing(tx, id, Move::Pushes),
        Due::LandingExpiry(id) => move_landing(tx, id, Move::Expired),
        Due::ReviewRetry(id) => reviews::progress::resume(tx, id),
        Due::Session(agent) => seat::give_up_on(tx, agent),
        Due::Unfetched(actor) => unfetched::look(tx, actor),
    }
}

fn move_landing(tx: &mut Tx<'_>, id: &LandingId, change: Move) -> Result<()> {
    tx.move_landing(id, change)?;
    Ok(())
}

pub fn plan_sweep(tx: &mut Tx<'_>) -> Result<()> {
    if tx.db.find::<Timer>(&Due::Sweep)?.is_some() {
        return Ok(());
    }
    tx.set_timer(Due::Sweep, tx.now + SWEEP_EVERY, None)
}

/// Notes what a sweep at this time may have forgotten. Rows go by this machine's clock and events
/// by their server's, which may be ahead.
pub fn note_swept(tx: &mut Tx<'_>, at: Time) -> Result<()> {
    let age = tx.config.limits.max_backlog_age;
    tx.note_forgotten(at - age - age / 2)
}

/// Forgets one batch of what is past retention.
fn sweep(tx: &mut Tx<'_>) -> Result<()> {
    let has_more = tx.db.forget(tx.now, tx.config.limits.max_backlog_age.saturating_mul(2))?;
    note_swept(tx, tx.now)?;
    occupied::forget_old(tx)?;
    let pause = if has_more { SWEEP_PAUSE } else { SWEEP_EVERY };
    tx.set_timer(Due::Sweep, tx.now + pause, None)
}
