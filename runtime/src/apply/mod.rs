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
mod input;
mod message;
mod peers;
mod posts;
mod progress;
mod recover;
mod reply;
mod rooms;
mod scene;
mod settle;
mod start_tasks;
mod status;
mod stop;
#[cfg(test)]
pub mod testkit;
#[cfg(test)]
mod tests;
mod timer;
mod tool_call;
mod turn_over;

use std::collections::{BTreeMap, BTreeSet};

use taskloom_transports::{EventId, RoomId};

pub use self::{
    assign::{Assigned, Assignment},
    begin_turn::{NewSession, Steered, TurnPlan, WarmProcess},
    capacity::HEARTBEAT_GRACE,
    cards::Asked,
    end_turn::Report,
    input::{Input, ToolCall},
    posts::MARK_TEXT_BYTES,
    reply::{FromReply, Reply},
    rooms::Synced,
    start_tasks::CallersFiles,
    tool_call::{Outgoing, ToolCaller},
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
pub struct Environment<'a> {
    pub config: &'a Config,
    pub now: Time,
    /// 32 random hex digits each time.
    pub new_id: &'a dyn Fn() -> String,
    pub link: &'a dyn Fn(&RoomId, &EventId) -> Option<String>,
    /// The agents that can't act for lack of their account, and why.
    pub unavailable: &'a BTreeMap<String, Error>,
}

struct Cx<'a> {
    db: Db<'a>,
    config: &'a Config,
    now: Time,
    environment: &'a Environment<'a>,
    nudges: Vec<Nudge>,
    /// The actors whose derived state must be worked out again.
    touched: BTreeSet<ActorKey>,
    /// The resources whose queues must be looked at again.
    touched_resources: BTreeSet<String>,
    /// For the journal: whose doing this input is, what led to it, and the actor behind it.
    doing: (Origin, Option<String>, Option<ActorKey>),
}

/// Applies one input.
pub fn run<'a>(
    db: Db<'a>,
    environment: &'a Environment<'a>,
    input: Input,
) -> Result<(Reply, Vec<Nudge>)> {
    let (nudges, touched, touched_resources) = Default::default();
    let doing = (Origin::System, None, None);
    let mut cx = Cx {
        db,
        config: environment.config,
        now: environment.now,
        environment,
        nudges,
        touched,
        touched_resources,
        doing,
    };
    let value = dispatch(&mut cx, input)?;
    cx.settle()?;
    Ok((value, cx.nudges))
}

