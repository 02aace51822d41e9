//! Takes one batch from one account: its rooms, its events and its new cursor, together.

use taskloom_transports::{self as chat, Member, RoomId, UserId};

use super::Cx;
use crate::{Result, model::*};

/// A batch, ready to be applied.
#[derive(Clone, Debug, Default)]
pub struct Synced {
    pub events: Vec<Incoming>,
    pub rooms: Vec<chat::Room>,
    /// Every room that the account is in, if that has changed.
    pub joined: Option<Vec<RoomId>>,
    /// `None` while a first start finds its place.
    pub cursor: Option<String>,
    /// Whether these events were missed, and so may be too old.
    pub missed: bool,
}

impl Cx<'_> {
    pub fn sync(&mut self, agent: &str, user: &UserId, batch: Synced) -> Result<()> {
        for room in &batch.rooms {
            self.update_room(agent, room)?;
        }
        if let Some(joined) = &batch.joined {
            for room in self
                .db
                .rooms()?
                .into_iter()
                .filter(|it| it.agents.contains(agent) && !joined.contains(&it.id))
            {
                self.removed_from(agent, user, room)?;
            }
        }
        for incoming in batch.events {
            self.take_event(agent, incoming, batch.missed)?;
        }
        self.doing = (Origin::System, None, None);
        if !batch.rooms.is_empty() {
            self.start_wanted_tasks()?;
        }
        if let Some(cursor) = &batch.cursor {
            self.db.set(&format!("cursor {user}"), cursor)?;
        }
        self.db.set("alive", &self.now.0.to_string())
    }

    /// Notes what an agent knows as it joins a room: the name that the config has for it, and
    /// whether it is direct.
    pub fn joining(&mut self, id: &RoomId, names: &[String], direct: bool) -> Result<()> {
        let mut room = self.room(id)?;
        room.configured.extend(names.iter().cloned());
        room.direct |= direct;
        self.db.put(&room)
    }

    /// An agent has made a direct message, which it can post in before its next sync shows it.
    pub fn made_direct(
        &mut self,
        id: &RoomId,
        agent: &str,
        person: &UserId,
        encrypted: bool,
    ) -> Result<()> {
        let mut room = self.room(id)?;
        if room.agents.is_empty() {
            let members = self.config.user_of(agent).into_iter().chain([person.clone()]);
            let members: Vec<_> =
                members.map(|id| Member::new(id.clone(), id != *person)).collect();
            self.db.set_members(id, &members)?;
        }
        (room.direct, room.encrypted) = (true, room.encrypted || encrypted);
        self.db.put(&room)
    }

    fn update_room(&mut self, agent: &str, seen: &chat::Room) -> Result<()> {
        let mut room = self.room(&seen.id)?;
        (room.name, room.aliases, room.successor) =
            (seen.name.clone(), seen.aliases.clone(), seen.successor.clone());
        // Encryption is never turned off, whatever a later state says.
        room.encrypted |= seen.encrypted;
        room.direct |= seen.direct;
        let is_new = room.agents.insert(agent.to_owned());
        self.db.put(&room)?;
        self.db.set_members(&room.id, &seen.members)?;
        if let Some(successor) = &room.successor {
            self.joining(
                successor,
                &room.names().map(str::to_owned).collect::<Vec<_>>(),
                room.direct,
            )?;
        }
        if is_new {
            self.touched.extend(
                self.db.busy_actors()?.into_iter().map(|it| it.key).filter(|it| it.agent == agent),
            );
            self.nudge(super::Nudge::Outbox);
            self.journal(
                "room_joined",
                agent,
                Some(&room.id),
                &format!("{agent} is in {}", room.id),
            )?;
        }
        Ok(())
    }

    fn removed_from(&mut self, agent: &str, user: &UserId, mut room: Room) -> Result<()> {
        room.agents.remove(agent);
        self.db.put(&room)?;
        self.db.remove_member(&room.id, user)?;
        self.journal(
            "room_left",
            agent,
            Some(&room.id),
            &format!("{agent} was removed from {}", room.id),
        )?;
        for actor in self.stoppable_actors()?.into_iter().filter(|actor| actor.agent == agent) {
            if self.thread(&actor.thread)?.room == room.id {
                self.stop_actor(&actor)?;
            }
        }
        Ok(())
    }

    pub(super) fn is_occupied(&self, agent: &str) -> bool {
        self.environment
            .unavailable
            .get(agent)
            .is_some_and(|it| it.code == crate::Code::AgentOccupied)
    }

    /// This daemon's agents that are in a room or on their way in, and that no other daemon holds.
    pub(super) fn agents_in(&self, room: &Room, members: &[Member]) -> Vec<String> {
        let is_here = |agent: &&String| {
            let user = self.config.user_of(agent);
            !self.is_occupied(agent)
                && (room.agents.contains(*agent)
                    || members.iter().any(|it| Some(&it.id) == user.as_ref()))
        };
        self.config.agents.keys().filter(is_here).cloned().collect()
    }
}
