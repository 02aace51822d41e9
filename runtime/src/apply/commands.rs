//! Carries out the commands that people type. One agent answers each, and no model sees it.

use std::cmp::Reverse;

use super::{Cx, Nudge, scene::Scene};
use crate::{
    Result,
    config::Preset,
    decide::{
        command::{Command, is_barred, is_internal},
        route::Recipient,
    },
    model::*,
    render::{clip, markdown::code, notice},
};

/// More than a Matrix event holds.
const MAX_WORDS_BYTES: usize = 64 << 10;

impl Cx<'_> {
    pub(super) fn command(
        &mut self,
        scene: &Scene<'_>,
        command: Command,
        recipients: &[Recipient],
    ) -> Result<()> {
        let voice = self.voice(scene)?;
        let (sender, limit) = (&scene.event.sender, self.config.limits.max_backlog_age);
        let decision = match &command {
            Command::Approve { always: true } => Some(Decision::ApprovedAlways),
            Command::Approve { always: false } => Some(Decision::Approved),
            Command::Deny(words) => {
                Some(Decision::Denied(Denial::Person(clip(words, MAX_WORDS_BYTES))))
            }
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
            _ if scene.arrival.missed && self.now.since(scene.event.at.into()) > limit => {
                return Ok(());
            }
            _ => {}
        }
        let Some(agent) = voice.filter(|agent| self.config.may_use(sender, agent)) else {
            return Ok(());
        };
        let actor = scene
            .thread
            .as_ref()
            .map(|thread| self.actor(&ActorKey::new(&thread.key, &agent)))
            .transpose()?;
        let reply = match (command, actor) {
            (Command::Help, actor) => {
                let mut own = actor.map(|it| it.state.offers.commands).unwrap_or_default();
                own.retain(|name| !is_internal(self.known_agent(&agent), name));
                notice::help(&own)
            }
            (Command::Status, _) => self.status(scene)?,
            (Command::Mistyped(typed, nearest), _) if !recipients.is_empty() => {
                notice::mistyped(&typed, nearest)
            }
            (Command::Mistyped(..), _) => return Ok(()),
            (Command::Catchup(since), _) => match self.summarist(scene, &agent) {
                Some(writer) => return self.catch_up_now(scene, &writer, &since),
                None => notice::no_summarist(),
            },
            (Command::Brief(time), _) => match self.summarist(scene, &agent) {
                None if !time.eq_ignore_ascii_case("off") => notice::no_summarist(),
                writer => self.set_brief(scene, writer.as_ref().unwrap_or(&agent), &time)?,
            },
            (_, None) => {
                Draft::notice("no_thread", "That command works in a thread with an agent.")
            }
            (Command::Retry, Some(actor)) => match self.retry(&actor.key, scene)? {
                true => return Ok(()),
                false => {
                    Draft::notice("nothing_to_retry", "No turn here has failed or is blocked.")
                }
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
                self.change_actor(&actor.key, |actor| {
                    actor.replace_session(None, Memory::Cleared)
                })?;
                Draft::notice(
                    "new_session",
                    format!("{agent} starts its next turn here with a fresh session."),
                )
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
    pub(super) fn voice(&self, scene: &Scene<'_>) -> Result<Option<String>> {
        let current = self.agent_at(scene)?;
        let task = scene.thread.as_ref().map(|thread| self.task_of(thread)).transpose()?.flatten();
        let is_caller = |agent: &str| {
            task.as_ref().and_then(Task::calling_actor).is_some_and(|it| it.agent == agent)
        };
        let mentioned = scene.addressed.agents.iter().filter(|(agent, _)| !is_caller(agent));
        let mentioned = mentioned.min_by_key(|(_, how)| Reverse(*how)).map(|(agent, _)| agent);
        let chosen = mentioned
            .cloned()
            .or(scene.private.clone())
            .or(current.filter(|it| scene.agents.contains(it)));
        if chosen.is_some()
            || scene.addressed.peers
            || task.is_some_and(|task| task.worker().is_none())
        {
            return Ok(chosen);
        }
        // Every daemon in the room works out the same one: the first by user id.
        let mut team = scene
            .members
            .iter()
            .filter(|it| it.joined)
            .filter_map(|it| self.config.name_of(&it.id));
        let first = team.find(|name| !self.environment.unavailable.contains_key(*name));
        let default = scene
            .room
            .rules(self.config)
            .and_then(|rules| rules.default_agent.as_ref())
            .filter(|it| scene.agents.contains(it));
        let usable = |agent: &&String| {
            self.config.may_use(&scene.event.sender, agent) && scene.room.agents.contains(*agent)
        };
        let is_ours = first.is_none_or(|name| self.config.agents.contains_key(name));
        Ok(default.into_iter().chain(&scene.agents).find(usable).filter(|_| is_ours).cloned())
    }

    /// False if there is nothing to run again.
    fn retry(&mut self, key: &ActorKey, scene: &Scene<'_>) -> Result<bool> {
        let thread = self.thread(&key.thread)?;
        let mut found = thread.paused;
        if thread.paused {
            self.change_thread(&thread.key, |thread| {
                (thread.paused, thread.turns) = (false, Vec::new())
            })?;
        }
        for actor in self.db.actors_in(&thread.key)? {
            self.touched.insert(actor.key.clone());
            if self.config.may_use(&scene.event.sender, &actor.key.agent) {
                found |= actor.state.blocked.is_some() || !actor.state.failed.is_empty();
                self.unblock(&actor.key)?;
                let (letters, turn) = self.change_actor(&actor.key, ActorState::take_failure)?;
                if let Some(turn) = turn {
                    let resumed =
                        Turn { run: None, spawn: None, crashes: 0, began: self.now, ..turn };
                    self.change_actor(&actor.key, |actor| actor.turn = Some(resumed))?;
                }
                for letter in letters {
                    self.deliver(&actor.key, letter, InboxState::Waiting)?;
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
            return Ok(notice::choices(
                what,
                &agent,
                offered,
                chosen.as_deref().or(offered.current.as_deref()),
            ));
        };
        let text = format!("{agent} uses the {what} {} here from its next turn.", code(id));
        *chosen = Some(id.to_owned());
        self.save(&actor).map(|()| Draft::notice(what, text))
    }

    fn known_agent(&self, agent: &str) -> Option<Preset> {
        self.config.agents.get(agent).and_then(Preset::behind)
    }

    fn slash(&mut self, scene: &Scene<'_>, recipients: &[Recipient], line: &str) -> Result<()> {
        let name = line.trim_start_matches('/').split_whitespace().next().unwrap_or_default();
        let Some(recipient) = recipients.iter().find(|it| matches!(it, Recipient::Here(_))) else {
            return Ok(());
        };
        let actor = scene
            .thread
            .as_ref()
            .map(|it| self.actor(&ActorKey::new(&it.key, recipient.agent())))
            .transpose()?;
        // Until an agent has run here, nobody knows what it offers.
        let is_unknown = actor.is_some_and(|it| {
            it.state.session.is_some()
                && it.state.offers.commands.iter().all(|offered| offered != name)
        });
        if is_barred(self.known_agent(recipient.agent()), name) {
            return self.reply(scene, recipient.agent(), notice::barred_command(name));
        }
        if is_unknown {
            let text = format!(
                "{} offers no command {}. `!help` lists those that it does.",
                recipient.agent(),
                code(name)
            );
            return self.reply(scene, recipient.agent(), Draft::notice("unknown_command", text));
        }
        self.wake(scene, std::slice::from_ref(recipient), Some(line))
    }
}
