//! Finds where a post goes, and makes the direct message that it needs.

use std::sync::Arc;

use taskloom_transports::{self as chat, Account, EventId, RoomId, UserId};

use crate::{
    Result,
    apply::Input,
    config::Config,
    hub::Hub,
    model::{Place, Post, Room, Thread, ThreadKind},
    store::Db,
};

/// Where a post goes, now that what it waited for has left.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Room(Option<EventId>),
    Edit(EventId),
    /// This person's direct message with the agent.
    Direct(UserId),
    /// It edits a post that never left.
    Nowhere,
    /// A post of its agent in that room lacks its key, as after a restore. It may be this one.
    NotYet,
}

pub fn destination(db: Db<'_>, config: &Config, post: &Post) -> Result<Destination> {
    if let Some(user) = config.user_of(&post.agent)
        && db.is_held_by(&post.room, &user)?
    {
        return Ok(Destination::NotYet);
    }
    match &post.place {
        Place::Root(_) => Ok(Destination::Room(None)),
        Place::Room(root) => Ok(Destination::Room(root.clone())),
        Place::Edit(original) => {
            let event = db.find::<Post>(original)?.and_then(|original| original.event);
            Ok(event.map_or(Destination::Nowhere, Destination::Edit))
        }
        Place::Thread(thread) => {
            let thread = db.get::<Thread>(thread)?;
            match thread.kind {
                ThreadKind::Catchup(person) => Ok(Destination::Direct(person)),
                _ => Ok(Destination::Room(thread.root)),
            }
        }
    }
}

/// The room that a post is sent in.
pub enum TargetRoom {
    Exists(RoomId),
    /// The server did not make it, which counts as a failure of the send.
    NotMade(chat::Error),
}

/// A direct message of the agent with this person alone, encrypted if the post's own room is.
pub async fn direct_room(
    hub: &Arc<Hub>,
    account: &dyn Account,
    post: &Post,
    person: &UserId,
) -> Result<TargetRoom> {
    let agent_user = hub.config().user_of(&post.agent);
    let encrypted = hub.read(|db| db.get::<Room>(&post.room))?.encrypted;
    if let Some(agent_user) = &agent_user
        && let Some(room) = hub.read(|db| find_direct_room(db, agent_user, person, encrypted))?
    {
        return Ok(TargetRoom::Exists(room));
    }
    let room = match account.create_direct(person, encrypted).await {
        Ok(room) => room,
        Err(error) => return Ok(TargetRoom::NotMade(error)),
    };
    let made = Input::MadeDirect {
        room: room.clone(),
        agent: post.agent.clone(),
        person: person.clone(),
        encrypted,
    };
    hub.report(made).await?;
    Ok(TargetRoom::Exists(room))
}

fn find_direct_room(
    db: Db<'_>,
    agent: &UserId,
    person: &UserId,
    needs_encryption: bool,
) -> Result<Option<RoomId>> {
    for room in db.rooms()?.into_iter().rev() {
        if !room.direct || room.successor.is_some() {
            continue;
        }
        if needs_encryption && !room.encrypted {
            continue;
        }
        let members = db.members(&room.id)?;
        let has = |user: &UserId| members.iter().any(|member| member.id == *user);
        if members.len() == 2 && has(person) && has(agent) {
            return Ok(Some(room.id));
        }
    }
    Ok(None)
}
