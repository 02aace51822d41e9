//! Describes an account's rooms. The SDK takes long to list a large room's members, so they are
//! listed once, and then changed one by one.

use std::collections::{BTreeMap, HashMap};

use matrix_sdk::{
    Room as SdkRoom, RoomMemberships,
    room::RoomMember,
    ruma::{
        self, api::client::sync::sync_events::v3::RoomSummary,
        events::room::member::MembershipState,
    },
    sync::{JoinedRoomUpdate, State},
};
use serde::Deserialize;

use super::errors;
use crate::{Member, Result, Room, RoomId, UserId};

pub fn id_of(room: &SdkRoom) -> RoomId {
    room.room_id().as_str().into()
}

/// The users whose membership or name a sync has changed. `None` if it has changed no state at all.
pub fn changes(update: &JoinedRoomUpdate) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct StateEvent {
        #[serde(rename = "type")]
        kind: String,
        state_key: String,
    }
    let (State::Before(state) | State::After(state)) = &update.state;
    let timeline = update.timeline.events.iter().map(|event| event.raw().json());
    let all = state.iter().map(|event| event.json()).chain(timeline);
    let mut events: Vec<StateEvent> =
        all.filter_map(|json| serde_json::from_str(json.get()).ok()).collect();
    if events.is_empty() {
        return None;
    }
    events.retain(|event| event.kind == "m.room.member");
    Some(events.into_iter().map(|event| event.state_key).collect())
}

/// The members of the rooms that have been described.
#[derive(Default)]
pub struct Known(HashMap<RoomId, BTreeMap<UserId, Member>>);

impl Known {
    pub fn has(&self, room: &RoomId) -> bool {
        self.0.contains_key(room)
    }

    pub fn keep_only(&mut self, joined: &[RoomId]) {
        let joined: std::collections::HashSet<_> = joined.iter().collect();
        self.0.retain(|room, _| joined.contains(room));
    }

    /// `changed` are the users whose entries may be out of date.
    pub async fn describe(&mut self, room: &SdkRoom, changed: &[String]) -> Result<Room> {
        let id = id_of(room);
        let members = match self.0.remove(&id) {
            Some(known) => updated(room, known, changed).await?,
            None => {
                let all = room.members(RoomMemberships::ACTIVE).await.map_err(errors::from_sdk)?;
                all.iter().map(member).map(|member| (member.id.clone(), member)).collect()
            }
        };
        summarise(room, &members).await;
        let aliases = room.canonical_alias().into_iter().chain(room.alt_aliases());
        let encryption = room.latest_encryption_state().await.map_err(errors::from_sdk)?;
        let described = Room {
            name: room.name(),
            aliases: aliases.map(|alias| alias.to_string()).collect(),
            encrypted: encryption.is_encrypted(),
            direct: room.direct_targets_length() > 0,
            successor: room.successor_room().map(|successor| successor.room_id.as_str().into()),
            ..Room::new(id.clone(), members.values().cloned().collect())
        };
        self.0.insert(id, members);
        Ok(described)
    }
}

/// For a room with no name and no summary, the SDK makes a name up from all of its members, at
/// every event. A server sends a summary only with lazily loaded members. That name is never used.
async fn summarise(room: &SdkRoom, members: &BTreeMap<UserId, Member>) {
    let joined = members.values().filter(|member| member.joined).count();
    let mut summary = RoomSummary::new();
    summary.heroes = vec![room.own_user_id().to_owned()];
    summary.joined_member_count = joined.try_into().ok();
    summary.invited_member_count = (members.len() - joined).try_into().ok();
    room.update_room_info(|mut info| {
        info.update_from_ruma_summary(&summary);
        (info, Default::default())
    })
    .await;
}

async fn updated(
    room: &SdkRoom,
    mut members: BTreeMap<UserId, Member>,
    changed: &[String],
) -> Result<BTreeMap<UserId, Member>> {
    for user in changed.iter().filter_map(|user| ruma::UserId::parse(user).ok()) {
        members.remove(&user.as_str().into());
        if let Some(found) = room.get_member_no_sync(&user).await.map_err(errors::from_sdk)?
            && matches!(found.membership(), MembershipState::Join | MembershipState::Invite)
        {
            members.insert(user.as_str().into(), member(&found));
        }
    }
    Ok(members)
}

fn member(member: &RoomMember) -> Member {
    Member {
        id: member.user_id().as_str().into(),
        name: member.display_name().map(str::to_owned),
        joined: *member.membership() == MembershipState::Join,
    }
}
