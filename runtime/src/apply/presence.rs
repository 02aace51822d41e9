//! Who of the team is in a room and can work there, and which agent a thread is with.

use taskloom_transports::{Member, RoomId};

use crate::{Code, Result, apply::tx::Tx, decide::address::Candidate, model::*};

/// Whether another daemon holds the agent's account.
pub fn is_occupied(tx: &Tx<'_>, agent: &str) -> bool {
    tx.unavailable.get(agent).is_some_and(|error| error.code == Code::AgentOccupied)
}

/// The agents and peers among a room's members, by user id.
pub fn team_in(tx: &Tx<'_>, room: &RoomId) -> Result<Vec<Member>> {
    let users: Vec<_> = tx.config.team().filter_map(|name| tx.config.user_of(name)).collect();
    tx.db.members_among(room, &users)
}

/// This daemon's agents that are in a room or on their way in.
pub fn agents_in(tx: &Tx<'_>, room: &Room, members: &[Member]) -> Vec<String> {
    let mut agents = Vec::new();
    for (name, agent) in &tx.config.agents {
        let user = agent.user_id(name);
        let is_here = room.agents.contains(name) || members.iter().any(|member| member.id == user);
        if is_here {
            agents.push(name.clone());
        }
    }
    agents
}

/// The agents and peers that could take a task in this room now.
pub fn candidates(tx: &Tx<'_>, room: &RoomId) -> Result<Vec<Candidate>> {
    let joined = tx.room(room)?.agents;
    let mut live = Vec::new();
    for name in tx.config.team().filter(|name| !tx.unavailable.contains_key(*name)) {
        let Some(user) = tx.config.user_of(name) else { continue };
        if joined.contains(name) || tx.db.has_joined(room, &user)? {
            let is_away = tx.db.is_away(tx.config, name)?;
            live.push(Candidate { name: name.clone(), open_tasks: tx.db.load_of(name)?, is_away });
        }
    }
    Ok(live)
}

/// The same, without peers.
pub fn own_candidates(tx: &Tx<'_>, room: &RoomId) -> Result<Vec<Candidate>> {
    let mut live = candidates(tx, room)?;
    live.retain(|candidate| tx.config.agents.contains_key(&candidate.name));
    Ok(live)
}

/// The names of the others who could take a task in an actor's room.
pub fn colleagues(tx: &Tx<'_>, actor: &ActorKey) -> Result<Vec<String>> {
    let live = candidates(tx, &tx.thread(&actor.thread)?.room)?;
    let names = live.into_iter().map(|candidate| candidate.name);
    Ok(names.filter(|name| *name != actor.agent).collect())
}

pub fn names(candidates: &[Candidate]) -> Vec<&str> {
    candidates.iter().map(|candidate| candidate.name.as_str()).collect()
}

pub fn assignee(tx: &Tx<'_>, name: String) -> Assignee {
    if tx.config.agents.contains_key(&name) { Assignee::Agent(name) } else { Assignee::Peer(name) }
}

/// The thread's assignee, or the agent last addressed there.
pub fn current_agent(tx: &Tx<'_>, thread: &Thread) -> Result<Option<String>> {
    let Some(task) = tx.task_of(thread)? else { return Ok(thread.agent.clone()) };
    if !task.is_open() && thread.handed_to.is_some() {
        return Ok(thread.handed_to.clone());
    }
    Ok(task.worker().map(|worker| worker.agent))
}
