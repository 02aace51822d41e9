//! Stop is final. It empties a thread and all that descend from it, and marks them, so that no late
//! result, retry, grant or restart finds anything to wake. Only a person's next message there does.

use std::collections::BTreeSet;

use taskloom_transports::{Event, RoomId, UserId};

use crate::{
    Result,
    apply::{approvals::cards, capacity::claims, tasks::end, turns::abandon, tx::Tx},
    model::*,
    render::{
        journal,
        notice::{self, Stopped},
        refusal,
    },
};

/// The most worktrees that a stop's notice looks at, from the top of its tree.
const MAX_NAMED: usize = 30;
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
    if is_visible && let Some(agent) = responder {
        tx.say(agent, thread, notice::stopped(by, &stopped))?;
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
    trees(tx, tops, when)?;
    if let Some(task) = tx.work_of(key)? {
        end::task(tx, &task.id, Outcome::cancelled(Reason::HumanStopped))?;
    }
    empty(tx, key, &mut Stopped::default())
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
    let threads = with_descendants(tx, tops)?;
    let mut stopped = Stopped::default();
    for thread in &threads {
        tx.change_thread(&thread.key, |thread| mark(thread, when))?;
        for actor in tx.db.actors_in(&thread.key)? {
            empty(tx, &actor.key, &mut stopped)?;
        }
    }
    for thread in threads.iter().rev() {
        if let Some(task) = tx.task_of(thread)?.filter(Task::is_open) {
            stopped.tasks += 1;
            end::task(tx, &task.id, Outcome::cancelled(Reason::HumanStopped))?;
        }
    }
    stopped.places.sort();
    stopped.places.dedup();
    Ok(stopped)
}

/// Parents come before their children.
fn with_descendants(tx: &Tx<'_>, mut threads: Vec<Thread>) -> Result<Vec<Thread>> {
    let mut next = 0;
    while let Some(thread) = threads.get(next) {
        let children = tx.db.children(&thread.key)?;
        threads.extend(children);
        next += 1;
    }
    Ok(threads)
}

fn mark(thread: &mut Thread, when: Moment<'_>) {
    thread.stopped = true;
    thread.paused = false;
    thread.stopped_at = thread.stopped_at.max(when.order);
    let is_from_outside = when.room != Some(&thread.room);
    thread.stopped_from_outside = is_from_outside.then_some(when.at);
}

/// Leaves an actor with nothing to do and nothing to wait for, and adds that to `stopped`.
fn empty(tx: &mut Tx<'_>, key: &ActorKey, stopped: &mut Stopped) -> Result<()> {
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
    abandon::turn(tx, key)?;
    if stopped.work.len() < MAX_NAMED {
        stopped.work.extend(tx.work_to_name(key)?);
    }
    let withdrawn = tx.withdraw(key, |_| true)?;
    stopped.messages += withdrawn.iter().filter(|row| row.item.said().is_some()).count();
    cards::withdraw(tx, key, |_| true)?;
    claims::release_all(tx, key)?;
    abandon::plans(tx, key)
}
