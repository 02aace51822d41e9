//! Starts or resumes a turn, and adds to one that runs. Nothing is prompted before this is
//! committed.

use std::path::PathBuf;

use taskloom_context_mcp::{Role, SpawnId};
use taskloom_transports::EventId;

use super::Cx;
use crate::{
    Code, Error, Result,
    decide::task::Move,
    model::*,
    render::{
        notice,
        prompt::{Introduction, PromptItem, description, introduction},
    },
};

/// The process that an actor has already.
#[derive(Clone, Debug, PartialEq)]
pub struct WarmProcess {
    pub spawn: SpawnId,
    pub session: String,
    pub role: Role,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub workdir: PathBuf,
}

/// All that an attempt at a turn needs to know.
#[derive(Clone, Debug)]
pub struct TurnPlan {
    pub run: RunId,
    pub thread: Thread,
    pub task: Option<Task>,
    pub role: Role,
    /// Whether the actor's process can serve this turn as it is.
    pub stays_warm: bool,
    pub session: Option<String>,
    /// The running total that the agent last reported for that session.
    pub session_cost: Option<(f64, String)>,
    pub memory: Memory,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub workdir: PathBuf,
    pub items: Vec<PromptItem>,
    /// The messages that wait for a later turn, which this one must not see early.
    pub waiting: Vec<EventId>,
    /// Whether the actor's own tasks are still awaited.
    pub awaits_tasks: bool,
    /// What the turn had done, if an attempt has been prompted before.
    pub resumed: Option<Vec<String>>,
    /// The agent's and the room's.
    pub instructions: Vec<String>,
    /// For a new process: what its context server says.
    pub introduction: String,
}

