//! Reads and writes threads, rooms, actors, tasks and seats.

use std::{borrow::Cow, path::PathBuf};

use taskloom_context_mcp::SpawnId;
use taskloom_transports::{RoomId, UserId};

use super::{Stale, Tx, touched::Row};
use crate::{
    Result,
    config::Agent,
    decide::task::{self, Move},
    model::*,
    render::terminal::not_connected,
};

impl<'a> Tx<'a> {
    pub fn put(&mut self, row: &impl Row) -> Result<()> {
        row.touch(self.db, &mut self.touched)?;
        self.db.put(row)
    }

    pub fn remove(&mut self, row: &impl Row) -> Result<()> {
        row.touch(self.db, &mut self.touched)?;
        self.db.remove(row)
    }

    /// Fails unless this terminal session has its agent.
    pub fn seat(&self, agent: &str, session: SpawnId) -> Result<Seat> {
        self.db.seat_of(agent, session)?.ok_or_else(not_connected)
    }

    /// For what depends on more than rows: on the config, or on an account.
    pub fn derive_again(&mut self, stale: Stale) {
        self.touched.0.insert(stale);
    }

    pub fn next_stale(&mut self) -> Option<Stale> {
        self.touched.0.pop_first()
    }

    /// What was derived for an actor has been written, which is no reason to derive it again.
    pub fn derived(&mut self, key: &ActorKey) {
        self.touched.0.remove(&Stale::Actor(key.clone()));
    }

    pub fn room(&self, id: &RoomId) -> Result<Room> {
        Ok(self.db.find(id)?.unwrap_or_else(|| Room::new(id.clone())))
    }

    pub fn person(&self, id: &UserId) -> Result<Person> {
        Ok(self.db.find(id)?.unwrap_or_else(|| Person::new(id.clone())))
    }

    pub fn thread(&self, key: &ThreadKey) -> Result<Thread> {
        self.db.get(key)
    }

    /// The thread at the top of this one's request.
    pub fn request_of(&self, key: &ThreadKey) -> Result<Thread> {
        self.thread(&self.thread(key)?.request)
    }

    pub fn change_thread(
        &mut self,
        key: &ThreadKey,
        change: impl FnOnce(&mut Thread),
    ) -> Result<()> {
        let mut thread = self.thread(key)?;
        change(&mut thread);
        self.put(&thread)
    }

    pub fn link_to(&self, key: &ThreadKey) -> Result<Option<String>> {
        let thread = self.thread(key)?;
        Ok(thread.root.and_then(|root| self.link(&thread.room, &root)))
    }

    pub fn actor(&self, key: &ActorKey) -> Result<Actor> {
        let new = || Actor { key: key.clone(), state: ActorState::default() };
        Ok(self.db.find(key)?.unwrap_or_else(new))
    }

    /// The actor, if this attempt is still its current one.
    pub fn running(&self, key: &ActorKey, run: &RunId) -> Result<Option<Actor>> {
        Ok(self.db.find::<Actor>(key)?.filter(|actor| actor.state.run() == Some(run)))
    }

    pub fn change_actor<T>(
        &mut self,
        key: &ActorKey,
        change: impl FnOnce(&mut ActorState) -> T,
    ) -> Result<T> {
        let mut actor = self.actor(key)?;
        let value = change(&mut actor.state);
        self.put(&actor)?;
        Ok(value)
    }

    /// `None` if its agent has left the config.
    pub fn workdir(&self, key: &ActorKey) -> Result<Option<PathBuf>> {
        let Some(agent) = self.config.agents.get(&key.agent) else { return Ok(None) };
        let thread = self.thread(&key.thread)?;
        Ok(Some(self.room(&thread.room)?.workdir_in(&thread, self.config, agent)))
    }

    /// An actor's settings, with its room's. `None` if its agent has left the config.
    pub fn settings(&self, key: &ActorKey) -> Result<Option<Cow<'a, Agent>>> {
        let thread = self.thread(&key.thread)?;
        Ok(self.room(&thread.room)?.settings_in(&thread, self.config, &key.agent))
    }

    /// The thread's newest task.
    pub fn task_of(&self, thread: &Thread) -> Result<Option<Task>> {
        let Some(id) = &thread.task else { return Ok(None) };
        Ok(Some(self.db.get(id)?))
    }

    /// The open task that this actor works on.
    pub fn work_of(&self, actor: &ActorKey) -> Result<Option<Task>> {
        let task = self.task_of(&self.thread(&actor.thread)?)?;
        Ok(task.filter(|task| task.is_open() && task.worker().as_ref() == Some(actor)))
    }

    /// The one way that a stored task changes. Its deadline's timer follows.
    pub fn move_task(&mut self, before: &Task, change: Move) -> Result<Task> {
        let task = task::step(before.clone(), change, self.now);
        let due = Due::Deadline(task.id.clone());
        match task::deadline(&task) {
            unchanged if unchanged == task::deadline(before) => {}
            Some(at) => self.set_timer(due, at, Some(&task.room))?,
            None => self.clear_timer(&due)?,
        }
        if task != *before {
            self.put(&task)?;
        }
        Ok(task)
    }
}
