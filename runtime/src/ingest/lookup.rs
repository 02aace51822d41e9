//! Fetches what routing will need and can't wait for: an old event that a new one points at, or a
//! peer's long text.

use taskloom_transports::{self as chat, Content, Event, EventId};

use super::{Failure, Reader};
use crate::{
    config::Config,
    hub::now,
    model::{Incoming, Mark, Seen},
    store::Db,
};

/// A summary that is a turn's whole text has up to 1 MiB.
const PEER_TEXT_LIMIT: u64 = 2 << 20;

/// The events that no account has routed yet.
pub(super) async fn incoming(
    reader: &Reader<'_>,
    events: &[Event],
) -> Result<Vec<Incoming>, Failure> {
    let config = reader.hub.config();
    let mut found = Vec::new();
    for event in reader.hub.read(|db| unseen(db, events))? {
        let team_member = config.name_of(&event.sender);
        let is_edit_or_reaction =
            matches!(event.content, Content::Edit { .. } | Content::Reaction { .. });
        if is_edit_or_reaction && team_member.is_some() {
            continue;
        }
        let mut incoming = Incoming::from(event.clone());
        if let Some(target) = missing_target(reader, &config, event, events)? {
            let target = unless_gone(reader.account.event(&event.room, target).await)?;
            incoming.target = target.map(|target| Seen::of(&target, now()));
        }
        let is_from_peer = team_member.is_some_and(|name| config.peers.contains_key(name));
        if is_from_peer && let Some(file) = mark_of(event).and_then(|mark| mark.text_file) {
            let data = unless_gone(reader.account.download(&file, PEER_TEXT_LIMIT).await)?;
            incoming.text = data.map(|data| String::from_utf8_lossy(&data).into_owned());
        }
        found.push(incoming);
    }
    Ok(found)
}

fn unseen<'a>(db: Db<'_>, events: &'a [Event]) -> crate::Result<Vec<&'a Event>> {
    let mut unseen = Vec::new();
    for event in events {
        if db.find::<Seen>(&event.id)?.is_none() {
            unseen.push(event);
        }
    }
    Ok(unseen)
}

/// What a user's event points at, if that is neither in the store nor in the same batch.
fn missing_target<'a>(
    reader: &Reader<'_>,
    config: &Config,
    event: &'a Event,
    batch: &[Event],
) -> crate::Result<Option<&'a EventId>> {
    let Some(target) = target_of(reader, event)? else { return Ok(None) };
    let is_in_batch = batch.iter().any(|other| other.id == *target);
    if !config.is_user(&event.sender) || is_in_batch {
        return Ok(None);
    }
    if reader.hub.read(|db| db.find::<Seen>(target))?.is_some() {
        return Ok(None);
    }
    Ok(Some(target))
}

/// The earlier event that decides where this one is routed. A known thread needs none.
fn target_of<'a>(reader: &Reader<'_>, event: &'a Event) -> crate::Result<Option<&'a EventId>> {
    match &event.content {
        Content::Message(message) => {
            let Some(root) = &message.thread else { return Ok(message.reply_to.as_ref()) };
            if reader.hub.read(|db| db.thread_at(&event.room, root))?.is_some() {
                return Ok(None);
            }
            Ok(Some(root))
        }
        Content::Reaction { target, key } if key.starts_with('🛑') => Ok(Some(target)),
        _ => Ok(None),
    }
}

fn mark_of(event: &Event) -> Option<Mark> {
    Mark::parse(event.message()?.mark.as_ref()?)
}

fn unless_gone<T>(result: chat::Result<T>) -> chat::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_temporary() => Err(error),
        Err(_) => Ok(None),
    }
}
