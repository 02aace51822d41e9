//! Turns one outbox row into an event, and says what a failure means for the row.

use std::{path::PathBuf, sync::Arc};

use taskloom_transports::{self as chat, Account, Content, EventId, RoomId};

use super::{
    Entry, Sent, compose,
    destination::{Destination, TargetRoom, destination, direct_room},
    work,
};
use crate::{
    Error, Result,
    apply::Input,
    config::Config,
    hub::{Hub, now},
    model::{Draft, File, Measure, Post, PostId, PostState, Room, Thread},
    store::Db,
};

/// About an hour: an invitation that is not accepted by then never will be.
const JOINING_TRIES: u32 = 120;

/// What came of a send.
pub enum SendOutcome {
    Posted(Posted),
    /// The store has nothing more to learn of this try.
    NoEvent(Sent),
}

/// An event that the store does not know yet.
pub struct Posted {
    room: RoomId,
    event: EventId,
    /// The copy of the file that it carried.
    copy: Option<PathBuf>,
}

/// A row that is still to be sent.
struct Pending {
    post: Post,
    draft: Draft,
    destination: Destination,
}

pub async fn send(hub: &Arc<Hub>, entry: &Entry) -> SendOutcome {
    let outcome = match try_send(hub, entry).await {
        Ok(outcome) => outcome,
        Err(error) => SendOutcome::NoEvent(postpone(&error)),
    };
    if matches!(outcome, SendOutcome::Posted(_) | SendOutcome::NoEvent(Sent::Done)) {
        hub.set_fault(&entry.agent, &forbidden_in(&entry.room), None);
    }
    outcome
}

/// Tells the store of an event, and then removes the copy of the file that it carried.
pub async fn record(hub: &Arc<Hub>, post: PostId, posted: Posted) -> Sent {
    let Posted { room, event, copy } = posted;
    if let Err(error) = hub.report(Input::Posted { post, room, event }).await {
        return postpone(&error);
    }
    remove_copy(copy).await;
    Sent::Done
}

async fn try_send(hub: &Arc<Hub>, entry: &Entry) -> Result<SendOutcome> {
    let config = hub.config();
    let Some(pending) = hub.read(|db| read_pending(db, &config, &entry.id))? else {
        return Ok(SendOutcome::NoEvent(Sent::Done));
    };
    let Pending { post, mut draft, destination } = pending;
    let is_online = hub.health.borrow().links.get(&post.agent).map(|link| link.online);
    if is_online.is_none() {
        hub.apply(Input::Stranded(post.id.clone())).await?;
    }
    if is_online != Some(true) {
        return Ok(SendOutcome::NoEvent(Sent::Later));
    }
    let account = hub.account(&post.agent)?;
    let target = match &destination {
        Destination::NotYet => return Ok(SendOutcome::NoEvent(Sent::Later)),
        Destination::Nowhere => {
            hub.apply(Input::DropPost(post.id)).await?;
            return Ok(SendOutcome::NoEvent(Sent::Done));
        }
        Destination::Direct(person) => direct_room(hub, &*account, &post, person).await?,
        Destination::Room(_) | Destination::Edit(_) => TargetRoom::Exists(post.room.clone()),
    };
    work::name_branches(hub, &post.agent, &mut draft).await;
    let copy = locate_copy(hub, &mut draft);
    let link = link_to_thread(hub, &draft)?;

    let error = match target {
        TargetRoom::Exists(room) => {
            match send_event(&*account, &room, entry, destination, draft, link).await {
                Ok(event) => return Ok(SendOutcome::Posted(Posted { room, event, copy })),
                Err(error) => error,
            }
        }
        TargetRoom::NotMade(error) => error,
    };
    let sent = handle_failure(hub, entry, post, error, copy).await?;
    Ok(SendOutcome::NoEvent(sent))
}

fn read_pending(db: Db<'_>, config: &Config, id: &PostId) -> Result<Option<Pending>> {
    let Some(mut post) = db.find::<Post>(id)? else { return Ok(None) };
    if post.state != PostState::Pending {
        return Ok(None);
    }
    let Some(draft) = post.draft.take() else { return Ok(None) };
    let destination = destination(db, config, &post)?;
    Ok(Some(Pending { post, draft, destination }))
}

