//! The one way that a task ends: its result is posted, its own work is dropped, and its caller is
//! told. A task that has ended stays as it is: late inputs are normal.

use taskloom_context_mcp::actions::Notify;
use taskloom_transports::UserId;

use crate::{
    Result,
    apply::{
        approvals::cards,
        capacity::claims,
        turns::abandon,
        tx::{Nudge, Tx},
    },
    decide::task::Move,
    model::*,
    render::{self, journal},
};

pub fn task(tx: &mut Tx<'_>, id: &TaskId, outcome: Outcome) -> Result<()> {
    let Some((task, outcome)) = close(tx, id, outcome)? else { return Ok(()) };
    announce(tx, &task, &outcome)?;
    let is_withdrawn = outcome.reason == Some(Reason::CallerCancelled);
    tell_caller(tx, &task, &outcome, is_withdrawn)
}

/// The same, where the room shows the end already, or never showed the task.
pub fn unannounced(tx: &mut Tx<'_>, id: &TaskId, outcome: Outcome) -> Result<()> {
    let Some((task, outcome)) = close(tx, id, outcome)? else { return Ok(()) };
    // A peer can give any reason, so only a cancellation that this daemon made goes untold.
    let is_withdrawn = outcome.reason == Some(Reason::CallerCancelled) && task.worker().is_some();
    tell_caller(tx, &task, &outcome, is_withdrawn)
}

/// Gives the assignee one more turn, to say the verdict that it left out.
pub fn remind(tx: &mut Tx<'_>, task: &Task, worker: &ActorKey) -> Result<()> {
    tx.move_task(task, Move::Reminded)?;
    tx.journal(Some(&task.room), journal::verdict_needed(task))?;
    tx.deliver(worker, InboxItem::Reminder(task.id.clone()))
}

/// The task and the outcome as they are stored, or `None` if it had ended before.
fn close(tx: &mut Tx<'_>, id: &TaskId, outcome: Outcome) -> Result<Option<(Task, Outcome)>> {
    let task: Task = tx.db.get(id)?;
    if !task.is_open() {
        return Ok(None);
    }
    let task = tx.move_task(&task, Move::Ended(outcome))?;
    let Some(outcome) = task.outcome.clone() else { return Ok(None) };
    tx.clear_timer(&Due::Expiry(task.id.clone()))?;
    tx.journal(Some(&task.room), journal::task_ended(&task, &outcome))?;
    tx.count(Measure::EndedTasks, &task.status.to_string(), 1.0);
    if task.pull.is_some() {
        tx.nudge(Nudge::Reviews);
    }
    if let Some(worker) = task.worker() {
        tx.log(&worker, LogKind::Answer, &render::log::result(&task.id, &outcome))?;
        drop_work(tx, &worker, task.begun)?;
    }
    Ok(Some((task, outcome)))
}

/// What people wrote to the assignee still reaches it, unless the turn that carried it is cut short
/// here. If the task had not begun, a turn that runs is about something else, and goes on.
fn drop_work(tx: &mut Tx<'_>, worker: &ActorKey, had_begun: bool) -> Result<()> {
    abandon::plans(tx, worker)?;
    if had_begun {
        abandon::turn(tx, worker)?;
        cards::withdraw(tx, worker, |subject| !subject.is_lasting())?;
        claims::release_all(tx, worker)?;
        if let Some(landing) = tx.landing_of(worker)? {
            tx.call_off(&landing.id, LandingOutcome::cancelled(Reason::CallerCancelled))?;
        }
        for subtask in
            tx.db.open_tasks_of(worker)?.iter().filter(|subtask| subtask.notify != Notify::None)
        {
            task(tx, &subtask.id, Outcome::cancelled(Reason::CallerCancelled))?;
        }
    } else {
        cards::withdraw(tx, worker, |subject| !subject.dies_with_turn() && !subject.is_lasting())?;
    }
    tx.withdraw(worker, |row| row.item.said().is_none() && row.state != InboxState::Carried)?;
    Ok(())
}

