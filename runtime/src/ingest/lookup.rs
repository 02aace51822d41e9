//! Fetches what routing will need and can't wait for: an old event that a new one points at, or a
//! peer's long text.

use taskloom_transports::{self as chat, Content, Event};

use super::{Failure, Reader};
use crate::{
    hub::now,
    model::{Incoming, Mark, Seen},
};

/// A summary that is a turn's whole text has up to 1 MiB.
const PEER_TEXT_LIMIT: u64 = 2 << 20;

/// The events that no account has routed yet.
pub(super) async fn incoming(
    reader: &Reader<'_>,
    events: &[Event],
) -> Result<Vec<Incoming>, Failure> {
    let (config, mut found) = (reader.hub.config(), Vec::new());
    let is_known = |id| reader.hub.read(|db| Ok(db.find::<Seen>(id)?.is_some()));
    let unseen = reader.hub.read(|db| {
        events
            .iter()
            .map(|it| Ok(db.find::<Seen>(&it.id)?.is_none()))
            .collect::<crate::Result<Vec<_>>>()
    })?;
    for (event, is_new) in events.iter().zip(unseen) {
        let team_member = config.name_of(&event.sender);
        let means_nothing =
            matches!(event.content, Content::Edit { .. } | Content::Reaction { .. })
                && team_member.is_some();
        if means_nothing || !is_new {
            continue;
        }
        let mut incoming = Incoming::from(event.clone());
        let target = match &event.content {
            Content::Message(message) => match &message.thread {
                Some(root) if reader.hub.read(|db| db.thread_at(&event.room, root))?.is_some() => {
                    None
                }
                Some(root) => Some(root),
                None => message.reply_to.as_ref(),
            },
            Content::Reaction { target, key } if key.starts_with('🛑') => Some(target),
            _ => None,
        };
        if let Some(target) = target.filter(|it| {
            config.is_user(&event.sender) && events.iter().all(|other| other.id != **it)
        }) && !is_known(target)?
        {
            incoming.target = unless_gone(reader.account.event(&event.room, target).await)?
                .map(|it| Seen::of(&it, now()));
        }
        let from_peer = team_member.is_some_and(|name| config.peers.contains_key(name));
        let mark = event
            .message()
            .and_then(|message| message.mark.as_ref())
            .filter(|_| from_peer)
            .and_then(Mark::parse);
        if let Some(file) = mark.and_then(|mark| mark.text_file) {
            let data = unless_gone(reader.account.download(&file, PEER_TEXT_LIMIT).await)?;
            incoming.text = data.map(|data| String::from_utf8_lossy(&data).into_owned());
        }
        found.push(incoming);
    }
    Ok(found)
}

fn unless_gone<T>(result: chat::Result<T>) -> chat::Result<Option<T>> {
    match result {
        Err(error) if !error.is_temporary() => Ok(None),
        result => result.map(Some),
    }
}
