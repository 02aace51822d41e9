//! Turns `/sync` into batches that skip nothing.
//!
//! The SDK saves its own token before anybody has handled the response, and leaves the gap of a
//! limited timeline open. So our cursor is separate: a token, and the rooms that still have a gap
//! before it. Gaps are read from `/messages`, one page a batch, so downtime of any length costs no
//! more memory than a page.

use std::{collections::HashSet, sync::atomic::Ordering, time::Duration};

use matrix_sdk::{
    Room as SdkRoom, RoomMemberships,
    config::SyncSettings,
    deserialized_responses::TimelineEvent,
    room::MessagesOptions,
    ruma::api::client::{filter::FilterDefinition, sync::sync_events::v3::Filter},
    store::StateStoreDataKey,
    sync::{JoinedRoomUpdate, State},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{account::MatrixAccount, errors, events};
use crate::{Batch, Error, Event, Invitation, Member, Result, Room, RoomId};

/// Synapse's cap on a sync's timeline.
const PAGE: u32 = 100;
/// How far back a newly joined room is searched for the invitation: the join's page, and ten more.
const INVITATION_PAGES: usize = 11;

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
}

impl Cursor {
    fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|_| Error::Refused("the cursor is not of Matrix".into()))
    }
}

fn id_of(room: &SdkRoom) -> RoomId {
    room.room_id().as_str().into()
}

