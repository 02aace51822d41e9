//! What a team is doing just now.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use taskloom_transports::{EventId, RoomId, UserId};

use super::{Handle, ScheduleStatus, schedules, shutdown::holds_up_a_drain};
use crate::{
    Code, Error, Result,
    decide::slots::Use,
    hub::Health,
    model::{Actor, ActorKey, Measure, Thread},
    store::Db,
};

/// The state of a team.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether every agent has caught up or has a blocker.
    pub ready: bool,
    /// The agents.
    pub agents: Vec<AgentStatus>,
    /// The actors with a process or pending work.
    pub threads: Vec<ThreadStatus>,
    /// What is in the way.
    pub blockers: Vec<Blocker>,
    /// How many posts wait to be sent.
    pub outbox: u64,
    /// Whether it starts no more turns, and will stop once the running ones have ended.
    #[serde(default)]
    pub draining: bool,
    /// The config's schedules, in its order.
    #[serde(default)]
    pub schedules: Vec<ScheduleStatus>,
}

/// One agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentStatus {
    /// Its name.
    pub name: String,
    /// Its account.
    pub user: UserId,
    /// How many of its actors have a process.
    pub live: usize,
}

/// One agent in one thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ThreadStatus {
    /// The agent.
    pub agent: String,
    /// The room.
    pub room: RoomId,
    /// The thread's root, unless it is a direct message or not posted yet.
    pub thread_id: Option<EventId>,
    /// What it is doing.
    pub state: ThreadState,
    /// The messages, tasks and results that have come for it.
    pub received: u64,
    /// Those that a turn has carried.
    pub delivered: u64,
    /// Those whose turn has ended.
    pub answered: u64,
    /// The first words of the request that the thread belongs to, if a person made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The task, if it is a task's thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// Whether its process is in a turn, at work or waiting for a person. A drain waits for those.
    #[serde(default)]
    pub in_turn: bool,
}

/// What one agent is doing in one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ThreadState {
    /// A turn runs.
    Working,
    /// It waits for a process.
    Queued,
    /// It waits for a person, its own tasks or capacity.
    Waiting,
    /// A [`Blocker`] is in its way.
    Blocked,
    /// It has a process, and nothing to do.
    Idle,
}

/// A cause outside the daemon that work waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocker {
    /// The cause.
    pub code: Code,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub fix: String,
    /// The agent, unless it concerns all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

/// Something that has been counted since the start, or is so now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// What is counted.
    pub measure: Measure,
    /// The agent, status or resource that it is counted for.
    pub label: String,
    /// How often.
    pub times: u64,
    /// How much in all, for a measure that has an amount.
    pub sum: f64,
}

impl Handle {
    /// What the team is doing.
    pub fn status(&self) -> Result<Status> {
        let config = self.config();
        let live = self.hub.live.borrow().clone();
        let health = self.hub.health.borrow().clone();
        let agents = config.agents.iter().map(|(name, agent)| AgentStatus {
            name: name.clone(),
            user: agent.user_id(name),
            live: live.keys().filter(|key| key.agent == *name).count(),
        });
        let mut blockers = blockers_of(&health);
        self.hub.read(|db| {
            let mut threads = Vec::new();
            let seats = db.seats()?;
            for actor in busy_or_live_actors(db, &live)? {
                let in_turn = holds_up_a_drain(&actor, &seats);
                threads.push(thread_status(db, &actor, live.get(&actor.key), in_turn)?);
                if let Some(error) = blocking_error(&actor) {
                    add_once(&mut blockers, Blocker::new(Some(&actor.key.agent), error));
                }
            }
            for landing in db.open_landings()? {
                if let Some(error) = &landing.blocker {
                    add_once(&mut blockers, Blocker::new(Some(&landing.author.agent), error));
                }
            }
            for review in db.busy_reviews()? {
                if let Some((error, hook)) =
                    review.blocker.as_ref().zip(config.hooks.get(&review.hook))
                {
                    add_once(&mut blockers, Blocker::new(Some(&hook.agent), error));
                }
            }
            Ok(Status {
                ready: health.ready,
                agents: agents.collect(),
                threads,
                blockers,
                outbox: db.outbox_depth()?,
                draining: health.draining,
                schedules: schedules::statuses(db, &config)?,
            })
        })
    }

