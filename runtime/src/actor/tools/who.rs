//! `who`: the agents and peers, how each is addressed, and what it is doing.

use jiff::Timestamp;
use serde::Serialize;
use taskloom_context_mcp::Binding;
use taskloom_transports::UserId;

use super::visible_rooms;
use crate::{
    Result,
    decide::{address, slots::Use},
    hub::Hub,
    model::{Actor, Time},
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
    let (config, rooms, busy) = (hub.config(), visible_rooms(db, binding)?, db.busy_actors()?);
    let holds_it = |name: &&String| {
        role.is_none_or(|role| config.roles_of(name).iter().any(|it| it.eq_ignore_ascii_case(role)))
    };
    let mut colleagues = Vec::new();
    for (name, user) in
        config.team().filter(holds_it).filter_map(|name| Some((name, config.user_of(name)?)))
    {
        let mut addresses = Vec::new();
        for room in &rooms {
            if db.has_joined(&room.id, &user)? {
                addresses.extend(address::forms(&config, name, room, room.id == binding.room));
            }
        }
        colleagues.push(Colleague {
            name: name.clone(),
            user,
            description: description(&config, name),
            roles: config.roles_of(name).to_vec(),
            addresses,
            state: state(hub, name, &busy),
            open_tasks: db.load_of(name)?,
            last_seen: db
                .setting(&format!("last seen {name}"))?
                .and_then(|it| it.parse().ok())
                .map(|at| Time(at).timestamp()),
        });
    }
    Ok(colleagues)
}

fn state(hub: &Hub, agent: &str, busy: &[Actor]) -> &'static str {
    let waits = |it: &Actor| {
        it.key.agent == agent && it.state.blocked.as_ref().is_some_and(|it| it.error.is_some())
    };
    let works = hub.live.borrow().iter().any(|(key, doing)| {
        key.agent == agent && matches!(doing, Use::Working | Use::AwaitingPerson)
    });
    match hub.health.borrow().links.get(agent) {
        None => "remote",
        Some(link) if link.blocker.is_some() || busy.iter().any(waits) => "blocked",
        Some(_) if works => "working",
        Some(_) => "idle",
    }
}