pub async fn next(account: &MatrixAccount, cursor: Option<&str>, wait: Duration) -> Result<Batch> {
    let cursor = cursor.map(Cursor::parse).transpose()?;
    let mut batch = Batch::default();
    // A batch that fails is not delivered, so the next one describes every room again.
    let described = account.described.swap(false, Ordering::SeqCst);
    let (cursor, changed) = match cursor {
        Some(mut cursor) if !cursor.gaps.is_empty() => {
            batch.events = read_gap(account, &mut cursor).await?;
            // What is behind the last gap was current when the gap was found, which can be long
            // ago.
            batch.more = true;
            (cursor, Vec::new())
        }
        cursor => sync(account, cursor, wait, &mut batch).await?,
    };
    for room in account.client.joined_rooms() {
        let id = id_of(&room);
        if !described || changed.contains(&id) {
            match describe(&room).await {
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
    account.described.store(true, Ordering::SeqCst);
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
    cursor: Option<Cursor>,
    wait: Duration,
    batch: &mut Batch,
) -> Result<(Cursor, Vec<RoomId>)> {
    let stored = account.client.state_store().get_kv_data(StateStoreDataKey::SyncToken).await;
    let stored = stored.map_err(|error| Error::Storage(error.to_string()))?;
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
    let changed = response.rooms.joined.iter().filter(|(_, update)| changes_state(update));
    let changed = changed.map(|(id, _)| id.as_str().into()).collect();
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
            _ => next.gaps.push(Gap { room: id_of(&room), from: cursor.token.clone() }),
        }
    }
    batch.more = !next.gaps.is_empty();
    Ok((next, changed))
}

fn changes_state(update: &JoinedRoomUpdate) -> bool {
    let (State::Before(state) | State::After(state)) = &update.state;
    let is_state =
        |event: &TimelineEvent| matches!(event.raw().get_field::<String>("state_key"), Ok(Some(_)));
    !state.is_empty() || update.timeline.events.iter().any(is_state)
}

async fn read_gap(account: &MatrixAccount, cursor: &mut Cursor) -> Result<Vec<Event>> {
    let Some(gap) = cursor.gaps.pop() else { return Ok(Vec::new()) };
    let Ok(room) = account.room(&gap.room) else { return Ok(Vec::new()) };
    let mut options = MessagesOptions::forward().from(gap.from.as_str());
    options.to = Some(cursor.token.clone());
    options.limit = PAGE.into();
    let page = match room.messages(options).await.map_err(errors::from_sdk) {
        Ok(page) => page,
        Err(error) if error.is_temporary() => return Err(error),
        Err(error) => {
            tracing::warn!(
                room = %gap.room,
                %error,
                "the server refuses this room's missed events"
            );
            return Ok(Vec::new());
        }
    };
    let page_end = page.end.as_ref().unwrap_or(&cursor.token);
    let events = since_invitation(account, &room, &page.chunk, page_end).await?;
    // An empty page can have more behind it, where the account may not see some events.
    if let Some(end) = page.end.filter(|end| *end != gap.from) {
        cursor.gaps.push(Gap { room: gap.room, from: end });
    }
    Ok(events)
}

struct MembershipChange {
    before: String,
    after: String,
}

/// The change of the account's own membership, if the event is one.
fn own_membership(account: &MatrixAccount, event: &TimelineEvent) -> Option<MembershipChange> {
    let Ok(Some(member)) = event.raw().get_field::<String>("state_key") else { return None };
    if member != account.session.user.as_str() {
        return None;
    }
    let json = events::json_of(event);
    if json["type"] != "m.room.member" {
        return None;
    }
    let before = json["unsigned"]["prev_content"]["membership"].as_str().unwrap_or("leave");
    let after = json["content"]["membership"].as_str()?;
    Some(MembershipChange { before: before.to_owned(), after: after.to_owned() })
}

/// Where in `timeline` the account last joined, and whether it had been invited.
fn last_join(account: &MatrixAccount, timeline: &[TimelineEvent]) -> Option<(usize, bool)> {
    for (at, event) in timeline.iter().enumerate().rev() {
        let Some(change) = own_membership(account, event) else { continue };
        if change.after == "join" && change.before != "join" {
            return Some((at, change.before == "invite"));
        }
    }
    None
}

/// The events of a stretch of timeline that ends at the token `end`. Where the account joins in it,
/// they start at its invitation instead.
async fn since_invitation(
    account: &MatrixAccount,
    room: &SdkRoom,
    timeline: &[TimelineEvent],
    end: &str,
) -> Result<Vec<Event>> {
    let id = id_of(room);
    let (start, was_invited) = last_join(account, timeline).unwrap_or((0, false));
    let since_join = &timeline[start..];
    let mut found = Vec::new();
    if was_invited {
        match back_to_invitation(account, room, since_join, end).await {
            Ok(earlier) => found = earlier,
            Err(error) if error.is_temporary() => return Err(error),
            Err(_) => {}
        }
    }
    found.extend(since_join.iter().filter_map(|event| events::original(&id, event)));
    Ok(found)
}

/// The events from the invitation to the token `end` that are not in `since_join`.
///
/// A message that is sent during the join forks the room's history, and then lies beside the join
/// or behind it. Reading back from the join's own `/context` would skip it.
async fn back_to_invitation(
    account: &MatrixAccount,
    room: &SdkRoom,
    since_join: &[TimelineEvent],
    end: &str,
) -> Result<Vec<Event>> {
    let id = id_of(room);
    let known: HashSet<_> = since_join.iter().map(TimelineEvent::event_id).collect();
    let mut found = Vec::new();
    let mut from = Some(end.to_owned());
    'pages: for _ in 0..INVITATION_PAGES {
        let Some(token) = from else { break };
        let mut options = MessagesOptions::backward().from(token.as_str());
        options.limit = PAGE.into();
        let page = room.messages(options).await.map_err(errors::from_sdk)?;
        for event in page.chunk.iter().filter(|event| !known.contains(&event.event_id())) {
            if own_membership(account, event).is_some_and(|change| change.after == "invite") {
                break 'pages;
            }
            found.extend(events::original(&id, event));
        }
        from = page.end;
    }
    found.reverse();
    Ok(found)
}

async fn describe(room: &SdkRoom) -> Result<Room> {
    let members = room.members(RoomMemberships::ACTIVE).await.map_err(errors::from_sdk)?;
    let members = members.iter().map(|member| Member {
        id: member.user_id().as_str().into(),
        name: member.display_name().map(str::to_owned),
        joined: member.membership().as_str() == "join",
    });
    let aliases = room.canonical_alias().into_iter().chain(room.alt_aliases());
    Ok(Room {
        name: room.name(),
        aliases: aliases.map(|alias| alias.to_string()).collect(),
        encrypted: room.latest_encryption_state().await.map_err(errors::from_sdk)?.is_encrypted(),
        direct: room.direct_targets_length() > 0,
        successor: room.successor_room().map(|successor| successor.room_id.as_str().into()),
        ..Room::new(id_of(room), members.collect())
    })
}
