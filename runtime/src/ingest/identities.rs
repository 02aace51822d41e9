//! With `signed_devices`, asks for the identities of the users in an account's encrypted rooms, so
//! that they are pinned before those write anything.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use taskloom_transports::UserId;

use super::{Failure, Reader};
use crate::{
    Result, apply::Input, config::Config, decide::protection::needs_signature, model::Person,
    store::Db,
};

/// Somebody who joins in between is pinned by their first message.
const LOOK_EVERY: Duration = Duration::from_hours(1);

pub(super) async fn pin(reader: &Reader<'_>) -> Infallible {
    reader.until_online().await;
    let mut config = reader.hub.config.subscribe();
    loop {
        if let Err(failure) = pin_all(reader).await {
            tracing::debug!(error = %failure.into_error(reader.agent), "identities are not pinned");
        }
        tokio::time::timeout(LOOK_EVERY, config.changed()).await.ok();
    }
}

async fn pin_all(reader: &Reader<'_>) -> Result<(), Failure> {
    let config = reader.hub.config();
    for user in reader.hub.read(|db| unpinned(db, &config, reader.agent))? {
        if let Some(identity) = reader.account.identity(&user).await? {
            reader.hub.apply(Input::IdentitySeen { user, identity }).await?;
        }
    }
    Ok(())
}

fn unpinned(db: Db<'_>, config: &Config, agent: &str) -> Result<BTreeSet<UserId>> {
    let mut users = BTreeSet::new();
    for room in db.rooms()? {
        if !room.agents.contains(agent) || !needs_signature(config, &room) {
            continue;
        }
        for member in db.members(&room.id)? {
            let counts = config.is_user(&member.id) || config.may_approve(&member.id, agent);
            if counts && db.find::<Person>(&member.id)?.is_none_or(|it| it.identity.is_none()) {
                users.insert(member.id);
            }
        }
    }
    Ok(users)
}
