//! `who`: the agents and peers, how each is addressed, and what it is doing.

use jiff::Timestamp;
use serde::Serialize;
use taskloom_context_mcp::Binding;
use taskloom_transports::UserId;

use super::visible_rooms;
use crate::{
    Result,
    decide::address,
    hub::Hub,
    model::{Actor, Room, Time},
    render::prompt::description,
    store::Db,
};

#[derive(Serialize)]
pub struct Colleague {
    name: String,
    user: UserId,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    roles: Vec<String>,
    addresses: Vec<String>,
    state: &'static str,
    open_tasks: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_seen: Option<Timestamp>,
}

pub fn who(hub: &Hub, db: Db<'_>, binding: &Binding, role: Option<&str>) -> Result<Vec<Colleague>> {
    let config = hub.config();
    let rooms = visible_rooms(db, binding)?;
    let here = db.get::<Room>(&binding.room)?;
    let busy = db.busy_actors()?;
    let mut colleagues = Vec::new();
    for name in config.team() {
        let roles = config.roles_of(name);
        if let Some(role) = role
            && !roles.iter().any(|it| it.eq_ignore_ascii_case(role))
        {
            continue;
        }
        let Some(user) = config.user_of(name) else { continue };
        let mut addresses = Vec::new();
        for room in &rooms {
            if db.has_joined(&room.id, &user)? {
                addresses.extend(address::forms(&config, name, room, room.id == binding.room));
            }
        }
        colleagues.push(Colleague {
            name: name.clone(),
            user,
            description: description(&config, &here, name),
            roles: roles.to_vec(),
            addresses,
            state: state(hub, name, &busy, db.is_away(&config, name)?),
            open_tasks: db.load_of(name)?,
            last_seen: last_seen(db, name)?,
        });
    }
    Ok(colleagues)
}

fn last_seen(db: Db<'_>, name: &str) -> Result<Option<Timestamp>> {
    let stored = db.setting(&format!("last seen {name}"))?;
    let at = stored.and_then(|text| text.parse().ok());
    Ok(at.map(|at| Time(at).timestamp()))
}

fn state(hub: &Hub, agent: &str, busy: &[Actor], is_away: bool) -> &'static str {
    let waits = |it: &Actor| {
        it.key.agent == agent && it.state.blocked.as_ref().is_some_and(|it| it.error.is_some())
    };
    let works = busy.iter().any(|it| it.key.agent == agent && it.state.run().is_some());
    match hub.health.borrow().links.get(agent) {
        None => "remote",
        Some(link) if link.blocker.is_some() || busy.iter().any(waits) => "blocked",
        Some(_) if is_away => "away",
        Some(_) if works => "working",
        Some(_) => "idle",
    }
}
