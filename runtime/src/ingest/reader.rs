//! Reads a connected account, and stores each batch together with its cursor.

use std::{convert::Infallible, sync::Arc, time::Duration};

use taskloom_transports::{Account, Batch, Content, RoomId, UserId};
use tokio::{sync::Notify, time::Instant};

use super::{Failure, lookup, rooms::Joiner};
use crate::{
    Code, Error, Result,
    apply::{Input, Synced},
    decide::back_off,
    hub::{Hub, Link, now},
    model::{Incoming, Time},
};

const LONG_POLL: Duration = Duration::from_secs(30);
/// A cursor with no news behind it is stored this seldom. An older one only means reading some
/// events again.
const CURSOR_SAVES: Duration = Duration::from_mins(10);

/// One account, as its loop uses it.
pub(super) struct Reader<'a> {
    pub hub: &'a Arc<Hub>,
    pub agent: &'a str,
    pub user: UserId,
    pub account: Arc<dyn Account>,
    /// Told when keys, or events that lack one, have come.
    pub keys: Notify,
}

impl Reader<'_> {
    pub async fn read(&self) -> Result<Infallible, Failure> {
        let mut joiner = Joiner::default();
        let mut cursor = match self.hub.read(|db| db.setting(&format!("cursor {}", self.user)))? {
            Some(cursor) => cursor,
            None => self.find_place(&mut joiner).await?,
        };
        let mut joined = None;
        let mut online = false;
        let mut is_behind = true;
        let mut wait = Duration::ZERO;
        let mut saved = Instant::now();
        let mut config = self.hub.config.subscribe();
        loop {
            let began = now();
            let wanted = self.wanted();
            if wanted.is_some() {
                wait = Duration::ZERO;
            }
            let batch = tokio::select! {
                batch = self.account.sync(Some(&cursor), wait) => batch?,
                // A new config may name new rooms.
                _ = config.changed(), if !wait.is_zero() => {
                    joiner = Joiner::default();
                    wait = Duration::ZERO;
                    continue;
                }
                () = self.until_wanted(), if !wait.is_zero() => continue,
            };
            let mut synced = room_changes(&batch, &mut joined);
            synced.events = lookup::incoming(self, &batch.events).await?;
            synced.cursor = Some(batch.cursor.clone());
            // A room that it has just joined starts at its invitation, which can be old.
            is_behind |= synced.joined.is_some();
            synced.missed = is_behind;
            synced.unreadable = batch.unreadable.clone();
            let lacks_keys = synced.events.iter().any(is_undecryptable);
            if has_news(&synced) || saved.elapsed() > CURSOR_SAVES {
                self.apply(synced).await?;
                saved = Instant::now();
            }
            if batch.new_keys || lacks_keys {
                self.keys.notify_one();
            }

            let more = batch.more || joiner.join(self, &batch).await?;
            is_behind &= more;
            cursor = batch.cursor;
            wait = if more { Duration::ZERO } else { LONG_POLL };
            if !more && (wanted.is_some() || !online) {
                let read_until = wanted.unwrap_or(began).max(began);
                self.hub.change_link(self.agent, |link| link.read_until = read_until);
            }
            if !more && !online {
                online = true;
                self.go_online().await?;
            }
        }
    }

    /// The time up to which a timer needs the rooms read, if they are not.
    fn wanted(&self) -> Option<Time> {
        self.hub.health.borrow().links.get(self.agent).and_then(Link::unread_until)
    }

    async fn until_wanted(&self) {
        self.hub.until(|it| it.links.get(self.agent).and_then(Link::unread_until).is_some()).await;
    }

    async fn go_online(&self) -> Result<()> {
        tracing::info!("the agent has caught up");
        self.hub.change_link(self.agent, |link| {
            link.caught_up = true;
            link.online = true;
            link.blocker = None;
        });
        self.hub.report(Input::AccountOnline).await?;
        Ok(())
    }

    pub async fn until_online(&self) {
        self.hub.until(|health| health.is_online(self.agent)).await;
    }

    /// A first start: joins the agent's rooms, and stores the cursor after all that was said until
    /// then.
    async fn find_place(&self, joiner: &mut Joiner) -> Result<String, Failure> {
        let mut cursor = None;
        let mut joined = None;
        loop {
            let batch = self.account.sync(cursor.as_deref(), Duration::ZERO).await?;
            self.apply(room_changes(&batch, &mut joined)).await?;
            let more = batch.more || joiner.join(self, &batch).await?;
            if !more {
                let place = Synced { cursor: Some(batch.cursor.clone()), ..Synced::default() };
                self.apply(place).await?;
                return Ok(batch.cursor);
            }
            cursor = Some(batch.cursor);
        }
    }

    async fn apply(&self, batch: Synced) -> Result<()> {
        let input = Input::Synced { agent: self.agent.to_owned(), user: self.user.clone(), batch };
        self.hub.report(input).await?;
        Ok(())
    }

    /// Sets up cross-signing and key backup beside the real work, once the device has published its
    /// keys.
    pub async fn set_up_encryption(&self) -> Infallible {
        self.until_online().await;
        let mut tries = 0;
        while let Err(error) = self.account.prepare().await {
            tracing::debug!(%error, "encryption is not set up yet");
            // The SDK reports some outages as a missing key, so a refusal is tried again too.
            if !error.is_temporary() {
                let message = format!("{}: {error}", self.agent);
                let fix = "Encrypted rooms still work, but this device shows as unverified: see \
                           docs/security.md.";
                let fault = Error::new(Code::EncryptionIncomplete, message, fix);
                self.hub.set_fault(self.agent, "encryption", Some(fault));
            }
            let pause = back_off(Duration::from_secs(2), tries, Duration::from_mins(10));
            tokio::time::sleep(pause).await;
            tries += 1;
        }
        self.hub.set_fault(self.agent, "encryption", None);
        // Key backup announces nothing.
        self.keys.notify_one();
        std::future::pending().await
    }
}

/// A batch's rooms. `joined` is the list of rooms that was last applied.
fn room_changes(batch: &Batch, joined: &mut Option<Vec<RoomId>>) -> Synced {
    let mut synced = Synced { rooms: batch.rooms.clone(), ..Synced::default() };
    if joined.as_ref() != Some(&batch.joined) {
        *joined = Some(batch.joined.clone());
        synced.joined = Some(batch.joined.clone());
    }
    synced
}

fn has_news(synced: &Synced) -> bool {
    !synced.events.is_empty()
        || !synced.unreadable.is_empty()
        || !synced.rooms.is_empty()
        || synced.joined.is_some()
}

fn is_undecryptable(incoming: &Incoming) -> bool {
    matches!(incoming.event.content, Content::Undecryptable { .. })
}
