//! What a team is doing just now.

use serde::{Deserialize, Serialize};
use taskloom_transports::{EventId, RoomId, UserId};

use super::Handle;
use crate::{
    Code, Error, Result,
    decide::slots::Use,
    model::{Actor, Measure, Thread},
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
        let (config, live, health) =
            (self.config(), self.hub.live.borrow().clone(), self.hub.health.borrow().clone());
        let blocker = |agent: Option<&String>, Error { code, message, fix, .. }| Blocker {
            code,
            message,
            fix,
            agent: agent.cloned(),
        };
        let mut blockers: Vec<_> =
            health.unwritable.into_iter().map(|error| blocker(None, error)).collect();
        for (agent, link) in health.links {
            blockers.extend(
                link.blocker
                    .into_iter()
                    .chain(link.faults.into_values())
                    .map(|error| blocker(Some(&agent), error)),
            );
        }
        let agents = config.agents.iter().map(|(name, agent)| AgentStatus {
            name: name.clone(),
            user: agent.user_id(name),
            live: live.keys().filter(|key| key.agent == *name).count(),
        });
        self.hub.read(|db| {
            let mut actors = db.busy_actors()?;
            for key in live.keys() {
                actors.extend(db.find::<Actor>(key)?.filter(|actor| !actor.state.busy));
            }
            let mut threads = Vec::new();
            for Actor { key, state } in actors {
                let (thread, error) = (
                    db.get::<Thread>(&key.thread)?,
                    state.blocked.and_then(|blocked| blocked.error),
                );
                let runs = state.turn.is_some_and(|turn| turn.run.is_some());
                let doing = match live.get(&key) {
                    Some(Use::AwaitingPerson) => ThreadState::Waiting,
                    _ if runs => ThreadState::Working,
                    _ if error.is_some() => ThreadState::Blocked,
                    _ if state.ready.is_some() => ThreadState::Queued,
                    _ if state.busy => ThreadState::Waiting,
                    _ => ThreadState::Idle,
                };
                let is_new = |error: &Error| {
                    !blockers
                        .iter()
                        .any(|it| it.code == error.code && it.agent.as_ref() == Some(&key.agent))
                };
                blockers.extend(error.filter(is_new).map(|error| blocker(Some(&key.agent), error)));
                let (received, delivered, answered) =
                    (state.received, state.delivered, state.answered);
                threads.push(ThreadStatus {
                    agent: key.agent,
                    room: thread.room,
                    thread_id: thread.root,
                    state: doing,
                    received,
                    delivered,
                    answered,
                });
            }
            Ok(Status {
                ready: health.ready,
                agents: agents.collect(),
                threads,
                blockers,
                outbox: db.outbox_depth()?,
            })
        })
    }

    /// What has been counted since the start, and the open tasks.
    pub fn metrics(&self) -> Result<Vec<Metric>> {
        let open = self
            .hub
            .read(|db| db.open_task_counts())?
            .into_iter()
            .map(|(status, count)| ((Measure::OpenTasks, status), (count, 0.0)));
        let counts = self.hub.counts.lock().clone().into_iter().chain(open);
        Ok(counts
            .map(|((measure, label), (times, sum))| Metric { measure, label, times, sum })
            .collect())
    }
}