/// A task that never had an assignee has no thread that people can see, so it gets no post.
fn announce(tx: &mut Tx<'_>, task: &Task, outcome: &Outcome) -> Result<()> {
    if let Some(worker) = task.worker() {
        return post_result(tx, task, outcome, &worker);
    }
    if let Assignee::Peer(_) = task.assignee
        && let Some(caller) = task.calling_actor()
    {
        let reason = outcome.reason.unwrap_or(Reason::CallerCancelled);
        let draft =
            Draft::new(mark(Kind::Cancel, task, outcome), render::task::cancel(task, reason));
        return post(tx, &caller.agent, task, draft);
    }
    Ok(())
}

fn post_result(tx: &mut Tx<'_>, task: &Task, outcome: &Outcome, worker: &ActorKey) -> Result<()> {
    let mut mark = mark(Kind::Result, task, outcome);
    mark.status = Some(Status::Task(outcome.status));
    mark.verdict = outcome.verdict;
    let mut sender = &worker.agent;
    if let Caller::Peer(_) = task.caller {
        mark.text = Some(outcome.summary.clone().unwrap_or_default());
        // A peer takes the result from the agent that it asked, and from no other.
        sender = task.given_to.as_ref().unwrap_or(sender);
    }
    let mut draft = Draft::new(mark, render::task::result(outcome));
    draft.work.extend(tx.work_to_name(worker)?);
    draft.mentions = people_to_alert(tx, task, outcome)?;
    post(tx, sender, task, draft)
}

fn mark(kind: Kind, task: &Task, outcome: &Outcome) -> Mark {
    Mark { task_id: Some(task.id.clone()), reason: outcome.reason, ..Mark::of(kind) }
}

fn post(tx: &mut Tx<'_>, sender: &str, task: &Task, draft: Draft) -> Result<()> {
    let thread = tx.thread(&task.thread)?;
    tx.post(sender, &thread.room, Place::Thread(thread.key), draft, task.post.clone())?;
    Ok(())
}

/// Work that nobody waits for must not go wrong unseen.
fn people_to_alert(tx: &Tx<'_>, task: &Task, outcome: &Outcome) -> Result<Vec<UserId>> {
    if !outcome.went_wrong() {
        return Ok(Vec::new());
    }
    if let Some(people) = &task.mention {
        return Ok(people.clone());
    }
    if !task.caller.is_unattended() {
        return Ok(Vec::new());
    }
    let mut members = tx.db.members(&task.room)?;
    members.retain(|it| it.joined && tx.config.may_approve(&it.id, task.assignee.name()));
    Ok(members.into_iter().map(|member| member.id).take(MAX_MENTIONED).collect())
}

/// A caller that has withdrawn the task itself gets no result.
fn tell_caller(tx: &mut Tx<'_>, task: &Task, outcome: &Outcome, is_withdrawn: bool) -> Result<()> {
    let Some(caller) = task.calling_actor() else { return Ok(()) };
    if tx.thread(&caller.thread)?.stopped {
        return Ok(());
    }
    if outcome.reason == Some(Reason::HumanStopped) {
        tx.change_actor(caller, |actor| {
            actor.barred = true;
            actor.handoff = None;
        })?;
    }
    let state = match task.notify {
        Notify::None => return Ok(()),
        Notify::Caller => InboxState::Waiting,
        Notify::All => InboxState::Held,
    };
    if !is_withdrawn {
        tx.deliver_as(caller, InboxItem::Result(task.id.clone()), state)?;
    }
    if task.notify == Notify::All {
        release_results(tx, caller, &task.call)?;
    }
    Ok(())
}

/// The results of one call go to the caller together, once all its tasks have ended.
fn release_results(tx: &mut Tx<'_>, caller: &ActorKey, call: &TaskId) -> Result<()> {
    if tx.db.open_tasks_of(caller)?.iter().any(|open| open.call == *call) {
        return Ok(());
    }
    for row in tx.db.inbox(caller)? {
        if row.state == InboxState::Held
            && let Some(id) = row.item.result()
            && tx.db.get::<Task>(id)?.call == *call
        {
            tx.put(&InboxRow { state: InboxState::Waiting, ..row })?;
        }
    }
    Ok(())
}
