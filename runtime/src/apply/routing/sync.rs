//! Takes one batch from one account: its rooms, its events and its new cursor, together.

use std::time::Duration;

use taskloom_transports::{self as chat, Member, RoomId, UserId};

use crate::{
    Result,
    apply::{
        receipts,
        routing::backlog,
        stop,
        tasks::{absent_peers, open},
        tx::{Nudge, Tx},
    },
    model::*,
    render::{journal, notice},
};

/// Every account in a room meets the same refusal, and one notice says it all.
const UNREADABLE_PAUSE: Duration = Duration::from_mins(10);

/// A batch, ready to be applied.
#[derive(Clone, Debug, Default)]
pub struct Synced {
    pub events: Vec<Incoming>,
    pub rooms: Vec<chat::Room>,
    /// Every room that the account is in, if that has changed.
    pub joined: Option<Vec<RoomId>>,
    /// The rooms whose missed events the server refuses.
    pub unreadable: Vec<RoomId>,
    /// `None` while a first start finds its place.
    pub cursor: Option<String>,
    /// Whether these events were missed, and so may be too old.
    pub missed: bool,
}

pub fn batch(tx: &mut Tx<'_>, agent: &str, user: &UserId, batch: Synced) -> Result<()> {
    for room in &batch.rooms {
        update_room(tx, agent, room)?;
    }
    if let Some(joined) = &batch.joined {
        for room in tx.db.rooms()? {
            if room.agents.contains(agent) && !joined.contains(&room.id) {
                leave_room(tx, agent, user, room)?;
            }
        }
    }
    for room in &batch.unreadable {
        report_unreadable(tx, agent, room)?;
    }
    for incoming in batch.events {
        backlog::take(tx, agent, incoming, batch.missed)?;
    }
    if !batch.rooms.is_empty() {
        open::wanted(tx)?;
    }
    if let Some(cursor) = &batch.cursor {
        tx.db.set(&format!("cursor {user}"), cursor)?;
    }
    tx.note_alive()
}

/// Notes what an agent knows as it joins a room: the names that the config has for it, and whether
/// it is direct.
pub fn joining(tx: &mut Tx<'_>, id: &RoomId, names: Vec<String>, direct: bool) -> Result<()> {
    let mut room = tx.room(id)?;
    room.configured.extend(names);
    room.direct |= direct;
    tx.put(&room)
}

/// An agent has made a direct message, which it can post in before its next sync shows it.
pub fn made_direct(
    tx: &mut Tx<'_>,
    id: &RoomId,
    agent: &str,
    person: UserId,
    encrypted: bool,
) -> Result<()> {
    let mut room = tx.room(id)?;
    if room.agents.is_empty() {
        let creator = tx.config.user_of(agent).map(|user| Member::new(user, true));
        let invited = Member::new(person, false);
        let members: Vec<_> = creator.into_iter().chain([invited]).collect();
        tx.db.set_members(id, &members)?;
    }
    room.direct = true;
    room.encrypted |= encrypted;
    tx.put(&room)
}

fn report_unreadable(tx: &mut Tx<'_>, agent: &str, room: &RoomId) -> Result<()> {
    let is_in_room = tx.room(room)?.agents.contains(agent);
    if !is_in_room || !receipts::is_first_in(tx, format!("unreadable {room}"), UNREADABLE_PAUSE)? {
        return Ok(());
    }
    tx.journal(Some(room), journal::messages_missed(room))?;
    tx.post(agent, room, Place::Room(None), notice::messages_missed(), None)?;
    Ok(())
}

fn update_room(tx: &mut Tx<'_>, agent: &str, seen: &chat::Room) -> Result<()> {
    let mut room = tx.room(&seen.id)?;
    room.name = seen.name.clone();
    room.aliases = seen.aliases.clone();
    room.successor = seen.successor.clone();
    // Encryption is never turned off, whatever a later state says.
    room.encrypted |= seen.encrypted;
    room.direct |= seen.direct;
    let has_just_joined = room.agents.insert(agent.to_owned());
    tx.put(&room)?;
    tx.db.set_members(&room.id, &seen.members)?;
    absent_peers::look_for(tx, &room.id)?;

    if let Some(successor) = &room.successor {
        joining(tx, successor, room.names().map(str::to_owned).collect(), room.direct)?;
    }
    if has_just_joined {
        tx.nudge(Nudge::Outbox);
        tx.journal(Some(&room.id), journal::room_joined(agent, &room.id))?;
    }
    Ok(())
}

fn leave_room(tx: &mut Tx<'_>, agent: &str, user: &UserId, mut room: Room) -> Result<()> {
    room.agents.remove(agent);
    tx.put(&room)?;
    tx.db.remove_member(&room.id, user)?;
    tx.journal(Some(&room.id), journal::room_left(agent, &room.id))?;
    for actor in stop::stoppable_actors(tx)? {
        if actor.agent == agent && tx.thread(&actor.thread)?.room == room.id {
            stop::actor(tx, &actor)?;
        }
    }
    Ok(())
}