    /// What has been counted since the start, and the open tasks and landings.
    pub fn metrics(&self) -> Result<Vec<Metric>> {
        let open_tasks = self.hub.read(|db| db.open_task_counts())?;
        let counts = self.hub.counts.lock().clone();
        let mut metrics = Vec::new();
        for ((measure, label), (times, sum)) in counts {
            metrics.push(Metric { measure, label, times, sum });
        }
        for (label, times) in open_tasks {
            metrics.push(Metric { measure: Measure::OpenTasks, label, times, sum: 0.0 });
        }
        let mut open_landings = BTreeMap::new();
        for landing in self.hub.read(|db| db.open_landings())? {
            *open_landings.entry(landing.status().to_string()).or_default() += 1;
        }
        for (label, times) in open_landings {
            metrics.push(Metric { measure: Measure::OpenLandings, label, times, sum: 0.0 });
        }
        Ok(metrics)
    }
}

impl Blocker {
    fn new(agent: Option<&str>, error: &Error) -> Self {
        Self {
            code: error.code,
            message: error.message.clone(),
            fix: error.fix.clone(),
            agent: agent.map(str::to_owned),
        }
    }
}

/// Those of the store and of the accounts.
fn blockers_of(health: &Health) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    if let Some(error) = &health.unwritable {
        blockers.push(Blocker::new(None, error));
    }
    for (agent, link) in &health.links {
        for error in link.blocker.iter().chain(link.faults.values()) {
            blockers.push(Blocker::new(Some(agent), error));
        }
    }
    blockers
}

/// Many threads of one agent can wait for the same cause.
fn add_once(blockers: &mut Vec<Blocker>, new: Blocker) {
    let is_known = blockers.iter().any(|it| it.code == new.code && it.agent == new.agent);
    if !is_known {
        blockers.push(new);
    }
}

fn busy_or_live_actors(db: Db<'_>, live: &BTreeMap<ActorKey, Use>) -> Result<Vec<Actor>> {
    let mut actors = db.busy_actors()?;
    for key in live.keys() {
        if let Some(actor) = db.find::<Actor>(key)?
            && !actor.state.busy
        {
            actors.push(actor);
        }
    }
    Ok(actors)
}

fn blocking_error(actor: &Actor) -> Option<&Error> {
    actor.state.blocked.as_ref()?.error.as_ref()
}

fn thread_status(
    db: Db<'_>,
    actor: &Actor,
    process: Option<&Use>,
    in_turn: bool,
) -> Result<ThreadStatus> {
    let thread = db.get::<Thread>(&actor.key.thread)?;
    Ok(ThreadStatus {
        agent: actor.key.agent.clone(),
        room: thread.room,
        thread_id: thread.root,
        state: thread_state(actor, process),
        received: actor.state.received,
        delivered: actor.state.delivered,
        answered: actor.state.answered,
        title: db.find::<Thread>(&thread.request)?.and_then(|request| request.title),
        task_id: thread.task.map(|task| task.to_string()),
        in_turn,
    })
}

fn thread_state(actor: &Actor, process: Option<&Use>) -> ThreadState {
    let runs = actor.state.turn.as_ref().is_some_and(|turn| turn.run.is_some());
    if process == Some(&Use::AwaitingPerson) {
        ThreadState::Waiting
    } else if runs {
        ThreadState::Working
    } else if blocking_error(actor).is_some() {
        ThreadState::Blocked
    } else if actor.state.ready.is_some() {
        ThreadState::Queued
    } else if actor.state.busy {
        ThreadState::Waiting
    } else {
        ThreadState::Idle
    }
}
