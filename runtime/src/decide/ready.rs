//! Whether an actor can start a turn, and how soon it gets a process.

use super::task::Worker;
use crate::{config::Config, model::*};

/// What an actor waits for, beside its own turn.
#[derive(Default)]
pub struct Awaited {
    /// The best rank of the items that could start a turn.
    pub waiting: Option<Rank>,
    pub waiting_messages: usize,
    /// Its tasks or its landing, or how they have ended.
    pub tasks: bool,
    /// Whether that is its landing.
    pub landing: bool,
    /// A person, inside its turn.
    pub person_in_turn: bool,
    /// A person, capacity or its own handoff.
    pub other: bool,
    /// Whether its request has reached its limit in money. That holds up work, and is none.
    pub money: bool,
    /// Its open claims, held or not.
    pub claims: Vec<Claim>,
}

impl Awaited {
    pub fn any(&self) -> bool {
        self.waiting.is_some() || self.tasks || self.other
    }

    pub fn add_items(&mut self, items: &InboxCount) {
        self.tasks |= items.is_result && items.state != InboxState::Carried;
        if items.state != InboxState::Waiting {
            return;
        }
        let rank = if items.is_message {
            self.waiting_messages += items.count;
            Rank::Person
        } else if items.is_result {
            Rank::Result
        } else {
            Rank::Task
        };
        self.waiting = Some(self.waiting.map_or(rank, |best| best.min(rank)));
    }

    pub fn add_card(&mut self, card: &Card) {
        if card.subject.dies_with_turn() {
            self.person_in_turn = true;
        } else if card.subject != Subject::Budget {
            self.other = true;
        }
    }

    pub fn add_claim(&mut self, claim: Claim) {
        self.other |= claim.state != ClaimState::Granted;
        self.claims.push(claim);
    }
}

/// Whether nothing but a free process slot stands between this actor and a turn.
pub fn could_start(config: &Config, actor: &Actor, thread: &Thread, room: &Room) -> bool {
    let is_held_back = actor.state.blocked.as_ref().is_some_and(|blocked| blocked.waiting);
    actor.state.run().is_none()
        && !is_held_back
        && !thread.paused
        && !thread.stopped
        && config.agents.contains_key(&actor.key.agent)
        && room.agents.contains(&actor.key.agent)
}

/// The rank of the turn that an actor has to start. One that is resumed, or that a slot is kept
/// for, goes before new tasks.
pub fn rank(actor: &ActorState, awaited: &Awaited) -> Option<Rank> {
    let has_offer = awaited.claims.iter().any(|claim| claim.state == ClaimState::Offered);
    if has_offer || actor.turn.is_some() {
        return Some(awaited.waiting.map_or(Rank::Result, |rank| rank.min(Rank::Result)));
    }
    awaited.waiting
}

/// The actor as its task sees it.
pub fn worker(actor: &ActorState, awaited: &Awaited) -> Worker {
    Worker {
        runs: actor.run().is_some(),
        awaits_person: awaited.person_in_turn,
        blocked: actor.blocker().is_some() || awaited.money,
        has_work: actor.turn.is_some() || awaited.waiting.is_some(),
    }
}
