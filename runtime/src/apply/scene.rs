//! Where a person's message stands: its room, its thread, whom it addresses, and where a reply to
//! it goes.

use taskloom_transports::{Event, EventId, Member, Message, Protection};

use super::{Cx, backlog::Arrival};
use crate::{
    Result,
    decide::{
        mention::Mentions,
        route::{Addressed, InThread, Recipient, Spot, recipients},
    },
    model::*,
    render::notice,
};

/// A person's message, and where it stands.
pub(super) struct Scene<'a> {
    pub event: &'a Event,
    pub message: &'a Message,
    pub room: Room,
    pub members: Vec<Member>,
    /// This daemon's agents in the room.
    pub agents: Vec<String>,
    /// The root of the thread that it is in or continues.
    pub root: Option<EventId>,
    /// That thread, or the direct message, if the store knows it.
    pub thread: Option<Thread>,
    /// The agent of this direct message.
    pub private: Option<String>,
    pub addressed: Addressed,
    pub arrival: Arrival<'a>,
}

impl Cx<'_> {
    pub(super) fn scene<'s>(
        &self,
        event: &'s Event,
        message: &'s Message,
        seen: &Seen,
        arrival: Arrival<'s>,
    ) -> Result<Scene<'s>> {
        let (room, members) = (self.room(&event.room)?, self.db.members(&event.room)?);
        let agents = self.agents_in(&room, &members);
        let private = agents
            .first()
            .filter(|_| room.direct && members.len() == 2 && agents.len() == 1)
            .cloned();
        let catchup =
            seen.thread.as_ref().map(|key| self.db.find::<Thread>(key)).transpose()?.flatten();
        let still_in_its_room =
            catchup.as_ref().map(|it| self.db.has_joined(&it.room, &event.sender)).transpose()?;
        let catchup = catchup.filter(|it| it.kind == ThreadKind::Catchup(event.sender.clone()));
        let thread = match (
            catchup.filter(|_| still_in_its_room == Some(true) && private.is_some()),
            &seen.root,
        ) {
            (Some(catchup), _) => Some(catchup),
            (None, Some(root)) => self.db.thread_at(&room.id, root)?,
            (None, None) if private.is_some() => self.db.direct_thread(&room.id)?,
            (None, None) => self.db.thread_at(&room.id, &seen.id)?,
        };
        let addressed = self.addressed(event, message, &members, &agents);
        Ok(Scene {
            event,
            message,
            room,
            members,
            agents,
            root: seen.root.clone(),
            thread,
            private,
            addressed,
            arrival,
        })
    }

    fn addressed(
        &self,
        event: &Event,
        message: &Message,
        members: &[Member],
        agents: &[String],
    ) -> Addressed {
        let (mentions, mut addressed) = (Mentions::of(message), Addressed::default());
        let absent =
            mentions.by_id().filter(|user| members.iter().all(|member| member.id != **user));
        let everybody = members
            .iter()
            .map(|it| (&it.id, it.name.as_deref()))
            .chain(absent.map(|user| (user, None)));
        for (user, display_name) in everybody.filter(|(user, _)| **user != event.sender) {
            let name = self.config.name_of(user);
            let Some(how) =
                mentions.find(user, &Vec::from_iter(name.into_iter().chain(display_name)))
            else {
                continue;
            };
            match name {
                Some(name) if agents.iter().any(|it| it == name) => {
                    addressed.agents.push((name.to_owned(), how))
                }
                Some(_) => addressed.peers = true,
                None => addressed.people = addressed.people.max(Some(how)),
            }
        }
        addressed.agents.sort_by(|a, b| a.0.cmp(&b.0));
        addressed.agents.dedup_by(|a, b| a.0 == b.0);
        addressed
    }

    /// The thread's assignee, or the agent last addressed there.
    pub(super) fn current_agent(&self, thread: &Thread) -> Result<Option<String>> {
        Ok(match self.task_of(thread)? {
            Some(task) => thread
                .handed_to
                .clone()
                .filter(|_| !task.is_open())
                .or(task.worker().map(|it| it.agent)),
            None => thread.agent.clone(),
        })
    }

    /// The current agent of a message's thread. A new thread under an agent's own message is that
    /// agent's.
    pub(super) fn agent_at(&self, scene: &Scene<'_>) -> Result<Option<String>> {
        match (&scene.thread, &scene.root) {
            (Some(thread), _) => self.current_agent(thread),
            (None, Some(root)) => {
                let author = self
                    .db
                    .find::<Seen>(root)?
                    .filter(|root| root.room == scene.room.id)
                    .map(|it| it.sender);
                Ok(author.and_then(|author| self.config.name_of(&author)).map(str::to_owned))
            }
            (None, None) => Ok(None),
        }
    }

    pub(super) fn recipients(&self, scene: &Scene<'_>) -> Result<Vec<Recipient>> {
        let rules = scene.room.rules(self.config);
        let current = self.agent_at(scene)?;
        let task = scene.thread.as_ref().map(|thread| self.task_of(thread)).transpose()?.flatten();
        let spot = match (&scene.private, &scene.root) {
            (Some(agent), _) => Spot::Private(agent),
            (None, None) => {
                Spot::Main { default_agent: rules.and_then(|rules| rules.default_agent.as_deref()) }
            }
            (None, Some(root)) => Spot::Thread(InThread {
                current: current.as_deref(),
                caller: task
                    .as_ref()
                    .and_then(Task::calling_actor)
                    .map(|caller| caller.agent.as_str()),
                follow_ups: rules.map(|rules| rules.follow_ups).unwrap_or_default(),
                by_requester: scene
                    .thread
                    .as_ref()
                    .is_some_and(|it| it.requester.as_ref() == Some(&scene.event.sender)),
                replies_below_root: scene
                    .message
                    .reply_to
                    .as_ref()
                    .is_some_and(|target| target != root),
                is_reply: scene.message.reply_to.is_some(),
            }),
        };
        let mut recipients = recipients(&scene.addressed, &spot);
        recipients.retain(|it| scene.agents.iter().any(|agent| agent == it.agent()));
        Ok(recipients)
    }

    /// The notice for an event that may not command an agent in its room.
    pub(super) fn unprotected(&self, room: &Room, event: &Event) -> Option<Draft> {
        match event.protection {
            Protection::Clear if room.encrypted => Some(notice::not_encrypted()),
            Protection::Encrypted if self.needs_signature(room) => Some(notice::not_signed()),
            _ => None,
        }
    }

    pub(super) fn needs_signature(&self, room: &Room) -> bool {
        room.encrypted && self.config.access.as_ref().is_some_and(|access| access.signed_devices)
    }

    /// What a mention before a command can look like.
    pub(super) fn names_in(&self, scene: &Scene<'_>) -> Vec<String> {
        let names = |member: &Member| {
            let name = self.config.name_of(&member.id)?;
            Some(
                [
                    name,
                    member.id.as_str(),
                    member.id.local_part(),
                    member.name.as_deref().unwrap_or(name),
                ]
                .map(str::to_owned),
            )
        };
        scene.members.iter().filter_map(names).flatten().collect()
    }

    /// Answers a message with a notice, in its thread, or in a new one under it.
    pub(super) fn reply(&mut self, scene: &Scene<'_>, agent: &str, draft: Draft) -> Result<()> {
        let own_root = scene.private.is_none().then(|| scene.event.id.clone());
        match &scene.thread {
            Some(thread) => self.say(agent, thread, draft),
            None => self.post(
                agent,
                &scene.room.id,
                Place::Room(scene.root.clone().or(own_root)),
                draft,
                None,
            ),
        }
        .map(drop)
    }

    /// The message's thread, which is made if this is the first that the store hears of it.
    pub(super) fn thread_for(&mut self, scene: &Scene<'_>) -> Result<Thread> {
        if let Some(thread) = &scene.thread {
            return self.thread(&thread.key);
        }
        let root =
            scene.root.clone().or_else(|| scene.private.is_none().then(|| scene.event.id.clone()));
        let known = match &root {
            Some(root) => self.db.thread_at(&scene.room.id, root)?,
            None => self.db.direct_thread(&scene.room.id)?,
        };
        let kind = if root.is_some() { ThreadKind::InRoom } else { ThreadKind::Direct };
        let thread = known.unwrap_or_else(|| Thread {
            root,
            ..Thread::new(self.new_id(), scene.room.id.clone(), kind, self.now)
        });
        self.db.put(&thread).map(|()| thread)
    }
}