impl Cx<'_> {
    fn new_id<T: From<String>>(&self) -> T {
        (self.environment.new_id)().into()
    }

    /// An id that people and models copy by hand.
    fn short_id<T: From<String>>(&self, prefix: &str) -> T {
        format!("{prefix}-{:.16}", (self.environment.new_id)()).into()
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
    fn deliver(&mut self, actor: &ActorKey, letter: InboxItem, state: InboxState) -> Result<()> {
        self.db.put(&InboxRow { id: self.new_id(), actor: actor.clone(), state, item: letter })?;
        self.change_actor(actor, |actor| actor.received += 1)
    }

    /// Takes letters out of an actor's inbox, and returns them.
    fn withdraw(
        &mut self,
        actor: &ActorKey,
        unwanted: impl Fn(&InboxRow) -> bool,
    ) -> Result<Vec<InboxRow>> {
        let items: Vec<_> = self.db.inbox(actor)?.into_iter().filter(unwanted).collect();
        for item in &items {
            self.db.delete::<InboxRow>(&item.id)?;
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
        Ok(thread.root.and_then(|root| (self.environment.link)(&thread.room, &root)))
    }
}

fn dispatch(cx: &mut Cx<'_>, input: Input) -> Result<Reply> {
    Ok(match input {
        Input::Synced { agent, user, batch } => cx.sync(&agent, &user, batch)?.into(),
        Input::Decrypted { agent, incoming } => cx.take_event(&agent, *incoming, true)?.into(),
        Input::NothingToRoute(event) => cx.forget_deferred(&event)?.into(),
        Input::Joining { room, names, direct } => cx.joining(&room, &names, direct)?.into(),
        Input::AccountOnline => cx.serve_queues()?.into(),
        Input::Posted { post, room, event } => cx.posted(&post, &room, &event)?.into(),
        Input::Undeliverable { post, error } => cx.undeliverable(&post, error)?.into(),
        Input::DropPost(post) => cx.drop_post(&post)?.into(),
        Input::MadeDirect { room, agent, person, encrypted } => {
            cx.made_direct(&room, &agent, &person, encrypted)?.into()
        }
        Input::BeginTurn { actor, warm } => {
            cx.begin_turn(&actor, warm.as_ref())?.map(Box::new).into()
        }
        Input::SessionReady { actor, run, session } => {
            cx.session_ready(&actor, &run, *session)?.into()
        }
        Input::Steer { actor, run } => cx.steer(&actor, &run)?.into(),
        Input::Unsteer { actor, rows } => cx.unsteer(&actor, &rows)?.into(),
        Input::ShowProgress { actor, run, activity } => {
            cx.show_progress(&actor, &run, &activity)?.into()
        }
        Input::KeepSteps { actor, run, steps } => cx.keep_steps(&actor, &run, steps)?.into(),
        Input::ShowWaiting(actor) => cx.show_waiting(&actor)?.into(),
        Input::AskPermission { actor, run, request, steps } => {
            cx.keep_steps(&actor, &run, steps)?;
            cx.ask_permission(&actor, &run, &request)?.into()
        }
        Input::Elicit { actor, run, question, options } => {
            cx.elicit(&actor, &run, &question, options)?.into()
        }
        Input::Say { actor, draft } => cx.say_as(&actor, *draft).map(drop)?.into(),
        Input::EndTurn { actor, run, report } => {
            cx.end_turn(&actor, &run, *report)?;
            cx.is_ready(&actor)?.into()
        }
        Input::ActorLost(actor) => cx.actor_lost(&actor)?.into(),
        Input::ToolCall { caller, call } => tool_result(cx, &caller, call)?.into(),
        Input::SentBefore { caller, call } => cx.sent_before(&caller, &call)?.into(),
        Input::Assign(assignment) => {
            let (task, replayed) = cx.assign(&assignment)?;
            Assigned { task, replayed }.into()
        }
        Input::StopTask(task) => cx.stop_task(&task)?.into(),
        Input::HoldClaim(claim) => cx.hold(claim)?.into(),
        Input::BookClaim { resource, reason, minutes, start } => {
            cx.book(&resource, &reason, minutes, start)?.into()
        }
        Input::PlanClaim { resource, minutes } => cx.plan_claim(&resource, minutes)?.into(),
        Input::ReleaseClaim(claim) => cx.release_capacity(None, &claim)?.into(),
        Input::Started => cx.started()?.into(),
        Input::Configured => cx.configured()?.into(),
        Input::TimerDue(due) => cx.fire(&due)?.into(),
        Input::Probe => cx.probe()?.into(),
    })
}

fn tool_result(cx: &mut Cx<'_>, caller: &ToolCaller, call: ToolCall) -> Result<serde_json::Value> {
    match call {
        ToolCall::SendMessage(call, outgoing) => cx.send_message(caller, &call, outgoing),
        ToolCall::StartTasks(call, files) => cx.start_tasks(caller, &call, files),
        ToolCall::CompleteTask(call) => cx.complete_task(caller, call),
        ToolCall::CancelTask(task) => {
            cx.cancel_task(caller, &task)?;
            Ok(serde_json::json!(crate::Task::read(cx.db, &cx.db.get(&task)?)?))
        }
        ToolCall::Handoff { agent, prompt } => cx.handoff(caller, &agent, &prompt),
        ToolCall::Ask { question, options } => cx.ask(caller, &question, options),
        ToolCall::ClaimCapacity(call) => cx.claim_capacity(caller, &call),
        ToolCall::ReleaseCapacity(claim) => {
            cx.release_capacity(Some(caller), &claim)?;
            Ok(serde_json::json!({"status": "released"}))
        }
    }
}
