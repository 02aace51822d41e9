//! The events of a stretch of a room's timeline. In a room that the account has just joined, they
//! start at its invitation.

use std::collections::HashSet;

use matrix_sdk::{Room as SdkRoom, deserialized_responses::TimelineEvent, room::MessagesOptions};

use super::{account::MatrixAccount, errors, events, identity, rooms::id_of};
use crate::{Event, Result};

/// Synapse's cap on a sync's timeline.
pub const PAGE: u32 = 100;
/// How far back a newly joined room is searched for the invitation: the join's page, and ten more.
const INVITATION_PAGES: usize = 11;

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
pub async fn since_invitation(
    account: &MatrixAccount,
    room: &SdkRoom,
    timeline: &[TimelineEvent],
    end: &str,
) -> Result<Vec<Event>> {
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
    for event in since_join {
        found.extend(read(account, room, event).await?);
    }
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
            found.extend(read(account, room, event).await?);
        }
        from = page.end;
    }
    found.reverse();
    Ok(found)
}

async fn read(
    account: &MatrixAccount,
    room: &SdkRoom,
    source: &TimelineEvent,
) -> Result<Option<Event>> {
    let Some(event) = events::original(&id_of(room), source) else { return Ok(None) };
    identity::add(&account.client, source, event).await.map(Some)
}
