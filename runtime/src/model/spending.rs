//! What work has cost. An amount with no currency beside it is in US dollars.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use taskloom_context_mcp::SpawnId;

use super::{TaskId, TurnId};

pub const DOLLARS: &str = "USD";
/// Agents round a total when they store it, and sums of cents are not exact.
pub const ROUNDING: f64 = 1e-6;

/// An amount and its currency.
pub type Cost = (f64, String);

/// The tokens of one prompt, by their price.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Without the cached ones.
    pub input: u64,
    /// With thoughts.
    pub output: u64,
    pub cached: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output).saturating_add(self.cached)
    }
}

/// All that one process has reported of its cost. It only grows, so it can be handed in twice, or
/// out of order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tab {
    /// The session's running total, which goes on from the old one when the session is loaded.
    pub total: Option<Cost>,
    /// What that has grown by in this process.
    pub spent: f64,
}

impl Tab {
    /// Whether `amount` would start a new count.
    pub fn is_above(&self, amount: f64) -> bool {
        self.total.as_ref().is_some_and(|(last, _)| amount < last - ROUNDING)
    }

    /// A total below the last one starts a new count.
    pub fn add(&mut self, (amount, currency): Cost) {
        let last = self.total.as_ref().map_or(0.0, |(last, _)| *last);
        self.spent += if self.is_above(amount) { amount } else { (amount - last).max(0.0) };
        self.total = Some((amount, currency));
    }
}

/// What has been counted for an actor's newest process and turn. A cost can be reported after its
/// turn has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub spawn: Option<SpawnId>,
    /// Which of its agent's programs the process runs.
    pub program: usize,
    /// How much of the process's [`Tab::spent`].
    pub counted: f64,
    /// What the session's tokens have cost at `price`, until a report of its own replaces that.
    pub priced: f64,
    pub turn: Option<TurnId>,
    pub task: Option<TaskId>,
    /// The turn's, through all its attempts.
    pub tokens: Option<u64>,
    pub cost: Option<Cost>,
}

/// What a turn took.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spent {
    pub time: Duration,
    pub tokens: Option<u64>,
    pub cost: Option<Cost>,
}

/// What one agent's turns have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub turns: u64,
    pub tokens: u64,
    /// `None` while no cost is known.
    pub cost: Option<f64>,
}

impl Tally {
    pub fn add(&mut self, more: Self) {
        self.turns += more.turns;
        self.tokens = self.tokens.saturating_add(more.tokens);
        if let Some(dollars) = more.cost {
            *self.cost.get_or_insert(0.0) += dollars;
        }
    }

    pub fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        all.into_iter().for_each(|tally| sum.add(*tally));
        sum
    }
}

/// What a request has taken, with every task below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub by_agent: BTreeMap<String, Tally>,
    /// What approvers have allowed on top of `max_cost_per_request`.
    pub granted: f64,
}

impl Spending {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn cost(&self) -> Option<f64> {
        Tally::sum(self.by_agent.values()).cost
    }
}

/// What one requester's turns with one agent took on one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The UTC day, as `2026-12-25`.
    pub day: String,
    /// The requester, or `automation` for scripts, schedules and hooks.
    pub person: String,
    /// The agent.
    pub agent: String,
    /// The turns that were started.
    pub turns: u64,
    /// The tokens that the agent reported.
    pub tokens: u64,
    /// The cost that the agent reported, or that of its tokens at its `price`, by currency.
    pub cost: BTreeMap<String, f64>,
}

impl Usage {
    pub(crate) fn tally(&self) -> Tally {
        Tally { turns: self.turns, tokens: self.tokens, cost: self.cost.get(DOLLARS).copied() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_total_counts_once_and_a_lower_one_starts_anew() {
        let mut tab = Tab { total: Some((2.0, DOLLARS.into())), spent: 0.0 };
        let spent = [2.5, 3.0, 3.0, 0.5, 4.0].map(|total| {
            tab.add((total, DOLLARS.into()));
            tab.spent
        });
        assert_eq!(spent, [0.5, 1.0, 1.0, 1.5, 5.0]);
    }
}
