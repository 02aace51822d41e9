//! Whom an address reaches, and what may cross from one room to another.

use crate::{
    Code, Error, Result,
    config::{Agent, Config},
    model::{Room, Thread},
    render::review::not_confined,
};

/// `all:reviewer@web`, in its parts.
#[derive(Debug, PartialEq)]
pub struct Address<'a> {
    pub all: bool,
    /// An agent's or peer's name or user id, or a role.
    pub target: &'a str,
    pub room: Option<&'a str>,
}

impl<'a> Address<'a> {
    /// One agent, peer or holder of a role, in the asker's own room.
    pub fn of(target: &'a str) -> Self {
        Self { all: false, target, room: None }
    }

    pub fn parse(text: &'a str) -> Self {
        let text = text.trim();
        let all = text.starts_with("all:");
        let rest = text.strip_prefix("all:").unwrap_or(text);
        match rest.rsplit_once('@') {
            // An `@` at the start belongs to a user id or a name.
            Some((target, room)) if !target.is_empty() => {
                Self { all, target, room: Some(room.trim_start_matches('#')) }
            }
            _ => Self { all, target: rest, room: None },
        }
    }
}

/// An agent or peer that is in the room and can work.
#[derive(Debug)]
pub struct Candidate {
    pub name: String,
    pub open_tasks: usize,
    /// Whether it is a terminal agent with no session.
    pub is_away: bool,
}

/// Who asks.
pub struct Asker<'a> {
    /// `None` for a script, a schedule or a hook.
    pub agent: Option<&'a str>,
    pub thread: Option<&'a Thread>,
}

/// Refuses work that `assignee` does not take from this asker.
pub fn check_accepts(config: &Config, assignee: &str, asker: &Asker<'_>) -> Result<()> {
    if let Some(caller) = asker.agent
        && !accepts_caller(config, assignee, caller)
    {
        return Err(not_accepted(assignee, caller, "accepts_from"));
    }
    let Some(thread) = asker.thread else { return Ok(()) };
    if thread.is_from_fork && !config.agents.get(assignee).is_some_and(Agent::may_get_a_fork) {
        return Err(not_confined(assignee));
    }
    for person in thread.people() {
        if !config.narrowed_to(person, assignee) {
            return Err(not_accepted(assignee, person.as_str(), "users"));
        }
    }
    Ok(())
}

fn accepts_caller(config: &Config, assignee: &str, caller: &str) -> bool {
    let Some(agent) = config.agents.get(assignee) else { return true };
    let Some(accepted) = &agent.accepts_from else { return true };
    accepted.iter().any(|name| name == caller)
}

/// `key` is the assignee's setting that refuses `whom`.
fn not_accepted(assignee: &str, whom: &str, key: &str) -> Error {
    let message = format!("{assignee} takes no work from {whom}.");
    let fix =
        format!("Choose another agent, or ask an operator to change `agents.{assignee}.{key}`.");
    Error::new(Code::NotAccepted, message, fix)
}

/// The names that an address reaches. They may still refuse: a role prefers a holder who won't.
pub fn resolve(
    config: &Config,
    address: &Address<'_>,
    live: &[Candidate],
    asker: &Asker<'_>,
) -> Vec<String> {
    let is_named = |it: &&Candidate| has_name(config, &it.name, address.target);
    let is_holder = |it: &&Candidate| has_role(config, &it.name, address.target);
    if address.all {
        let reached = live.iter().filter(|it| is_holder(it) || is_named(it));
        return reached.map(|it| it.name.clone()).collect();
    }
    if let Some(named) = live.iter().find(is_named) {
        return vec![named.name.clone()];
    }
    let holders = live.iter().filter(is_holder);
    match preferred(config, holders, asker) {
        Some(holder) => vec![holder.name.clone()],
        None => Vec::new(),
    }
}

/// Whether `target` is this agent's or peer's name or user id.
pub fn has_name(config: &Config, name: &str, target: &str) -> bool {
    name.eq_ignore_ascii_case(target.trim_start_matches('@'))
        || config.user_of(name).is_some_and(|user| user.as_str() == target)
}

pub fn has_role(config: &Config, name: &str, target: &str) -> bool {
    config.roles_of(name).iter().any(|role| role.eq_ignore_ascii_case(target))
}

/// Whether `target` is its name, its user id or one of its roles.
pub fn answers_to(config: &Config, name: &str, target: &str) -> bool {
    has_name(config, name, target) || has_role(config, name, target)
}

/// One that accepts the work comes first, then one that is not away, then one that is not the
/// asker, then the least busy.
fn preferred<'a>(
    config: &Config,
    holders: impl Iterator<Item = &'a Candidate>,
    asker: &Asker<'_>,
) -> Option<&'a Candidate> {
    holders.min_by_key(|holder| {
        let refuses = check_accepts(config, &holder.name, asker).is_err();
        let is_asker = asker.agent == Some(&holder.name);
        (refuses, holder.is_away, is_asker, holder.open_tasks)
    })
}

/// The facts about two different rooms.
pub struct Crossing {
    pub from_encrypted: bool,
    pub to_encrypted: bool,
    pub requester_is_there: bool,
    pub everybody_is_there: bool,
}

impl Crossing {
    /// `returns` is for a task, whose result comes back.
    pub fn check(&self, returns: bool) -> Result<()> {
        let why = if !self.requester_is_there {
            "The person who asked is not in that room."
        } else if self.from_encrypted && !self.to_encrypted {
            "This room is encrypted, and that one is not."
        } else if returns && self.to_encrypted && !self.from_encrypted {
            "That room is encrypted, and its result would come back to this one, which is not."
        } else if returns && !self.everybody_is_there {
            "Its result would come back to people who are not in that room."
        } else {
            return Ok(());
        };
        let fix = "Stay in this room, or ask a person to carry it over.";
        Err(Error::new(Code::RoomNotAllowed, why, fix))
    }
}

/// The addresses that reach an agent or peer in `room`. From another room, that takes an alias.
pub fn forms(config: &Config, name: &String, room: &Room, from_inside: bool) -> Vec<String> {
    let targets = [name].into_iter().chain(config.roles_of(name));
    if from_inside {
        return targets.cloned().collect();
    }
    let alias = room.names().find_map(|it| it.strip_prefix('#')?.split(':').next());
    let Some(alias) = alias else { return Vec::new() };
    targets.map(|target| format!("{target}@{alias}")).collect()
}
