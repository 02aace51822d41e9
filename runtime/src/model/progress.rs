//! How far an actor says that it has got, and what it has been told.

use serde::{Deserialize, Serialize};

use super::Time;

/// A call of `report_progress`, cut to a size that can be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    pub text: String,
    pub percent: Option<u8>,
    pub blockers: Vec<String>,
    pub minutes_left: Option<u32>,
    pub at: Time,
}

/// A step of an agent's own plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    pub title: String,
    pub is_done: bool,
}

/// A call of `tell`, for one of its recipients.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub from: String,
    pub at: Time,
    pub text: String,
}
