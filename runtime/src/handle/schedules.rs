//! When each schedule runs next, and a run out of turn.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Handle;
use crate::{
    Assignment, Code, Error, Result, Task,
    apply::schedule_timer,
    config::{Config, Schedule},
    model::Timer,
    store::Db,
};

/// One of `[[schedules]]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// Its place in the config, from 1.
    pub number: usize,
    /// Its settings.
    #[serde(flatten)]
    pub schedule: Schedule,
    /// When it runs next. `None` if its `cron` names no later time.
    pub next_run: Option<Timestamp>,
}

pub(super) fn statuses(db: Db<'_>, config: &Config) -> Result<Vec<ScheduleStatus>> {
    let mut all = Vec::new();
    for (number, schedule) in (1..).zip(&config.schedules) {
        let next_run = db.find::<Timer>(&schedule_timer(schedule))?.map(|it| it.at.timestamp());
        all.push(ScheduleStatus { number, schedule: schedule.clone(), next_run });
    }
    Ok(all)
}

impl Handle {
    /// Starts the task of the schedule with this [number](ScheduleStatus::number) now. Its next
    /// run stays as it is.
    pub async fn run_schedule(&self, number: usize) -> Result<Task> {
        let config = self.config();
        let Some(schedule) = number.checked_sub(1).and_then(|it| config.schedules.get(it)) else {
            let count = config.schedules.len();
            let message = format!("There is no schedule {number}: the config in use has {count}.");
            let fix = "`taskloom status` shows their numbers. A new one needs `taskloom reload`.";
            return Err(Error::new(Code::InvalidArguments, message, fix));
        };
        self.assign(Assignment::of_schedule(schedule)).await
    }
}
