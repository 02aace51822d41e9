//! What follows from the rows, worked out again after every input that touches them: whether an
//! actor can start a turn, whether its task runs, waits or is over, and when its deadline is. No
//! input sets these itself.

use super::{Cx, Nudge};
use crate::{
    Result,
    decide::{
        task::{Move, Worker, needs_reminder},
        turn::natural_outcome,
    },
    model::*,
};

/// What an actor waits for, beside its own turn.
#[derive(Default)]
pub(super) struct Awaited {
    /// The best rank of the letters that could start a turn.
    pub waiting: Option<Rank>,
    pub waiting_messages: usize,
    /// Its tasks, or their results.
    pub tasks: bool,
    /// A person, inside its turn.
    pub person_in_turn: bool,
    /// A person, capacity or its own handoff.
    pub other: bool,
    /// Its open claims, held or not.
    claims: Vec<Claim>,
}

impl Awaited {
    pub fn any(&self) -> bool {
        self.waiting.is_some() || self.tasks || self.other
    }
}

impl Cx<'_> {
    pub(super) fn awaited(&self, actor: &Actor) -> Result<Awaited> {
        let mut awaited =
            Awaited { tasks: self.db.awaits_tasks(&actor.key)?, ..Awaited::default() };
        for (state, is_message, is_result, count) in self.db.inbox_counts(&actor.key)? {
            awaited.tasks |= is_result && state != "carried";
            if state == "waiting" {
                let rank = [(is_message, Rank::Person), (is_result, Rank::Result)]
                    .into_iter()
                    .find(|it| it.0);
                let rank = rank.map_or(Rank::Task, |it| it.1);
                awaited.waiting = Some(awaited.waiting.map_or(rank, |best| best.min(rank)));
                awaited.waiting_messages += if is_message { count } else { 0 };
            }
        }
        for card in
            self.db.open_cards_in(&actor.key.thread)?.iter().filter(|card| card.actor == actor.key)
        {
            awaited.person_in_turn |= card.subject.dies_with_turn();
            awaited.other |= !card.subject.dies_with_turn();
        }
        let claims = self.db.claims_of(&actor.key)?;
        awaited.other |= actor.state.handoff.is_some()
            || claims.iter().any(|claim| claim.state != ClaimState::Granted);
        Ok(Awaited { claims, ..awaited })
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        loop {
            if let Some(actor) = self.touched.pop_first() {
                self.settle_actor(&actor)?;
            } else if let Some(resource) = self.touched_resources.pop_first() {
                self.review_claims(&resource, None)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Whether the actor has a turn to start, after all that this input has done so far.
    pub fn is_ready(&mut self, key: &ActorKey) -> Result<bool> {
        self.settle()?;
        Ok(self.actor(key)?.state.ready.is_some())
    }

    /// Whether nothing but a free process slot stands between this actor and a turn.
    pub(super) fn could_start(&self, actor: &Actor, thread: &Thread) -> Result<bool> {
        Ok(actor.state.turn.as_ref().is_none_or(|turn| turn.run.is_none())
            && !actor.state.blocked.as_ref().is_some_and(|blocked| blocked.waiting)
            && self.config.agents.contains_key(&actor.key.agent)
            && !thread.paused
            && !thread.stopped
            && self.room(&thread.room)?.agents.contains(&actor.key.agent))
    }

    fn settle_actor(&mut self, key: &ActorKey) -> Result<()> {
        let Some(mut actor) = self.db.find::<Actor>(key)? else { return Ok(()) };
        if actor.state.turn.is_none()
            && actor.state.handoff.as_ref().is_some_and(|handoff| handoff.approved)
        {
            return self.hand_over(actor);
        }
        let (before, thread, awaited) =
            (actor.clone(), self.thread(&key.thread)?, self.awaited(&actor)?);
        if let Some(task) = self.work_in(&thread, key)? {
            // What it waited for was withdrawn, so no further turn will come.
            if task.begun && actor.state.turn.is_none() && !awaited.any() {
                let outcome = natural_outcome(&task, task.last_text.as_deref().unwrap_or_default());
                if needs_reminder(&task, &outcome) {
                    return self.remind(&task, key);
                }
                return self.end_task(task, outcome);
            }
            let worker = Worker {
                runs: actor.state.turn.as_ref().is_some_and(|turn| turn.run.is_some()),
                awaits_person: awaited.person_in_turn,
                blocked: actor.state.blocked.as_ref().is_some_and(|it| it.error.is_some()),
                has_work: actor.state.turn.is_some() || awaited.waiting.is_some(),
            };
            self.move_task(&task, Move::Worked(worker))?;
        }
        let could_start = self.could_start(&actor, &thread)?;
        let offered = awaited.claims.iter().any(|claim| claim.state == ClaimState::Offered);
        let urgent = (offered || actor.state.turn.is_some()).then_some(Rank::Result);
        let rank = awaited.waiting.into_iter().chain(urgent).min().filter(|_| could_start);
        let since = actor.state.ready.map_or(self.now, |ready| ready.since);
        actor.state.ready = rank.map(|rank| Ready { rank, since });
        actor.state.busy = actor.state.turn.is_some() || awaited.any();
        if !actor.state.busy && actor.state.blocked.take().is_some() {
            self.clear_timer(&Due::Retry(key.clone()))?;
        }
        if actor != before {
            self.db.put(&actor)?;
        }
        if rank.is_some() || awaited.waiting.is_some() {
            self.nudge(Nudge::Wake(key.clone()));
        }
        let movable = |claim: &Claim| {
            claim.state == if could_start { ClaimState::Queued } else { ClaimState::Offered }
        };
        self.touched_resources
            .extend(awaited.claims.into_iter().filter(movable).map(|claim| claim.resource));
        Ok(())
    }
}
