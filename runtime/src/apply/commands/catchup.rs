//! `!catchup`, `!brief` and `!me`.

use crate::{
    Result,
    apply::{catchup, presence, routing::placement::Placement, tx::Tx},
    decide::{
        brief::{since, zone_of},
        settings::{self, Me},
    },
    model::*,
    render::{command, notice},
};

/// `!catchup`. It replies only if it starts none.
pub fn on_request(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    responder: &str,
    text: &str,
) -> Result<Option<Draft>> {
    let Some(writer) = writer(tx, at, responder) else {
        return Ok(Some(notice::no_catchup_writer()));
    };
    let person = tx.person(&at.event.sender)?;
    let last = catchup::last_here(tx, &at.room.id, &person.id)?;
    match since(text, &zone_of(&person), last, tx.now) {
        Some(since) => catchup::start(tx, &at.room.id, &person.id, writer, since)?,
        None => at.reply(tx, writer, command::catchup_usage())?,
    }
    Ok(None)
}

pub fn brief(tx: &mut Tx<'_>, at: &Placement<'_>, responder: &str, text: &str) -> Result<Draft> {
    let room = &at.room.id;
    let mut person = tx.person(&at.event.sender)?;
    let last = person.briefs.iter().find(|brief| brief.room == *room).and_then(|brief| brief.last);
    person.briefs.retain(|brief| brief.room != *room);
    let mut reply = command::brief_off();
    if !settings::is_off(text) {
        let Some(writer) = writer(tx, at, responder) else {
            return Ok(notice::no_catchup_writer());
        };
        let Some(time) = settings::time_of_day(text) else { return Ok(command::brief_usage()) };
        person.briefs.push(DailyBrief { room: room.clone(), agent: writer.into(), at: time, last });
        reply = command::brief_on(time, person.time_zone.as_deref());
    }
    tx.clear_timer(&Due::Brief(room.clone(), person.id.clone()))?;
    catchup::save_person(tx, &person)?;
    Ok(reply)
}

pub fn me(tx: &mut Tx<'_>, at: &Placement<'_>, text: &str) -> Result<Draft> {
    let (language, zone) = match settings::me(text) {
        Me::Set { language, zone } => (language, zone),
        Me::UnknownZone(zone) => return Ok(command::me_unknown_zone(&zone)),
        Me::Unreadable => return Ok(command::me_usage()),
    };
    let reply = command::me_set(&language, &zone);
    let mut person = tx.person(&at.event.sender)?;
    person.language = Some(language);
    person.time_zone = Some(zone);
    catchup::save_person(tx, &person)?;
    Ok(reply)
}

/// The agent that writes a catch-up: the responder, or else another that can.
fn writer<'a>(tx: &Tx<'_>, at: &'a Placement<'_>, responder: &'a str) -> Option<&'a str> {
    let own = at.agents.iter().filter(|agent| !presence::is_occupied(tx, agent));
    let mut agents = [responder].into_iter().chain(own.map(String::as_str));
    agents.find(|agent| catchup::may_write(tx, agent, &at.event.sender))
}
