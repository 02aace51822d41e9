//! A message that waits for a person's answer.

use serde::{Deserialize, Serialize};
use taskloom_transports::UserId;

use super::{ActorKey, BudgetMark, Kind, LandingId, Mark, PostId, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    /// The id of its post.
    pub id: PostId,
    pub actor: ActorKey,
    pub subject: Subject,
    /// What it shows, without the words on how to answer.
    pub text: String,
    /// What it asks for, in a line, for the journal and for the agent.
    #[serde(default)]
    pub gist: Option<String>,
    /// Its place among routed events, once it has come back in the timeline.
    pub shown: Option<i64>,
    pub closed: Option<Closed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// An ACP permission request, by the digest that `always` remembers.
    Permission(String),
    /// A connection to this `NAME:PORT`, which waits for the answer.
    Host(String),
    Handoff,
    /// From `ask`: the answer is the next turn.
    Question(Vec<String>),
    /// An ACP elicitation: the turn waits for the answer.
    Elicitation(Vec<String>),
    /// It lasts as long as its landing.
    Landing(LandingId),
    /// Its thread's request has reached `max_cost_per_request`. It lasts as long as that holds.
    Budget,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closed {
    pub at: Time,
    pub by: Option<UserId>,
}

/// How a card closed.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Approved,
    ApprovedAlways,
    Denied(Denial),
    Answered(String),
    TimedOut,
    /// Its turn or its thread ended first.
    Withdrawn,
}

/// Who said no.
#[derive(Clone, Debug, PartialEq)]
pub enum Denial {
    /// An approver, with their words, which may be none.
    Person(String),
    /// The config, or the host's policy.
    Rule,
    NobodyToAsk,
}

impl Card {
    pub fn precedes(&self, order: i64) -> bool {
        self.shown.is_some_and(|shown| shown < order)
    }
}

impl Subject {
    pub fn dies_with_turn(&self) -> bool {
        matches!(self, Self::Permission(_) | Self::Host(_) | Self::Elicitation(_))
    }

    pub fn landing(&self) -> Option<&LandingId> {
        match self {
            Self::Landing(landing) => Some(landing),
            _ => None,
        }
    }

    /// Whether it waits for an approver however long that takes.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Landing(_) | Self::Budget)
    }

    /// Whether `!approve always` means more than `!approve`.
    pub fn has_always(&self) -> bool {
        !matches!(self, Self::Landing(_) | Self::Host(_) | Self::Budget)
    }

    pub fn is_approval(&self) -> bool {
        self.options().is_none()
    }

    /// The kind of its card's mark.
    pub fn kind(&self) -> Kind {
        if self.is_approval() { Kind::Approval } else { Kind::Question }
    }

    pub fn mark(&self) -> Mark {
        let budget = (*self == Self::Budget).then_some(BudgetMark::IsAsked(true));
        Mark { landing_id: self.landing().cloned(), budget, ..Mark::of(self.kind()) }
    }

    /// The options, if it is a question of either kind.
    pub fn options(&self) -> Option<&[String]> {
        match self {
            Self::Question(options) | Self::Elicitation(options) => Some(options),
            _ => None,
        }
    }
}
