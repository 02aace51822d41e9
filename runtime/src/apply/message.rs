//! Routes one event, and puts a person's message in the inboxes of the agents that it is for.

use std::time::Duration;

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Content, Event, EventId, Message, UserId};

use super::{Cx, backlog::Arrival, scene::Scene};
use crate::{
    Code, Error, Result,
    decide::{command, mention::without_leading, route::Recipient},
    model::*,
    render::{TITLE_BYTES, notice, one_line},
};

const MAX_WAITING: usize = 1_000;

impl Cx<'_> {
    pub(super) fn route(&mut self, incoming: Incoming, arrival: Arrival<'_>) -> Result<()> {
        let Incoming { event, target, text } = incoming;
        let is_team = self.config.name_of(&event.sender).is_some();
        self.doing =
            (if is_team { Origin::Agent } else { Origin::Human }, Some(event.id.to_string()), None);
        let mut seen = Seen::of(&event, self.now);
        let known = |cx: &Self, id: &EventId| -> Result<Option<Seen>> {
            Ok(cx
                .db
                .find::<Seen>(id)?
                .or(target.clone().filter(|it| it.id == *id))
                .filter(|it| it.room == event.room))
        };
        match &event.content {
            Content::Message(message) if is_team => {
                self.team_message(&event, message, text, &mut seen, arrival)?
            }
            Content::Message(message) => {
                // A root from before the daemon's memory may be an agent's own message.
                if let Some(root) =
                    target.as_ref().filter(|it| Some(&it.id) == message.thread.as_ref())
                    && self.config.name_of(&root.sender).is_some()
                    && self.db.find::<Seen>(&root.id)?.is_none()
                {
                    self.db.put(root)?;
                }
                let replied_to =
                    message.reply_to.as_ref().map(|id| known(self, id)).transpose()?.flatten();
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
        // A later event of the same batch must find this one's effects, as if it had come in a
        // batch of its own.
        self.settle()
    }

    /// A plain reply to a message of a thread continues that thread.
    fn place(&self, seen: &mut Seen, message: &Message, replied_to: Option<Seen>) -> Result<()> {
        if let Some(root) = &message.thread {
            seen.thread = self
                .db
                .find::<Seen>(root)?
                .filter(|it| it.room == seen.room)
                .and_then(|root| root.thread);
        } else if let Some(original) = replied_to {
            let starts_one =
                self.db.thread_at(&seen.room, &original.id)?.map(|_| original.id.clone());
            (seen.root, seen.thread) = (original.root.or(starts_one), original.thread);
        }
        Ok(())
    }

    /// Returns the agents that it reached.
    fn person_message(
        &mut self,
        event: &Event,
        message: &Message,
        seen: &Seen,
        arrival: Arrival<'_>,
    ) -> Result<Vec<String>> {
        let scene = self.scene(event, message, seen, arrival)?;
        self.log_if_ignored(&scene);
        let may_approve =
            || self.config.agents.keys().any(|agent| self.config.may_approve(&event.sender, agent));
        if !self.config.is_user(&event.sender) && !may_approve() {
            return Ok(Vec::new());
        }
        let recipients = self.recipients(&scene)?;
        let reached = recipients.iter().map(|it| it.agent().to_owned()).collect();
        let command = command::parse(&message.text, &self.names_in(&scene))
            .filter(|_| message.attachment.is_none());
        if let Some(refusal) = self.unprotected(&scene.room, event) {
            if let Some(agent) =
                recipients.first().map(Recipient::agent).or(command.and(Some(arrival.agent)))
            {
                self.reply(&scene, agent, refusal)?;
            }
        } else if let Some(command) = command {
            self.command(&scene, command, &recipients)?;
        } else {
            self.wake(&scene, &recipients, None)?;
        }
        Ok(reached)
    }

    /// The room gets no word of this, so the log is where an operator learns why an agent was
    /// silent.
    fn log_if_ignored(&self, scene: &Scene<'_>) {
        let sender = &scene.event.sender;
        let mentioned = scene.addressed.agents.iter().map(|(agent, _)| agent).chain(&scene.private);
        let Some(agent) = { mentioned }.find(|agent| !self.config.may_use(sender, agent)) else {
            return;
        };
        let key = if self.config.is_user(sender) {
            format!("agents.{agent}.users")
        } else {
            "access.users".into()
        };
        tracing::warn!(room = %scene.room.id, "{sender} wrote to {agent}, and wakes nobody: they are not in `{key}`");
    }

    /// Delivers a message, or with `slash` one of an agent's own commands.
    pub(super) fn wake(
        &mut self,
        scene: &Scene<'_>,
        recipients: &[Recipient],
        slash: Option<&str>,
    ) -> Result<()> {
        let (event, limit) = (scene.event, self.config.limits.max_backlog_age);
        if scene.addressed.peers && recipients.is_empty() && self.agent_at(scene)?.is_some() {
            let thread = self.thread_for(scene)?;
            self.change_thread(&thread.key, |thread| thread.agent = None)?;
        }
        for recipient in
            recipients.iter().filter(|it| self.config.may_use(&event.sender, it.agent()))
        {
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
                context: scene
                    .message
                    .reply_to
                    .as_ref()
                    .map(|id| format!("in reply to the message {id}")),
                reply_to: scene.message.reply_to.clone(),
            };
            let caller = self.task_of(&here)?.filter(|_| matches!(recipient, Recipient::Caller(_)));
            let actor =
                match caller.as_ref().and_then(|task| Some((task.calling_actor()?, &task.id))) {
                    Some((caller, task)) => {
                        said.context = Some(format!("in the thread of your task {task}"));
                        caller.clone()
                    }
                    None => ActorKey::new(&here.key, agent),
                };
            let own = self.thread(&actor.thread)?;
            if scene.arrival.order < own.stopped_at.max(here.stopped_at) {
                continue;
            }
            // Two clocks are compared, so the person is told, in case one is wrong.
            if scene.arrival.missed
                && own.stopped
                && own.stopped_from_outside.is_some_and(|stop| said.at < stop)
            {
                self.say(agent, &here, notice::before_the_stop())?;
                continue;
            }
            if let Err(refusal) = self.has_room_for(&actor, &said)? {
                self.say(agent, &here, notice::failure(&refusal))?;
                continue;
            }
            self.person_wrote(&actor, &event.sender)?;
            self.name_request(&actor, scene)?;
            self.journal(
                "message_received",
                event.id.as_str(),
                Some(&event.room),
                &format!("{} wrote to {agent}", event.sender),
            )?;
            if slash.is_some() {
                self.deliver(&actor, InboxItem::Slash(said), InboxState::Waiting)?;
            } else if let Some(said) = self.answer_question(
                &actor,
                said,
                scene.message.reply_to.as_ref(),
                scene.arrival.order,
            )? {
                self.deliver(&actor, InboxItem::Message(said), InboxState::Waiting)?;
            }
            if let Some(error) = self.environment.unavailable.get(agent)
                && self.awaited(&self.actor(&actor)?)?.waiting_messages == 1
            {
                self.say(scene.arrival.agent, &here, notice::blocked(error))?;
            }
        }
        Ok(())
    }

    /// A request is known by its first words. In a direct message, each message to an idle agent
    /// starts a new one.
    fn name_request(&mut self, actor: &ActorKey, scene: &Scene<'_>) -> Result<()> {
        let thread = self.thread(&actor.thread)?;
        let starts_anew = thread.kind == ThreadKind::Direct && !self.actor(actor)?.state.busy;
        if thread.title.is_some() && !starts_anew {
            return Ok(());
        }
        let title =
            one_line(without_leading(&scene.message.text, &self.names_in(scene)), TITLE_BYTES);
        self.db.put(&Thread { title: Some(title), ..thread })
    }

    fn has_room_for(&self, actor: &ActorKey, said: &Said) -> Result<Result<()>> {
        let refusal = |message: &str, fix| Ok(Err(Error::new(Code::TooLarge, message, fix)));
        if said.text.len() > MAX_TEXT_BYTES {
            return refusal("That message is over the limit of 256 KiB.", "Send it as a file.");
        }
        if self.db.messages_waiting_in(&actor.thread)? >= MAX_WAITING {
            return refusal(
                "1,000 messages wait in this thread, which is the limit.",
                "Send that one again later.",
            );
        }
        Ok(Ok(()))
    }

    /// A person's word lifts a stop, and gives the request a new budget.
    pub(super) fn person_wrote(&mut self, actor: &ActorKey, person: &UserId) -> Result<()> {
        let mut thread = self.thread(&actor.thread)?;
        thread.requester.get_or_insert_with(|| person.clone());
        (thread.speaker, thread.agent) = (Some(person.clone()), Some(actor.agent.clone()));
        thread.stopped = false;
        // Its turn notes the exact time, so a busy thread is spared a write here.
        if self.now.since(thread.touched) > Duration::from_mins(1) {
            thread.touched = self.now;
        }
        thread.paused &= thread.turns_this_hour(self.now) >= self.config.limits.max_turns_per_hour;
        self.db.put(&thread)?;
        self.change_thread(&thread.request, |request| {
            (request.budget.tasks, request.budget.told) = (0, false)
        })?;
        for actor in self.db.actors_in(&thread.key)? {
            if actor.state.barred {
                self.change_actor(&actor.key, |actor| actor.barred = false)?;
            }
            self.touched.insert(actor.key);
        }
        Ok(())
    }
}
