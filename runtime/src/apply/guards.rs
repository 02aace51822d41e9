//! The limits on what an actor sets going: the rooms that it may reach, and its request's budget
//! and depth.

use taskloom_transports::RoomId;

use super::Cx;
use crate::{Code, Error, Result, decide::address::Crossing, model::*, render::notice};

/// A refusal is a value, so that it undoes none of the call's other tasks.
pub(super) type Attempt<T> = Result<Result<T>>;

impl Cx<'_> {
    /// The rule for what goes from a thread's room to another.
    pub(super) fn may_cross(&self, from: &Thread, to: &RoomId, returns: bool) -> Attempt<()> {
        if from.room == *to {
            return Ok(Ok(()));
        }
        let there: Vec<_> =
            self.db.members(to)?.into_iter().filter(|it| it.joined).map(|it| it.id).collect();
        let mut people_here = self
            .db
            .members(&from.room)?
            .into_iter()
            .filter(|it| self.config.name_of(&it.id).is_none());
        let everybody_is_there = people_here.all(|person| there.contains(&person.id));
        // A peer only says who its requester is, and a hook has none. Neither opens a room to more
        // people.
        let for_peer = self
            .task_of(&self.thread(&from.request)?)?
            .is_some_and(|task| matches!(task.caller, Caller::Peer(_)));
        let is_vouched_for = !for_peer && from.people().next().is_some();
        let crossing = Crossing {
            from_encrypted: self.room(&from.room)?.encrypted,
            to_encrypted: self.room(to)?.encrypted,
            requester_is_there: from.people().all(|person| there.contains(person))
                && (is_vouched_for || everybody_is_there),
            everybody_is_there,
        };
        Ok(crossing.check(returns))
    }

    /// Counts one task or handoff against the request, unless the actor may start none.
    pub(super) fn spend_budget(&mut self, caller: &ActorKey) -> Attempt<()> {
        if self.actor(caller)?.state.barred {
            let message = "A person stopped a task of yours, so you may start no more until a person writes here.";
            return Ok(Err(Error::new(
                Code::Stopped,
                message,
                "Say what happened, and end your turn.",
            )));
        }
        let mut request = self.thread(&self.thread(&caller.thread)?.request)?;
        if self.budget_left(&request) > 0 {
            request.budget.tasks += 1;
            return self.db.put(&request).map(Ok);
        }
        let message = format!(
            "This request has used all of its {} tasks and handoffs.",
            request.budget.tasks
        );
        if !std::mem::replace(&mut request.budget.told, true) {
            self.db.put(&request)?;
            let draft = notice::budget(&message, "Write in this thread to let it go on.")
                .mentioning(request.requester.clone());
            self.say_as(caller, draft)?;
            self.journal("budget_exhausted", request.key.as_str(), Some(&request.room), &message)?;
        }
        Ok(Err(Error::new(
            Code::BudgetExhausted,
            message,
            "Report where things stand, and end your turn.",
        )))
    }

    pub(super) fn budget_left(&self, request: &Thread) -> u32 {
        let limit = self.config.limits.max_tasks_per_request;
        request
            .budget
            .max_tasks
            .map_or(limit, |max| max.min(limit))
            .saturating_sub(request.budget.tasks)
    }

    pub(super) fn max_depth(&self, thread: &Thread) -> Result<u32> {
        let limit = self.config.limits.max_task_depth;
        Ok(self.thread(&thread.request)?.budget.max_depth.map_or(limit, |max| max.min(limit)))
    }
}
