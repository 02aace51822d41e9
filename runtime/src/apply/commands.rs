//! Carries out the commands that people type. One agent answers each, and no model sees it.

use taskloom_transports::{Event, EventId, Message};

use super::{Cx, Nudge, backlog::Arrival, message::Scene};
use crate::{
    Result,
    decide::{command::Command, route::Recipient},
    model::*,
    render::{
        self, counted,
        markdown::{code, link},
        notice,
    },
};

impl Cx<'_> {
    pub(super) fn command(&mut self, scene: &Scene<'_>, command: Command, recipients: &[Recipient]) -> Result<()> {
        let voice = self.voice(scene)?;
        let (sender, limit) = (&scene.event.sender, self.config.limits.max_backlog_age);
        let decision = match command {
            Command::Approve { always } => Some(if always { Decision::ApprovedAlways } else { Decision::Approved }),
            Command::Deny => Some(Decision::Denied),
            _ => None,
        };
        if let Some(decision) = decision {
            return self.decide_by_command(scene, decision, voice.as_deref());
        }
        if !self.config.is_user(sender) {
            return Ok(());
        }
        match &command {
            Command::Stop => return self.stop_by_command(scene, voice.as_deref()),
            Command::Slash(line) => return self.slash(scene, recipients, line),
            Command::Me(settings) => return self.set_person(scene, settings, voice.as_deref()),
            _ if scene.arrival.missed && self.now.since(scene.event.at.into()) > limit => return Ok(()),
            _ => {}
        }
        let Some(agent) = voice.filter(|agent| self.config.may_use(sender, agent)) else { return Ok(()) };
        let actor = scene.thread.as_ref().map(|thread| self.actor(&ActorKey::new(&thread.key, &agent))).transpose()?;
        let reply = match (command, actor) {
            (Command::Help, actor) => notice::help(&actor.map(|it| it.state.offers.commands).unwrap_or_default()),
            (Command::Status, _) => self.status(scene)?,
            (Command::Mistyped(typed, nearest), _) if !recipients.is_empty() => notice::mistyped(&typed, nearest),
            (Command::Mistyped(..), _) => return Ok(()),
            (Command::Catchup(since), _) => return self.catch_up_now(scene, &agent, &since),
            (Command::Brief(time), _) => self.set_brief(scene, &agent, &time)?,
            (_, None) => Draft::notice("no_thread", "That command works in a thread with an agent."),
            (Command::Retry, Some(actor)) => match self.retry(&actor.key, scene)? {
                true => return Ok(()),
                false => Draft::notice("nothing_to_retry", "No turn here has failed or is blocked."),
            },
            (Command::Diff, Some(actor)) => match self
                .db
                .actors_in(&actor.key.thread)?
                .into_iter()
                .filter(|it| it.state.worktree.is_some())
                .max_by_key(|it| it.key == actor.key)
            {
                Some(actor) => {
                    self.nudge(Nudge::Diff(actor.key));
                    return Ok(());
                }
                None => Draft::notice("diff", "This thread has no worktree."),
            },
            (Command::New, Some(actor)) => {
                self.change_actor(&actor.key, |actor| (actor.session, actor.memory) = (None, Memory::Cleared))?;
                Draft::notice("new_session", format!("{agent} starts its next turn here with a fresh session."))
            }
            (Command::Mode(_), Some(_)) if !self.config.may_approve(sender, &agent) => {
                Draft::notice("not_approver", "Only an approver can see or change the mode.")
            }
            (Command::Mode(name), Some(actor)) => self.choose("mode", actor, &name)?,
            (Command::Model(name), Some(actor)) => self.choose("model", actor, &name)?,
            _ => return Ok(()),
        };
        self.reply(scene, &agent, reply)
    }

    /// The one agent that answers a command, unless that falls to another daemon's.
    fn voice(&self, scene: &Scene<'_>) -> Result<Option<String>> {
        let current = scene.thread.as_ref().map(|thread| self.current_agent(thread)).transpose()?.flatten();
        let task = scene.thread.as_ref().map(|thread| self.task_of(thread)).transpose()?.flatten();
        let is_caller = |agent: &str| task.as_ref().and_then(Task::calling_actor).is_some_and(|it| it.agent == agent);
        let mentioned = scene.addressed.agents.iter().map(|it| &it.0).find(|agent| !is_caller(agent));
        let chosen = mentioned.cloned().or(scene.private.clone()).or(current.filter(|it| scene.agents.contains(it)));
        if chosen.is_some() || scene.addressed.peers || task.is_some_and(|task| task.worker().is_none()) {
            return Ok(chosen);
        }
        // Every daemon in the room works out the same one: the first by user id.
        let mut team = scene.members.iter().filter(|it| it.joined).filter_map(|it| self.config.name_of(&it.id));
        let first = team.find(|name| !self.world.unavailable.contains_key(*name));
        let default = scene
            .room
            .rules(self.config)
            .and_then(|rules| rules.default_agent.as_ref())
            .filter(|it| scene.agents.contains(it));
        let usable =
            |agent: &&String| self.config.may_use(&scene.event.sender, agent) && scene.room.agents.contains(*agent);
        let is_ours = first.is_none_or(|name| self.config.agents.contains_key(name));
        Ok(default.into_iter().chain(&scene.agents).find(usable).filter(|_| is_ours).cloned())
    }

    fn stop_by_command(&mut self, scene: &Scene<'_>, voice: Option<&str>) -> Result<()> {
        let sender = &scene.event.sender;
        if scene.thread.is_some() || scene.root.is_some() {
            // The root may be a request that is not decrypted yet, which this stop must cover too.
            let waits = scene.root.as_ref().map(|root| self.db.find::<Deferred>(root)).transpose()?.flatten().is_some();
            if scene.thread.is_none() && !waits {
                return Ok(());
            }
            let thread = self.thread_for(scene)?;
            let agents: Vec<_> = self.db.actors_in(&thread.key)?.into_iter().map(|actor| actor.key.agent).collect();
            if agents.is_empty() || agents.iter().any(|agent| self.config.may_use(sender, agent)) {
                self.stop(&thread, Some(sender), voice, scene.arrival.order)?;
            }
            return Ok(());
        }
        let mut requests = self.open_requests(&scene.room.id)?;
        requests.retain(|request| request.requester.as_ref() == Some(sender));
        if let [request] = &requests[..] {
            let speaker = self.current_agent(request)?;
            return self.stop(request, Some(sender), speaker.as_deref().or(voice), scene.arrival.order);
        }
        let lines = requests.iter().map(|request| self.request_line(request)).collect::<Result<Vec<_>>>()?;
        let heading = "You have several open requests here. Type `!stop` in the one that you mean:";
        let draft = notice::list("open_requests", heading, &lines, "You have no open request in this room.");
        voice
            .or(Some(scene.arrival.agent).filter(|_| !lines.is_empty()))
            .map_or(Ok(()), |voice| self.reply(scene, voice, draft))
    }

    pub(super) fn stop_by_reaction(
        &mut self,
        event: &Event,
        target: &EventId,
        on: Option<Seen>,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        if !self.config.is_user(&event.sender) {
            return Ok(());
        }
        let mut seen = on.unwrap_or_else(|| Seen { id: target.clone(), ..Seen::of(event, self.now) });
        let nothing = Message::default();
        if self.scene(event, &nothing, &seen, arrival)?.private.is_none() {
            seen.root.get_or_insert_with(|| target.clone());
        }
        let scene = self.scene(event, &nothing, &seen, arrival)?;
        let voice = self.voice(&scene)?;
        if scene.thread.is_none() && scene.root.is_none() {
            Ok(())
        } else {
            self.stop_by_command(&scene, voice.as_deref())
        }
    }

    /// The requests that began in a room, and have work under way in any thread.
    fn open_requests(&self, room: &taskloom_transports::RoomId) -> Result<Vec<Thread>> {
        let mut requests: Vec<Thread> = Vec::new();
        for actor in self.db.busy_actors()? {
            let request = self.thread(&self.thread(&actor.key.thread)?.request)?;
            if request.room == *room && !request.is_catchup() && requests.iter().all(|it| it.key != request.key) {
                requests.push(request);
            }
        }
        Ok(requests)
    }

    fn request_line(&self, request: &Thread) -> Result<String> {
        let label = format!("a request to {}", self.current_agent(request)?.as_deref().unwrap_or("an agent"));
        Ok(format!(
            "- {}, last active {} ago",
            link(&label, self.link_to(&request.key)?.as_deref()),
            render::span(self.now.since(request.touched))
        ))
    }

    fn status(&self, scene: &Scene<'_>) -> Result<Draft> {
        let Some(thread) = &scene.thread else {
            let lines = self
                .open_requests(&scene.room.id)?
                .iter()
                .map(|it| self.request_line(it))
                .collect::<Result<Vec<_>>>()?;
            return Ok(notice::list("status", "Open in this room:", &lines, "Nothing is running in this room."));
        };
        let mut lines = Vec::new();
        for actor in self.db.actors_in(&thread.key)? {
            let awaited = self.awaited(&actor)?;
            let state = match (actor.state.blocked.as_ref().and_then(|it| it.error.as_ref()), &actor.state.turn) {
                _ if thread.stopped => "is stopped".to_owned(),
                _ if thread.paused => "is paused: type `!retry` to go on".to_owned(),
                (Some(error), _) => format!("is blocked ({})", code(&error.code.to_string())),
                _ if awaited.person_in_turn => "waits for an answer to its card".to_owned(),
                _ if actor.state.ready.is_some() => "waits for a free slot".to_owned(),
                (_, Some(turn)) => format!("has been working for {}", render::span(self.now.since(turn.began))),
                _ if awaited.tasks => "waits for its tasks".to_owned(),
                _ if awaited.any() => "waits for a person or for capacity".to_owned(),
                _ => "is idle".to_owned(),
            };
            let waiting = (awaited.waiting_messages > 0)
                .then(|| format!(", with {} to come", counted(awaited.waiting_messages, "message")));
            lines.push(format!("- **{}** {state}{}", actor.key.agent, waiting.unwrap_or_default()));
            for task in self.db.tasks_of(&actor.key, 10)?.iter().rev() {
                lines.push(format!("  {}", render::task::line(task, self.link_to(&task.thread)?.as_deref())));
            }
        }
        Ok(notice::list("status", "In this thread:", &lines, "Nothing is running in this thread."))
    }

    /// False if there is nothing to run again.
    fn retry(&mut self, key: &ActorKey, scene: &Scene<'_>) -> Result<bool> {
        let thread = self.thread(&key.thread)?;
        let mut found = thread.paused;
        if thread.paused {
            self.change_thread(&thread.key, |thread| (thread.paused, thread.turns) = (false, Vec::new()))?;
        }
        for actor in self.db.actors_in(&thread.key)? {
            self.touched.insert(actor.key.clone());
            if self.config.may_use(&scene.event.sender, &actor.key.agent) {
                found |= actor.state.blocked.is_some() || !actor.state.failed.is_empty();
                self.unblock(&actor.key)?;
                for letter in self.change_actor(&actor.key, |actor| std::mem::take(&mut actor.failed))? {
                    self.deliver(&actor.key, letter, ItemState::Waiting)?;
                }
            }
        }
        Ok(found)
    }

    /// `what` is `model` or `mode`.
    fn choose(&mut self, what: &str, mut actor: Actor, name: &str) -> Result<Draft> {
        let (state, agent) = (&mut actor.state, actor.key.agent.clone());
        let (offered, chosen) = if what == "mode" {
            (&state.offers.modes, &mut state.mode)
        } else {
            (&state.offers.models, &mut state.model)
        };
        let Some(id) = offered.find(name.trim_matches('`')) else {
            return Ok(notice::choices(what, &agent, offered, chosen.as_deref().or(offered.current.as_deref())));
        };
        let text = format!("{agent} uses the {what} {} here from its next turn.", code(id));
        *chosen = Some(id.to_owned());
        self.save(&actor).map(|()| Draft::notice(what, text))
    }

    fn slash(&mut self, scene: &Scene<'_>, recipients: &[Recipient], line: &str) -> Result<()> {
        let name = line.trim_start_matches('/').split_whitespace().next().unwrap_or_default();
        let Some(recipient) = recipients.iter().find(|it| matches!(it, Recipient::Here(_))) else { return Ok(()) };
        let actor =
            scene.thread.as_ref().map(|it| self.actor(&ActorKey::new(&it.key, recipient.agent()))).transpose()?;
        // Until an agent has run here, nobody knows what it offers.
        if actor.is_some_and(|it| {
            it.state.session.is_some() && it.state.offers.commands.iter().all(|offered| offered != name)
        }) {
            let text =
                format!("{} offers no command {}. `!help` lists those that it does.", recipient.agent(), code(name));
            return self.reply(scene, recipient.agent(), Draft::notice("unknown_command", text));
        }
        self.wake(scene, std::slice::from_ref(recipient), Some(line))
    }
}
