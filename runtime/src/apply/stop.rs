//! Stop is final. It empties a thread and all that descend from it, and marks them, so that no late
//! result, retry, grant or restart finds anything to wake. Only a person's next message there does.

use taskloom_transports::{Event, EventId, Message, RoomId, UserId};

use super::{Cx, Nudge, backlog::Arrival, scene::Scene};
use crate::{
    Code, Error, Result,
    model::*,
    render::{notice, notice::Stopped},
};

/// The most worktrees that a stop's notice looks at, from the top of its tree.
const MAX_NAMED: usize = 30;

/// When a stop was given, and in which room, if in any.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    order: i64,
    at: Time,
    room: Option<&'a RoomId>,
}

impl<'a> Moment<'a> {
    pub fn of(event: &'a Event, arrival: Arrival<'_>) -> Self {
        Self { order: arrival.order, at: event.at.into(), room: Some(&event.room) }
    }
}

impl Cx<'_> {
    fn this_moment(&self) -> Result<Moment<'static>> {
        Ok(Moment { order: self.next_order()?, at: self.now, room: None })
    }

    /// Stops a thread, and says so there as `voice`.
    fn stop(
        &mut self,
        thread: &Thread,
        by: Option<&UserId>,
        voice: Option<&str>,
        when: Moment<'_>,
    ) -> Result<()> {
        let who = by.map_or("the command line", UserId::as_str);
        self.journal(
            "stopped",
            thread.key.as_str(),
            Some(&thread.room),
            &format!("{who} stopped a thread"),
        )?;
        let stopped = self.stop_tree(&thread.key, when)?;
        // A task that still waits for an assignee has no thread that people can see.
        match voice.filter(|_| {
            thread.root.is_some() || thread.root_post.is_some() || thread.task.is_none()
        }) {
            Some(voice) => self.say(voice, thread, notice::stopped(by, &stopped)).map(drop),
            None => Ok(()),
        }
    }

    pub(super) fn stop_by_command(&mut self, scene: &Scene<'_>, voice: Option<&str>) -> Result<()> {
        let sender = &scene.event.sender;
        if scene.thread.is_some() || scene.root.is_some() {
            // The root may be a request that is not decrypted yet, which this stop must cover too.
            let waits = scene
                .root
                .as_ref()
                .map(|root| self.db.find::<Deferred>(root))
                .transpose()?
                .flatten()
                .is_some();
            if scene.thread.is_none() && !waits {
                return Ok(());
            }
            let thread = self.thread_for(scene)?;
            let agents: Vec<_> =
                self.db.actors_in(&thread.key)?.into_iter().map(|actor| actor.key.agent).collect();
            if agents.is_empty() || agents.iter().any(|agent| self.config.may_use(sender, agent)) {
                self.stop(&thread, Some(sender), voice, Moment::of(scene.event, scene.arrival))?;
            }
            return Ok(());
        }
        let mut requests = self.open_requests(&scene.room.id)?;
        requests.retain(|request| request.requester.as_ref() == Some(sender));
        if let [request] = &requests[..] {
            let speaker = self.current_agent(request)?;
            return self.stop(
                request,
                Some(sender),
                speaker.as_deref().or(voice),
                Moment::of(scene.event, scene.arrival),
            );
        }
        let lines = requests
            .iter()
            .map(|request| self.request_line(request))
            .collect::<Result<Vec<_>>>()?;
        let heading = "You have several open requests here. Type `!stop` in the one that you mean:";
        let draft = notice::list(
            "open_requests",
            heading,
            &lines,
            "You have no open request in this room.",
        );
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
        let mut seen =
            on.unwrap_or_else(|| Seen { id: target.clone(), ..Seen::of(event, self.now) });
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

    pub fn stop_task(&mut self, id: &TaskId) -> Result<()> {
        let missing = || {
            Error::new(
                Code::TaskNotFound,
                format!("There is no task {id}."),
                "Take an id from `taskloom tasks`.",
            )
        };
        let task = self.db.find::<Task>(id)?.ok_or_else(missing)?;
        self.doing = (Origin::Human, None, None);
        let voice = task.worker().or(task.calling_actor().cloned()).map(|actor| actor.agent);
        self.stop(&self.thread(&task.thread)?, None, voice.as_deref(), self.this_moment()?)
    }

    pub(super) fn stop_tree(&mut self, top: &ThreadKey, when: Moment<'_>) -> Result<Stopped> {
        let threads = self.descendants(vec![self.thread(top)?])?;
        self.stop_threads(threads, when)
    }

    /// Stops one actor and its tasks, and leaves the other agents of its thread alone.
    pub(super) fn stop_actor(&mut self, actor: &ActorKey) -> Result<()> {
        let tasks = self.db.tasks_of(actor, usize::MAX >> 1)?;
        let threads = tasks.iter().map(|task| self.thread(&task.thread)).collect::<Result<_>>()?;
        self.stop_threads(self.descendants(threads)?, self.this_moment()?)?;
        if let Some(task) = self.work_of(actor)? {
            self.end_task(task, Outcome::cancelled(Reason::HumanStopped))?;
        }
        self.empty(actor, &mut Stopped::default())
    }

    fn descendants(&self, mut threads: Vec<Thread>) -> Result<Vec<Thread>> {
        let mut next = 0;
        while let Some(thread) = threads.get(next) {
            let children = self.db.children(&thread.key)?;
            threads.extend(children);
            next += 1;
        }
        Ok(threads)
    }

    /// All are marked before any task ends, so that no caller among them is told of it.
    fn stop_threads(&mut self, threads: Vec<Thread>, when: Moment<'_>) -> Result<Stopped> {
        let mut stopped = Stopped::default();
        for thread in &threads {
            self.change_thread(&thread.key, |it| {
                (it.stopped, it.paused, it.stopped_at) =
                    (true, false, when.order.max(it.stopped_at));
                it.stopped_from_outside = (when.room != Some(&it.room)).then_some(when.at);
            })?;
            for actor in self.db.actors_in(&thread.key)? {
                self.empty(&actor.key, &mut stopped)?;
            }
        }
        for thread in threads.iter().rev() {
            if let Some(task) = self.task_of(thread)?.filter(Task::is_open) {
                stopped.tasks += 1;
                self.end_task(task, Outcome::cancelled(Reason::HumanStopped))?;
            }
        }
        stopped.places.sort();
        stopped.places.dedup();
        Ok(stopped)
    }

    fn empty(&mut self, key: &ActorKey, stopped: &mut Stopped) -> Result<()> {
        let actor = self.actor(key)?;
        if actor.state.turn.is_some() {
            stopped.turns += 1;
        }
        if actor.state.turn.is_some() && actor.state.worktree.is_none() {
            let folder = self
                .workdir(key)?
                .and_then(|it| Some(format!("{}/", it.file_name()?.to_string_lossy())));
            stopped.places.extend(folder);
        }
        self.abandon_turn(key)?;
        if stopped.work.len() < MAX_NAMED {
            stopped.work.extend(self.work_to_name(key)?);
        }
        stopped.messages +=
            self.withdraw(key, |_| true)?.iter().filter(|item| item.item.said().is_some()).count();
        self.close_cards(key, |_| true)?;
        self.release_claims(key, |_| true)?;
        self.change_actor(key, |actor| _ = (actor.handoff.take(), actor.take_failure()))
    }

    pub(super) fn abandon_if_empty(&mut self, key: &ActorKey) -> Result<()> {
        let carries_any = self.db.inbox(key)?.iter().any(|item| item.state == InboxState::Carried);
        if carries_any { Ok(()) } else { self.abandon_turn(key) }
    }

    /// Drops an actor's turn with all that it carries. Whatever its process still reports is stale.
    pub(super) fn abandon_turn(&mut self, key: &ActorKey) -> Result<()> {
        let mut actor = self.actor(key)?;
        let turn = actor.state.turn.take();
        actor.state.sequels = 0;
        actor.state.unanswered.clear();
        let time = turn.as_ref().map(|turn| self.now.since(turn.began)).unwrap_or_default();
        self.end_progress(&mut actor, "Stopped after", &Spent { time, ..Spent::default() })?;
        self.save(&actor)?;
        let Some(turn) = turn else { return Ok(()) };
        self.withdraw(key, |item| item.state == InboxState::Carried)?;
        self.close_cards(key, Subject::dies_with_turn)?;
        self.release_claims(key, |claim| claim.state == ClaimState::Granted)?;
        if let Some(run) = turn.run {
            // Ahead of its cards' nudges, so that the agent hears of the cancellation before their
            // answers.
            self.nudges.insert(0, Nudge::Cancel(key.clone(), run));
        }
        Ok(())
    }
}
