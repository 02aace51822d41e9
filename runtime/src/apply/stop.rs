//! Stop is final. It empties a thread and all that descend from it, and marks them, so that no late result, retry,
//! grant or restart finds anything to wake. Only a person's next message there does.

use taskloom_transports::UserId;

use super::{Cx, Nudge};
use crate::{
    Code, Error, Result,
    model::*,
    render::{notice, notice::Stopped},
};

impl Cx<'_> {
    /// Stops a thread, and says so there as `voice`.
    pub(super) fn stop(&mut self, thread: &Thread, by: Option<&UserId>, voice: Option<&str>, order: i64) -> Result<()> {
        let who = by.map_or("the command line", UserId::as_str);
        self.journal("stopped", thread.key.as_str(), Some(&thread.room), &format!("{who} stopped a thread"))?;
        let stopped = self.stop_tree(&thread.key, order)?;
        // A task that still waits for an assignee has no thread that people can see.
        match voice.filter(|_| thread.root.is_some() || thread.root_post.is_some() || thread.task.is_none()) {
            Some(voice) => self.say(voice, thread, notice::stopped(by, &stopped)).map(drop),
            None => Ok(()),
        }
    }

    pub fn stop_task(&mut self, id: &TaskId) -> Result<()> {
        let missing =
            || Error::new(Code::TaskNotFound, format!("There is no task {id}."), "Take an id from `taskloom tasks`.");
        let task = self.db.find::<Task>(id)?.ok_or_else(missing)?;
        self.doing = (Origin::Human, None, None);
        let voice = task.worker().or(task.calling_actor().cloned()).map(|actor| actor.agent);
        self.stop(&self.thread(&task.thread)?, None, voice.as_deref(), self.next_order()?)
    }

    pub(super) fn stop_tree(&mut self, top: &ThreadKey, order: i64) -> Result<Stopped> {
        let threads = self.descendants(vec![self.thread(top)?])?;
        self.stop_threads(threads, order)
    }

    /// Stops one actor and its tasks, and leaves the other agents of its thread alone.
    pub(super) fn stop_actor(&mut self, actor: &ActorKey) -> Result<()> {
        let tasks = self.db.tasks_of(actor, usize::MAX >> 1)?;
        let threads = tasks.iter().map(|task| self.thread(&task.thread)).collect::<Result<_>>()?;
        self.stop_threads(self.descendants(threads)?, self.next_order()?)?;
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
    fn stop_threads(&mut self, threads: Vec<Thread>, order: i64) -> Result<Stopped> {
        let mut stopped = Stopped::default();
        for thread in &threads {
            self.change_thread(&thread.key, |it| {
                (it.stopped, it.paused, it.stopped_at) = (true, false, order.max(it.stopped_at))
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
            let folder = self.workdir(key)?.and_then(|it| Some(format!("{}/", it.file_name()?.to_string_lossy())));
            stopped.places.extend(actor.state.worktree.map(|worktree| worktree.branch).or(folder));
        }
        self.abandon_turn(key)?;
        stopped.messages += self.withdraw(key, |_| true)?.iter().filter(|item| item.letter.said().is_some()).count();
        self.close_cards(key, |_| true)?;
        self.release_claims(key, |_| true)?;
        self.change_actor(key, |actor| (actor.handoff, actor.failed) = (None, Vec::new()))
    }

    /// Drops an actor's turn with all that it carries. Whatever its process still reports is stale.
    pub(super) fn abandon_turn(&mut self, key: &ActorKey) -> Result<()> {
        let mut actor = self.actor(key)?;
        let turn = actor.state.turn.take();
        let time = turn.as_ref().map(|turn| self.now.since(turn.began)).unwrap_or_default();
        self.end_progress(&mut actor, "Stopped after", &Spent { time, ..Spent::default() })?;
        self.save(&actor)?;
        let Some(turn) = turn else { return Ok(()) };
        self.withdraw(key, |item| item.state == ItemState::Carried)?;
        self.close_cards(key, Subject::dies_with_turn)?;
        self.release_claims(key, |claim| claim.state == ClaimState::Granted)?;
        if let Some(run) = turn.run {
            // Ahead of its cards' nudges, so that the agent hears of the cancellation before their answers.
            self.nudges.insert(0, Nudge::Cancel(key.clone(), run));
        }
        Ok(())
    }
}
