//! Which actors a person's message reaches.

use super::mention::Mention;
use crate::config::FollowUps;

/// Whom a message mentions.
#[derive(Debug, Default)]
pub struct Addressed {
    /// This daemon's agents in the room.
    pub agents: Vec<(String, Mention)>,
    /// The most deliberate mention of a person.
    pub people: Option<Mention>,
    pub peers: bool,
}

impl Addressed {
    /// If so, it makes no difference which people it names.
    pub fn names_agents(&self) -> bool {
        self.agents.iter().any(|(_, how)| *how == Mention::Written)
    }

    fn is_nobody(&self) -> bool {
        self.agents.is_empty() && self.people.is_none() && !self.peers
    }
}

/// Where a message stands.
#[derive(Debug)]
pub enum Spot<'a> {
    Main {
        default_agent: Option<&'a str>,
    },
    /// A conversation between one person and this agent.
    Direct(&'a str),
    Thread(InThread<'a>),
}

#[derive(Debug, Default)]
pub struct InThread<'a> {
    /// Its assignee, or the agent last addressed.
    pub current: Option<&'a str>,
    /// The local agent that gave its task.
    pub caller: Option<&'a str>,
    pub follow_ups: FollowUps,
    pub by_requester: bool,
    /// Whether the sender chose to reply to something other than the root.
    pub replies_below_root: bool,
    /// Whether the sender chose to reply to anything.
    pub is_reply: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Recipient {
    /// This agent's actor in the message's thread.
    Here(String),
    /// The actor that gave this thread's task, in its own thread.
    Caller(String),
}

impl Recipient {
    pub fn agent(&self) -> &str {
        let (Self::Here(agent) | Self::Caller(agent)) = self;
        agent
    }
}

pub fn recipients(addressed: &Addressed, spot: &Spot<'_>) -> Vec<Recipient> {
    match spot {
        Spot::Direct(agent) => vec![here(agent)],
        Spot::Main { default_agent: Some(agent) } if addressed.is_nobody() => vec![here(agent)],
        Spot::Main { .. } => addressed.agents.iter().map(|(agent, _)| here(agent)).collect(),
        Spot::Thread(thread) => in_thread(addressed, thread),
    }
}

fn here(agent: &str) -> Recipient {
    Recipient::Here(agent.to_owned())
}

/// Clients list the author of what a message replies to, and some also all whom that message
/// mentioned.
fn in_thread(addressed: &Addressed, thread: &InThread<'_>) -> Vec<Recipient> {
    let names_people = addressed.people == Some(Mention::Written);
    if thread.is_reply && names_people && !addressed.names_agents() {
        return Vec::new();
    }
    let mentioned: Vec<_> = addressed
        .agents
        .iter()
        .filter_map(|(agent, how)| mentioned_actor(agent, *how, thread))
        .collect();
    if !mentioned.is_empty() || names_people || addressed.peers {
        return mentioned;
    }
    let needs_no_mention = match thread.follow_ups {
        FollowUps::Anyone => true,
        FollowUps::Requester => thread.by_requester,
        FollowUps::Nobody => false,
    };
    match thread.current {
        Some(agent) if needs_no_mention => vec![here(agent)],
        _ => Vec::new(),
    }
}

/// The actor that a mention of `agent` reaches from this thread.
fn mentioned_actor(agent: &str, how: Mention, thread: &InThread<'_>) -> Option<Recipient> {
    let is_caller = thread.caller == Some(agent) && thread.current != Some(agent);
    if !is_caller {
        return Some(here(agent));
    }
    // The caller sent the root, so a client lists it unasked.
    if how == Mention::Listed && !thread.replies_below_root {
        return None;
    }
    Some(Recipient::Caller(agent.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_review(addressed: &Addressed, follow_ups: FollowUps) -> Vec<Recipient> {
        let thread = InThread {
            current: Some("reviewer"),
            caller: Some("lead"),
            follow_ups,
            ..InThread::default()
        };
        recipients(addressed, &Spot::Thread(thread))
    }

    #[test]
    fn a_caller_is_reached_only_by_a_mention_that_was_meant() {
        let lead = |how| Addressed { agents: vec![("lead".into(), how)], ..Addressed::default() };
        assert_eq!(
            in_review(&lead(Mention::Written), FollowUps::Anyone),
            [Recipient::Caller("lead".into())]
        );
        assert_eq!(
            in_review(&lead(Mention::Listed), FollowUps::Anyone),
            [Recipient::Here("reviewer".into())]
        );
    }

    #[test]
    fn mentions_that_a_client_adds_neither_silence_a_follow_up_nor_wake_an_agent() {
        let listed = Addressed { people: Some(Mention::Listed), ..Addressed::default() };
        assert_eq!(in_review(&listed, FollowUps::Anyone), [here("reviewer")]);
        let agents = vec![("reviewer".into(), Mention::Listed)];
        let for_bob = Addressed { agents, people: Some(Mention::Written), peers: false };
        assert_eq!(
            recipients(&for_bob, &Spot::Thread(InThread { is_reply: true, ..InThread::default() })),
            []
        );
    }

    #[test]
    fn a_reply_for_people_or_against_the_rooms_rule_wakes_nobody() {
        assert_eq!(
            in_review(
                &Addressed { people: Some(Mention::Written), ..Addressed::default() },
                FollowUps::Anyone
            ),
            []
        );
        assert_eq!(in_review(&Addressed::default(), FollowUps::Requester), []);
        assert_eq!(in_review(&Addressed::default(), FollowUps::Nobody), []);
    }
}
