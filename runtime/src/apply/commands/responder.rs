//! The one agent that answers a command. Every daemon in the room works out the same one.

use std::cmp::Reverse;

use crate::{
    Result,
    apply::{presence, routing::placement::Placement, tx::Tx},
    model::Task,
};

/// `None` if that falls to another daemon's agent.
pub fn of(tx: &Tx<'_>, at: &Placement<'_>) -> Result<Option<String>> {
    Ok(own_agent(tx, at)?.filter(|agent| !presence::is_occupied(tx, agent)))
}

fn own_agent(tx: &Tx<'_>, at: &Placement<'_>) -> Result<Option<String>> {
    let task = at.task(tx)?;
    if let Some(agent) = mentioned(at, task.as_ref()).or(at.direct_agent.as_ref()) {
        return Ok(Some(agent.clone()));
    }
    if let Some(agent) = at.current_agent(tx)?.filter(|agent| at.agents.contains(agent)) {
        return Ok(Some(agent));
    }
    let is_a_peers = at.addressed.peers || task.is_some_and(|task| task.worker().is_none());
    if is_a_peers || !is_first_daemon(tx, at) {
        return Ok(None);
    }
    Ok(any_usable(tx, at).cloned())
}

/// The most deliberate mention. A task's caller doesn't count: clients add it to every reply.
fn mentioned<'a>(at: &'a Placement<'_>, task: Option<&Task>) -> Option<&'a String> {
    let caller = task.and_then(Task::calling_actor).map(|caller| &caller.agent);
    let others = at.addressed.agents.iter().filter(|(agent, _)| Some(agent) != caller);
    let (agent, _) = others.min_by_key(|(_, how)| Reverse(*how))?;
    Some(agent)
}

/// Whether the team's first member here, by user id, is this daemon's.
fn is_first_daemon(tx: &Tx<'_>, at: &Placement<'_>) -> bool {
    let joined = at.team.iter().filter(|member| member.joined);
    let mut team = joined.filter_map(|member| tx.config.name_of(&member.id));
    let first = team.find(|name| !tx.unavailable.contains_key(*name));
    first.is_none_or(|name| tx.config.agents.contains_key(name))
}

/// The room's default agent, or else another that has joined and works for the sender.
fn any_usable<'a>(tx: &Tx<'a>, at: &'a Placement<'_>) -> Option<&'a String> {
    let default = at.room.rules(tx.config).and_then(|rules| rules.default_agent.as_ref());
    let default = default.filter(|agent| at.agents.contains(agent));
    let mut agents =
        default.into_iter().chain(&at.agents).filter(|agent| !presence::is_occupied(tx, agent));
    agents
        .find(|agent| at.room.agents.contains(*agent) && tx.config.may_use(&at.event.sender, agent))
}
