//! Counts what a turn takes, once: for the turn, its task, its request and its requester's day.

use taskloom_context_mcp::SpawnId;

use crate::{
    Result,
    apply::{spending::limits, tx::Tx},
    config::Price,
    decide::{spending::priced, task::Move},
    model::*,
};

/// A new turn begins.
pub fn turn(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    tally(tx, key, Tally { turns: 1, ..Tally::default() })
}

/// What a process has reported of its cost so far. Only what is new counts.
pub fn tab(tx: &mut Tx<'_>, key: &ActorKey, spawn: SpawnId, tab: Tab) -> Result<()> {
    let mut actor = tx.actor(key)?;
    let price = price_of(tx, &actor);
    let meter = &mut actor.state.meter;
    let Some((total, currency)) = tab.total else { return Ok(()) };
    // The limits are in dollars, so a price replaces any other currency.
    let is_replaced = currency != DOLLARS && price.is_some();
    if meter.spawn != Some(spawn) || tab.spent < meter.counted || is_replaced {
        return Ok(());
    }
    let new = tab.spent - meter.counted;
    let already_priced = new.min(meter.priced);
    meter.counted = tab.spent;
    meter.priced -= already_priced;
    actor.state.session_cost = Some((total, currency.clone()));
    tx.put(&actor)?;
    charge(tx, key, (new - already_priced, currency))
}

/// The tokens of one prompt. They are priced unless the session reports a cost of its own.
pub fn tokens(tx: &mut Tx<'_>, key: &ActorKey, tokens: Tokens) -> Result<()> {
    let total = tokens.total();
    tx.count(Measure::Tokens, &key.agent, total as f64);
    tally(tx, key, Tally { tokens: total, ..Tally::default() })?;

    let mut actor = tx.actor(key)?;
    let reports_cost = actor.state.session_cost.as_ref().is_some_and(|(total, _)| *total > 0.0);
    let price = price_of(tx, &actor).filter(|_| !reports_cost);
    let dollars = price.map_or(0.0, |price| priced(tokens, price));
    let meter = &mut actor.state.meter;
    meter.tokens = Some(total.saturating_add(meter.tokens.unwrap_or(0)));
    meter.priced += dollars;
    tx.put(&actor)?;
    charge(tx, key, (dollars, DOLLARS.into()))
}

fn price_of(tx: &Tx<'_>, actor: &Actor) -> Option<Price> {
    tx.config.agents.get(&actor.key.agent)?.in_program(actor.state.meter.program).price
}

fn charge(tx: &mut Tx<'_>, key: &ActorKey, (amount, currency): Cost) -> Result<()> {
    if amount <= 0.0 {
        return Ok(());
    }
    let task = tx.change_actor(key, |actor| {
        let earlier = actor.meter.cost.take().filter(|(_, known)| *known == currency);
        let sum = amount + earlier.map_or(0.0, |(earlier, _)| earlier);
        actor.meter.cost = Some((sum, currency.clone()));
        actor.meter.task.clone()
    })?;
    if currency != DOLLARS {
        let mut usage = usage_today(tx, key)?;
        *usage.cost.entry(currency).or_default() += amount;
        return tx.put(&usage);
    }
    if let Some(id) = task
        && let Some(task) = tx.db.find::<Task>(&id)?
    {
        tx.move_task(&task, Move::Cost(amount))?;
    }
    tx.count(Measure::Cost, &key.agent, amount);
    tally(tx, key, Tally { cost: Some(amount), ..Tally::default() })?;
    limits::after_a_cost(tx, key)
}

fn tally(tx: &mut Tx<'_>, key: &ActorKey, more: Tally) -> Result<()> {
    let mut usage = usage_today(tx, key)?;
    usage.turns += more.turns;
    usage.tokens = usage.tokens.saturating_add(more.tokens);
    if let Some(dollars) = more.cost {
        *usage.cost.entry(DOLLARS.into()).or_default() += dollars;
    }
    tx.put(&usage)?;

    let mut request = tx.request_of(&key.thread)?;
    request.spending.by_agent.entry(key.agent.clone()).or_default().add(more);
    tx.put(&request)
}

fn usage_today(tx: &Tx<'_>, key: &ActorKey) -> Result<Usage> {
    let day = tx.now.day();
    let requester = tx.thread(&key.thread)?.requester;
    let person = requester.as_ref().map_or("automation", |person| person.as_str());
    let agent = key.agent.clone();
    if let Some(usage) = tx.db.find(format!("{day}/{person}/{agent}").as_str())? {
        return Ok(usage);
    }
    Ok(Usage { day, person: person.to_owned(), agent, ..Usage::default() })
}
