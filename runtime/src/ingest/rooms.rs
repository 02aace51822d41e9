//! Which rooms an account joins: those of its config, those that it is invited to by the team, and
//! the successors of upgraded ones.

use std::{collections::HashMap, time::Duration};

use taskloom_transports::{self as chat, Batch, RoomId};
use tokio::time::Instant;

use super::{Failure, Reader};
use crate::{Code, Error, apply::Input, config::Config};

const RETRY: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct Joiner {
    /// The configured rooms that are still to be joined. Being removed from one later is no reason
    /// to go back.
    missing: Option<Vec<String>>,
    refused: HashMap<String, Instant>,
    invited_to: Vec<RoomId>,
}

enum Join {
    Joined(RoomId),
    /// This room failed, and the account can go on.
    Refused(chat::Error),
}

impl Joiner {
    /// True if it has joined a room, so that another batch is due at once.
    pub(super) async fn join(
        &mut self,
        reader: &Reader<'_>,
        batch: &Batch,
    ) -> Result<bool, Failure> {
        let config = reader.hub.config();
        self.forget_refusals(batch);
        let mut joined = self.join_configured(reader, &config, batch).await?;
        for (room, direct) in offered_rooms(&config, reader.agent, batch) {
            let is_joined = batch.joined.contains(&room) || joined.contains(&room);
            if is_joined || self.refused.contains_key(room.as_str()) {
                continue;
            }
            let joining = Input::Joining { room: room.clone(), names: Vec::new(), direct };
            reader.hub.report(joining).await?;
            if let Join::Joined(room) = self.try_join(reader, room.as_str()).await? {
                joined.push(room);
            }
        }
        Ok(!joined.is_empty())
    }

    /// A room is tried again after a while, or at once after a new invitation.
    fn forget_refusals(&mut self, batch: &Batch) {
        let invited_to: Vec<_> =
            batch.invitations.iter().map(|invitation| invitation.room.clone()).collect();
        if invited_to.iter().any(|room| !self.invited_to.contains(room)) {
            self.refused.clear();
        }
        self.invited_to = invited_to;
        self.refused.retain(|_, at| at.elapsed() < RETRY);
    }

    /// Returns the rooms that it has joined just now.
    async fn join_configured(
        &mut self,
        reader: &Reader<'_>,
        config: &Config,
        batch: &Batch,
    ) -> Result<Vec<RoomId>, Failure> {
        let names = match (&self.missing, config.agents.get(reader.agent)) {
            (Some(missing), _) => missing.clone(),
            (None, Some(settings)) => settings.rooms.clone(),
            (None, None) => Vec::new(),
        };
        let mut joined = Vec::new();
        let mut missing = Vec::new();
        for name in names {
            if let Some(room) = already_joined(reader, batch, &name)? {
                note_joined(reader, room, name).await?;
                continue;
            }
            if self.refused.contains_key(&name) {
                missing.push(name);
                continue;
            }
            match self.try_join(reader, &name).await? {
                Join::Joined(room) => {
                    joined.push(room.clone());
                    note_joined(reader, room, name).await?;
                }
                Join::Refused(error) => {
                    note_refused(reader, &name, &error);
                    missing.push(name);
                }
            }
        }
        self.missing = Some(missing);
        Ok(joined)
    }

    /// A room on another server can be out of reach for long, and must not keep the account from
    /// its other rooms.
    async fn try_join(&mut self, reader: &Reader<'_>, room: &str) -> Result<Join, Failure> {
        self.refused.insert(room.to_owned(), Instant::now());
        match reader.account.join(room).await {
            Ok(room) => Ok(Join::Joined(room)),
            Err(
                error @ (chat::Error::Login(_)
                | chat::Error::Storage(_)
                | chat::Error::DeviceLost(_)),
            ) => Err(error.into()),
            Err(error) => {
                tracing::debug!(room, %error, "could not join");
                Ok(Join::Refused(error))
            }
        }
    }
}

/// The room that the config calls `name`, if the account is in it.
fn already_joined(reader: &Reader<'_>, batch: &Batch, name: &str) -> crate::Result<Option<RoomId>> {
    let Some(room) = reader.hub.read(|db| db.room_named(name))? else { return Ok(None) };
    let has_that_name = room.configured.iter().any(|it| it == name) || room.id.as_str() == name;
    if has_that_name && batch.joined.contains(&room.id) {
        return Ok(Some(room.id));
    }
    Ok(None)
}

async fn note_joined(reader: &Reader<'_>, room: RoomId, name: String) -> crate::Result<()> {
    reader.hub.set_fault(reader.agent, &name, None);
    reader.hub.report(Input::Joining { room, names: vec![name], direct: false }).await?;
    Ok(())
}

fn note_refused(reader: &Reader<'_>, name: &str, error: &chat::Error) {
    let agent = reader.agent;
    let message = format!("{agent} can't join {name}: {error}");
    let fix = format!("Invite {} to that room, or correct `agents.{agent}.rooms`.", reader.user);
    reader.hub.set_fault(agent, name, Some(Error::new(Code::RoomNotJoined, message, fix)));
}

/// The team's invitations and the successors of rooms, each with whether it is a direct message.
fn offered_rooms(config: &Config, agent: &str, batch: &Batch) -> Vec<(RoomId, bool)> {
    let mut rooms = Vec::new();
    for invitation in &batch.invitations {
        let from = &invitation.from;
        if config.may_use(from, agent) || config.name_of(from).is_some() {
            rooms.push((invitation.room.clone(), invitation.direct));
        }
    }
    for room in &batch.rooms {
        if let Some(successor) = &room.successor {
            rooms.push((successor.clone(), false));
        }
    }
    rooms
}
