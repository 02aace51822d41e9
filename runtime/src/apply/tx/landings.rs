//! Reads and moves landings.

use super::{Nudge, Tx};
use crate::{
    Result,
    decide::landing::{self, Move},
    model::*,
    render::journal,
};

impl Tx<'_> {
    /// The thread's open landing.
    pub fn landing_in(&self, key: &ThreadKey) -> Result<Option<Landing>> {
        let Some(id) = self.thread(key)?.landing else { return Ok(None) };
        Ok(Some(self.db.get(&id)?))
    }

    /// The same, if it is this actor's.
    pub fn landing_of(&self, author: &ActorKey) -> Result<Option<Landing>> {
        Ok(self.landing_in(&author.thread)?.filter(|landing| landing.author == *author))
    }

    /// A landing's gates, with how their newest tasks stand.
    pub fn judged(&self, landing: &Landing) -> Result<Vec<Judged>> {
        let mut all = Vec::new();
        for gate in &landing.gates {
            let mut judged =
                Judged { gate: gate.clone(), outcome: None, is_waiting: false, url: None };
            if let Some(given) = &gate.task
                && let Some(task) = self.db.find::<Task>(&given.id)?
            {
                let cannot_run =
                    self.thread(&task.thread)?.paused || self.unavailable.contains_key(&gate.agent);
                judged.is_waiting =
                    task.status == TaskStatus::Waiting || (task.is_open() && cannot_run);
                judged.url = self.link_to(&task.thread)?;
                judged.outcome = task.outcome;
            }
            all.push(judged);
        }
        Ok(all)
    }

    /// The one way that a landing's step changes. Its timers follow here, and all else when it is
    /// derived.
    pub fn move_landing(&mut self, id: &LandingId, change: Move) -> Result<Landing> {
        let before: Landing = self.db.get(id)?;
        let landing = landing::step(before.clone(), change, self.now);
        if landing == before {
            return Ok(landing);
        }
        self.put(&landing)?;
        self.nudge(Nudge::Landings);

        let retry = Due::LandingRetry(id.clone());
        match landing.waits_until {
            unchanged if unchanged == before.waits_until => {}
            Some(at) => self.set_timer(retry, at, None)?,
            None => self.clear_timer(&retry)?,
        }
        if landing.step == before.step {
            return Ok(landing);
        }
        match landing.step {
            Step::Ready(_) => {
                self.set_timer(Due::Push(id.clone()), self.now, Some(&landing.room))?
            }
            _ => self.clear_timer(&Due::Push(id.clone()))?,
        }
        if let Some(fact) = journal::landing_moved(&before, &landing) {
            self.journal(Some(&landing.room), fact)?;
        }
        Ok(landing)
    }

    /// Has a landing end so, unless it turns out to have landed.
    pub fn call_off(&mut self, id: &LandingId, outcome: LandingOutcome) -> Result<Landing> {
        self.move_landing(id, Move::CalledOff(outcome))
    }
}
