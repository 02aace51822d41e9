//! Which rooms an account joins: those of its config, those that it is invited to by the team, and
//! the successors of upgraded ones.

use std::{collections::HashMap, time::Duration};

use taskloom_transports::{self as chat, Batch, RoomId};
use tokio::time::Instant;

use super::{Failure, Reader};
use crate::{Code, Error, apply::Input};

const RETRY: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct Joiner {
    /// The configured rooms that are still to be joined. Being removed from one later is no reason
    /// to go back.
    missing: Option<Vec<String>>,
    refused: HashMap<String, Instant>,
    invited_to: Vec<RoomId>,
}

impl Joiner {
    /// True if it has joined a room, so that another batch is due at once.
    pub(super) async fn join(
        &mut self,
        reader: &Reader<'_>,
        batch: &Batch,
    ) -> Result<bool, Failure> {
        let (config, agent) = (reader.hub.config(), reader.agent);
        let invited_to: Vec<_> =
            batch.invitations.iter().map(|invitation| invitation.room.clone()).collect();
        if invited_to.iter().any(|room| !self.invited_to.contains(room)) {
            self.refused.clear();
        }
        self.invited_to = invited_to;
        self.refused.retain(|_, at| at.elapsed() < RETRY);

        let mut joined = Vec::new();
        let configured =
            || config.agents.get(agent).map(|settings| settings.rooms.clone()).unwrap_or_default();
        let mut missing = Vec::new();
        for name in self.missing.clone().unwrap_or_else(configured) {
            let known = reader.hub.read(|db| db.room_named(&name))?.filter(|room| {
                batch.joined.contains(&room.id)
                    && (room.configured.contains(&name) || room.id.as_str() == name)
            });
            let room = match known {
                Some(room) => Ok(room.id),
                None if self.refused.contains_key(&name) => {
                    missing.push(name);
                    continue;
                }
                None => {
                    self.try_join(reader, &name).await?.inspect(|room| joined.push(room.clone()))
                }
            };
            let fix =
                format!("Invite {} to that room, or correct `agents.{agent}.rooms`.", reader.user);
            let fault = |error: &chat::Error| {
                Error::new(Code::RoomNotJoined, format!("{agent} can't join {name}: {error}"), fix)
            };
            reader.hub.set_fault(agent, &name, room.as_ref().err().map(fault));
            match room {
                Ok(room) => {
                    reader
                        .hub
                        .report(Input::Joining { room, names: vec![name], direct: false })
                        .await?;
                }
                Err(_) => missing.push(name),
            }
        }
        self.missing = Some(missing);

        let welcome = |it: &&chat::Invitation| {
            config.may_use(&it.from, agent) || config.name_of(&it.from).is_some()
        };
        let invitations =
            batch.invitations.iter().filter(welcome).map(|it| (it.room.clone(), it.direct));
        let successors =
            batch.rooms.iter().filter_map(|room| Some((room.successor.clone()?, false)));
        for (room, direct) in invitations.chain(successors).collect::<Vec<_>>() {
            if batch.joined.contains(&room)
                || joined.contains(&room)
                || self.refused.contains_key(room.as_str())
            {
                continue;
            }
            reader
                .hub
                .report(Input::Joining { room: room.clone(), names: Vec::new(), direct })
                .await?;
            joined.extend(self.try_join(reader, room.as_str()).await?);
        }
        Ok(!joined.is_empty())
    }

    /// A room on another server can be out of reach for long, and must not keep the account from
    /// its other rooms.
    async fn try_join(
        &mut self,
        reader: &Reader<'_>,
        room: &str,
    ) -> Result<chat::Result<RoomId>, Failure> {
        self.refused.insert(room.to_owned(), Instant::now());
        match reader.account.join(room).await {
            Err(error @ (chat::Error::Login(_) | chat::Error::Storage(_))) => Err(error.into()),
            result => {
                Ok(result.inspect_err(|error| tracing::debug!(room, %error, "could not join")))
            }
        }
    }
}
