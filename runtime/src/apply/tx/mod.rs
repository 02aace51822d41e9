//! One input's hold on the store: rows, time, ids, the journal, timers, posts and inboxes.
//!
//! It holds no rule of a feature, and calls nothing outside this folder. Features read through
//! `db`, and write records through [`Tx::put`] and [`Tx::remove`], which note what must be derived
//! again.

mod inbox;
mod landings;
mod posts;
mod rows;
mod touched;

use std::collections::BTreeMap;

use taskloom_transports::{EventId, RoomId};

pub use self::touched::Stale;
use self::touched::Touched;
use crate::{
    Error, Result,
    config::Config,
    decide::spare::{Reserved, Workplace},
    model::*,
    render::{journal::Fact, log},
    store::{Db, Entry},
};

/// What the rest of the daemon should look at.
#[derive(Clone, Debug, PartialEq)]
pub enum Nudge {
    /// The actor has something waiting, or a session to drop.
    Wake(ActorKey),
    /// This attempt is over as far as the store is concerned: cancel it, and end its process.
    Cancel(ActorKey, RunId),
    /// Cut this attempt short. It then ends as interrupted, and its turn is kept.
    Interrupt(ActorKey, RunId),
    /// A confined actor is stopped between turns. End its process, and so its connections.
    Disconnect(ActorKey),
    CardClosed(ActorKey, PostId, Decision),
    /// A person asked for the changes in this actor's worktree.
    Diff(ActorKey),
    /// A person asked for the log of this actor's thread.
    PostLog(ActorKey),
    /// An entry for the log, which is no part of the store.
    Log(Logged),
    Outbox,
    /// A landing has work for git, or no longer has.
    Landings,
    /// A review has work on its forge.
    Reviews,
    /// A timer is set for this time.
    Timer(Time),
    /// A room's backlog has been routed.
    Released,
    Journal,
    /// Something for the metrics, with a label and an amount.
    Count(Measure, String, f64),
}

/// All that an input depends on, beside the store.
pub struct Environment<'a> {
    pub config: &'a Config,
    pub now: Time,
    /// 32 random hex digits each time.
    pub new_id: &'a dyn Fn() -> String,
    pub link: &'a dyn Fn(&RoomId, &EventId) -> Option<String>,
    /// The agents that can't act for lack of their account, and why.
    pub unavailable: &'a BTreeMap<String, Error>,
    pub reserved: &'a [Reserved],
    /// Whether this daemon starts no more turns.
    pub draining: bool,
}

/// Whose doing a change is, for the journal.
pub struct Cause {
    pub origin: Origin,
    /// The event, turn or operation that led to it.
    pub caused_by: Option<String>,
    pub actor: Option<ActorKey>,
    /// The place of that event among the routed ones.
    pub order: Option<i64>,
}

impl Cause {
    pub fn of(origin: Origin) -> Self {
        Self { origin, caused_by: None, actor: None, order: None }
    }

    pub fn actor(key: &ActorKey) -> Self {
        Self { actor: Some(key.clone()), ..Self::of(Origin::Agent) }
    }
}

pub struct Tx<'a> {
    pub db: Db<'a>,
    pub config: &'a Config,
    pub now: Time,
    pub unavailable: &'a BTreeMap<String, Error>,
    environment: &'a Environment<'a>,
    cause: Cause,
    touched: Touched,
    nudges: Vec<Nudge>,
}

impl<'a> Tx<'a> {
    pub fn new(db: Db<'a>, environment: &'a Environment<'a>, cause: Cause) -> Self {
        Self {
            db,
            config: environment.config,
            now: environment.now,
            unavailable: environment.unavailable,
            environment,
            cause,
            touched: Touched::default(),
            nudges: Vec::new(),
        }
    }

    pub fn is_draining(&self) -> bool {
        self.environment.draining
    }

    pub fn into_nudges(self) -> Vec<Nudge> {
        self.nudges
    }

    pub fn new_id<T: From<String>>(&self) -> T {
        (self.environment.new_id)().into()
    }

    /// For a new thread in which `agent` is to work: that of a spare, if one suits it.
    pub fn new_thread_key(&self, room: &RoomId, agent: &str) -> Result<ThreadKey> {
        for Reserved { thread, place } in self.environment.reserved {
            if place.agent == agent
                && Workplace::of(self.config, &self.room(room)?, agent).as_ref() == Some(place)
                && self.db.find::<Thread>(thread)?.is_none()
            {
                return Ok(thread.clone());
            }
        }
        Ok(self.new_id())
    }

