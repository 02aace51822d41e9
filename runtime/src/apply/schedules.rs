//! Gives the tasks of the config's schedules.

use crate::{
    Code, Error, Result,
    apply::{
        receipts::digest,
        tasks::assign::{Assignment, assign},
        tx::Tx,
    },
    config::Schedule,
    model::{Due, Timer},
    render::journal,
};

pub fn timer(schedule: &Schedule) -> Due {
    Due::Schedule(digest(schedule))
}

/// Gives each schedule a timer, unless it has one: a run that was missed stays due.
pub fn plan(tx: &mut Tx<'_>) -> Result<()> {
    for schedule in &tx.config.schedules {
        let due = timer(schedule);
        if tx.db.find::<Timer>(&due)?.is_some() {
            continue;
        }
        if let Ok(at) = Schedule::next(&schedule.cron, &schedule.time_zone, tx.now.timestamp()) {
            tx.set_timer(due, at.into(), None)?;
        }
    }
    Ok(())
}

/// The next run counts from now, so any number of missed runs make one.
pub fn run(tx: &mut Tx<'_>, key: &str) -> Result<()> {
    let Some(schedule) = tx.config.schedules.iter().find(|it| digest(it) == key) else {
        return Ok(());
    };
    if let Err(error) = assign(tx, &Assignment::of_schedule(schedule)) {
        if !is_refusal(&error) {
            return Err(error);
        }
        tracing::warn!(%error, "a schedule could not start its task");
        tx.journal(None, journal::schedule_failed(&schedule.agent, &error))?;
    }
    plan(tx)
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.code, Code::RoomNotFound | Code::NoRecipient | Code::TooLarge)
}
