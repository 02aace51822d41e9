//! Stores a new task, whoever gave it, and opens its thread.

use crate::{
    Result,
    apply::{presence, tasks::deadline, tx::Tx},
    decide::{
        address::{Address, Asker, check_accepts, resolve},
        budget,
        task::Move,
    },
    model::*,
    render::{self, journal},
};

/// Stores a new task, and the time by which it must have ended.
pub fn admit(tx: &mut Tx<'_>, task: &Task) -> Result<()> {
    tx.put(task)?;
    deadline::set_expiry(tx, task)?;
    tx.journal(Some(&task.room), journal::task_started(task))
}

/// Posts a task and wakes its assignee, unless it still waits for one.
pub fn post(tx: &mut Tx<'_>, task: &Task) -> Result<()> {
    if let Assignee::Wanted(_) = task.assignee {
        return Ok(());
    }
    let Some(assignee) = tx.config.user_of(task.assignee.name()) else { return Ok(()) };
    let mut thread = tx.thread(&task.thread)?;
    let mut mark = Mark::of(Kind::Task);
    mark.task_id = Some(task.id.clone());
    mark.assignee = Some(assignee);
    mark.depth = Some(task.depth);
    mark.needs_verdict = task.brief.needs_verdict.then_some(true);
    if let Some(pull) = &task.pull {
        mark.hook = Some(pull.hook.clone());
        mark.pull_request = Some(pull.number);
        mark.commit = task.brief.snapshot.as_ref().map(|files| files.commit.clone());
    }
    match task.worker() {
        Some(worker) => tx.deliver(&worker, InboxItem::Task(task.id.clone()))?,
        None => add_for_peer(tx, &mut mark, task, &thread)?,
    }

    let is_another_round = thread.root_post.is_some();
    let mut draft = Draft::new(mark, render::task::opening(task, is_another_round));
    let sender = task.calling_actor().map_or(task.assignee.name(), |caller| &caller.agent);
    let post = if is_another_round {
        tx.say(sender, &thread, draft)?
    } else {
        // It links to its caller's thread, which must exist by then.
        draft.link = thread.parent.clone();
        let callers_root = match &thread.parent {
            Some(parent) => tx.thread(parent)?.root_post,
            None => None,
        };
        tx.post(sender, &task.room, Place::Root(thread.key.clone()), draft, callers_root)?
    };

    thread.handed_to = None;
    thread.root_post.get_or_insert_with(|| post.clone());
    tx.put(&thread)?;
    tx.move_task(task, Move::Posted(post))?;
    Ok(())
}

/// Starts the queued tasks that somebody can take now.
pub fn wanted(tx: &mut Tx<'_>) -> Result<()> {
    for task in tx.db.open_tasks_for(None)? {
        let thread = tx.thread(&task.thread)?;
        let asker = Asker { agent: Some(task.caller.name()), thread: Some(&thread) };
        let address = Address::of(task.assignee.name());
        let live = presence::candidates(tx, &task.room)?;
        let Some(name) = resolve(tx.config, &address, &live, &asker).pop() else { continue };
        if check_accepts(tx.config, &name, &asker).is_ok() {
            let task = tx.move_task(&task, Move::Found(presence::assignee(tx, name)))?;
            post(tx, &task)?;
        }
    }
    Ok(())
}

/// A peer's daemon knows only what the mark says: the prompt, the requester and the limits.
fn add_for_peer(tx: &Tx<'_>, mark: &mut Mark, task: &Task, thread: &Thread) -> Result<()> {
    let request = tx.thread(&thread.request)?;
    mark.text = Some(render::task::prompt(task));
    mark.requester = thread.requester.clone();
    mark.budget = Some(BudgetMark::Tasks(budget::tasks_left(&tx.config.limits, &request.budget)));
    mark.max_depth = Some(budget::max_depth(&tx.config.limits, &request.budget));
    mark.deadline_seconds = Some(task.time_left.as_secs().max(1));
    Ok(())
}
