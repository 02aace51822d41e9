//! Turns one outbox row into an event.

use std::{path::PathBuf, sync::Arc};

use taskloom_transports::{self as chat, Account, Content, EventId, Message, RoomId, UserId};

use super::{Entry, Sent, work};
use crate::{
    Error, Result,
    apply::{Input, MARK_TEXT_BYTES},
    hub::{Hub, now},
    model::*,
    render::markdown,
    store::Db,
};

/// About an hour: an invitation that is not accepted by then never will be.
const JOINING_TRIES: u32 = 120;

/// Where a post goes, now that what it waited for has left.
#[derive(Debug, PartialEq)]
pub enum Destination {
    Room(Option<EventId>),
    Edit(EventId),
    /// This person's direct message with the agent.
    Direct(UserId),
    /// It edits a post that never left.
    Nowhere,
}

pub fn destination(db: Db<'_>, post: &Post) -> Result<Destination> {
    Ok(match &post.place {
        Place::Root(_) => Destination::Room(None),
        Place::Room(root) => Destination::Room(root.clone()),
        Place::Edit(original) => db
            .find::<Post>(original)?
            .and_then(|it| it.event)
            .map_or(Destination::Nowhere, Destination::Edit),
        Place::Thread(thread) => match db.get::<Thread>(thread)? {
            Thread { kind: ThreadKind::Catchup(person), .. } => Destination::Direct(person),
            thread => Destination::Room(thread.root),
        },
    })
}

/// What came of a send.
pub enum Reply {
    /// It is an event, which the store does not know yet.
    Posted {
        room: RoomId,
        event: EventId,
        copy: Option<PathBuf>,
    },
    Settled(Sent),
}

fn later(error: crate::Error) -> Sent {
    tracing::warn!(%error, "a post waits");
    Sent::Later
}

pub async fn send(hub: &Arc<Hub>, entry: &Entry) -> Reply {
    let reply = attempt(hub, entry).await.unwrap_or_else(|error| Reply::Settled(later(error)));
    if matches!(reply, Reply::Posted { .. } | Reply::Settled(Sent::Done)) {
        hub.set_fault(&entry.agent, &forbidden_in(&entry.room), None);
    }
    reply
}

/// The subject of an agent's fault `cannot_post`.
fn forbidden_in(room: &RoomId) -> String {
    format!("post in {room}")
}

/// Whether somebody could still let the agent post. A room that an upgrade has replaced stays
/// closed.
fn may_yet_be_allowed(hub: &Hub, post: &Post) -> Result<bool> {
    let room = hub.read(|db| db.find::<Room>(&post.room))?;
    let is_open =
        room.is_some_and(|room| room.successor.is_none() && room.agents.contains(&post.agent));
    Ok(is_open && now().since(post.created) < hub.config().limits.max_backlog_age)
}

/// Tells the store of an event, and then removes the copy of the file that it carried.
pub async fn record(
    hub: &Arc<Hub>,
    id: PostId,
    room: RoomId,
    event: EventId,
    copy: Option<PathBuf>,
) -> Sent {
    if let Err(error) = hub.report(Input::Posted { post: id, room, event }).await {
        return later(error);
    }
    remove(copy).await;
    Sent::Done
}

async fn remove(copy: Option<PathBuf>) {
    if let Some(path) = copy {
        tokio::fs::remove_file(path).await.ok();
    }
}