impl Cx<'_> {
    /// `None` if the actor has nothing to do, or may not do it now.
    pub fn begin_turn(
        &mut self,
        key: &ActorKey,
        warm: Option<&WarmProcess>,
    ) -> Result<Option<TurnPlan>> {
        let (mut actor, mut thread) = (self.actor(key)?, self.thread(&key.thread)?);
        let (Some(settings), Some(ready), Some(workdir)) =
            (self.config.agents.get(&key.agent), actor.state.ready, self.workdir(key)?)
        else {
            return Ok(None);
        };
        if self.db.first_held(&thread.room)?.is_some()
            || (actor.state.turn.is_none() && !self.count_turn(&mut actor, &mut thread)?)
        {
            return Ok(None);
        }
        let (items, waiting) = self.carry(&mut actor)?;
        let (role, task) = (self.role(key, &thread)?, self.work_in(&thread, key)?);
        let model = actor.state.model.clone().or(settings.model.clone());
        let mut mode = actor.state.mode.clone().or(settings.mode.clone());
        // A catch-up's requests are all rejected, which means nothing in a mode that makes none.
        if role.reads_only && settings.preset.is_some() {
            mode = None;
        }
        let fits = |warm: &&WarmProcess| {
            Some(&warm.session) == actor.state.session.as_ref()
                && (warm.role, &warm.model, &warm.mode, &warm.workdir)
                    == (role, &model, &mode, &workdir)
        };
        let (spawn, run): (_, RunId) = (warm.filter(fits).map(|warm| warm.spawn), self.new_id());
        let (effects, steps) = Default::default();
        let new = || Turn {
            id: self.new_id(),
            run: None,
            spawn: None,
            prompted: false,
            crashes: 0,
            effects,
            steps,
            began: self.now,
        };
        let turn = actor.state.turn.get_or_insert_with(new);
        let resumed = turn.prompted.then(|| [turn.effects.clone(), turn.steps.clone()].concat());
        (turn.run, turn.spawn, turn.prompted) =
            (Some(run.clone()), spawn, turn.prompted || spawn.is_some());
        self.doing = (Origin::Agent, None, Some(key.clone()));
        let (kind, id) =
            (if resumed.is_some() { "turn_resumed" } else { "turn_started" }, turn.id.to_string());
        self.journal(kind, &id, Some(&thread.room), &format!("{} is working", key.agent))?;
        self.count(Measure::SlotWait, &key.agent, self.now.since(ready.since).as_secs_f64());
        actor.state.take_failure();
        self.save(&actor)?;

        let room = self.room(&thread.room)?;
        let room_instructions =
            room.rules(self.config).and_then(|rules| rules.instructions.clone());
        Ok(Some(TurnPlan {
            introduction: if spawn.is_some() {
                String::new()
            } else {
                self.introduce(key, &thread, &room, role)?
            },
            instructions: settings
                .instructions
                .clone()
                .into_iter()
                .chain(room_instructions)
                .collect(),
            awaits_tasks: self.awaited(&actor)?.tasks,
            stays_warm: spawn.is_some(),
            session: actor.state.session,
            session_cost: actor.state.session_cost,
            memory: actor.state.memory,
            run,
            thread,
            task,
            role,
            model,
            mode,
            workdir,
            items,
            waiting,
            resumed,
        }))
    }

    /// A new process has its session, and is about to be prompted. False if the attempt has been
    /// cancelled, or if `!new` has dropped the session that it loaded.
    pub fn session_ready(&mut self, key: &ActorKey, run: &RunId, new: NewSession) -> Result<bool> {
        let NewSession { planned, process: warm, offers, worktree } = new;
        let Some(mut actor) = self.running(key, run)?.filter(|it| it.state.session == planned)
        else {
            return Ok(false);
        };
        let state = &mut actor.state;
        if state.session.as_ref().is_some_and(|old| *old != warm.session) {
            state.replace_session(None, Memory::Empty);
        }
        state.session = Some(warm.session.clone());
        (state.offers, state.worktree) = (offers, worktree);
        state
            .turn
            .iter_mut()
            .for_each(|turn| (turn.spawn, turn.prompted) = (Some(warm.spawn), true));
        self.save(&actor).map(|()| true)
    }

    /// Moves the messages that wait into the running turn. If the agent turns them down, `unsteer`
    /// moves them back.
    pub fn steer(&mut self, key: &ActorKey, run: &RunId) -> Result<Steered> {
        let Some(mut actor) = self.running(key, run)? else { return Ok(Default::default()) };
        let inbox = self.db.inbox(key)?;
        let waiting = inbox.iter().filter(|item| item.state == InboxState::Waiting);
        let in_order = waiting.take_while(|item| !matches!(item.item, InboxItem::Slash(_)));
        let items: Vec<_> = in_order
            .filter(|item| matches!(item.item, InboxItem::Message(_) | InboxItem::Yield(_)))
            .collect();
        let mut opened = Vec::new();
        for item in &items {
            opened.push(self.open_letter(&item.item)?);
            self.db.put(&InboxRow { state: InboxState::Carried, ..(*item).clone() })?;
        }
        actor.state.delivered += items.len() as u64;
        self.db.put(&actor)?;
        Ok(Steered { rows: items.iter().map(|item| item.id.clone()).collect(), items: opened })
    }

    pub fn unsteer(&mut self, key: &ActorKey, items: &[String]) -> Result<()> {
        for id in items {
            if let Some(item) =
                self.db.find::<InboxRow>(id)?.filter(|item| item.state == InboxState::Carried)
            {
                self.db.put(&InboxRow { state: InboxState::Waiting, ..item })?;
                self.change_actor(key, |actor| {
                    actor.delivered = actor.delivered.saturating_sub(1)
                })?;
            }
        }
        Ok(())
    }

    /// The actor, if this attempt is still its current one.
    pub(super) fn running(&self, key: &ActorKey, run: &RunId) -> Result<Option<Actor>> {
        Ok(self.db.find::<Actor>(key)?.filter(|actor| {
            actor.state.turn.as_ref().is_some_and(|it| it.run.as_ref() == Some(run))
        }))
    }

    pub(super) fn workdir(&self, key: &ActorKey) -> Result<Option<PathBuf>> {
        let of_room = self
            .room(&self.thread(&key.thread)?.room)?
            .rules(self.config)
            .and_then(|it| it.workdir.clone());
        Ok(self
            .config
            .agents
            .get(&key.agent)
            .map(|agent| of_room.unwrap_or_else(|| agent.workdir.clone())))
    }

    /// Puts what waits into the turn, and returns all that the turn carries, and the messages that
    /// are left.
    fn carry(&mut self, actor: &mut Actor) -> Result<(Vec<PromptItem>, Vec<EventId>)> {
        let (mut carried, mut left) = (Vec::<InboxItem>::new(), Vec::new());
        let mut inbox = self.db.inbox(&actor.key)?;
        inbox.sort_by_key(|item| item.state != InboxState::Carried);
        let mut closed = false;
        for item in inbox.into_iter().filter(|item| item.state != InboxState::Held) {
            // A slash command must be a whole prompt.
            let is_slash = matches!(item.item, InboxItem::Slash(_));
            if item.state == InboxState::Waiting && (closed || (is_slash && !carried.is_empty())) {
                closed = true;
                left.extend(item.item.said().map(|said| said.event.clone()));
                continue;
            }
            closed |= is_slash;
            if item.state == InboxState::Waiting {
                actor.state.delivered += 1;
                self.db.put(&InboxRow { state: InboxState::Carried, ..item.clone() })?;
            }
            carried.push(item.item);
        }
        let mut items = Vec::new();
        for letter in &carried {
            match letter {
                InboxItem::Task(id) => _ = self.move_task(&self.db.get(id)?, Move::Begun)?,
                InboxItem::Grant(id) => self.take_up_grant(id)?,
                _ => {}
            }
            items.push(self.open_letter(letter)?);
        }
        Ok((items, left))
    }

    fn open_letter(&self, letter: &InboxItem) -> Result<PromptItem> {
        Ok(match letter.clone() {
            InboxItem::Message(said) => PromptItem::Message(said),
            InboxItem::Slash(said) => PromptItem::Slash(said),
            InboxItem::Task(id) => PromptItem::Task(Box::new(self.db.get(&id)?)),
            InboxItem::Result(id) => match self.db.find(&id)? {
                Some(task) => PromptItem::Result(Box::new(task)),
                None => PromptItem::Note(format!(
                    "The task {id} ended so long ago that its result is forgotten."
                )),
            },
            InboxItem::Handoff { from, prompt } => PromptItem::Handoff { from, prompt },
            InboxItem::Grant(id) | InboxItem::Yield(id) => {
                match self.db.find::<Claim>(&id)?.filter(Claim::has_slot) {
                    Some(claim) if matches!(letter, InboxItem::Grant(_)) => {
                        PromptItem::Grant(claim)
                    }
                    Some(claim) => PromptItem::Yield(claim),
                    None => PromptItem::Note(format!(
                        "Your claim {id} has ended. Claim again if you still need the resource."
                    )),
                }
            }
            InboxItem::Reminder(id) => PromptItem::Reminder(Box::new(self.db.get(&id)?)),
            InboxItem::Note(note) => PromptItem::Note(note),
            InboxItem::Catchup { since, person } => {
                PromptItem::Catchup { since, person: self.person(&person)? }
            }
        })
    }

    pub(super) fn usage(&self, thread: &Thread, agent: &str) -> Result<Usage> {
        let (day, person) =
            (self.now.day(), thread.requester.as_ref().map_or("automation", |it| it.as_str()));
        let new = || Usage {
            day: day.clone(),
            person: person.to_owned(),
            agent: agent.to_owned(),
            ..Usage::default()
        };
        Ok(self.db.find(&*format!("{day}/{person}/{agent}"))?.unwrap_or_else(new))
    }

    /// Counts a new turn against the thread's hour and the requester's day. False if either is used
    /// up.
    fn count_turn(&mut self, actor: &mut Actor, thread: &mut Thread) -> Result<bool> {
        let (limits, mut usage) = (&self.config.limits, self.usage(thread, &actor.key.agent)?);
        if thread.turns_this_hour(self.now) >= limits.max_turns_per_hour {
            thread.paused = true;
            self.db.put(thread)?;
            self.touched.extend(self.db.actors_in(&thread.key)?.into_iter().map(|actor| actor.key));
            let what = format!(
                "This thread has had {} turns in an hour, which is its limit.",
                limits.max_turns_per_hour
            );
            self.journal("budget_exhausted", thread.key.as_str(), Some(&thread.room), &what)?;
            let draft = notice::budget(&what, "What waits is kept. Type `!retry` to go on.");
            return self.say(&actor.key.agent, thread, draft).map(|_| false);
        }
        if let Some(limit) = limits.max_turns_per_day.filter(|_| thread.requester.is_some())
            && self.db.turns_on(&usage.day, &usage.person)? >= limit.into()
        {
            let message =
                format!("{} has had {limit} turns today, which is the limit.", usage.person);
            let error = Error::new(
                Code::BudgetExhausted,
                message,
                "Wait until midnight UTC, or have `max_turns_per_day` raised.",
            );
            self.block(actor, Some(error), self.now.next_midnight().since(self.now))?;
            return self.save(actor).map(|()| false);
        }
        thread.count_turn(self.now);
        (thread.touched, usage.turns) = (self.now, usage.turns + 1);
        self.count(Measure::Turns, &actor.key.agent, 1.0);
        self.db.put(&usage)?;
        self.db.put(thread).map(|()| true)
    }

    fn role(&self, key: &ActorKey, thread: &Thread) -> Result<Role> {
        let mut role = Role::default();
        let can_delegate = self
            .config
            .agents
            .get(&key.agent)
            .is_some_and(|agent| agent.can_delegate != Some(false));
        role.reads_only = thread.is_catchup();
        role.can_start_task_threads =
            can_delegate && thread.depth < self.max_depth(thread)? && !role.reads_only;
        role.is_task_assignee =
            self.task_of(thread)?.is_some_and(|task| task.worker().as_ref() == Some(key));
        role.has_capacity = !self.config.resources.is_empty() && !role.reads_only;
        Ok(role)
    }

    fn introduce(
        &self,
        key: &ActorKey,
        thread: &Thread,
        room: &Room,
        role: Role,
    ) -> Result<String> {
        let colleague = |name: &str| {
            let roles = Some(self.config.roles_of(name).join(", ")).filter(|it| !it.is_empty());
            let roles = roles.map(|roles| format!(" (roles: {roles})")).unwrap_or_default();
            format!(
                "- {name}{roles}{}",
                description(self.config, name).map(|it| format!(": {it}")).unwrap_or_default()
            )
        };
        let others = self.candidates(&room.id)?.into_iter().filter(|it| it.name != key.agent);
        let Some(settings) = self.config.agents.get(&key.agent) else { return Ok(String::new()) };
        Ok(introduction(&Introduction {
            agent: &key.agent,
            user: &settings.user_id(&key.agent),
            room_id: room.id.as_str(),
            room_name: room.title(),
            root: thread.root.as_ref().map(EventId::as_str),
            colleagues: others.map(|it| colleague(&it.name)).collect(),
            resources: self.config.resources.keys().map(String::as_str).collect(),
            role,
            prefix: settings.tool_set.prefix(),
        }))
    }
}

/// The session of a new process.
#[derive(Clone, Debug)]
pub struct NewSession {
    /// The session that its turn's plan named.
    pub planned: Option<String>,
    pub process: WarmProcess,
    pub offers: Offers,
    pub worktree: Option<Worktree>,
}

/// What has been moved into a running turn.
#[derive(Debug, Default)]
pub struct Steered {
    /// The ids of the inbox rows.
    pub rows: Vec<String>,
    pub items: Vec<PromptItem>,
}
