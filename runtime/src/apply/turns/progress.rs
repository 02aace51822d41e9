//! Keeps a turn's one progress message up to date.

use crate::{
    Result,
    apply::tx::Tx,
    model::*,
    render::{self, progress::Activity},
};

const LISTED_TASKS: usize = 8;

/// Shows what a turn is doing, and remembers its steps in case it is interrupted.
pub fn show(tx: &mut Tx<'_>, key: &ActorKey, run: &RunId, activity: &Activity) -> Result<()> {
    let Some(mut actor) = tx.running(key, run)? else { return Ok(()) };
    let Some(turn) = &mut actor.state.turn else { return Ok(()) };
    if !activity.steps.is_empty() {
        turn.steps = activity.steps.clone();
    }
    let mut tasks = Vec::new();
    for task in tx.db.tasks_of(key, LISTED_TASKS)?.iter().rev() {
        if task.is_open() || task.created >= turn.began {
            tasks.push(render::task::line(task, tx.link_to(&task.thread)?.as_deref()));
        }
    }
    let text = render::progress::running(activity, &tasks, tx.now.since(turn.began));
    tx.note_alive()?;
    set(tx, actor, &text)
}

/// Remembers a turn's steps at once, as it starts or ends a wait for a person.
pub fn keep_steps(tx: &mut Tx<'_>, key: &ActorKey, run: &RunId, steps: Vec<String>) -> Result<()> {
    let Some(mut actor) = tx.running(key, run)? else { return Ok(()) };
    let Some(turn) = &mut actor.state.turn else { return Ok(()) };
    turn.steps = steps;
    tx.put(&actor)
}

/// Says that work waits for a process slot.
pub fn show_waiting(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let actor = tx.actor(key)?;
    if actor.state.ready.is_none() || actor.state.progress.is_some() {
        return Ok(());
    }
    set(tx, actor, render::progress::WAITING)
}

/// Leaves the message as one line. One that has not been posted yet never is. The caller stores
/// the actor.
pub fn end(tx: &mut Tx<'_>, actor: &mut Actor, verb: &str, spent: &Spent) -> Result<()> {
    let Some(post) = actor.state.progress.take() else { return Ok(()) };
    tx.drop_post(&post)?;
    tx.edit(&post, draft(&render::progress::over(verb, spent)))
}

fn set(tx: &mut Tx<'_>, mut actor: Actor, text: &str) -> Result<()> {
    if let Some(post) = &actor.state.progress {
        tx.edit(post, draft(text))?;
    } else if !tx.thread(&actor.key.thread)?.is_catchup() {
        actor.state.progress = Some(tx.say_as(&actor.key, draft(text))?);
    }
    tx.put(&actor)
}

fn draft(text: &str) -> Draft {
    Draft::new(Mark::of(Kind::Progress), text)
}
