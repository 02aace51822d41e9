//! Which actors a person's message reaches.

use super::mention::Mention;
use crate::config::FollowUps;

/// Whom a message mentions.
#[derive(Debug, Default)]
pub struct Addressed {
    /// This daemon's agents in the room.
    pub agents: Vec<(String, Mention)>,
    pub people: bool,
    pub peers: bool,
}

/// Where a message stands.
#[derive(Debug)]
pub enum Spot<'a> {
    Main {
        default_agent: Option<&'a str>,
    },
    /// A conversation between one person and this agent.
    Private(&'a str),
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
    let here = |agent: &str| Recipient::Here(agent.to_owned());
    let (mentioned, unaddressed): (Vec<_>, _) = match spot {
        Spot::Private(agent) => return vec![here(agent)],
        Spot::Main { default_agent } => {
            (addressed.agents.iter().map(|(agent, _)| here(agent)).collect(), *default_agent)
        }
        Spot::Thread(thread) => {
            let recipient = |(agent, how): &(String, Mention)| {
                let is_caller = thread.caller == Some(agent) && thread.current != Some(agent);
                match (is_caller, how) {
                    (false, _) => Some(here(agent)),
                    // The caller sent the root, and clients list the author of what a message replies to.
                    (true, Mention::Listed) if !thread.replies_below_root => None,
                    (true, _) => Some(Recipient::Caller(agent.clone())),
                }
            };
            let needs_no_mention = match thread.follow_ups {
                FollowUps::Anyone => true,
                FollowUps::Requester => thread.by_requester,
                FollowUps::Nobody => false,
            };
            (addressed.agents.iter().filter_map(recipient).collect(), thread.current.filter(|_| needs_no_mention))
        }
    };
    if mentioned.is_empty() && !addressed.people && !addressed.peers {
        return unaddressed.map(here).into_iter().collect();
    }
    mentioned
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_review(addressed: &Addressed, follow_ups: FollowUps) -> Vec<Recipient> {
        let thread = InThread { current: Some("reviewer"), caller: Some("lead"), follow_ups, ..InThread::default() };
        recipients(addressed, &Spot::Thread(thread))
    }

    #[test]
    fn a_caller_is_reached_only_by_a_mention_that_was_meant() {
        let lead = |how| Addressed { agents: vec![("lead".into(), how)], ..Addressed::default() };
        assert_eq!(in_review(&lead(Mention::Written), FollowUps::Anyone), [Recipient::Caller("lead".into())]);
        assert_eq!(in_review(&lead(Mention::Listed), FollowUps::Anyone), [Recipient::Here("reviewer".into())]);
    }

    #[test]
    fn a_reply_for_people_or_against_the_rooms_rule_wakes_nobody() {
        assert_eq!(in_review(&Addressed { people: true, ..Addressed::default() }, FollowUps::Anyone), []);
        assert_eq!(in_review(&Addressed::default(), FollowUps::Requester), []);
        assert_eq!(in_review(&Addressed::default(), FollowUps::Nobody), []);
    }
}
