//! Stop is final. It empties a thread and all that descend from it, and marks them, so that no late
//! result, retry, grant or restart finds anything to wake. Only a person's next message there does.
//!
//! A stop that is decrypted late keeps its place: it spares what goes back to later words.

use std::collections::BTreeSet;

use taskloom_transports::{Event, RoomId, UserId};

use crate::{
    Result,
    apply::{
        approvals::cards,
        capacity::claims,
        presence,
        tasks::end,
        turns::{abandon, steer},
        tx::{Nudge, Tx},
    },
    model::*,
    render::{
        self, journal,
        landing::refusal::no_such_landing,
        refusal,
        stop::{Reached, Stopped},
    },
};

/// The most worktrees that a stop's notice looks at, from the top of its tree.
const MAX_NAMED: usize = 30;
/// The same for the actors whose plans it gives, and for tasks.
const MAX_LISTED: usize = 10;
/// No limit, as far as SQLite can count.
const ALL: usize = usize::MAX >> 1;

/// When a stop was given, and in which room, if in any.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    order: i64,
    at: Time,
    room: Option<&'a RoomId>,
}

impl<'a> Moment<'a> {
    /// `order` is the event's place among the routed ones.
    pub fn of(event: &'a Event, order: i64) -> Self {
        Self { order, at: event.at.into(), room: Some(&event.room) }
    }

    fn covers(self, task: &Task) -> bool {
        task.is_open() && task.asked_at < self.order
    }

    fn present(tx: &mut Tx<'_>) -> Result<Self> {
        Ok(Self { order: tx.next_order()?, at: tx.now, room: None })
    }
}

/// Stops a thread, and has `responder` say so there.
pub fn thread(
    tx: &mut Tx<'_>,
    thread: &Thread,
    by: Option<&UserId>,
    responder: Option<&str>,
    when: Moment<'_>,
) -> Result<()> {
    tx.journal(Some(&thread.room), journal::stopped(&thread.key, by))?;
    let stopped = tree(tx, &thread.key, when)?;
    // A task that still waits for an assignee has no thread that people can see.
    let is_visible = thread.root.is_some() || thread.root_post.is_some() || thread.task.is_none();
    if is_visible
        && let Some(agent) = responder
        && !presence::is_occupied(tx, agent)
    {
        tx.say(agent, thread, render::stop::notice(by, &stopped))?;
    }
    Ok(())
}

/// Stops a task's thread, from outside the chat.
pub fn task(tx: &mut Tx<'_>, id: &TaskId) -> Result<()> {
    let task = tx.db.find::<Task>(id)?.ok_or_else(|| refusal::no_such_task(id))?;
    let actor = task.worker().or_else(|| task.calling_actor().cloned());
    let responder = actor.as_ref().map(|actor| actor.agent.as_str());
    let when = Moment::present(tx)?;
    thread(tx, &tx.thread(&task.thread)?, None, responder, when)
}

/// Stops a landing from outside the chat. Its author is told, and its turn goes on.
pub fn landing(tx: &mut Tx<'_>, id: &LandingId) -> Result<()> {
    let landing = tx.db.find::<Landing>(id)?.ok_or_else(|| no_such_landing(id))?;
    if landing.ended.is_none() {
        call_off(tx, &landing)?;
    }
    Ok(())
}

/// Stops a thread without a notice.
pub fn tree(tx: &mut Tx<'_>, top: &ThreadKey, when: Moment<'_>) -> Result<Stopped> {
    trees(tx, vec![tx.thread(top)?], when)
}

/// Stops one actor and its tasks, and leaves the other agents of its thread alone.
pub fn actor(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let mut tops = Vec::new();
    for task in tx.db.tasks_of(key, ALL)? {
        tops.push(tx.thread(&task.thread)?);
    }
    let when = Moment::present(tx)?;
    if let Some(landing) = tx.landing_of(key)? {
        call_off(tx, &landing)?;
    }
    trees(tx, tops, when)?;
    if let Some(task) = tx.work_of(key)? {
        end::task(tx, &task.id, Outcome::cancelled(Reason::HumanStopped))?;
    }
    empty(tx, key, when, &mut Stopped::default())
}

/// The actors with anything that a stop would end. A task that nobody awaits leaves its caller
/// idle, and counts.
pub fn stoppable_actors(tx: &Tx<'_>) -> Result<Vec<ActorKey>> {
    let mut keys: Vec<_> = tx.db.busy_actors()?.into_iter().map(|actor| actor.key).collect();
    keys.extend(tx.db.open_tasks()?.iter().filter_map(Task::calling_actor).cloned());
    let mut known = BTreeSet::new();
    keys.retain(|key| known.insert(key.clone()));
    Ok(keys)
}

