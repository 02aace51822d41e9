//! What work may use up: a request's tasks, a thread's turns an hour, and a person's turns a day.

use crate::{
    Result,
    apply::{
        guard::{Guarded, refuse},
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
    let mut usage = usage_today(tx, &thread, &key.agent)?;
    if let Some(limit) = tx.config.limits.max_turns_per_day
        && thread.requester.is_some()
        && tx.db.turns_on(&usage.day, &usage.person)? >= limit.into()
    {
        let refusal = refusal::day_used_up(&usage.person, limit);
        let until_midnight = tx.now.next_midnight().since(tx.now);
        blocking::block(tx, key, Some(refusal), until_midnight)?;
        return Ok(false);
    }
    usage.turns += 1;
    tx.put(&usage)?;
    thread.count_turn(tx.now);
    thread.touched = tx.now;
    tx.put(&thread)?;
    tx.count(Measure::Turns, &key.agent, 1.0);
    Ok(true)
}

/// Notes what an attempt at a turn has taken.
pub fn add_usage(tx: &mut Tx<'_>, key: &ActorKey, spent: &Spent) -> Result<()> {
    tx.count(Measure::TurnTime, &key.agent, spent.time.as_secs_f64());
    if spent.tokens.is_none() && spent.cost.is_none() {
        return Ok(());
    }
    let tokens = spent.tokens.unwrap_or(0);
    tx.count(Measure::Tokens, &key.agent, tokens as f64);
    let mut usage = usage_today(tx, &tx.thread(&key.thread)?, &key.agent)?;
    usage.tokens = usage.tokens.saturating_add(tokens);
    if let Some((amount, currency)) = &spent.cost {
        *usage.cost.entry(currency.clone()).or_default() += amount;
    }
    tx.put(&usage)
}

fn pause(tx: &mut Tx<'_>, agent: &str, mut thread: Thread) -> Result<()> {
    thread.paused = true;
    tx.put(&thread)?;
    let refusal = refusal::hour_used_up(tx.config.limits.max_turns_per_hour);
    tx.journal(Some(&thread.room), journal::budget_exhausted(&thread.key, &refusal.message))?;
    tx.say(agent, &thread, notice::budget(&refusal.message, &refusal.fix))?;
    Ok(())
}

fn usage_today(tx: &Tx<'_>, thread: &Thread, agent: &str) -> Result<Usage> {
    let day = tx.now.day();
    let person = thread.requester.as_ref().map_or("automation", |person| person.as_str());
    if let Some(usage) = tx.db.find(format!("{day}/{person}/{agent}").as_str())? {
        return Ok(usage);
    }
    Ok(Usage { day, person: person.to_owned(), agent: agent.to_owned(), ..Usage::default() })
}
