//! Keeps a turn's one progress message up to date.

use super::Cx;
use crate::{
    Result,
    model::*,
    render::{self, progress::Activity},
};

const LISTED_TASKS: usize = 8;

fn draft(text: impl Into<String>) -> Draft {
    Draft::new(Mark::of(Kind::Progress), text)
}

impl Cx<'_> {
    /// Shows what a turn is doing, and remembers its steps in case it is interrupted.
    pub fn show_progress(
        &mut self,
        key: &ActorKey,
        run: &RunId,
        activity: &Activity,
    ) -> Result<()> {
        let Some(mut actor) = self.running(key, run)? else { return Ok(()) };
        let Some(turn) = &mut actor.state.turn else { return Ok(()) };
        if !activity.steps.is_empty() {
            turn.steps = activity.steps.clone();
        }
        let mut tasks = Vec::new();
        for task in self
            .db
            .tasks_of(key, LISTED_TASKS)?
            .iter()
            .rev()
            .filter(|it| it.is_open() || it.created >= turn.began)
        {
            tasks.push(render::task::line(task, self.link_to(&task.thread)?.as_deref()));
        }
        let text = render::progress::running(activity, &tasks, self.now.since(turn.began));
        self.db.set("alive", &self.now.0.to_string())?;
        self.set_progress(&mut actor, &text)
    }

    /// Remembers a turn's steps at once, as it starts or ends a wait for a person.
    pub fn keep_steps(&mut self, key: &ActorKey, run: &RunId, steps: Vec<String>) -> Result<()> {
        let Some(mut actor) = self.running(key, run)? else { return Ok(()) };
        let Some(turn) = &mut actor.state.turn else { return Ok(()) };
        turn.steps = steps;
        self.db.put(&actor)
    }

    /// Says that work waits for a process slot.
    pub fn show_waiting(&mut self, key: &ActorKey) -> Result<()> {
        let mut actor = self.actor(key)?;
        match actor.state.ready.is_some() && actor.state.progress.is_none() {
            true => self.set_progress(&mut actor, render::progress::WAITING),
            false => Ok(()),
        }
    }

    fn set_progress(&mut self, actor: &mut Actor, text: &str) -> Result<()> {
        match &actor.state.progress {
            Some(post) => self.edit(post, draft(text))?,
            None if self.thread(&actor.key.thread)?.is_catchup() => {}
            None => actor.state.progress = Some(self.say_as(&actor.key, draft(text))?),
        }
        self.db.put(actor)
    }

    /// Leaves the message as one line. One that has not been posted yet never is.
    pub(super) fn end_progress(
        &mut self,
        actor: &mut Actor,
        verb: &str,
        spent: &Spent,
    ) -> Result<()> {
        let Some(post) = actor.state.progress.take() else { return Ok(()) };
        self.drop_post(&post)?;
        self.edit(&post, draft(render::progress::over(verb, spent)))
    }
}
