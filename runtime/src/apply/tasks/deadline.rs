//! The two clocks of a task.
//!
//! Its deadline counts working time: `decide::budget` says how much it gets, `decide::task` runs
//! that clock, and `Tx::move_task` keeps its timer. Its expiry counts all time, so that no task
//! stays open for ever.

use std::time::Duration;

use crate::{
    Result,
    apply::{tasks::end, tx::Tx},
    decide::budget::task_time,
    model::*,
};

/// The working time of a task whose caller asks for these minutes.
pub fn of_minutes(tx: &Tx<'_>, minutes: Option<f64>) -> Duration {
    let asked = minutes.and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
    task_time(&tx.config.limits, asked)
}

/// The same, for a peer's seconds.
pub fn of_seconds(tx: &Tx<'_>, seconds: Option<u64>) -> Duration {
    task_time(&tx.config.limits, seconds.map(Duration::from_secs))
}

pub fn set_expiry(tx: &mut Tx<'_>, task: &Task) -> Result<()> {
    let at = tx.now + tx.config.limits.max_backlog_age;
    tx.set_timer(Due::Expiry(task.id.clone()), at, Some(&task.room))
}

/// Either clock has run out. What the assignee has recorded by then stands.
pub fn passed(tx: &mut Tx<'_>, id: &TaskId) -> Result<()> {
    let task: Task = tx.db.get(id)?;
    let reason = if task.caller == Caller::Lost { Reason::Lost } else { Reason::Deadline };
    let outcome = task.recorded.unwrap_or_else(|| Outcome::failed(reason, ""));
    end::task(tx, id, outcome)
}
