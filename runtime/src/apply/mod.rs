//! Every durable change: load what an input touches, decide, write.
//!
//! An input is a method of [`Cx`]. It runs in one savepoint, so it happens whole or not at all, and
//! an `Err` undoes it. Time and new ids are arguments. What the rest of the daemon must hear of
//! leaves as [`Nudge`]s, after the commit; a nudge is only a hint, and the rows are the work.

mod answers;
mod assign;
mod backlog;
mod begin_turn;
mod capacity;
mod cards;
mod catchup;
mod commands;
mod echo;
mod edits;
mod end_task;
mod end_turn;
mod guards;
mod handoff;
mod message;
mod peers;
mod posts;
mod progress;
mod recover;
mod rooms;
mod scene;
mod settle;
mod start_tasks;
mod status;
mod stop;
mod timer;
mod tool_call;
mod turn_over;

use std::collections::{BTreeMap, BTreeSet};

use taskloom_transports::{EventId, RoomId};

pub use self::{
    assign::Assignment,
    begin_turn::{TurnPlan, Warm},
    capacity::HEARTBEAT_GRACE,
    cards::Asked,
    end_turn::Report,
    posts::MARK_TEXT_BYTES,
    rooms::Synced,
    start_tasks::CallersFiles,
    tool_call::{Calling, Outgoing},
};
use crate::{
    Error, Result,
    config::Config,
    decide::task::{self, Move},
    model::*,
    store::{Db, Entry},
};

/// What the rest of the daemon should look at.
#[derive(Clone, Debug, PartialEq)]
pub enum Nudge {
    /// The actor has something waiting, or a session to drop.
    Wake(ActorKey),
    /// This attempt is over as far as the store is concerned: cancel it, and end its process.
    Cancel(ActorKey, RunId),
    CardClosed(ActorKey, PostId, Decision),
    /// A person asked for the changes in this actor's worktree.
    Diff(ActorKey),
    Outbox,
    /// A timer is set for this time.
    Timer(Time),
    /// A room's backlog has been routed.
    Released,
    Journal,
    /// Something for the metrics, with a label and an amount.
    Count(Measure, String, f64),
}

/// All that an input depends on, beside the store.
pub struct World<'a> {
    pub config: &'a Config,
    pub now: Time,
    /// 32 random hex digits each time.
    pub new_id: &'a dyn Fn() -> String,
    pub link: &'a dyn Fn(&RoomId, &EventId) -> Option<String>,
    /// The agents that can't act for lack of their account, and why.
    pub unavailable: &'a BTreeMap<String, Error>,
}

pub struct Cx<'a> {
    db: Db<'a>,
    config: &'a Config,
    now: Time,
    world: &'a World<'a>,
    nudges: Vec<Nudge>,
    /// The actors whose derived state must be worked out again.
    touched: BTreeSet<ActorKey>,
    /// The resources whose queues must be looked at again.
    touched_resources: BTreeSet<String>,
    /// For the journal: whose doing this input is, what led to it, and the actor behind it.
    doing: (Origin, Option<String>, Option<ActorKey>),
}

/// Applies one input.
pub fn run<'a, T>(
    db: Db<'a>,
    world: &'a World<'a>,
    input: impl FnOnce(&mut Cx<'a>) -> Result<T>,
) -> Result<(T, Vec<Nudge>)> {
    let (nudges, touched, touched_resources) = Default::default();
    let doing = (Origin::System, None, None);
    let mut cx = Cx {
        db,
        config: world.config,
        now: world.now,
        world,
        nudges,
        touched,
        touched_resources,
        doing,
    };
    let value = input(&mut cx)?;
    cx.settle()?;
    Ok((value, cx.nudges))
}

