//! Turns `/sync` into batches that skip nothing.
//!
//! The SDK saves its own token before anybody has handled the response, and leaves the gap of a
//! limited timeline open. So our cursor is separate: a token, and the rooms that still have a gap
//! before it. Gaps are read from `/messages`, one page a batch, so downtime of any length costs no
//! more memory than a page.

use std::{collections::HashMap, sync::atomic::Ordering, time::Duration};

use matrix_sdk::{
    config::SyncSettings,
    deserialized_responses::TimelineEvent,
    room::MessagesOptions,
    ruma::api::client::{filter::FilterDefinition, sync::sync_events::v3::Filter},
    store::StateStoreDataKey,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    account::MatrixAccount,
    errors,
    rooms::{self, id_of},
    timeline::{PAGE, since_invitation},
};
use crate::{Batch, Error, Invitation, Result, RoomId};

/// What one batch leaves for the next. One that fails or is dropped leaves nothing, so that every
/// room is described again.
#[derive(Default)]
pub struct Memory {
    cursor: String,
    rooms: rooms::Known,
    /// The timelines that the sync gave after each gap, in case the server refuses the gap.
    after_gaps: HashMap<RoomId, Vec<TimelineEvent>>,
}

/// For each room whose state has changed, the users whose membership has.
type Changes = HashMap<RoomId, Vec<String>>;

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    token: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
}

#[derive(Serialize, Deserialize)]
struct Gap {
    room: RoomId,
    from: String,
    /// The room's newest event when the gap was found, if the sync gave that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last: Option<String>,
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|_| Error::Refused("the cursor is not of Matrix".into()))
    }
}

pub async fn next(account: &MatrixAccount, cursor: Option<&str>, wait: Duration) -> Result<Batch> {
    let mut memory = std::mem::take(&mut *account.memory.lock());
    // The last batch was not taken, or the caller would go on from there.
    if cursor != Some(&memory.cursor) {
        memory = Memory::default();
    }
    let cursor = cursor.map(Cursor::parse).transpose()?;
    let mut batch = Batch::default();
    let (cursor, changed) = match cursor {
        Some(mut cursor) if !cursor.gaps.is_empty() => {
            read_gap(account, &mut memory, &mut cursor, &mut batch).await?;
            // What is behind the last gap was current when the gap was found, which can be long
            // ago.
            batch.more = true;
            (cursor, Changes::new())
        }
        cursor => sync(account, &mut memory, cursor, wait, &mut batch).await?,
    };
    for room in account.client.joined_rooms() {
        let id = id_of(&room);
        let users = changed.get(&id);
        if users.is_some() || !memory.rooms.has(&id) {
            match memory.rooms.describe(&room, users.map_or(&[], Vec::as_slice)).await {
                Ok(room) => batch.rooms.push(room),
                Err(error) if error.is_temporary() => return Err(error),
                Err(_) => continue, // removed from it a moment ago
            }
        }
        batch.joined.push(id);
    }
    for room in account.client.invited_rooms() {
        let Ok(invite) = room.invite_details().await else { continue };
        batch.invitations.push(Invitation {
            room: id_of(&room),
            from: invite.invitee.event().sender().as_str().into(),
            direct: room.is_direct().await.unwrap_or(false),
        });
    }
    batch.cursor = json!(cursor).to_string();
    memory.cursor = batch.cursor.clone();
    memory.rooms.keep_only(&batch.joined);
    *account.memory.lock() = memory;
    Ok(batch)
}

fn settings(wait: Duration) -> SyncSettings {
    let mut filter = FilterDefinition::default();
    filter.presence.not_types = vec!["*".into()];
    filter.room.ephemeral.not_types = vec!["*".into()];
    filter.room.timeline.limit = Some(PAGE.into());
    // Synapse answers a repeated request from a cache for two minutes, which would pass for being
    // up to date.
    if wait.is_zero() {
        filter.account_data.not_types = vec![format!("dev.taskloom.{}", uuid::Uuid::new_v4())];
    }
    SyncSettings::new().timeout(wait).filter(Filter::FilterDefinition(filter))
}

