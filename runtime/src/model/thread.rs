//! A thread: the unit of work.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use taskloom_transports::{EventId, RoomId, UserId};

use super::{GateKind, LandingId, PostId, Spending, TaskId, ThreadKey, Time};

const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub key: ThreadKey,
    pub room: RoomId,
    pub kind: ThreadKind,
    pub root: Option<EventId>,
    /// The post that is, or will be, its root.
    pub root_post: Option<PostId>,
    /// The thread of its task's caller.
    pub parent: Option<ThreadKey>,
    /// The thread at the top of its request, which holds the request's budget and approvals.
    pub request: ThreadKey,
    pub requester: Option<UserId>,
    /// The first words that a person wrote to an agent here.
    #[serde(default)]
    pub title: Option<String>,
    /// The whole first line of those, as far as a landing's title holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_line: Option<String>,
    /// Its open landing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landing: Option<LandingId>,
    /// Set if its tasks are gates of its parent's landings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateThread>,
    /// Whether its tasks are about the files of a pull request: its review's rounds, and tasks
    /// below those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_review: bool,
    /// Whether it, or a thread above it, is about code from a fork.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_fork: bool,
    /// The person who last wrote here, or in the caller's thread when this one began.
    pub speaker: Option<UserId>,
    /// The agent that was last addressed.
    pub agent: Option<String>,
    /// Its newest task.
    pub task: Option<TaskId>,
    /// The agent that took the thread over after that task had ended.
    pub handed_to: Option<String>,
    pub depth: u32,
    pub stopped: bool,
    /// The place of the last stop among routed events. It covers an earlier one that is decrypted
    /// late.
    pub stopped_at: i64,
    /// The places there of the first and the last words of a person to an agent here.
    #[serde(default)]
    pub written: Option<(i64, i64)>,
    /// When the last stop was given, if that was not in this room, whose order of events then says
    /// nothing about it.
    pub stopped_from_outside: Option<Time>,
    /// Its turns of the last hour, counted a minute at a time, so that the record stays small.
    pub turns: Vec<(Time, u32)>,
    /// Whether it ran out of turns for the hour, and waits for a person.
    pub paused: bool,
    pub budget: Budget,
    /// That of its whole request, in the thread at the top.
    #[serde(default, skip_serializing_if = "Spending::is_empty")]
    pub spending: Spending,
    /// The actions that an approver has allowed for the whole request, as digests.
    pub always: Vec<String>,
    /// What approvers have said to hosts that are not listed, for the whole request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostAnswer>,
    pub touched: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadKind {
    InRoom,
    /// The main timeline of a direct message.
    Direct,
    /// It reads `room`, and posts in this person's direct message.
    Catchup(UserId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateThread {
    pub agent: String,
    pub kind: GateKind,
    /// As [`Gate::workdir`](super::Gate::workdir).
    pub workdir: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostAnswer {
    pub agent: String,
    /// `NAME:PORT`.
    pub host: String,
    pub is_yes: bool,
}

/// What a request has spent since a person last wrote in it, and the limits that a peer sent along.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Budget {
    pub tasks: u32,
    /// Whether the thread has been told that it is spent.
    pub told: bool,
    pub max_tasks: Option<u32>,
    pub max_depth: Option<u32>,
}

impl Thread {
    /// A thread at the top of a request.
    pub fn new(key: ThreadKey, room: RoomId, kind: ThreadKind, now: Time) -> Self {
        Self {
            request: key.clone(),
            key,
            room,
            kind,
            root: None,
            root_post: None,
            parent: None,
            requester: None,
            title: None,
            first_line: None,
            landing: None,
            gate: None,
            is_review: false,
            is_from_fork: false,
            speaker: None,
            agent: None,
            task: None,
            handed_to: None,
            depth: 0,
            stopped: false,
            stopped_at: 0,
            written: None,
            stopped_from_outside: None,
            turns: Vec::new(),
            paused: false,
            budget: Budget::default(),
            spending: Spending::default(),
            always: Vec::new(),
            hosts: Vec::new(),
            touched: now,
        }
    }

    /// A thread for a task that is given in this one.
    pub fn child(&self, key: ThreadKey, room: RoomId, now: Time) -> Self {
        Self {
            parent: Some(self.key.clone()),
            request: self.request.clone(),
            requester: self.requester.clone(),
            depth: self.depth + 1,
            is_from_fork: self.is_from_fork,
            ..Self::new(key, room, ThreadKind::InRoom, now)
        }
    }

    pub fn turns_this_hour(&self, now: Time) -> u32 {
        self.turns
            .iter()
            .filter(|(since, _)| now.since(*since) < HOUR)
            .map(|(_, count)| count)
            .sum()
    }

    pub fn count_turn(&mut self, now: Time) {
        self.turns.retain(|(since, _)| now.since(*since) < HOUR);
        match self.turns.last_mut().filter(|(since, _)| now.since(*since) < HOUR / 60) {
            Some((_, count)) => *count += 1,
            None => self.turns.push((now, 1)),
        }
    }

    /// A direct message is one thread for ever, so its requests end within it.
    pub fn end_direct_request(&mut self) {
        if self.kind == ThreadKind::Direct {
            self.always.clear();
            self.hosts.clear();
        }
    }

    pub fn is_catchup(&self) -> bool {
        matches!(self.kind, ThreadKind::Catchup(_))
    }

    /// The people on whose authority its agents act.
    pub fn people(&self) -> impl Iterator<Item = &UserId> {
        self.requester.iter().chain(&self.speaker)
    }
}
