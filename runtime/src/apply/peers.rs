//! Tasks, results and cancellations from the agents of other daemons. All of it is untrusted: a
//! task counts only from a configured peer, a result only from that task's assignee, and a
//! cancellation only from its caller.

use std::time::Duration;

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Event, Message};

use super::{Cx, backlog::Arrival, stop::Moment};
use crate::{
    Result,
    decide::address::{Asker, check_accepts},
    model::*,
    render,
};

impl Cx<'_> {
    pub(super) fn peer_message(
        &mut self,
        peer: &str,
        event: &Event,
        message: &Message,
        mut mark: Mark,
        from_file: Option<String>,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        self.db.set(&format!("last seen {peer}"), &Time::from(event.at).0.to_string())?;
        let Some(id) = mark.task_id.clone() else { return Ok(()) };
        let task = self.db.find::<Task>(&id)?;
        let lost_text = mark.text_file.is_some() && from_file.is_none();
        let text = from_file.or(mark.text.take()).unwrap_or_else(|| message.text.clone());
        match (mark.kind, task) {
            (Kind::Task, None) => {
                self.peer_task(peer, event, &mark, (!lost_text).then_some(text), arrival)
            }
            (_, Some(task)) if task.room != event.room => Ok(()),
            (Kind::Result, Some(task)) if task.assignee == Assignee::Peer(peer.to_owned()) => {
                self.close_task(task, mark.outcome(Some(text)), false)
            }
            (Kind::Cancel, Some(task))
                if task.caller == Caller::Peer(peer.to_owned()) && task.is_open() =>
            {
                match mark.reason {
                    Some(Reason::HumanStopped) => {
                        self.stop_tree(&task.thread, Moment::of(event, arrival)).map(drop)
                    }
                    _ => self.end_task(task, Outcome::cancelled(Reason::CallerCancelled)),
                }
            }
            _ => Ok(()),
        }
    }

    fn peer_task(
        &mut self,
        peer: &str,
        event: &Event,
        mark: &Mark,
        prompt: Option<String>,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        let assignee = mark.assignee.as_ref().and_then(|user| self.config.name_of(user));
        let here = self.agents_in(&self.room(&event.room)?, &self.db.members(&event.room)?);
        let (Some(id), Some(agent)) =
            (&mark.task_id, assignee.filter(|it| here.iter().any(|agent| agent == it)))
        else {
            return Ok(());
        };
        let root = event
            .message()
            .and_then(|message| message.thread.clone())
            .unwrap_or_else(|| event.id.clone());
        let known = self.db.thread_at(&event.room, &root)?;
        let caller = Caller::Peer(peer.to_owned());
        // A further round may use the peer's own earlier thread, and no other that this daemon
        // knows. One with no task and no actor holds nothing but a stop that came before this event
        // was decrypted.
        if let Some(thread) = &known {
            match self.task_of(thread)? {
                Some(earlier) if earlier.caller == caller || earlier.caller == Caller::Lost => {
                    self.end_task(earlier, Outcome::cancelled(Reason::CallerCancelled))?
                }
                None if self.db.actors_in(&thread.key)?.is_empty() => {}
                _ => return Ok(()),
            }
        }
        let new = || Thread {
            root: Some(root),
            ..Thread::new(self.new_id(), event.room.clone(), ThreadKind::InRoom, self.now)
        };
        let mut thread = known.unwrap_or_else(new);
        let stopped_since = thread.stopped || arrival.order < thread.stopped_at;
        (thread.task, thread.depth, thread.touched) =
            (Some(id.clone()), mark.depth.unwrap_or(1).max(1), self.now);
        (thread.requester, thread.stopped) = (mark.requester.clone(), stopped_since);
        thread.budget =
            Budget { max_tasks: mark.budget, max_depth: mark.max_depth, ..Budget::default() };
        self.db.put(&thread)?;

        let limits = &self.config.limits;
        let mut task =
            Task::new(id.clone(), &thread, caller, Assignee::Agent(agent.to_owned()), self.now);
        task.time_left = mark
            .deadline_seconds
            .map_or(limits.task_deadline, |it| Duration::from_secs(it).min(limits.task_deadline));
        let refuse = |why: &str| Some(Outcome::failed(Reason::NotAccepted, why));
        let refusal = match check_accepts(
            self.config,
            agent,
            &Asker { agent: Some(peer), thread: Some(&thread) },
        ) {
            Err(error) => refuse(&error.message),
            _ if thread.requester.is_none()
                && self.config.agents.get(agent).is_some_and(|it| it.users.is_some()) =>
            {
                refuse(
                    "The task names no requester, and this agent works for certain people alone.",
                )
            }
            _ if stopped_since => Some(Outcome::cancelled(Reason::HumanStopped)),
            _ if thread.depth > limits.max_task_depth => {
                refuse("The task is nested deeper than `max_task_depth` allows here.")
            }
            _ if prompt.as_ref().is_none_or(|it| it.len() > 2 * MAX_TEXT_BYTES) => {
                refuse("The prompt is over the size limit, or its file is gone.")
            }
            _ if arrival.missed && self.now.since(event.at.into()) > limits.max_backlog_age => {
                Some(Outcome::failed(Reason::Deadline, "The task is older than `max_backlog_age`."))
            }
            Ok(()) => None,
        };
        if let (Some(prompt), None) = (prompt, &refusal) {
            task.brief = render::task::brief_of(&prompt);
        }
        task.brief.needs_verdict = mark.needs_verdict == Some(true);
        self.admit(&task)?;
        match refusal {
            Some(outcome) => self.end_task(task, outcome),
            None => self.deliver(
                &ActorKey::new(&thread.key, agent),
                InboxItem::Task(id.clone()),
                InboxState::Waiting,
            ),
        }
    }
}