/// One `/sync`: the new cursor, and the rooms whose state changed.
async fn sync(
    account: &MatrixAccount,
    memory: &mut Memory,
    cursor: Option<Cursor>,
    wait: Duration,
    batch: &mut Batch,
) -> Result<(Cursor, Changes)> {
    let stored = account.client.state_store().get_kv_data(StateStoreDataKey::SyncToken).await;
    let stored = stored.map_err(|error| errors::from_sdk(error.into()))?;
    let stored = stored.and_then(|value| value.into_sync_token());
    // After a sync that failed or was dropped half way, what the SDK remembers may differ from what
    // it stored.
    let was_whole = !account.syncing.swap(true, Ordering::SeqCst);
    let in_step =
        was_whole && cursor.as_ref().is_some_and(|cursor| Some(&cursor.token) == stored.as_ref());
    let wait = if in_step { wait } else { Duration::ZERO };
    let response = account.client.sync_once(settings(wait)).await.map_err(errors::from_sdk)?;

    account.syncing.store(false, Ordering::SeqCst);
    batch.new_keys = !response.to_device.is_empty();
    memory.after_gaps.clear();
    let mut changed = Changes::new();
    for (id, update) in &response.rooms.joined {
        if let Some(users) = rooms::changes(update) {
            changed.insert(id.as_str().into(), users);
        }
    }
    let mut next = Cursor { token: response.next_batch, gaps: Vec::new() };
    let Some(cursor) = cursor else { return Ok((next, changed)) };
    for room in account.client.joined_rooms() {
        let timeline = response.rooms.joined.get(room.room_id()).map(|update| &update.timeline);
        match timeline {
            None if in_step => {}
            Some(timeline) if in_step && !timeline.limited => {
                let events = since_invitation(account, &room, &timeline.events, &next.token);
                batch.events.extend(events.await?);
            }
            timeline => {
                let newest = timeline.map_or(&[][..], |timeline| &timeline.events);
                let last = newest.last().and_then(id_of_event);
                next.gaps.push(Gap { room: id_of(&room), from: cursor.token.clone(), last });
                // A new device's first timelines reach back beyond the cursor.
                if stored.is_some() {
                    memory.after_gaps.insert(id_of(&room), newest.to_vec());
                }
            }
        }
    }
    batch.more = !next.gaps.is_empty();
    Ok((next, changed))
}

/// Reads a page of the newest gap.
async fn read_gap(
    account: &MatrixAccount,
    memory: &mut Memory,
    cursor: &mut Cursor,
    batch: &mut Batch,
) -> Result<()> {
    let Some(gap) = cursor.gaps.pop() else { return Ok(()) };
    let Ok(room) = account.room(&gap.room) else { return Ok(()) };
    // With no `to`, since Continuwuity and Tuwunel leave out the event there. What this reads
    // beyond the gap comes again with the next sync.
    let mut options = MessagesOptions::forward().from(gap.from.as_str());
    options.limit = PAGE.into();
    let page = match room.messages(options).await.map_err(errors::from_sdk) {
        Ok(page) => page,
        Err(error) if error.is_temporary() => return Err(error),
        Err(error) => {
            tracing::warn!(room = %gap.room, %error, "the server refuses missed events");
            let newest = memory.after_gaps.remove(&gap.room).unwrap_or_default();
            batch.events = since_invitation(account, &room, &newest, &cursor.token).await?;
            batch.unreadable.push(gap.room);
            return Ok(());
        }
    };
    let page_end = page.end.as_ref().unwrap_or(&cursor.token);
    batch.events = since_invitation(account, &room, &page.chunk, page_end).await?;
    let is_last = |event: &TimelineEvent| gap.last.is_some() && id_of_event(event) == gap.last;
    if page.chunk.iter().any(is_last) {
        return Ok(());
    }
    // An empty page can have more behind it, where the account may not see some events.
    if let Some(end) = page.end.filter(|end| *end != gap.from) {
        cursor.gaps.push(Gap { from: end, ..gap });
    }
    Ok(())
}

fn id_of_event(event: &TimelineEvent) -> Option<String> {
    event.event_id().map(|id| id.to_string())
}
