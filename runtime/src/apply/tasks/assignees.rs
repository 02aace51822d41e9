//! Who gets the task that an agent asks for, and in which room.

use taskloom_context_mcp::actions::NewTask;
use taskloom_transports::RoomId;

use crate::{
    Result,
    apply::{
        crossing,
        guard::{Guarded, refuse},
        presence,
        tx::Tx,
    },
    decide::address::{Address, Asker, resolve},
    model::*,
    render::refusal,
};

pub struct Found {
    pub room: RoomId,
    /// Several, for an address with `all:`.
    pub assignees: Vec<Assignee>,
}

/// With `may_queue`, a task that nobody can take now waits for somebody.
pub fn find(tx: &Tx<'_>, caller: &ActorKey, new: &NewTask, may_queue: bool) -> Guarded<Found> {
    let thread = tx.thread(&caller.thread)?;
    let earlier = followed(tx, caller, new)?;
    let address = match &earlier {
        Some(earlier) => Address::of(earlier.assignee.name()),
        None => Address::parse(&new.agent),
    };
    let room = match (&earlier, address.room) {
        (Some(earlier), _) => Some(earlier.room.clone()),
        (None, Some(alias)) => room_called(tx, &caller.agent, alias)?,
        (None, None) => Some(thread.room.clone()),
    };
    let Some(room) = room else { return refuse(refusal::no_room_for_address(&new.agent)) };
    crossing::check(tx, &thread, &room, true)?;

    let asker = Asker { agent: Some(&caller.agent), thread: Some(&thread) };
    let names = resolve(tx.config, &address, &presence::candidates(tx, &room)?, &asker);
    let mut assignees: Vec<_> =
        names.into_iter().map(|name| presence::assignee(tx, name)).collect();
    if assignees.is_empty() {
        if !may_queue {
            return refuse(refusal::no_assignee(address.target));
        }
        assignees.push(Assignee::Wanted(address.target.to_owned()));
    }
    Ok(Found { room, assignees })
}

/// The ended task that a new one follows: the newest round in the thread of the one that it names.
pub fn followed(tx: &Tx<'_>, caller: &ActorKey, new: &NewTask) -> Guarded<Option<Task>> {
    let Some(id) = new.follows.as_deref().filter(|id| !id.is_empty()) else { return Ok(None) };
    let named = tx.db.find::<Task>(&id.trim().into())?;
    let Some(named) = named.filter(|task| task.calling_actor() == Some(caller)) else {
        return refuse(refusal::cannot_follow(id));
    };
    if named.gate.is_some() {
        return refuse(refusal::is_a_gates_task(&named.id));
    }
    let thread = tx.thread(&named.thread)?;
    if thread.stopped {
        return refuse(refusal::follows_stopped_thread());
    }
    match tx.task_of(&thread)? {
        Some(newest) if !newest.is_open() => Ok(Some(newest)),
        _ => refuse(refusal::cannot_follow(id)),
    }
}

/// One of the agent's rooms, by its alias's first part. Of an upgraded room and its successor, the
/// newer.
fn room_called(tx: &Tx<'_>, agent: &str, alias: &str) -> Result<Option<RoomId>> {
    let start = format!("#{alias}:");
    let mut rooms = tx.db.rooms()?;
    rooms.retain(|room| room.agents.contains(agent));
    rooms.retain(|room| room.names().any(|name| name.starts_with(&start)));
    Ok(rooms.into_iter().max_by_key(|room| room.successor.is_none()).map(|room| room.id))
}
