//! What follows from the rows, worked out again after every input that touches them: whether an
//! actor can start a turn, whether its task runs, waits or is over, whether a request waits for
//! money, who gets a resource, and what a landing does next. No input sets these itself.

use crate::{
    Result,
    apply::{
        awaited,
        capacity::queue,
        landings, presence, spending,
        tasks::{end, handoff},
        terminal::unfetched,
        tx::{Nudge, Stale, Tx},
    },
    decide::{
        ready::{self, Awaited},
        task::{Move, needs_reminder},
        turn::natural_outcome,
    },
    model::*,
    render::notice,
};

/// What is derived can touch more rows, so this goes on until nothing is stale.
pub fn all(tx: &mut Tx<'_>) -> Result<()> {
    while let Some(stale) = tx.next_stale() {
        match stale {
            Stale::Actor(key) => actor(tx, &key)?,
            Stale::Request(key) => spending::request::review(tx, &key)?,
            Stale::Resource(name) => queue::review(tx, &name, None)?,
            Stale::Landing(id) => landings::advance::landing(tx, &id)?,
            Stale::Queue(queue) => landings::queue::serve(tx, &queue)?,
        }
    }
    Ok(())
}

/// Whether the actor has a turn to start, after all that this input has done so far.
pub fn all_then_is_ready(tx: &mut Tx<'_>, key: &ActorKey) -> Result<bool> {
    all(tx)?;
    Ok(tx.actor(key)?.state.ready.is_some())
}

fn actor(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let Some(actor) = tx.db.find::<Actor>(key)? else { return Ok(()) };
    // What is in its inbox may hold its thread's landing.
    if let Some(landing) = tx.thread(&key.thread)?.landing {
        tx.derive_again(Stale::Landing(landing));
    }
    let is_between_turns = actor.state.turn.is_none();
    if is_between_turns && actor.state.handoff.as_ref().is_some_and(|handoff| handoff.approved) {
        return handoff::carry_out(tx, actor);
    }
    let awaited = awaited::by(tx, &actor)?;
    if let Some(task) = tx.work_of(key)? {
        if let Some((landing, _)) = &task.gate {
            tx.derive_again(Stale::Landing(landing.clone()));
        }
        if task.begun && is_between_turns && !awaited.any() {
            return finish(tx, key, &task);
        }
        tx.move_task(&task, Move::Worked(ready::worker(&actor.state, &awaited)))?;
    }
    readiness(tx, actor, awaited)?;
    tx.derived(key);
    Ok(())
}

/// What the task's worker waited for was withdrawn, so no further turn will come.
fn finish(tx: &mut Tx<'_>, worker: &ActorKey, task: &Task) -> Result<()> {
    let outcome = natural_outcome(task, task.last_text.as_deref().unwrap_or_default());
    if needs_reminder(task, &outcome) {
        return end::remind(tx, task, worker);
    }
    end::task(tx, &task.id, outcome)
}

fn readiness(tx: &mut Tx<'_>, mut actor: Actor, awaited: Awaited) -> Result<()> {
    let could_start = awaited::could_start(tx, &actor)?;
    let before = actor.clone();
    let state = &mut actor.state;
    let rank = if could_start { ready::rank(state, &awaited) } else { None };
    let since = state.ready.map_or(tx.now, |ready| ready.since);
    state.ready = rank.map(|rank| Ready { rank, since });
    state.busy = state.turn.is_some() || awaited.any();
    if !state.busy && state.blocked.is_some() {
        state.blocked = None;
        tx.clear_timer(&Due::Retry(actor.key.clone()))?;
    }
    if before.state.busy && !state.busy {
        state.outlook = None;
        state.plan.clear();
        state.told_away = false;
    }
    if state.busy != before.state.busy {
        tx.change_thread(&actor.key.thread, Thread::end_direct_request)?;
    }
    if awaited.money && (state.busy || before.state.busy) {
        tx.derive_again(Stale::Request(tx.thread(&actor.key.thread)?.request));
    }
    tell_of_drain(tx, &mut actor)?;
    if actor != before {
        tx.put(&actor)?;
    }

    if tx.config.is_terminal(&actor.key.agent) {
        unfetched::watch(tx, &actor)?;
    }
    // A turn that runs may take what waits.
    if rank.is_some() || awaited.waiting.is_some() {
        tx.nudge(Nudge::Wake(actor.key));
    }
    // A slot is offered only to an actor that could start.
    let state_to_review = if could_start { ClaimState::Queued } else { ClaimState::Offered };
    for claim in awaited.claims.into_iter().filter(|claim| claim.state == state_to_review) {
        tx.derive_again(Stale::Resource(claim.resource));
    }
    Ok(())
}

/// Once for each turn that could start, and won't.
fn tell_of_drain(tx: &mut Tx<'_>, actor: &mut Actor) -> Result<()> {
    if actor.state.ready.is_none() {
        actor.state.told_draining = false;
        return Ok(());
    }
    let is_ours = !presence::is_occupied(tx, &actor.key.agent);
    if tx.is_draining() && is_ours && !actor.state.told_draining {
        actor.state.told_draining = true;
        tx.say_as(&actor.key, notice::draining())?;
    }
    Ok(())
}