/// All threads are marked before any task ends, so that no caller among them is told of it.
fn trees(tx: &mut Tx<'_>, tops: Vec<Thread>, when: Moment<'_>) -> Result<Stopped> {
    let threads = tx.db.with_descendants(tops)?;
    let mut stopped = Stopped::default();
    let mut given = Vec::new();
    for thread in &threads {
        tx.change_thread(&thread.key, |thread| mark(thread, when))?;
        stop_landing(tx, thread, when, &mut stopped)?;
        let ending = tx.task_of(thread)?.filter(|task| when.covers(task));
        for Actor { key, state } in tx.db.actors_in(&thread.key)? {
            let loses_its_task =
                ending.as_ref().is_some_and(|it| it.worker().as_ref() == Some(&key));
            if state.asked_at > when.order && !loses_its_task {
                withdraw(tx, &key, when, &mut stopped)?;
            } else {
                if state.busy && given.len() < MAX_LISTED {
                    given.extend(tx.db.tasks_of(&key, MAX_LISTED)?.into_iter().rev());
                }
                empty(tx, &key, when, &mut stopped)?;
            }
        }
    }
    for thread in threads.iter().rev() {
        if let Some(task) = tx.task_of(thread)?.filter(|task| when.covers(task)) {
            stopped.tasks += 1;
            end::task(tx, &task.id, Outcome::cancelled(Reason::HumanStopped))?;
        }
    }
    for thread in &threads {
        if has_later_work(tx, thread, when)? {
            tx.change_thread(&thread.key, |it| {
                it.stopped = false;
                it.paused = thread.paused;
            })?;
            stopped.spares_later_work = true;
        }
    }
    for task in given.iter().take(MAX_LISTED) {
        let url = tx.link_to(&task.thread)?;
        stopped.task_lines.push(render::task::line(&tx.db.get(&task.id)?, url.as_deref()));
    }
    stopped.places.sort();
    stopped.places.dedup();
    Ok(stopped)
}

/// Calls off the thread's landing, or the one that it is a gate of, even if it has passed that.
fn stop_landing(
    tx: &mut Tx<'_>,
    thread: &Thread,
    when: Moment<'_>,
    stopped: &mut Stopped,
) -> Result<()> {
    let home = thread.parent.as_ref().filter(|_| thread.gate.is_some()).unwrap_or(&thread.key);
    let newest = match tx.landing_in(home)? {
        Some(open) => Some(open),
        None => tx.db.newest_landing_in(home)?,
    };
    let Some(mut landing) = newest.filter(|it| it.asked_at < when.order) else { return Ok(()) };
    let mut tasks = landing.gates.iter().filter_map(|gate| gate.task.as_ref());
    let is_of_another = *home != thread.key && !tasks.any(|task| task.thread == thread.key);
    if is_of_another || stopped.landings.iter().any(|known| known.id == landing.id) {
        return Ok(());
    }
    if landing.ended.is_none() {
        landing = call_off(tx, &landing)?;
    } else if landing.status() != LandingStatus::Landed {
        return Ok(());
    }
    stopped.landings.push(landing);
    Ok(())
}

/// Its author must not simply land again.
fn call_off(tx: &mut Tx<'_>, landing: &Landing) -> Result<Landing> {
    tx.change_actor(&landing.author, |actor| actor.barred = true)?;
    tx.call_off(&landing.id, LandingOutcome::cancelled(Reason::HumanStopped))
}

/// `thread` is as it was before the stop.
fn has_later_work(tx: &Tx<'_>, thread: &Thread, when: Moment<'_>) -> Result<bool> {
    let was_written_in = thread.written.is_some_and(|(_, last)| last > when.order);
    let has_later_task = tx.task_of(thread)?.is_some_and(|task| task.asked_at > when.order);
    let mut has_later_item = false;
    for actor in tx.db.actors_in(&thread.key)? {
        has_later_item |= tx.db.inbox(&actor.key)?.iter().any(|row| row.asked_at > when.order);
    }
    Ok(!thread.stopped && (was_written_in || has_later_task || has_later_item))
}

fn mark(thread: &mut Thread, when: Moment<'_>) {
    thread.stopped = true;
    thread.paused = false;
    thread.end_direct_request();
    thread.stopped_at = thread.stopped_at.max(when.order);
    let is_from_outside = when.room != Some(&thread.room);
    thread.stopped_from_outside = is_from_outside.then_some(when.at);
}

/// Leaves an actor with nothing to do and nothing to wait for, and adds that to `stopped`. Later
/// words that its turn carries wait for another.
fn empty(tx: &mut Tx<'_>, key: &ActorKey, when: Moment<'_>, stopped: &mut Stopped) -> Result<()> {
    let state = tx.actor(key)?.state;
    if state.turn.is_some() {
        stopped.turns += 1;
        if state.worktree.is_none()
            && let Some(workdir) = tx.workdir(key)?
            && let Some(name) = workdir.file_name()
        {
            stopped.places.push(format!("{}/", name.to_string_lossy()));
        }
    }
    let has_said = state.outlook.is_some() || !state.plan.is_empty();
    if has_said && stopped.reached.len() < MAX_LISTED {
        let agent = key.agent.clone();
        stopped.reached.push(Reached { agent, plan: state.plan, outlook: state.outlook });
    }
    let is_confined = tx.config.agents.get(&key.agent).is_some_and(|it| it.confine.is_some());
    if is_confined && state.turn.is_none_or(|turn| turn.run.is_none()) {
        tx.nudge(Nudge::Disconnect(key.clone()));
    }
    let later = tx.db.inbox(key)?.into_iter().filter(|row| row.asked_at > when.order);
    steer::unsteer(tx, key, &later.map(|row| row.id).collect::<Vec<_>>())?;
    abandon::turn(tx, key)?;
    if stopped.work.len() < MAX_NAMED {
        stopped.work.extend(tx.work_to_name(key)?);
    }
    withdraw(tx, key, when, stopped)?;
    cards::withdraw(tx, key, |_| true)?;
    claims::release_all(tx, key)?;
    abandon::plans(tx, key)
}

/// Takes out of an actor's inbox what was asked before the stop.
fn withdraw(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    when: Moment<'_>,
    stopped: &mut Stopped,
) -> Result<()> {
    let withdrawn = tx.withdraw(key, |row| row.asked_at < when.order)?;
    stopped.messages += withdrawn.iter().filter(|row| row.item.said().is_some()).count();
    Ok(())
}