/// Makes the path of the draft's copy absolute, and returns it.
fn locate_copy(hub: &Hub, draft: &mut Draft) -> Option<PathBuf> {
    let Some(File::Copy { path, .. }) = &mut draft.file else { return None };
    *path = hub.config().data_dir.join(&*path);
    Some(path.clone())
}

async fn remove_copy(copy: Option<PathBuf>) {
    if let Some(path) = copy {
        tokio::fs::remove_file(path).await.ok();
    }
}

fn link_to_thread(hub: &Hub, draft: &Draft) -> Result<Option<String>> {
    let Some(key) = &draft.link else { return Ok(None) };
    let Some(thread) = hub.read(|db| db.find::<Thread>(key))? else { return Ok(None) };
    let Some(root) = &thread.root else { return Ok(None) };
    Ok(hub.transport.link(&thread.room, root))
}

async fn send_event(
    account: &dyn Account,
    room: &RoomId,
    entry: &Entry,
    destination: Destination,
    draft: Draft,
    link: Option<String>,
) -> chat::Result<EventId> {
    let message = compose::message(account, room, draft, link, &entry.uploads).await?;
    let content = match destination {
        Destination::Edit(target) => compose::edit(target, message),
        Destination::Room(root) => Content::Message(message.in_thread(root)),
        _ => Content::Message(message),
    };
    account.send(room, entry.id.as_str(), &content).await
}

async fn handle_failure(
    hub: &Arc<Hub>,
    entry: &Entry,
    post: Post,
    error: chat::Error,
    copy: Option<PathBuf>,
) -> Result<Sent> {
    if let chat::Error::RateLimited(pause) = error {
        hub.count(Measure::RateLimits, post.agent, 1.0);
        return Ok(Sent::RateLimited(pause));
    }
    if matches!(error, chat::Error::Forbidden(_)) && may_yet_be_allowed(hub, &post)? {
        let mut fault = Error::from(error);
        fault.message = format!("{} may not post in {}: {}", post.agent, post.room, fault.message);
        hub.set_fault(&post.agent, &forbidden_in(&post.room), Some(fault));
        return Ok(Sent::Later);
    }
    let may_wait_for_join = entry.failures < JOINING_TRIES;
    if error.is_temporary() || (may_wait_for_join && is_joining(hub, &post)?) {
        tracing::debug!(%error, "a send failed, and will be tried again");
        return Ok(Sent::Later);
    }
    tracing::warn!(%error, post = %post.id, "a post can't be delivered");
    hub.report(Input::Undeliverable { post: post.id, error: error.into() }).await?;
    remove_copy(copy).await;
    Ok(Sent::Done)
}

fn postpone(error: &Error) -> Sent {
    tracing::warn!(%error, "a post waits");
    Sent::Later
}

/// The subject of an agent's fault `cannot_post`.
fn forbidden_in(room: &RoomId) -> String {
    format!("post in {room}")
}

/// Whether somebody could still let the agent post. A room that an upgrade has replaced stays
/// closed.
fn may_yet_be_allowed(hub: &Hub, post: &Post) -> Result<bool> {
    let Some(room) = hub.read(|db| db.find::<Room>(&post.room))? else { return Ok(false) };
    let is_open = room.successor.is_none() && room.agents.contains(&post.agent);
    let is_recent = now().since(post.created) < hub.config().limits.max_backlog_age;
    Ok(is_open && is_recent)
}

/// Whether the agent is invited to the post's room, and its own account has not seen itself there
/// yet.
fn is_joining(hub: &Hub, post: &Post) -> Result<bool> {
    let user = hub.config().user_of(&post.agent);
    hub.read(|db| {
        let room = db.find::<Room>(&post.room)?;
        if room.is_some_and(|room| room.agents.contains(&post.agent)) {
            return Ok(false);
        }
        Ok(!db.members_among(&post.room, user.as_slice())?.is_empty())
    })
}