async fn attempt(hub: &Arc<Hub>, entry: &Entry) -> Result<Reply> {
    let pending = hub.read(|db| {
        let post = db.find::<Post>(&entry.id)?.filter(|post| post.state == PostState::Pending);
        post.and_then(|mut post| Some((post.draft.take()?, post)))
            .map(|(draft, post)| Ok((destination(db, &post)?, draft, post)))
            .transpose()
    })?;
    let Some((destination, mut draft, post)) = pending else {
        return Ok(Reply::Settled(Sent::Done));
    };
    let (id, account) = (post.id.clone(), hub.account(&post.agent)?);
    let room = match &destination {
        Destination::Nowhere => {
            hub.apply(Input::DropPost(id)).await?;
            return Ok(Reply::Settled(Sent::Done));
        }
        Destination::Direct(person) => direct_room(hub, &*account, &post, person).await?,
        _ => Ok(post.room.clone()),
    };
    work::name_branches(hub, &post.agent, &mut draft).await;
    let mut copy = None;
    if let Some(File::Copy { path, .. }) = &mut draft.file {
        *path = copy.insert(hub.config().data_dir.join(&*path)).clone();
    }
    let link = draft
        .link
        .as_ref()
        .map(|thread| hub.read(|db| db.find::<Thread>(thread)))
        .transpose()?
        .flatten();
    let link = link.and_then(|thread| hub.transport.link(&thread.room, &thread.root?));
    let sending = async {
        let room = room?;
        let message = message(&*account, &room, draft, link).await?;
        let content = match destination {
            Destination::Edit(target) => Content::Edit { target, message },
            Destination::Room(root) => Content::Message(message.in_thread(root)),
            _ => Content::Message(message),
        };
        account.send(&room, id.as_str(), &content).await.map(|event| (room, event))
    };
    Ok(Reply::Settled(match sending.await {
        Ok((room, event)) => return Ok(Reply::Posted { room, event, copy }),
        Err(chat::Error::RateLimited(pause)) => {
            hub.count(Measure::RateLimits, post.agent, 1.0);
            Sent::RateLimited(pause)
        }
        Err(error @ chat::Error::Forbidden(_)) if may_yet_be_allowed(hub, &post)? => {
            let error = Error::from(error);
            let message =
                format!("{} may not post in {}: {}", post.agent, post.room, error.message);
            hub.set_fault(&post.agent, &forbidden_in(&post.room), Some(Error { message, ..error }));
            Sent::Later
        }
        Err(error)
            if error.is_temporary()
                || (entry.failures < JOINING_TRIES && is_joining(hub, &post)?) =>
        {
            tracing::debug!(%error, "a send failed, and will be tried again");
            Sent::Later
        }
        Err(error) => {
            tracing::warn!(%error, post = %id, "a post can't be delivered");
            hub.report(Input::Undeliverable { post: id, error: error.into() }).await?;
            remove(copy).await;
            Sent::Done
        }
    }))
}

/// Whether the agent is invited to the post's room, and its own account has not seen itself there
/// yet.
fn is_joining(hub: &Hub, post: &Post) -> Result<bool> {
    let user = hub.config().user_of(&post.agent);
    hub.read(|db| {
        let has_joined =
            db.find::<Room>(&post.room)?.is_some_and(|room| room.agents.contains(&post.agent));
        Ok(!has_joined
            && db.members(&post.room)?.iter().any(|member| Some(&member.id) == user.as_ref()))
    })
}

async fn message(
    account: &dyn Account,
    room: &RoomId,
    draft: Draft,
    link: Option<String>,
) -> chat::Result<Message> {
    let Draft { mut mark, mut text, mentions, file, .. } = draft;
    if let Some(long) =
        mark.text.take_if(|text| serde_json::json!(text).to_string().len() > MARK_TEXT_BYTES)
    {
        mark.text_file =
            Some(account.upload(room, "text.md", "text/markdown", long.into_bytes()).await?);
    }
    if let Some(url) = link {
        text.push_str(&format!("\n\n{}", markdown::link("See the request", Some(&url))));
    }
    let mut message = Message::default();
    (message.notice, message.mentions) =
        (matches!(mark.kind, Kind::Notice | Kind::Progress), mentions);
    message.mark = Some(mark.to_json());
    let (name, data) = match file {
        None => {
            (message.html, message.text) = (Some(markdown::html(&text)), text);
            return Ok(message);
        }
        Some(File::Text { name, text }) => (name, text.into_bytes()),
        Some(File::Copy { name, path }) => {
            let gone =
                |error| chat::Error::NotFound(format!("the copy of {name} is gone: {error}"));
            let data = tokio::fs::read(path).await.map_err(gone)?;
            (name, data)
        }
    };
    let mime = mime_guess::from_path(&name).first_or_octet_stream();
    message.attachment = Some(account.upload(room, &name, mime.as_ref(), data).await?);
    message.text = if text.is_empty() { name } else { text };
    Ok(message)
}

/// A direct message of the agent with this person alone, encrypted if the post's own room is.
async fn direct_room(
    hub: &Arc<Hub>,
    account: &dyn Account,
    post: &Post,
    person: &UserId,
) -> Result<chat::Result<RoomId>> {
    let user = hub.config().user_of(&post.agent);
    let (encrypted, known) = hub.read(|db| {
        let encrypted = db.get::<Room>(&post.room)?.encrypted;
        for room in db
            .rooms()?
            .into_iter()
            .rev()
            .filter(|it| it.direct && it.successor.is_none() && (it.encrypted || !encrypted))
        {
            let members: Vec<_> =
                db.members(&room.id)?.into_iter().map(|member| member.id).collect();
            if members.len() == 2
                && members.contains(person)
                && user.as_ref().is_some_and(|user| members.contains(user))
            {
                return Ok((encrypted, Some(room.id)));
            }
        }
        Ok((encrypted, None))
    })?;
    if let Some(room) = known {
        return Ok(Ok(room));
    }
    let made = account.create_direct(person, encrypted).await;
    if let Ok(room) = made.clone() {
        let (agent, person) = (post.agent.clone(), person.clone());
        hub.report(Input::MadeDirect { room, agent, person, encrypted }).await?;
    }
    Ok(made)
}
