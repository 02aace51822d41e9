//! Requests as trees of threads, and each thread's log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskloom_transports::{EventId, RoomId, UserId};

use super::{Landing, Records, Task};
use crate::{
    Code, Error, LogEntry, Result,
    model::{self, Step, Thread, ThreadKey},
    render::one_line,
    store::{Db, LogFile},
};

/// Of each thread, the newest so many tasks, landings and threads below it are listed.
const LISTED: usize = 30;

/// What a person, a script, a schedule or a hook has asked for, with all that followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// Its first words.
    pub title: String,
    /// The person who asked.
    pub requester: Option<UserId>,
    /// When a turn last began in its own thread.
    pub active_at: Timestamp,
    /// What it has cost with every task below it, in US dollars, where that is known.
    pub cost: Option<f64>,
    /// The same, by agent.
    pub cost_by_agent: BTreeMap<String, f64>,
    /// Whether it has reached `max_cost_per_request`, and its card waits.
    pub awaits_approval: bool,
    /// Its own thread.
    pub thread: RequestThread,
}

/// One thread of a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RequestThread {
    /// The store's key for it, which [`Records::log`] takes too.
    pub key: String,
    /// Its room.
    pub room: RoomId,
    /// Its root, unless it is a direct message or not posted yet.
    pub thread_id: Option<EventId>,
    /// Whether an agent has work in it.
    pub is_busy: bool,
    /// The newest 30 of its tasks, oldest first.
    pub tasks: Vec<Task>,
    /// The same of its landings.
    pub landings: Vec<Landing>,
    /// The same of the threads of the tasks that were given in it.
    pub threads: Vec<RequestThread>,
}

impl Request {
    fn read(db: Db<'_>, top: &Thread) -> Result<Self> {
        let prompt = db.newest_task_in(&top.key)?.map(|task| one_line(&task.brief.prompt, 80));
        let by_agent = top.spending.by_agent.iter();
        let cards = db.open_cards_in(&top.key)?;
        Ok(Self {
            title: prompt.or(top.title.clone()).unwrap_or_default(),
            requester: top.requester.clone(),
            active_at: top.touched.timestamp(),
            cost: top.spending.cost(),
            cost_by_agent: by_agent
                .filter_map(|(agent, it)| Some((agent.clone(), it.cost?)))
                .collect(),
            awaits_approval: cards.iter().any(|card| card.subject == model::Subject::Budget),
            thread: RequestThread::read(db, top)?,
        })
    }
}

impl RequestThread {
    fn read(db: Db<'_>, thread: &Thread) -> Result<Self> {
        let key = &thread.key;
        let tasks: Vec<model::Task> = db.newest_where("thread", key, LISTED)?;
        let mut landings: Vec<model::Landing> =
            if db.knows_landings()? { db.newest_where("thread", key, LISTED)? } else { Vec::new() };
        landings.retain(|landing| landing.step != Step::Freezing);
        let children: Vec<Thread> = db.newest_where("parent", key, LISTED)?;
        Ok(Self {
            key: key.to_string(),
            room: thread.room.clone(),
            thread_id: thread.root.clone(),
            is_busy: db.actors_in(key)?.iter().any(|actor| actor.state.busy),
            tasks: tasks.iter().map(|task| Task::of(task, Some(thread.clone()))).collect(),
            landings: landings.iter().map(|it| Landing::read(db, it)).collect::<Result<_>>()?,
            threads: children.iter().map(|it| Self::read(db, it)).collect::<Result<_>>()?,
        })
    }
}

impl Records {
    /// Up to `limit` requests: those with work under way, and then the newest. Catch-ups are
    /// private, and left out.
    pub fn requests(&self, limit: usize) -> Result<Vec<Request>> {
        self.0.read(|db| {
            let mut tops: Vec<Thread> = Vec::new();
            let mut add = |top: Thread| {
                let is_listed = tops.iter().any(|listed| listed.key == top.key);
                if tops.len() < limit && !is_listed && !top.is_catchup() {
                    tops.push(top);
                }
            };
            for actor in db.busy_actors()?.iter().rev() {
                add(db.get(&db.get::<Thread>(&actor.key.thread)?.request)?);
            }
            db.newest_requests(limit)?.into_iter().for_each(add);
            tops.iter().map(|top| Request::read(db, top)).collect()
        })
    }

    /// The log of a thread, oldest first. `id` is the thread's root, or one of its tasks.
    pub fn log(&self, id: &str) -> Result<Vec<LogEntry>> {
        let Some(thread) = self.0.read(|db| thread_named(db, id.trim()))? else {
            let message = format!("There is no task or thread {id}.");
            let fix = "Take an id from `taskloom tasks`. A thread's starts with `$`, so put it in single quotes.";
            return Err(Error::new(Code::ThreadNotFound, message, fix));
        };
        LogFile::read(self.0.data_dir(), &thread, Timestamp::now())
    }
}

fn thread_named(db: Db<'_>, id: &str) -> Result<Option<ThreadKey>> {
    if let Some(task) = db.find::<model::Task>(&id.into())? {
        return Ok(Some(task.thread));
    }
    let thread = match db.find::<Thread>(&id.into())? {
        Some(thread) => Some(thread),
        None => db.thread_with_root(&id.into())?,
    };
    Ok(thread.map(|thread| thread.key))
}
