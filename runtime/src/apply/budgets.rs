//! What work may use up: a request's tasks, a thread's turns an hour, and a person's turns a day.

use crate::{
    Result,
    apply::{
        guard::{Guarded, refuse},
        spending::counting,
        turns::blocking,
        tx::Tx,
    },
    decide::budget,
    model::*,
    render::{journal, notice, refusal},
};

/// Counts one task or handoff against the caller's request, unless it may start none.
pub fn spend_task(tx: &mut Tx<'_>, caller: &ActorKey) -> Guarded<()> {
    spend_tasks(tx, caller, 1)
}

/// The same for several: all of them, or none.
pub fn spend_tasks(tx: &mut Tx<'_>, caller: &ActorKey, count: u32) -> Guarded<()> {
    if tx.actor(caller)?.state.barred {
        return refuse(refusal::barred());
    }
    let mut request = tx.request_of(&caller.thread)?;
    let left = budget::tasks_left(&tx.config.limits, &request.budget);
    if left >= count {
        request.budget.tasks += count;
        tx.put(&request)?;
        return Ok(());
    }
    let refusal = match left {
        0 => refusal::tasks_used_up(request.budget.tasks),
        _ => refusal::too_few_tasks(left, count),
    };
    if !request.budget.told {
        request.budget.told = true;
        tx.put(&request)?;
        tx.say_as(caller, notice::tasks_used_up(&refusal).mentioning(request.requester))?;
        tx.journal(Some(&request.room), journal::budget_exhausted(&request.key, &refusal.message))?;
    }
    refuse(refusal)
}

/// When a person writes in a thread, its request may start the full number of tasks again.
pub fn renew_tasks(tx: &mut Tx<'_>, thread: &Thread) -> Result<()> {
    tx.change_thread(&thread.request, |request| {
        request.budget.tasks = 0;
        request.budget.told = false;
    })
}

pub fn max_depth(tx: &Tx<'_>, thread: &Thread) -> Result<u32> {
    Ok(budget::max_depth(&tx.config.limits, &tx.thread(&thread.request)?.budget))
}

pub fn hour_is_used_up(tx: &Tx<'_>, thread: &Thread) -> bool {
    thread.turns_this_hour(tx.now) >= tx.config.limits.max_turns_per_hour
}

/// Counts a new turn against the thread's hour and the requester's day. If either is used up, the
/// work is held back, and this returns false.
pub fn spend_turn(tx: &mut Tx<'_>, key: &ActorKey) -> Result<bool> {
    let mut thread = tx.thread(&key.thread)?;
    if hour_is_used_up(tx, &thread) {
        pause(tx, &key.agent, thread)?;
        return Ok(false);
    }
    if let Some(limit) = tx.config.limits.max_turns_per_day
        && let Some(person) = &thread.requester
        && tx.db.turns_on(&tx.now.day(), person.as_str())? >= limit.into()
    {
        let refusal = refusal::day_used_up(person.as_str(), limit);
        let until_midnight = tx.now.next_midnight().since(tx.now);
        blocking::block(tx, key, Some(refusal), until_midnight)?;
        return Ok(false);
    }
    thread.count_turn(tx.now);
    thread.touched = tx.now;
    tx.put(&thread)?;
    counting::turn(tx, key)?;
    tx.count(Measure::Turns, &key.agent, 1.0);
    Ok(true)
}

fn pause(tx: &mut Tx<'_>, agent: &str, mut thread: Thread) -> Result<()> {
    thread.paused = true;
    tx.put(&thread)?;
    let refusal = refusal::hour_used_up(tx.config.limits.max_turns_per_hour);
    tx.journal(Some(&thread.room), journal::budget_exhausted(&thread.key, &refusal.message))?;
    tx.say(agent, &thread, notice::budget(&refusal.message, &refusal.fix))?;
    Ok(())
}
