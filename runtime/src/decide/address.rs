//! Whom an address reaches, and what may cross from one room to another.

use crate::{
    Code, Error, Result,
    config::Config,
    model::{Room, Thread},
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
    pub fn parse(text: &'a str) -> Self {
        let (all, rest) =
            text.trim().strip_prefix("all:").map_or((false, text.trim()), |rest| (true, rest));
        match rest.rsplit_once('@').filter(|(target, _)| !target.is_empty()) {
            Some((target, room)) => Self { all, target, room: Some(room.trim_start_matches('#')) },
            None => Self { all, target: rest, room: None },
        }
    }
}

/// An agent or peer that is in the room and can work.
#[derive(Debug)]
pub struct Candidate {
    pub name: String,
    pub open_tasks: usize,
}

/// Who asks.
pub struct Asker<'a> {
    /// `None` for a script, a schedule or a hook.
    pub agent: Option<&'a str>,
    pub thread: Option<&'a Thread>,
}

/// Refuses work that `assignee` does not take from this asker.
pub fn check_accepts(config: &Config, assignee: &str, asker: &Asker<'_>) -> Result<()> {
    let refusal = |whom: &dyn std::fmt::Display, key| {
        let fix = format!(
            "Choose another agent, or ask an operator to change `agents.{assignee}.{key}`."
        );
        Err(Error::new(Code::NotAccepted, format!("{assignee} takes no work from {whom}."), fix))
    };
    let callers = config.agents.get(assignee).and_then(|agent| agent.accepts_from.as_ref());
    if let Some(caller) =
        asker.agent.filter(|caller| callers.is_some_and(|all| !all.iter().any(|it| it == caller)))
    {
        return refusal(&caller, "accepts_from");
    }
    match asker
        .thread
        .into_iter()
        .flat_map(Thread::people)
        .find(|person| !config.narrowed_to(person, assignee))
    {
        Some(person) => refusal(person, "users"),
        None => Ok(()),
    }
}

/// The names that an address reaches. They may still refuse: a role prefers a holder who won't.
pub fn resolve(
    config: &Config,
    address: &Address<'_>,
    live: &[Candidate],
    asker: &Asker<'_>,
) -> Vec<String> {
    let target = address.target;
    let is_named = |name: &str| {
        name.eq_ignore_ascii_case(target.trim_start_matches('@'))
            || config.user_of(name).is_some_and(|it| it.as_str() == target)
    };
    let holds = |it: &&Candidate| {
        config.roles_of(&it.name).iter().any(|role| role.eq_ignore_ascii_case(target))
    };
    let name = |it: &Candidate| it.name.clone();
    if address.all {
        return live.iter().filter(|it| holds(it) || is_named(&it.name)).map(name).collect();
    }
    if let Some(named) = live.iter().find(|it| is_named(&it.name)) {
        return vec![name(named)];
    }
    let preference = |it: &&Candidate| {
        let refuses = check_accepts(config, &it.name, asker).is_err();
        (refuses, asker.agent == Some(&it.name), it.open_tasks)
    };
    live.iter().filter(holds).min_by_key(preference).map(name).into_iter().collect()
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
        Err(Error::new(
            Code::RoomNotAllowed,
            why,
            "Stay in this room, or ask a person to carry it over.",
        ))
    }
}

/// The addresses that reach an agent or peer in `room`. From another room, that takes an alias.
pub fn forms(config: &Config, name: &String, room: &Room, from_inside: bool) -> Vec<String> {
    let alias = room.names().find_map(|it| it.strip_prefix('#')?.split(':').next());
    let targets = [name].into_iter().chain(config.roles_of(name));
    match (from_inside, alias) {
        (true, _) => targets.cloned().collect(),
        (false, Some(alias)) => targets.map(|target| format!("{target}@{alias}")).collect(),
        (false, None) => Vec::new(),
    }
}
