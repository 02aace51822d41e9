//! Tries undecryptable events again: whenever keys arrive, and in between with back-off, since key
//! backup announces nothing.

use std::{convert::Infallible, time::Duration};

use taskloom_transports::{self as chat, Content, Event, EventId};

use super::{Failure, Reader, lookup};
use crate::{
    apply::Input,
    decide::back_off,
    model::{Deferred, Room},
};

const AT_ONCE: usize = 50;

pub(super) async fn retry(reader: &Reader<'_>) -> Infallible {
    reader.until_online().await;
    let mut tries = 0;
    loop {
        let pause = match try_all(reader).await {
            Ok(0) => Duration::from_hours(24),
            _ => back_off(Duration::from_secs(1), tries, Duration::from_hours(1)),
        };
        tries = match tokio::time::timeout(pause, reader.keys.notified()).await {
            Ok(()) => 0,
            Err(_) => tries + 1,
        };
    }
}

/// Returns how many are left.
async fn try_all(reader: &Reader<'_>) -> Result<usize, Failure> {
    let mut left = 0;
    let mut before = i64::MAX;
    loop {
        let page = reader.hub.read(|db| db.undecrypted(before, AT_ONCE))?;
        let Some(oldest) = page.last() else { return Ok(left) };
        before = oldest.order;
        left += try_page(reader, page).await?;
    }
}

async fn try_page(reader: &Reader<'_>, page: Vec<Deferred>) -> Result<usize, Failure> {
    let mut left = 0;
    for deferred in page.into_iter().rev() {
        let Event { room, id, .. } = deferred.incoming.event;
        let known = reader.hub.read(|db| db.find::<Room>(&room))?;
        let is_in_room = known.is_some_and(|room| room.agents.contains(reader.agent));
        if !is_in_room {
            continue;
        }
        match reader.account.event(&room, &id).await {
            Ok(event) if matches!(event.content, Content::Undecryptable { .. }) => left += 1,
            Ok(event) => route_decrypted(reader, id, event).await?,
            Err(chat::Error::NotFound(_)) => {
                reader.hub.apply(Input::NothingToRoute(id)).await?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(left)
}

async fn route_decrypted(reader: &Reader<'_>, id: EventId, event: Event) -> Result<(), Failure> {
    let input = match lookup::incoming(reader, &[event]).await?.pop() {
        Some(incoming) => {
            Input::Decrypted { agent: reader.agent.to_owned(), incoming: Box::new(incoming) }
        }
        None => Input::NothingToRoute(id),
    };
    reader.hub.apply(input).await?;
    Ok(())
}
