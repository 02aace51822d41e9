//! What the store knows of rooms, their events and the people in them.

use std::{borrow::Cow, collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};
use taskloom_transports::{Content, Event, EventId, RoomId, UserId};

use super::{Thread, ThreadKey, Time};
use crate::config::{Agent, Config, Land, RoomRules, Workspace};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub id: RoomId,
    pub name: Option<String>,
    pub aliases: Vec<String>,
    /// The names by which the config led an agent here, or to the room that this one replaced.
    pub configured: BTreeSet<String>,
    pub encrypted: bool,
    pub successor: Option<RoomId>,
    /// Whether it began as a direct message.
    pub direct: bool,
    /// The agents whose own accounts have joined.
    pub agents: BTreeSet<String>,
}

impl Room {
    pub fn new(id: RoomId) -> Self {
        Self {
            id,
            name: None,
            aliases: Vec::new(),
            configured: BTreeSet::new(),
            encrypted: false,
            successor: None,
            direct: false,
            agents: BTreeSet::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.configured.iter().chain(&self.aliases).map(String::as_str).chain([self.id.as_str()])
    }

    pub fn title(&self) -> &str {
        self.name
            .as_deref()
            .or(self.aliases.first().map(String::as_str))
            .unwrap_or(self.id.as_str())
    }

    pub fn rules<'a>(&self, config: &'a Config) -> Option<&'a RoomRules> {
        self.names().find_map(|name| config.rooms.get(name))
    }

    /// The folder in which an agent works for this room.
    pub fn workdir(&self, config: &Config, agent: &Agent) -> PathBuf {
        let of_room = self.rules(config).and_then(|rules| rules.workdir.as_ref());
        of_room.unwrap_or(&agent.workdir).clone()
    }

    pub fn land<'a>(&self, config: &'a Config) -> Option<&'a Land> {
        self.rules(config)?.land.as_ref()
    }

    /// An agent's settings in this room. `None` if it has left the config.
    pub fn settings<'a>(&self, config: &'a Config, agent: &str) -> Option<Cow<'a, Agent>> {
        Some(self.applied_to(config, agent, config.agents.get(agent)?))
    }

    /// The same in one of its threads. A gate, and whoever works on a pull request's files, has a
    /// worktree, whatever their agent has elsewhere.
    pub fn settings_in<'a>(
        &self,
        thread: &Thread,
        config: &'a Config,
        agent: &str,
    ) -> Option<Cow<'a, Agent>> {
        let usual = config.agents.get(agent)?;
        let is_reviewer = thread.is_review && usual.dispatch.is_none();
        if usual.terminal.is_some() || (thread.gate.is_none() && !is_reviewer) {
            return self.settings(config, agent);
        }
        let own = Agent { workspace: Workspace::Worktree, ..usual.clone() };
        Some(Cow::Owned(self.applied_to(config, agent, &own).into_owned()))
    }

    /// The folder from which an agent works in one of its threads.
    pub fn workdir_in(&self, thread: &Thread, config: &Config, agent: &Agent) -> PathBuf {
        let of_gate = thread.gate.as_ref().and_then(|gate| gate.workdir.clone());
        of_gate.unwrap_or_else(|| self.workdir(config, agent))
    }

    fn applied_to<'a>(&self, config: &Config, name: &str, agent: &'a Agent) -> Cow<'a, Agent> {
        match self.rules(config) {
            Some(rules) => rules.applied_to(name, agent),
            None => Cow::Borrowed(agent),
        }
    }
}

/// An event that has been routed, so that it acts once, and so that replies to it and edits of it
/// find their place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub id: EventId,
    pub room: RoomId,
    pub sender: UserId,
    /// The root of the thread that it is in, or that it continued.
    pub root: Option<EventId>,
    /// Its thread, where no root leads to that: a catch-up's.
    pub thread: Option<ThreadKey>,
    /// The agents that it woke or mentioned.
    pub woke: Vec<String>,
    pub at: Time,
}

impl Seen {
    pub fn of(event: &Event, now: Time) -> Self {
        let root = match &event.content {
            Content::Message(message) => message.thread.clone(),
            Content::Undecryptable { thread } => thread.clone(),
            _ => None,
        };
        Self {
            id: event.id.clone(),
            room: event.room.clone(),
            sender: event.sender.clone(),
            root,
            thread: None,
            woke: Vec::new(),
            at: now,
        }
    }
}

/// An event that waits to be routed: it can't be decrypted yet, or stands behind one that can't.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deferred {
    pub incoming: Incoming,
    /// The agent whose account saw it.
    pub agent: String,
    /// Its place among routed events.
    pub order: i64,
    /// False once its room has gone on without it.
    pub holds: bool,
    pub since: Time,
}

/// An event, with what ingest looked up for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incoming {
    pub event: Event,
    /// The event that it replies or reacts to, or the root of its thread, where the store might not
    /// know that.
    pub target: Option<Seen>,
    /// The text of a peer's `text_file`.
    pub text: Option<String>,
}

impl From<Event> for Incoming {
    fn from(event: Event) -> Self {
        Self { event, target: None, text: None }
    }
}

/// What a person has said about themselves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    pub id: UserId,
    pub language: Option<String>,
    pub time_zone: Option<String>,
    pub briefs: Vec<DailyBrief>,
    /// The cross-signing identity whose devices count as theirs.
    #[serde(default)]
    pub identity: Option<String>,
}

impl Person {
    pub fn new(id: UserId) -> Self {
        Self { id, language: None, time_zone: None, briefs: Vec::new(), identity: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DailyBrief {
    pub room: RoomId,
    pub agent: String,
    pub at: jiff::civil::Time,
    /// When the last one was started.
    pub last: Option<Time>,
}
