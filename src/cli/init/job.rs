//! All that one run of `init` goes by: the flags, the config so far, and the project.

use std::path::Path;

use taskloom::{
    Agent, Config,
    config::{Land, RoomRules},
};
use taskloom_forges::Place;

use super::{Arguments, project::Project};

pub struct Job {
    pub arguments: Arguments,
    pub earlier: Option<Config>,
    pub project: Project,
    /// The forge that is to get the room's pull requests, if that is news.
    pub forge: Option<Place>,
    /// The flag's room as it was typed, or else the config's first.
    pub room_name: Option<String>,
    /// The server's name in the agents' ids.
    pub server: String,
}

impl Job {
    pub fn room(&self) -> String {
        alias(self.room_name.as_deref(), &self.server)
    }

    /// The agents that the config had.
    pub fn known_agents(&self) -> impl Iterator<Item = (&String, &Agent)> {
        self.earlier.iter().flat_map(|config| &config.agents)
    }

    /// The one of that name, in any letter case.
    pub fn known_agent(&self, name: &str) -> Option<(&String, &Agent)> {
        self.known_agents().find(|(known, _)| known.to_lowercase() == name.to_lowercase())
    }

    /// Those of them that were in the room.
    pub fn known_members(&self) -> impl Iterator<Item = (&String, &Agent)> {
        let room = self.room();
        self.known_agents().filter(move |(_, agent)| agent.rooms.contains(&room))
    }

    pub fn known_rules(&self) -> Option<&RoomRules> {
        self.earlier.as_ref()?.rooms.get(&self.room())
    }

    pub fn known_landing(&self) -> Option<&Land> {
        self.known_rules()?.land.as_ref()
    }

    /// Whether a flag asks for landing in a room that had none.
    pub fn starts_landing(&self) -> bool {
        self.arguments.team.asks_for_landing() && self.known_landing().is_none()
    }

    /// Whether a flag names a room that the config had no agent in.
    pub fn adds_a_room(&self) -> bool {
        self.earlier.is_some()
            && self.arguments.room.is_some()
            && self.known_members().next().is_none()
    }

    /// Whether the agent's folder in the room, as the config had that, is the project's.
    pub fn works_in_project(&self, agent: &Agent) -> bool {
        let of_room = self.known_rules().and_then(|rules| rules.workdir.as_ref());
        self.project.is_at(of_room.unwrap_or(&agent.workdir))
    }

    /// Whether this run brings a known agent of another project into the room. `agent` is its table
    /// as it now stands.
    pub fn comes_from_elsewhere(&self, name: &str, agent: &Agent) -> bool {
        let room = self.room();
        let was_outside = self.known_agent(name).is_some_and(|(_, it)| !it.rooms.contains(&room));
        was_outside && agent.rooms.contains(&room) && !self.project.is_at(&agent.workdir)
    }

    /// How to run the command again for this room, with `flag`.
    pub fn again_with(&self, flag: &str) -> String {
        if self.arguments.is_for_dev {
            return format!("start dev again with {flag}");
        }
        match &self.arguments.room {
            Some(room) if self.earlier.is_some() => {
                format!("run init again with --room {} {flag}", shell_words::quote(room))
            }
            _ => format!("run init again with {flag}"),
        }
    }
}

/// A room's whole alias, or its id.
pub fn alias(name: Option<&str>, server: &str) -> String {
    let room = name.map_or("agents", str::trim);
    if room.starts_with('!') {
        return room.to_owned();
    }
    let name = room.trim_start_matches('#');
    if name.contains(':') { format!("#{name}") } else { format!("#{name}:{server}") }
}

/// Where the room's agents work, or else the config's.
pub fn usual_workdir<'a>(config: &'a Config, room: &String) -> Option<&'a Path> {
    if let Some(workdir) = config.rooms.get(room).and_then(|rules| rules.workdir.as_deref()) {
        return Some(workdir);
    }
    let drawbacks = |agent: &&Agent| (!agent.rooms.contains(room), agent.terminal.is_some());
    config.agents.values().min_by_key(drawbacks).map(|agent| agent.workdir.as_path())
}
