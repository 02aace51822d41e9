//! Which cross-signing identity stands behind a signed event.

use matrix_sdk::{
    Client, deserialized_responses::TimelineEvent, encryption::identities::UserIdentity, ruma,
};

use super::errors;
use crate::{Error, Event, Protection, Result, UserId};

fn master_key(identity: Option<UserIdentity>) -> Option<String> {
    Some(identity?.master_key().get_first_key()?.to_base64())
}

/// Asks the server.
pub async fn of_user(client: &Client, user: &UserId) -> Result<Option<String>> {
    let user = ruma::UserId::parse(user.as_str()).map_err(|it| Error::Refused(it.to_string()))?;
    Ok(master_key(
        client.encryption().request_user_identity(&user).await.map_err(errors::from_sdk)?,
    ))
}

/// Gives `event` its sender's identity, if `source` was encrypted.
///
/// The SDK calls an event signed by the identity that its sender had when its key came. So it stays
/// signed only if today's identity signs its device too.
pub async fn add(client: &Client, source: &TimelineEvent, mut event: Event) -> Result<Event> {
    let Some(info) = source.encryption_info() else { return Ok(event) };
    let encryption = client.encryption();
    let identity = encryption.get_user_identity(&info.sender).await;
    event.identity = master_key(identity.map_err(|error| errors::from_sdk(error.into()))?);
    if event.protection != Protection::Signed {
        return Ok(event);
    }
    let mut device = None;
    if let Some(id) = &info.sender_device {
        let found = encryption.get_device(&info.sender, id).await;
        device = found.map_err(|error| errors::from_sdk(error.into()))?;
    }
    if !device.is_some_and(|device| device.is_cross_signed_by_owner()) {
        event.protection = Protection::Encrypted;
    }
    Ok(event)
}
