//! Whom a card mentions, and which card an `!approve` or a `!deny` means.

use taskloom_transports::{Member, UserId};

use crate::{
    config::Config,
    model::{Card, Decision, MAX_MENTIONED, Subject, Thread},
};

/// The people who may answer. Where the requester is one of them, the others are spared.
pub fn people_to_ask(
    config: &Config,
    agent: &str,
    subject: &Subject,
    thread: &Thread,
    members: Vec<Member>,
) -> Vec<UserId> {
    let joined = members.into_iter().filter(|member| member.joined);
    let mut people: Vec<_> = joined.map(|member| member.id).collect();
    if subject.is_approval() {
        people.retain(|person| config.may_approve(person, agent));
    } else {
        people.retain(|person| config.may_use(person, agent));
    }
    if thread.requester.as_ref().is_some_and(|requester| people.contains(requester)) {
        people.retain(|person| thread.people().any(|it| it == person));
    }
    people.truncate(MAX_MENTIONED);
    people
}

/// The approvals that a command may mean.
#[derive(Default)]
pub struct Nearby {
    pub replied_to: Option<Card>,
    /// The oldest open one of its thread that was shown before the command.
    pub oldest: Option<Card>,
    /// Whether somebody else has just closed one in its thread.
    pub just_closed_by_another: bool,
}

/// Why a command closes no card.
#[derive(Clone, Copy)]
pub enum Unclear {
    Closed,
    JustClosed,
    NotNamed,
}

/// Two approvers who answer one card must not approve the next one by accident.
pub fn meant(nearby: Nearby, decision: &Decision) -> Result<Card, Unclear> {
    if let Some(card) = nearby.replied_to {
        return Ok(card);
    }
    let approves = !matches!(decision, Decision::Denied(_));
    if approves && nearby.just_closed_by_another {
        return Err(Unclear::JustClosed);
    }
    nearby.oldest.ok_or(Unclear::NotNamed)
}
