//! Fires a timer whose time has come.

use std::time::Duration;

use super::{Assignment, Cx, tool_call::digest};
use crate::{Result, config::Schedule, model::*};

const SWEEP_EVERY: Duration = Duration::from_hours(6);

impl Cx<'_> {
    /// Does nothing if the timer has been moved or cleared since it was read.
    pub fn fire(&mut self, due: &Due) -> Result<()> {
        let Some(timer) = self.db.find::<Timer>(due)?.filter(|timer| timer.at <= self.now) else {
            return Ok(());
        };
        if timer.room.as_ref().map(|room| self.db.first_held(room)).transpose()?.flatten().is_some()
        {
            return Ok(());
        }
        self.clear_timer(due)?;
        match due {
            Due::Deadline(id) | Due::Expiry(id) => {
                let task: Task = self.db.get(id)?;
                let reason =
                    if task.caller == Caller::Lost { Reason::Lost } else { Reason::Deadline };
                let outcome = task.recorded.clone().unwrap_or_else(|| Outcome::failed(reason, ""));
                self.end_task(task, outcome)
            }
            Due::Card(id) => self.close_card(self.db.get(id)?, Decision::TimedOut, None),
            Due::Retry(actor) => self.unblock(actor),
            Due::Resource(name) => self.review_claims(name, None),
            Due::Backlog(room) => self.drain(room),
            Due::Brief(room, person) => self.brief_due(room, person, timer.at),
            Due::Schedule(key) => self.run_schedule(key),
            Due::Sweep => {
                let more = self
                    .db
                    .forget(self.now, self.config.limits.max_backlog_age.saturating_mul(2))?;
                self.set_timer(
                    Due::Sweep,
                    self.now + if more { Duration::from_millis(200) } else { SWEEP_EVERY },
                    None,
                )
            }
        }
    }

    /// Gives each schedule a timer, unless it has one: a run that was missed stays due.
    pub(super) fn plan_schedules(&mut self) -> Result<()> {
        for schedule in &self.config.schedules {
            let due = Due::Schedule(digest(schedule));
            if let (None, Ok(at)) = (
                self.db.find::<Timer>(&due)?,
                Schedule::next(&schedule.cron, &schedule.time_zone, self.now.timestamp()),
            ) {
                self.set_timer(due, at.into(), None)?;
            }
        }
        match self.db.find::<Timer>(&Due::Sweep)? {
            Some(_) => Ok(()),
            None => self.set_timer(Due::Sweep, self.now + SWEEP_EVERY, None),
        }
    }

    /// The next run counts from now, so any number of missed runs make one.
    fn run_schedule(&mut self, key: &str) -> Result<()> {
        let Some(schedule) = self.config.schedules.iter().find(|it| digest(it) == key) else {
            return Ok(());
        };
        let assignment = Assignment {
            caller: "schedule".into(),
            mention: schedule.mention.clone(),
            ..Assignment::new(&schedule.agent, &schedule.prompt, &schedule.room)
        };
        match self.assign(&assignment) {
            Err(error)
                if matches!(
                    error.code,
                    crate::Code::RoomNotFound | crate::Code::NoRecipient | crate::Code::TooLarge
                ) =>
            {
                tracing::warn!(%error, "a schedule could not start its task");
                self.journal("schedule_failed", &schedule.agent, None, &error.message)?;
            }
            result => drop(result?),
        }
        self.plan_schedules()
    }
}
