//! The one way that a task ends: its result is posted, its own work is dropped, and its caller is
//! told.

use taskloom_context_mcp::actions::Notify;
use taskloom_transports::UserId;

use super::Cx;
use crate::{Result, decide::task::Move, model::*, render};

impl Cx<'_> {
    /// Ends a task, unless it has ended: late inputs are normal.
    pub(super) fn end_task(&mut self, task: Task, outcome: Outcome) -> Result<()> {
        self.close_task(task, outcome, true)
    }

    /// Gives the assignee one more turn, to say the verdict that it left out.
    pub(super) fn remind(&mut self, task: &Task, worker: &ActorKey) -> Result<()> {
        self.move_task(task, Move::Reminded)?;
        let summary = format!("{} is asked for its verdict", worker.agent);
        self.journal("verdict_needed", task.id.as_str(), Some(&task.room), &summary)?;
        self.deliver(worker, InboxItem::Reminder(task.id.clone()), InboxState::Waiting)
    }

    /// `announce` is false where the room shows the end already.
    pub(super) fn close_task(
        &mut self,
        task: Task,
        outcome: Outcome,
        announce: bool,
    ) -> Result<()> {
        let task: Task = self.db.get(&task.id)?;
        if !task.is_open() {
            return Ok(());
        }
        let task = self.move_task(&task, Move::Ended(outcome))?;
        let Some(outcome) = task.outcome.clone() else { return Ok(()) };
        self.clear_timer(&Due::Expiry(task.id.clone()))?;
        let reason = outcome.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let summary = format!("the task of {} is {}{reason}", task.assignee.name(), task.status);
        self.journal("task_ended", task.id.as_str(), Some(&task.room), &summary)?;
        self.count(Measure::EndedTasks, &task.status.to_string(), 1.0);
        if let Some(worker) = task.worker() {
            self.drop_work(&worker, &task)?;
        }
        if announce {
            self.announce(&task, &outcome)?;
        }
        // A peer can give any reason, so only a cancellation that this daemon made goes untold.
        let withdrawn = outcome.reason == Some(Reason::CallerCancelled)
            && (announce || task.worker().is_some());
        self.tell_caller(&task, &outcome, withdrawn)
    }

    /// What people wrote to the assignee still reaches it, unless the turn that carried it has just
    /// been cut short.
    fn drop_work(&mut self, worker: &ActorKey, task: &Task) -> Result<()> {
        if task.begun {
            self.abandon_turn(worker)?;
        }
        self.change_actor(worker, |actor| _ = (actor.handoff.take(), actor.take_failure()))?;
        self.close_cards(worker, |subject| task.begun || !subject.dies_with_turn())?;
        self.release_claims(worker, |_| task.begun)?;
        for own in self
            .db
            .open_tasks_of(worker)?
            .into_iter()
            .filter(|own| own.notify != Notify::None && task.begun)
        {
            self.end_task(own, Outcome::cancelled(Reason::CallerCancelled))?;
        }
        self.withdraw(worker, |item| {
            item.item.said().is_none() && item.state != InboxState::Carried
        })
        .map(drop)
    }

    fn announce(&mut self, task: &Task, outcome: &Outcome) -> Result<()> {
        let thread = self.thread(&task.thread)?;
        let mark = |kind| Mark {
            task_id: Some(task.id.clone()),
            reason: outcome.reason,
            ..Mark::of(kind)
        };
        let (sender, draft) = match (&task.assignee, task.worker(), task.calling_actor()) {
            (_, Some(worker), _) => {
                let mut mark = Mark {
                    status: Some(outcome.status),
                    verdict: outcome.verdict,
                    ..mark(Kind::Result)
                };
                let mut sender = worker.agent.clone();
                if matches!(task.caller, Caller::Peer(_)) {
                    mark.text = Some(outcome.summary.clone().unwrap_or_default());
                    // A peer takes the result from the agent that it asked, and from no other.
                    sender = task.given_to.clone().unwrap_or(sender);
                }
                let mut draft = Draft::new(mark, render::task::result(outcome));
                draft.work.extend(self.work_to_name(&worker)?);
                (sender, draft.mentioning(self.people_to_alert(task, outcome)?))
            }
            (Assignee::Peer(_), _, Some(caller)) => {
                let reason = outcome.reason.unwrap_or(Reason::CallerCancelled);
                (
                    caller.agent.clone(),
                    Draft::new(mark(Kind::Cancel), render::task::cancel(task, reason)),
                )
            }
            // It never had an assignee, so it has no thread that people can see.
            _ => return Ok(()),
        };
        self.post(
            &sender,
            &thread.room,
            Place::Thread(thread.key.clone()),
            draft,
            task.post.clone(),
        )
        .map(drop)
    }

    /// Work that nobody waits for must not go wrong unseen.
    fn people_to_alert(&self, task: &Task, outcome: &Outcome) -> Result<Vec<UserId>> {
        if !outcome.went_wrong() {
            return Ok(Vec::new());
        }
        if let Some(people) = &task.mention {
            return Ok(people.clone());
        }
        if !task.caller.is_unattended() {
            return Ok(Vec::new());
        }
        let members = self.db.members(&task.room)?.into_iter().filter(|member| member.joined);
        let approvers = members
            .map(|member| member.id)
            .filter(|it| self.config.may_approve(it, task.assignee.name()));
        Ok(approvers.take(MAX_MENTIONED).collect())
    }

    fn tell_caller(&mut self, task: &Task, outcome: &Outcome, withdrawn: bool) -> Result<()> {
        let Some(caller) = task.calling_actor() else { return Ok(()) };
        self.touched.insert(caller.clone());
        if self.thread(&caller.thread)?.stopped {
            return Ok(());
        }
        if outcome.reason == Some(Reason::HumanStopped) {
            self.change_actor(caller, |actor| (actor.barred, actor.handoff) = (true, None))?;
        }
        if task.notify != Notify::None && !withdrawn {
            let state =
                if task.notify == Notify::All { InboxState::Held } else { InboxState::Waiting };
            self.deliver(caller, InboxItem::Result(task.id.clone()), state)?;
        }
        if task.notify == Notify::All
            && self.db.open_tasks_of(caller)?.iter().all(|open| open.call != task.call)
        {
            for mut item in
                self.db.inbox(caller)?.into_iter().filter(|item| item.state == InboxState::Held)
            {
                if matches!(&item.item, InboxItem::Result(id) if self.db.get::<Task>(id)?.call == task.call)
                {
                    item.state = InboxState::Waiting;
                    self.db.put(&item)?;
                }
            }
        }
        Ok(())
    }
}
