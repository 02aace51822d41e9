//! Private summaries of a room, on request or once a day.

use taskloom_transports::{RoomId, UserId};

use crate::{
    Result,
    apply::tx::Tx,
    config::Agent,
    decide::brief::{DAY, next_brief, zone_of},
    model::*,
    render::journal,
};

pub fn may_write(tx: &Tx<'_>, agent: &str, person: &UserId) -> bool {
    let has_a_model = tx.config.agents.get(agent).is_some_and(Agent::has_a_model);
    has_a_model && !tx.config.is_terminal(agent) && tx.config.may_use(person, agent)
}

fn presence_key(room: &RoomId, person: &UserId) -> String {
    format!("last here {person} {room}")
}

/// The time of the person's last message or catch-up in this room.
pub fn last_here(tx: &Tx<'_>, room: &RoomId, person: &UserId) -> Result<Option<Time>> {
    tx.db.stored(&presence_key(room, person))
}

pub fn note_here(tx: &mut Tx<'_>, room: &RoomId, person: &UserId, at: Time) -> Result<()> {
    let newest = last_here(tx, room, person)?.unwrap_or_default().max(at.min(tx.now));
    tx.db.store(&presence_key(room, person), &newest)
}

pub fn start(
    tx: &mut Tx<'_>,
    room: &RoomId,
    person: &UserId,
    agent: &str,
    since: Time,
) -> Result<()> {
    note_here(tx, room, person, tx.now)?;
    let kind = ThreadKind::Catchup(person.clone());
    let mut thread = Thread::new(tx.new_id(), room.clone(), kind, tx.now);
    thread.requester = Some(person.clone());
    thread.agent = Some(agent.to_owned());
    tx.put(&thread)?;
    let writer = ActorKey::new(&thread.key, agent);
    tx.journal(None, journal::catchup(&writer, person))?;
    tx.deliver(&writer, InboxItem::Catchup { since, person: person.clone() })
}

/// Stores a person, and sets the timers of their briefs. One that is overdue stays so.
pub fn save_person(tx: &mut Tx<'_>, person: &Person) -> Result<()> {
    for brief in &person.briefs {
        let due = Due::Brief(brief.room.clone(), person.id.clone());
        if tx.db.find::<Timer>(&due)?.is_some_and(|timer| timer.at <= tx.now) {
            continue;
        }
        if let Some(at) = next_brief(brief, &zone_of(person), tx.now) {
            tx.set_timer(due, at, Some(&brief.room))?;
        }
    }
    tx.put(person)
}

/// One brief, however many were missed, and none for a person who has left the room.
pub fn brief_due(tx: &mut Tx<'_>, room: &RoomId, id: &UserId, due: Time) -> Result<()> {
    let mut person = tx.person(id)?;
    let is_member = tx.db.has_joined(room, id)?;
    let may_have = |brief: &DailyBrief| is_member && may_write(tx, &brief.agent, id);
    person.briefs.retain(|brief| brief.room != *room || may_have(brief));
    if let Some(brief) = person.briefs.iter_mut().find(|brief| brief.room == *room) {
        let since = brief.last.unwrap_or(due - DAY);
        brief.last = Some(tx.now);
        start(tx, room, id, &brief.agent, since)?;
    }
    save_person(tx, &person)
}