    /// An id that people and models copy by hand.
    pub fn short_id<T: From<String>>(&self, prefix: &str) -> T {
        format!("{prefix}-{:.16}", self.new_id::<String>()).into()
    }

    pub fn link(&self, room: &RoomId, event: &EventId) -> Option<String> {
        (self.environment.link)(room, event)
    }

    pub fn nudge(&mut self, nudge: Nudge) {
        match nudge {
            // The agent must hear of a cancellation before the answers to its cards.
            Nudge::Cancel(..) => self.nudges.insert(0, nudge),
            Nudge::Outbox | Nudge::Landings | Nudge::Journal | Nudge::Released
                if self.nudges.contains(&nudge) => {}
            _ => self.nudges.push(nudge),
        }
    }

    /// Whether this input has cancelled an attempt of the actor.
    pub fn has_cancelled(&self, key: &ActorKey) -> bool {
        self.nudges.iter().any(|nudge| matches!(nudge, Nudge::Cancel(actor, _) if actor == key))
    }

    pub fn count(&mut self, measure: Measure, label: &str, amount: f64) {
        self.nudge(Nudge::Count(measure, label.to_owned(), amount));
    }

    /// Runs a part of an input that has a cause of its own, as each event of a batch does.
    pub fn because<T>(&mut self, cause: Cause, part: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.cause, cause);
        let value = part(self);
        self.cause = outer;
        value
    }

    /// Runs a part of an input that is undone alone if it fails, with its nudges.
    pub fn undoable<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let is_cancel = |nudge: &&Nudge| matches!(nudge, Nudge::Cancel(..));
        let touched = self.touched.clone();
        let nudges = self.nudges.len();
        let cancels = self.nudges.iter().take_while(is_cancel).count();
        let db = self.db;
        let result = db.part(|| part(self));
        if result.is_err() {
            let new_cancels = self.nudges.iter().take_while(is_cancel).count() - cancels;
            self.nudges.drain(..new_cancels);
            self.nudges.truncate(nudges);
            self.touched = touched;
        }
        result
    }

    /// The place of the event that is being routed.
    pub fn order(&self) -> i64 {
        self.cause.order.unwrap_or(0)
    }

    pub fn journal(&mut self, room: Option<&RoomId>, fact: Fact) -> Result<()> {
        self.db.record(&Entry {
            at: self.now,
            kind: &fact.kind,
            subject: &fact.subject,
            summary: &fact.summary,
            origin: self.cause.origin,
            caused_by: self.cause.caused_by.as_deref(),
            actor: self.cause.actor.as_ref(),
            room,
        })?;
        self.nudge(Nudge::Journal);
        Ok(())
    }

    /// Adds to the log, under the actor's newest turn.
    pub fn log(&mut self, actor: &ActorKey, kind: LogKind, text: &str) -> Result<()> {
        let turn = self.actor(actor)?.state.meter.turn;
        self.nudge(Nudge::Log(Logged { actor: actor.clone(), turn, kind, text: log::kept(text) }));
        Ok(())
    }

    /// With a `room`, it fires only once that room's backlog has been routed.
    pub fn set_timer(&mut self, due: Due, at: Time, room: Option<&RoomId>) -> Result<()> {
        self.nudge(Nudge::Timer(at));
        self.db.put(&Timer { at, room: room.cloned(), due })
    }

    pub fn clear_timer(&mut self, due: &Due) -> Result<()> {
        self.db.delete::<Timer>(due)
    }

    /// The next place in the order of routed events and stops.
    pub fn next_order(&mut self) -> Result<i64> {
        let order = self.number("order")?.unwrap_or(0) + 1;
        self.db.set("order", &order.to_string())?;
        Ok(order)
    }

    /// Notes that the daemon runs, so that the next one knows from when on it was away.
    pub fn note_alive(&mut self) -> Result<()> {
        self.db.set("alive", &self.now.0.to_string())
    }

    pub fn last_alive(&self) -> Result<Option<Time>> {
        Ok(self.number("alive")?.map(Time))
    }

    /// Notes that the store may have forgotten events from before `time`.
    pub fn note_forgotten(&mut self, time: Time) -> Result<()> {
        let known = self.forgotten_before()?;
        self.db.set("forgotten", &time.max(known).0.to_string())
    }

    /// A time that a wrong clock has put in the future says nothing.
    pub fn forgotten_before(&self) -> Result<Time> {
        Ok(self.number("forgotten")?.map(Time).filter(|time| *time < self.now).unwrap_or_default())
    }

    fn number(&self, setting: &str) -> Result<Option<i64>> {
        Ok(self.db.setting(setting)?.and_then(|text| text.parse().ok()))
    }
}
