//! The records that the store keeps. Each is stored as JSON, so a change to one is a change of
//! format: add fields with a default, or write a migration.

mod actor;
mod capacity;
mod card;
mod change;
mod landing;
mod log;
mod post;
mod progress;
mod proposal;
mod review;
mod room;
mod seat;
mod spending;
mod task;
mod thread;
mod time;

use serde::{Deserialize, Serialize};
use taskloom_transports::{RoomId, UserId, string_id};

pub use self::{
    actor::*, capacity::*, card::*, change::*, landing::*, log::*, post::*, progress::*,
    proposal::*, review::*, room::*, seat::*, spending::*, task::*, thread::*, time::Time,
};

string_id! {
    /// The store's own key for a thread. Its root's event id can come later.
    ThreadKey
}
string_id! {
    /// A task's id.
    TaskId
}
string_id! {
    /// An outbox row's id, which is also its mark's and its transaction's.
    PostId
}
string_id! {
    /// A turn, through all its interruptions.
    TurnId
}
string_id! {
    /// One attempt at a turn.
    RunId
}
string_id! {
    /// A claim on a shared resource.
    ClaimId
}
string_id! {
    /// A landing's id, which its commit names too.
    LandingId
}

/// A deadline as a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timer {
    pub at: Time,
    /// The room whose backlog must be routed before this fires.
    pub room: Option<RoomId>,
    pub due: Due,
}

/// What a timer is for. There is at most one timer for each value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Due {
    /// The task's turns have run for its deadline.
    Deadline(TaskId),
    /// The task has been open for `max_backlog_age`, or only the rooms know it.
    Expiry(TaskId),
    Card(PostId),
    Retry(ActorKey),
    Resource(String),
    /// An undecryptable event has held this room for long enough.
    Backlog(RoomId),
    /// A schedule, by a digest of all that it says.
    Schedule(String),
    Brief(RoomId, UserId),
    Sweep,
    /// The peer that has this task seems to have left.
    PeerLeft(TaskId),
    /// The landing's git is tried again.
    LandingRetry(LandingId),
    /// The landing's commit is ready to be pushed.
    Push(LandingId),
    /// The landing has been open for `max_backlog_age`.
    LandingExpiry(LandingId),
    /// The forge is tried again for this review.
    ReviewRetry(String),
    /// This agent's terminal session has had its time to come back after a start.
    Session(String),
    /// The work of this actor waits for a terminal session.
    Unfetched(ActorKey),
}

impl Due {
    /// Whether it fires only once all that was said in its room until its time has been read,
    /// however long an outage lasts.
    pub fn awaits_its_room(&self) -> bool {
        matches!(self, Self::Card(_) | Self::PeerLeft(_) | Self::Push(_) | Self::LandingExpiry(_))
    }
}

/// The first result of a call that must not take effect twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    pub arguments: String,
    pub result: serde_json::Value,
    pub at: Time,
}

/// Whose doing a change was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A person's, or their script's.
    Human,
    /// An agent's or a peer's.
    Agent,
    /// The daemon's own.
    System,
}

/// What a [`Metric`](crate::Metric) counts. Each says what its label is, and what its sum adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Measure {
    /// Turns started, by agent.
    Turns,
    /// Attempts at a turn that have ended, by agent, and their seconds.
    TurnTime,
    /// Attempts at a turn that have begun, by agent, and the seconds that they waited to.
    SlotWait,
    /// Turns run again after a crash, by agent.
    Restarts,
    /// Sends that the server put off, by agent.
    RateLimits,
    /// Reports of usage, by agent, and their tokens.
    Tokens,
    /// Tasks that have ended, by status.
    EndedTasks,
    /// Tasks that are open just now, by status.
    OpenTasks,
    /// Claims granted, by resource, and the seconds that they waited.
    CapacityWait,
    /// Landings that have ended, by status, and the seconds that they were open.
    EndedLandings,
    /// Landings that are open just now, by status.
    OpenLandings,
    /// Reports of cost, by agent, and their US dollars.
    Cost,
}
