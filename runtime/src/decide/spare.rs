//! What is made ahead of need for an agent with `spare`, and which new thread gets it.

use std::path::PathBuf;

use crate::{
    config::{Agent, Config, Workspace},
    model::{Room, Target, ThreadKey},
};

/// All that an actor's worktree and sandbox are made from, but for its thread's key.
#[derive(Clone, Debug, PartialEq)]
pub struct Workplace {
    pub agent: String,
    /// With its room's.
    pub settings: Agent,
    pub workdir: PathBuf,
    pub target: Option<Target>,
}

/// The key of a thread that has not begun. A worktree and a sandbox have that in their paths, so
/// the thread takes the key that they were made for.
#[derive(Clone, Debug)]
pub struct Reserved {
    pub thread: ThreadKey,
    pub place: Workplace,
}

impl Workplace {
    pub fn of(config: &Config, room: &Room, agent: &str) -> Option<Self> {
        let settings = room.settings(config, agent)?.into_owned();
        Some(Self {
            agent: agent.to_owned(),
            workdir: room.workdir(config, &settings),
            target: room.land(config).map(Target::of),
            settings,
        })
    }
}

/// One entry for each key that is to be reserved. An agent's are dealt out over its `rooms`.
pub fn wanted(config: &Config) -> Vec<Workplace> {
    let mut wanted = Vec::new();
    for (agent, settings) in &config.agents {
        let needs_a_key = settings.workspace == Workspace::Worktree || settings.is_sandboxed();
        if settings.spare > 0 && needs_a_key {
            let places = places_of(config, agent, settings);
            wanted.extend(places.into_iter().cycle().take(settings.spare));
        }
    }
    wanted
}

/// Rooms that are alike for the agent count as one.
fn places_of(config: &Config, agent: &str, settings: &Agent) -> Vec<Workplace> {
    let mut names: Vec<_> = settings.rooms.iter().map(String::as_str).collect();
    if names.is_empty() {
        // As in a room with no rules, to which it is invited.
        names.push("");
    }
    let mut places = Vec::new();
    for name in names {
        let place = Workplace::of(config, &Room::new(name.into()), agent);
        places.extend(place.filter(|place| !places.contains(place)));
    }
    places
}

/// Whether a process that was started with the agent's `own` settings will do for a room's. The
/// keys that are set aside here have no say in a start.
pub fn starts_alike(own: &Agent, in_room: &Agent) -> bool {
    let Agent { base, setup, model, instructions, .. } = own.clone();
    *own == Agent { base, setup, model, instructions, ..in_room.clone() }
}
