//! Keeps a turn's one progress message up to date.

use taskloom_context_mcp::SpawnId;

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

/// The tool `report_progress`.
pub fn report(tx: &mut Tx<'_>, key: &ActorKey, outlook: Outlook) -> Result<()> {
    tx.change_actor(key, |actor| actor.outlook = Some(outlook))?;
    // Other actors show it with all else that they do.
    if tx.config.is_terminal(&key.agent) { show_outlook(tx, key) } else { Ok(()) }
}

/// Shows the turn of a terminal session, of which nothing is known but its reports.
pub fn show_outlook(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let state = tx.actor(key)?.state;
    let Some(run) = state.run() else { return Ok(()) };
    let mut activity = Activity::default();
    if let Some(outlook) = &state.outlook {
        activity.report(outlook.clone());
    }
    show(tx, key, run, &activity)
}

/// Remembers the plan of the actor's newest process, for a stop's notice.
pub fn keep_plan(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    spawn: SpawnId,
    plan: Vec<PlanStep>,
) -> Result<()> {
    let mut actor = tx.actor(key)?;
    if !actor.state.busy || actor.state.meter.spawn != Some(spawn) {
        return Ok(());
    }
    actor.state.plan = plan;
    tx.put(&actor)
}

/// Says what work waits for, before its turn.
pub fn show_waiting(tx: &mut Tx<'_>, key: &ActorKey, text: &str) -> Result<()> {
    let actor = tx.actor(key)?;
    if actor.state.ready.is_none() || actor.state.progress.is_some() {
        return Ok(());
    }
    set(tx, actor, text)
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
