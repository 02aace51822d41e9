//! A claim on a shared resource.

use std::time::Duration;

use serde::{Deserialize, Serialize};
pub use taskloom_context_mcp::actions::Priority;

use super::{ActorKey, ClaimId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: ClaimId,
    pub resource: String,
    /// `None` for a command's claim, or a booking from the command line.
    pub actor: Option<ActorKey>,
    pub reason: String,
    pub minutes: u32,
    pub priority: Priority,
    pub state: ClaimState,
    /// When it joined the queue or, for a booking, when it starts.
    pub since: Time,
    pub booked: bool,
    pub offered: Option<Time>,
    pub granted: Option<Time>,
    /// When a held claim's time runs out.
    pub until: Option<Time>,
    /// A command's claim ends at this time, unless its process is heard from again.
    pub heard_until: Option<Time>,
    pub asked_to_yield: bool,
    pub expired: bool,
    pub ended: Option<Time>,
}

/// Where a claim stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ClaimState {
    /// It starts at a later time.
    Booked,
    /// It waits for a slot.
    Queued,
    /// A slot is kept for it until its turn starts.
    Offered,
    /// It holds a slot.
    Granted,
    /// It is over.
    Ended,
}

impl Claim {
    pub fn new(id: ClaimId, resource: &str, reason: &str, minutes: u32, now: Time) -> Self {
        Self {
            id,
            resource: resource.to_owned(),
            actor: None,
            reason: reason.to_owned(),
            minutes,
            priority: Priority::default(),
            state: ClaimState::Queued,
            since: now,
            booked: false,
            offered: None,
            granted: None,
            until: None,
            heard_until: None,
            asked_to_yield: false,
            expired: false,
            ended: None,
        }
    }

    pub fn length(&self) -> Duration {
        Duration::from_mins(self.minutes.into())
    }

    /// When it ends, unless it is renewed.
    pub fn ends(&self) -> Option<Time> {
        self.until.into_iter().chain(self.heard_until).min()
    }

    pub fn has_slot(&self) -> bool {
        matches!(self.state, ClaimState::Offered | ClaimState::Granted)
    }

    pub fn owner(&self) -> &str {
        self.actor.as_ref().map_or("command line", |actor| &actor.agent)
    }
}