impl Cx<'_> {
    fn new_id<T: From<String>>(&self) -> T {
        (self.world.new_id)().into()
    }

    /// An id that people and models copy by hand.
    fn short_id<T: From<String>>(&self, prefix: &str) -> T {
        format!("{prefix}-{:.16}", (self.world.new_id)()).into()
    }

    fn nudge(&mut self, nudge: Nudge) {
        let is_general = matches!(nudge, Nudge::Outbox | Nudge::Journal | Nudge::Released);
        if !is_general || !self.nudges.contains(&nudge) {
            self.nudges.push(nudge);
        }
    }

    fn count(&mut self, measure: Measure, label: &str, amount: f64) {
        self.nudge(Nudge::Count(measure, label.to_owned(), amount));
    }

    /// `summary` says what happened in the daemon's words. It may name a command, and quotes no
    /// message.
    fn journal(
        &mut self,
        kind: &str,
        subject: &str,
        room: Option<&RoomId>,
        summary: &str,
    ) -> Result<()> {
        let (origin, caused_by, actor) =
            (self.doing.0, self.doing.1.as_deref(), self.doing.2.as_ref());
        self.db.record(&Entry {
            at: self.now,
            kind,
            subject,
            origin,
            caused_by,
            summary,
            room,
            actor,
        })?;
        self.nudge(Nudge::Journal);
        Ok(())
    }

    fn set_timer(&mut self, due: Due, at: Time, room: Option<&RoomId>) -> Result<()> {
        self.nudge(Nudge::Timer(at));
        self.db.put(&Timer { at, room: room.cloned(), due })
    }

    fn clear_timer(&self, due: &Due) -> Result<()> {
        self.db.delete::<Timer>(due).map(drop)
    }

    fn thread(&self, key: &ThreadKey) -> Result<Thread> {
        self.db.get(key)
    }

    fn room(&self, id: &RoomId) -> Result<Room> {
        Ok(self.db.find(id)?.unwrap_or_else(|| Room::new(id.clone())))
    }

    fn actor(&self, key: &ActorKey) -> Result<Actor> {
        Ok(self
            .db
            .find(key)?
            .unwrap_or_else(|| Actor { key: key.clone(), state: ActorState::default() }))
    }

    fn save(&mut self, actor: &Actor) -> Result<()> {
        self.touched.insert(actor.key.clone());
        self.db.put(actor)
    }

    fn change_actor<T>(
        &mut self,
        key: &ActorKey,
        change: impl FnOnce(&mut ActorState) -> T,
    ) -> Result<T> {
        let mut actor = self.actor(key)?;
        let value = change(&mut actor.state);
        self.save(&actor).map(|()| value)
    }

    fn change_thread(&mut self, key: &ThreadKey, change: impl FnOnce(&mut Thread)) -> Result<()> {
        let mut thread = self.thread(key)?;
        change(&mut thread);
        self.db.put(&thread)
    }

    /// Puts a letter in an actor's inbox.
    fn deliver(&mut self, actor: &ActorKey, letter: Letter, state: ItemState) -> Result<()> {
        self.db.put(&Item { id: self.new_id(), actor: actor.clone(), state, letter })?;
        self.change_actor(actor, |actor| actor.received += 1)
    }

    /// Takes letters out of an actor's inbox, and returns them.
    fn withdraw(
        &mut self,
        actor: &ActorKey,
        unwanted: impl Fn(&Item) -> bool,
    ) -> Result<Vec<Item>> {
        let items: Vec<_> = self.db.inbox(actor)?.into_iter().filter(unwanted).collect();
        for item in &items {
            self.db.delete::<Item>(&item.id)?;
        }
        self.touched.insert(actor.clone());
        Ok(items)
    }

    /// The actors with anything that a stop would end. A task that nobody awaits leaves its caller
    /// idle, and counts.
    fn stoppable_actors(&self) -> Result<Vec<ActorKey>> {
        let callers =
            self.db.open_tasks()?.into_iter().filter_map(|task| task.calling_actor().cloned());
        let (mut keys, mut known) = (
            Vec::from_iter(self.db.busy_actors()?.into_iter().map(|it| it.key).chain(callers)),
            BTreeSet::new(),
        );
        keys.retain(|key| known.insert(key.clone()));
        Ok(keys)
    }

    /// The one way that a stored task changes. Its deadline's timer follows.
    fn move_task(&mut self, before: &Task, change: Move) -> Result<Task> {
        let task = task::step(before.clone(), change, self.now);
        match task::deadline(&task) {
            unchanged if unchanged == task::deadline(before) => {}
            Some(at) => self.set_timer(Due::Deadline(task.id.clone()), at, Some(&task.room))?,
            None => self.clear_timer(&Due::Deadline(task.id.clone()))?,
        }
        if task != *before {
            self.db.put(&task)?;
        }
        Ok(task)
    }

    /// The thread's newest task.
    fn task_of(&self, thread: &Thread) -> Result<Option<Task>> {
        thread.task.as_ref().map(|id| self.db.get(id)).transpose()
    }

    /// The open task that this actor works on.
    fn work_of(&self, actor: &ActorKey) -> Result<Option<Task>> {
        self.work_in(&self.thread(&actor.thread)?, actor)
    }

    /// The same, where its thread is at hand.
    fn work_in(&self, thread: &Thread, actor: &ActorKey) -> Result<Option<Task>> {
        Ok(self
            .task_of(thread)?
            .filter(|task| task.is_open() && task.worker().as_ref() == Some(actor)))
    }

    fn link_to(&self, thread: &ThreadKey) -> Result<Option<String>> {
        let thread = self.thread(thread)?;
        Ok(thread.root.and_then(|root| (self.world.link)(&thread.room, &root)))
    }
}
