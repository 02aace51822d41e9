//! Routes one event: a message to inboxes, an edit or redaction to the message that waits, a reaction to a card or stop.

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Content, Event, EventId, Member, Message, Protection, UserId};

use super::{Cx, backlog::Arrival};
use crate::{
    Code, Error, Result,
    decide::{
        command,
        mention::Mentions,
        route::{Addressed, InThread, Recipient, Spot, recipients},
    },
    model::*,
    render::notice,
};

const MAX_WAITING: usize = 1_000;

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
    pub(super) fn route(&mut self, incoming: Incoming, arrival: Arrival<'_>) -> Result<()> {
        let Incoming { event, target, text } = incoming;
        let is_team = self.config.name_of(&event.sender).is_some();
        self.doing = (if is_team { Origin::Agent } else { Origin::Human }, Some(event.id.to_string()), None);
        let mut seen = Seen::of(&event, self.now);
        let known = |cx: &Self, id: &EventId| -> Result<Option<Seen>> {
            Ok(cx.db.find::<Seen>(id)?.or(target.clone()).filter(|it| it.room == event.room))
        };
        match &event.content {
            Content::Message(message) if is_team => self.team_message(&event, message, text, &mut seen, arrival)?,
            Content::Message(message) => {
                let replied_to = message.reply_to.as_ref().map(|id| known(self, id)).transpose()?.flatten();
                self.place(&mut seen, message, replied_to)?;
                if !message.notice && message.mark.is_none() {
                    seen.woke = self.person_message(&event, message, &seen, arrival)?;
                }
            }
            _ if is_team => return Ok(()),
            Content::Edit { target, message } => self.edited(&event, target, message, arrival)?,
            Content::Reaction { target, key } => {
                let on = known(self, target)?;
                self.reacted(&event, target, on, key, arrival)?;
            }
            Content::Redaction { target } => self.redacted(target, &event)?,
            _ => return Ok(()),
        }
        self.db.put(&seen)?;
        // A later event of the same batch must find this one's effects, as if it had come in a batch of its own.
        self.settle()
    }

    /// A plain reply to a message of a thread continues that thread.
    fn place(&self, seen: &mut Seen, message: &Message, replied_to: Option<Seen>) -> Result<()> {
        if let Some(root) = &message.thread {
            seen.thread = self.db.find::<Seen>(root)?.filter(|it| it.room == seen.room).and_then(|root| root.thread);
        } else if let Some(original) = replied_to {
            let starts_one = self.db.thread_at(&seen.room, &original.id)?.map(|_| original.id.clone());
            (seen.root, seen.thread) = (original.root.or(starts_one), original.thread);
        }
        Ok(())
    }

    pub(super) fn scene<'s>(
        &self,
        event: &'s Event,
        message: &'s Message,
        seen: &Seen,
        arrival: Arrival<'s>,
    ) -> Result<Scene<'s>> {
        let (room, members) = (self.room(&event.room)?, self.db.members(&event.room)?);
        let agents = self.agents_in(&room, &members);
        let private = agents.first().filter(|_| room.direct && members.len() == 2 && agents.len() == 1).cloned();
        let catchup = seen.thread.as_ref().map(|key| self.db.find::<Thread>(key)).transpose()?.flatten();
        let still_in_its_room = catchup.as_ref().map(|it| self.db.has_joined(&it.room, &event.sender)).transpose()?;
        let catchup = catchup.filter(|it| it.kind == ThreadKind::Catchup(event.sender.clone()));
        let thread = match (catchup.filter(|_| still_in_its_room == Some(true) && private.is_some()), &seen.root) {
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

    fn addressed(&self, event: &Event, message: &Message, members: &[Member], agents: &[String]) -> Addressed {
        let (mentions, mut addressed) = (Mentions::of(message), Addressed::default());
        let absent = mentions.by_id().filter(|user| members.iter().all(|member| member.id != **user));
        let everybody = members.iter().map(|it| (&it.id, it.name.as_deref())).chain(absent.map(|user| (user, None)));
        for (user, display_name) in everybody.filter(|(user, _)| **user != event.sender) {
            let name = self.config.name_of(user);
            let Some(how) = mentions.find(user, &Vec::from_iter(name.into_iter().chain(display_name))) else {
                continue;
            };
            match name {
                Some(name) if agents.iter().any(|it| it == name) => addressed.agents.push((name.to_owned(), how)),
                Some(_) => addressed.peers = true,
                None => addressed.people = true,
            }
        }
        addressed.agents.sort_by(|a, b| a.0.cmp(&b.0));
        addressed.agents.dedup_by(|a, b| a.0 == b.0);
        addressed
    }

    /// The thread's assignee, or the agent last addressed there.
    pub(super) fn current_agent(&self, thread: &Thread) -> Result<Option<String>> {
        Ok(match self.task_of(thread)? {
            Some(task) => task.worker().map(|worker| worker.agent),
            None => thread.agent.clone(),
        })
    }

    pub(super) fn recipients(&self, scene: &Scene<'_>) -> Result<Vec<Recipient>> {
        let rules = scene.room.rules(self.config);
        let current = scene.thread.as_ref().map(|thread| self.current_agent(thread)).transpose()?.flatten();
        let task = scene.thread.as_ref().map(|thread| self.task_of(thread)).transpose()?.flatten();
        let spot = match (&scene.private, &scene.root) {
            (Some(agent), _) => Spot::Private(agent),
            (None, None) => Spot::Main { default_agent: rules.and_then(|rules| rules.default_agent.as_deref()) },
            (None, Some(root)) => Spot::Thread(InThread {
                current: current.as_deref(),
                caller: task.as_ref().and_then(Task::calling_actor).map(|caller| caller.agent.as_str()),
                follow_ups: rules.map(|rules| rules.follow_ups).unwrap_or_default(),
                by_requester: scene
                    .thread
                    .as_ref()
                    .is_some_and(|it| it.requester.as_ref() == Some(&scene.event.sender)),
                replies_below_root: scene.message.reply_to.as_ref().is_some_and(|target| target != root),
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

    /// Returns the agents that it reached.
    fn person_message(
        &mut self,
        event: &Event,
        message: &Message,
        seen: &Seen,
        arrival: Arrival<'_>,
    ) -> Result<Vec<String>> {
        let may_approve = || self.config.agents.keys().any(|agent| self.config.may_approve(&event.sender, agent));
        if !self.config.is_user(&event.sender) && !may_approve() {
            return Ok(Vec::new());
        }
        let scene = self.scene(event, message, seen, arrival)?;
        let recipients = self.recipients(&scene)?;
        let reached = recipients.iter().map(|it| it.agent().to_owned()).collect();
        let command = command::parse(&message.text, &self.names_in(&scene)).filter(|_| message.attachment.is_none());
        if let Some(refusal) = self.unprotected(&scene.room, event) {
            if let Some(agent) = recipients.first().map(Recipient::agent).or(command.and(Some(arrival.agent))) {
                self.reply(&scene, agent, refusal)?;
            }
        } else if let Some(command) = command {
            self.command(&scene, command, &recipients)?;
        } else {
            self.wake(&scene, &recipients, None)?;
        }
        Ok(reached)
    }

    /// What a mention before a command can look like.
    fn names_in(&self, scene: &Scene<'_>) -> Vec<String> {
        let names = |member: &Member| {
            let name = self.config.name_of(&member.id)?;
            Some(
                [name, member.id.as_str(), member.id.local_part(), member.name.as_deref().unwrap_or(name)]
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
            None => self.post(agent, &scene.room.id, Place::Room(scene.root.clone().or(own_root)), draft, None),
        }
        .map(drop)
    }

    /// The message's thread, which is made if this is the first that the store hears of it.
    pub(super) fn thread_for(&mut self, scene: &Scene<'_>) -> Result<Thread> {
        if let Some(thread) = &scene.thread {
            return self.thread(&thread.key);
        }
        let root = scene.root.clone().or_else(|| scene.private.is_none().then(|| scene.event.id.clone()));
        let known = match &root {
            Some(root) => self.db.thread_at(&scene.room.id, root)?,
            None => self.db.direct_thread(&scene.room.id)?,
        };
        let kind = if root.is_some() { ThreadKind::InRoom } else { ThreadKind::Direct };
        let thread = known
            .unwrap_or_else(|| Thread { root, ..Thread::new(self.new_id(), scene.room.id.clone(), kind, self.now) });
        self.db.put(&thread).map(|()| thread)
    }

    /// Delivers a message, or with `slash` one of an agent's own commands.
    pub(super) fn wake(&mut self, scene: &Scene<'_>, recipients: &[Recipient], slash: Option<&str>) -> Result<()> {
        let (event, limit) = (scene.event, self.config.limits.max_backlog_age);
        if scene.addressed.peers
            && recipients.is_empty()
            && let Some(thread) = &scene.thread
        {
            self.change_thread(&thread.key, |thread| thread.agent = None)?;
        }
        for recipient in recipients.iter().filter(|it| self.config.may_use(&event.sender, it.agent())) {
            let agent = recipient.agent();
            if scene.arrival.missed && self.now.since(event.at.into()) > limit {
                return self.reply(scene, agent, notice::too_old(limit));
            }
            let here = self.thread_for(scene)?;
            let mut said = Said {
                event: event.id.clone(),
                sender: event.sender.clone(),
                at: event.at.into(),
                text: slash.unwrap_or(&scene.message.text).to_owned(),
                attachment: scene.message.attachment.clone(),
                context: scene.message.reply_to.as_ref().map(|id| format!("in reply to the message {id}")),
            };
            let caller = self.task_of(&here)?.filter(|_| matches!(recipient, Recipient::Caller(_)));
            let actor = match caller.as_ref().and_then(|task| Some((task.calling_actor()?, &task.id))) {
                Some((caller, task)) => {
                    said.context = Some(format!("in the thread of your task {task}"));
                    caller.clone()
                }
                None => ActorKey::new(&here.key, agent),
            };
            if scene.arrival.order < self.thread(&actor.thread)?.stopped_at.max(here.stopped_at) {
                continue;
            }
            if let Err(refusal) = self.has_room_for(&actor, &said)? {
                self.say(agent, &here, notice::failure(&refusal))?;
                continue;
            }
            self.person_wrote(&actor, &event.sender)?;
            self.journal(
                "message_received",
                event.id.as_str(),
                Some(&event.room),
                &format!("{} wrote to {agent}", event.sender),
            )?;
            if slash.is_some() {
                self.deliver(&actor, Letter::Slash(said), ItemState::Waiting)?;
            } else if let Some(said) =
                self.answer_question(&actor, said, scene.message.reply_to.as_ref(), scene.arrival.order)?
            {
                self.deliver(&actor, Letter::Message(said), ItemState::Waiting)?;
            }
            if let Some(error) = self.world.unavailable.get(agent)
                && self.awaited(&self.actor(&actor)?)?.waiting_messages == 1
            {
                self.say(scene.arrival.agent, &here, notice::blocked(error))?;
            }
        }
        Ok(())
    }

    fn has_room_for(&self, actor: &ActorKey, said: &Said) -> Result<Result<()>> {
        let refusal = |message: &str, fix| Ok(Err(Error::new(Code::TooLarge, message, fix)));
        if said.text.len() > MAX_TEXT_BYTES {
            return refusal("That message is over the limit of 256 KiB.", "Send it as a file.");
        }
        let mut waiting = 0;
        for actor in self.db.actors_in(&actor.thread)? {
            waiting += self.awaited(&actor)?.waiting_messages;
        }
        if waiting >= MAX_WAITING {
            return refusal("1,000 messages wait in this thread, which is the limit.", "Send that one again later.");
        }
        Ok(Ok(()))
    }

    /// A person's word lifts a stop, and gives the request a new budget.
    pub(super) fn person_wrote(&mut self, actor: &ActorKey, person: &UserId) -> Result<()> {
        let mut thread = self.thread(&actor.thread)?;
        thread.requester.get_or_insert_with(|| person.clone());
        (thread.speaker, thread.agent) = (Some(person.clone()), Some(actor.agent.clone()));
        (thread.stopped, thread.touched) = (false, self.now);
        thread.paused &= thread.turns_this_hour(self.now) >= self.config.limits.max_turns_per_hour;
        self.db.put(&thread)?;
        self.change_thread(&thread.request, |request| (request.budget.tasks, request.budget.told) = (0, false))?;
        for actor in self.db.actors_in(&thread.key)? {
            self.change_actor(&actor.key, |actor| actor.barred = false)?;
        }
        Ok(())
    }

    fn edited(&mut self, edit: &Event, target: &EventId, message: &Message, arrival: Arrival<'_>) -> Result<()> {
        let original = self.db.find::<Seen>(target)?.filter(|it| it.sender == edit.sender && it.room == edit.room);
        let counts = self.config.is_user(&edit.sender) && !message.notice && message.mark.is_none();
        let Some(mut original) = original.filter(|_| counts) else { return Ok(()) };
        if self.unprotected(&self.room(&edit.room)?, edit).is_some() || message.text.len() > MAX_TEXT_BYTES {
            return Ok(());
        }
        for mut item in self.db.items_saying(target)? {
            if let (ItemState::Waiting, Letter::Message(said)) = (&item.state, &mut item.letter) {
                said.text = message.text.clone();
                self.db.put(&item)?;
            }
        }
        let mut as_original = edit.clone();
        as_original.id = target.clone();
        let scene = self.scene(&as_original, message, &original, arrival)?;
        let mut added = self.recipients(&scene)?;
        let is_new = |agent: &str| {
            scene.addressed.agents.iter().any(|it| it.0 == agent) && !original.woke.iter().any(|it| it == agent)
        };
        added.retain(|recipient| is_new(recipient.agent()));
        if command::parse(&message.text, &self.names_in(&scene)).is_none() && !added.is_empty() {
            original.woke.extend(added.iter().map(|it| it.agent().to_owned()));
            self.db.put(&original)?;
            self.wake(&scene, &added, None)?;
        }
        Ok(())
    }

    /// Servers pass on redactions that they have not carried out, so only the sender's own, or a user's, counts.
    fn redacted(&mut self, target: &EventId, redaction: &Event) -> Result<()> {
        let own =
            self.db.find::<Seen>(target)?.is_some_and(|it| it.room == redaction.room && it.sender == redaction.sender);
        if own || self.config.is_user(&redaction.sender) {
            for item in self.db.items_saying(target)?.into_iter().filter(|item| item.state == ItemState::Waiting) {
                self.withdraw(&item.actor, |it| it.id == item.id)?;
            }
        }
        Ok(())
    }
}
