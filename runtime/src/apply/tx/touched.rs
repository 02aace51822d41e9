//! Which actors, resources and landings a write bears on. Each kind of record says so here, once,
//! so no feature has to.

use std::collections::BTreeSet;

use crate::{
    Result,
    model::*,
    store::{Db, Record},
};

/// Something whose derived state must be worked out again. Actors come first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stale {
    Actor(ActorKey),
    /// The thread at the top of a request that has reached its limit in money, or had.
    Request(ThreadKey),
    Resource(String),
    Landing(LandingId),
    /// A branch's landings, by their [`Change::queue`].
    Queue(String),
}

#[derive(Clone, Default)]
pub struct Touched(pub BTreeSet<Stale>);

impl Touched {
    fn actor(&mut self, key: &ActorKey) {
        self.0.insert(Stale::Actor(key.clone()));
    }
}

/// A record that features write.
pub trait Row: Record {
    /// Notes what this version of it bears on. `db` still has the one before.
    fn touch(&self, _db: Db<'_>, _touched: &mut Touched) -> Result<()> {
        Ok(())
    }
}

impl Row for Deferred {}
impl Row for Person {}
impl Row for Post {}
impl Row for Receipt {}
impl Row for Review {}
impl Row for Seen {}
impl Row for Usage {}

impl Row for Actor {
    fn touch(&self, db: Db<'_>, touched: &mut Touched) -> Result<()> {
        if db.find::<Self>(&self.key)?.as_ref() != Some(self) {
            touched.actor(&self.key);
        }
        Ok(())
    }
}

impl Row for InboxRow {
    fn touch(&self, _: Db<'_>, touched: &mut Touched) -> Result<()> {
        touched.actor(&self.actor);
        Ok(())
    }
}

impl Row for Card {
    fn touch(&self, _: Db<'_>, touched: &mut Touched) -> Result<()> {
        if self.subject == Subject::Budget {
            touched.0.insert(Stale::Request(self.actor.thread.clone()));
        }
        touched.actor(&self.actor);
        Ok(())
    }
}

impl Row for Claim {
    fn touch(&self, _: Db<'_>, touched: &mut Touched) -> Result<()> {
        touched.0.insert(Stale::Resource(self.resource.clone()));
        if let Some(actor) = &self.actor {
            touched.actor(actor);
        }
        Ok(())
    }
}

/// Its thread's actors care whether it is open, and whether it is being frozen.
impl Row for Landing {
    fn touch(&self, db: Db<'_>, touched: &mut Touched) -> Result<()> {
        touched.0.insert(Stale::Landing(self.id.clone()));
        let state = |it: &Self| (it.ended, it.step == Step::Freezing);
        let is_new_state = db.find::<Self>(&self.id)?.is_none_or(|it| state(&it) != state(self));
        if is_new_state || self.step == Step::Freezing {
            for actor in db.actors_in(&self.author.thread)? {
                touched.actor(&actor.key);
            }
        }
        Ok(())
    }
}

/// A caller cares only whether it is open.
impl Row for Task {
    fn touch(&self, db: Db<'_>, touched: &mut Touched) -> Result<()> {
        if let Some(worker) = self.worker() {
            touched.actor(&worker);
        }
        if let Some((landing, _)) = &self.gate {
            touched.0.insert(Stale::Landing(landing.clone()));
        }
        let Some(caller) = self.calling_actor() else { return Ok(()) };
        let was_open = db.find::<Self>(&self.id)?.is_some_and(|before| before.is_open());
        if was_open != self.is_open() {
            touched.actor(caller);
        }
        Ok(())
    }
}

/// Its actors care whether they may run.
impl Row for Thread {
    fn touch(&self, db: Db<'_>, touched: &mut Touched) -> Result<()> {
        let Some(before) = db.find::<Self>(&self.key)? else { return Ok(()) };
        if before.stopped != self.stopped || before.paused != self.paused {
            for actor in db.actors_in(&self.key)? {
                touched.actor(&actor.key);
            }
        }
        Ok(())
    }
}

/// An agent's actors care whether it has joined.
impl Row for Room {
    fn touch(&self, db: Db<'_>, touched: &mut Touched) -> Result<()> {
        let before = db.find::<Self>(&self.id)?.map(|room| room.agents).unwrap_or_default();
        for agent in before.symmetric_difference(&self.agents) {
            for actor in db.busy_actors()?.iter().filter(|actor| actor.key.agent == *agent) {
                touched.actor(&actor.key);
            }
        }
        Ok(())
    }
}
