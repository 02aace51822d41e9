//! The team's own messages, as they come back in the timeline.
//!
//! One that the outbox knows is marked as sent, so it never leaves twice, however long ago its
//! reply was lost. One that the outbox does not know was posted after the backup that this store
//! was restored from: the room is then the truth.

use taskloom_transports::{Event, Message};

use super::{Cx, backlog::Arrival};
use crate::{Result, model::*};

impl Cx<'_> {
    pub(super) fn team_message(
        &mut self,
        event: &Event,
        message: &Message,
        text: Option<String>,
        seen: &mut Seen,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        let (Some(mark), Some(name)) =
            (message.mark.as_ref().and_then(Mark::parse), self.config.name_of(&event.sender))
        else {
            return Ok(());
        };
        let post =
            self.db.find::<Post>(&mark.id.as_str().into())?.filter(|post| post.agent == name);
        if let Some(post) = post {
            if let Place::Thread(thread) = &post.place {
                seen.thread = self
                    .db
                    .find::<Thread>(thread)?
                    .filter(Thread::is_catchup)
                    .map(|thread| thread.key);
            }
            if post.event.is_none() {
                self.posted(&post.id, &event.room, &event.id)?;
            }
            let is_card = matches!(mark.kind, Kind::Approval | Kind::Question);
            return if is_card { self.card_shown(&post.id, arrival.order) } else { Ok(()) };
        }
        let room = self.room(&event.room)?;
        if mark.part.is_some()
            || (room.encrypted && event.protection == taskloom_transports::Protection::Clear)
        {
            return Ok(());
        }
        if self.config.peers.contains_key(name) {
            return self.peer_message(name, event, message, mark, text, arrival);
        }
        self.posted_after_backup(name, event, message, mark)
    }

    fn posted_after_backup(
        &mut self,
        agent: &str,
        event: &Event,
        message: &Message,
        mark: Mark,
    ) -> Result<()> {
        let thread = match &message.thread {
            Some(root) => self.db.thread_at(&event.room, root)?,
            None => self.db.direct_thread(&event.room)?,
        };
        if let Some(thread) = &thread {
            self.skip_answered(&ActorKey::new(&thread.key, agent), &mark)?;
        }
        // The tasks of a daemon that holds the account are not lost: they are that daemon's.
        let Some(id) = mark.task_id.as_ref().filter(|_| !self.is_occupied(agent)) else {
            return Ok(());
        };
        match (mark.kind, self.db.find::<Task>(id)?) {
            (Kind::Task, None) => {
                let assignee = mark.assignee.as_ref().and_then(|user| self.config.name_of(user));
                let Some(assignee) = assignee.filter(|it| self.config.agents.contains_key(*it))
                else {
                    return Ok(());
                };
                let root = Some(message.thread.clone().unwrap_or_else(|| event.id.clone()));
                let new = || Thread {
                    root,
                    depth: 1,
                    ..Thread::new(self.new_id(), event.room.clone(), ThreadKind::InRoom, self.now)
                };
                let mut thread = thread.filter(|_| message.thread.is_some()).unwrap_or_else(new);
                thread.task = Some(id.clone());
                self.db.put(&thread)?;
                self.db.put(&Task::new(
                    id.clone(),
                    &thread,
                    Caller::Lost,
                    Assignee::Agent(assignee.to_owned()),
                    self.now,
                ))?;
                // Timers wait for the whole backlog, which may yet show its result.
                self.set_timer(Due::Expiry(id.clone()), self.now, Some(&event.room))
            }
            (Kind::Result, Some(task)) => {
                let summary =
                    message.text.split_once("\n\n").map(|(_, summary)| summary.to_owned());
                self.close_task(task, mark.outcome(summary), false)
            }
            _ => Ok(()),
        }
    }

    /// Takes out of an actor's inbox what a post shows that it has answered.
    fn skip_answered(&mut self, actor: &ActorKey, mark: &Mark) -> Result<()> {
        let is_answered = |item: &InboxRow| match &item.item {
            InboxItem::Result(task) => mark.results.iter().flatten().any(|it| it == task),
            letter => letter
                .said()
                .is_some_and(|said| mark.answers.iter().flatten().any(|it| *it == said.event)),
        };
        if self.withdraw(actor, is_answered)?.is_empty() {
            Ok(())
        } else {
            self.abandon_if_empty(actor)
        }
    }
}
