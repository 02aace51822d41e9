//! Creates the room, gets its agents in and its people invited, and hands it to the people.

use taskloom::{
    Code, Config, Error, Result,
    transports::{RoomId, UserId, matrix::Session},
};

use super::patiently;
use crate::cli::invalid;

/// Power levels. Either is enough to remove an agent.
const ADMINISTRATOR: i64 = 100;
const MODERATOR: i64 = 50;

/// Each with their power level in a room that `init` makes.
type People = Vec<(UserId, i64)>;

pub async fn set_up(
    config: &Config,
    agents: &[Session],
    room: &str,
    encrypted: bool,
) -> Result<()> {
    let Some(first) = agents.first() else { return Ok(()) };
    let people = people(config);
    let known = first.resolve(room).await?;
    let id = match &known {
        Some(id) => id.clone(),
        None => create(first, room, encrypted).await?,
    };
    let people = gather(agents, people, &id, room).await;
    if known.is_none() {
        hand_over(first, &people, &id, room).await;
        return Ok(());
    }
    // An earlier run may have left a room so. One that a person has made is theirs to order.
    for agent in agents {
        let is_creator = matches!(agent.has_created(&id).await, Ok(true));
        if is_creator && matches!(agent.is_unremovable(&id).await, Ok(true)) {
            hand_over(agent, &people, &id, room).await;
        }
    }
    Ok(())
}

/// Those whom the config names by id.
fn people(config: &Config) -> People {
    let Some(access) = &config.access else { return Vec::new() };
    let approvers = access.approvers.as_ref().unwrap_or(&access.users);
    let others = access.users.iter().filter(|user| !approvers.contains(user));
    let mut people = Vec::new();
    for id in approvers.iter().chain(others).filter(|id| !id.contains('*')) {
        // The first is one in any case, so that the room has an administrator.
        let level =
            if approvers.contains(id) || people.is_empty() { ADMINISTRATOR } else { MODERATOR };
        people.push((id.as_str().into(), level));
    }
    people
}

async fn create(creator: &Session, alias: &str, encrypted: bool) -> Result<RoomId> {
    let (name, server) = alias.trim_start_matches('#').split_once(':').unwrap_or_default();
    let own_server = creator.user().as_str().split_once(':').unwrap_or_default().1;
    if server != own_server {
        let message =
            format!("There is no room {alias}, and agents can make one only on {own_server}.");
        return Err(invalid(message, format!("Write --room {name}, or create that room first.")));
    }
    let created = patiently(async || creator.create_room_to_hand_over(name, encrypted).await).await;
    let id = created.map_err(|error| {
        let fix = "Create it in your own client, run this again, and invite the agents.";
        Error::new(Code::ServerRefused, format!("{alias} can't be created: {error}"), fix)
    })?;
    out!("Created {alias}{}.", if encrypted { ", encrypted" } else { "" });
    Ok(id)
}

/// Returns the people who are in the room, or invited.
async fn gather(agents: &[Session], mut people: People, id: &RoomId, room: &str) -> People {
    let mut members = Vec::new();
    if let Some((host, found)) = first_inside(agents, id).await {
        members = found;
        for user in agents.iter().map(Session::user).filter(|user| !members.contains(user)) {
            patiently(async || host.invite(id, user).await).await.ok();
        }
        people = invite(host, people, &members, id).await;
    }
    for agent in agents.iter().filter(|agent| !members.contains(agent.user())) {
        if patiently(async || agent.join(room).await).await.is_err() {
            out!("Invite {} to {room}: it joins by itself then.", agent.user());
        }
    }
    people
}

/// With the room's members. Only an agent that is inside can list those, and invite.
async fn first_inside<'a>(
    agents: &'a [Session],
    id: &RoomId,
) -> Option<(&'a Session, Vec<UserId>)> {
    for agent in agents {
        if let Ok(members) = agent.members(id).await {
            return Some((agent, members));
        }
    }
    None
}

/// Returns `people` without those whom the server refuses to invite.
async fn invite(host: &Session, people: People, members: &[UserId], id: &RoomId) -> People {
    let mut reached = Vec::new();
    for (user, level) in people {
        if !members.contains(&user) {
            if let Err(error) = patiently(async || host.invite(id, &user).await).await {
                out!("{user} can't be invited: {error}");
                continue;
            }
            out!("Invited {user}.");
        }
        reached.push((user, level));
    }
    reached
}

/// A mistyped id must not leave the room with an administrator who does not exist.
async fn hand_over(agent: &Session, people: &People, id: &RoomId, room: &str) {
    let members = agent.members(id).await.unwrap_or_default();
    let mut heirs = Vec::new();
    for (user, level) in people {
        if members.contains(user) || agent.may_exist(user).await {
            heirs.push((user.clone(), *level));
        } else {
            out!("The homeserver knows nothing of {user}, who so gets no power in {room}.");
        }
    }
    let user = agent.user();
    match patiently(async || agent.hand_over(id, &heirs).await).await {
        Ok(()) => out!("{user} has given up its power in {room}, so people can remove any agent."),
        Err(error) => out!("Nobody can remove {user} from {room}: {error}"),
    }
}
