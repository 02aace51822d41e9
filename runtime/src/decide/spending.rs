//! What tokens cost, and when a request has reached its limit.

use crate::{
    config::{Limits, Price},
    model::{ROUNDING, Spending, Tokens},
};

pub fn priced(tokens: Tokens, price: Price) -> f64 {
    let input = tokens.input as f64 * price.input;
    let output = tokens.output as f64 * price.output;
    let cached = tokens.cached as f64 * price.cached.unwrap_or(price.input);
    (input + output + cached) / 1e6
}

pub fn has_reached(cost: Option<f64>, limit: Option<f64>) -> bool {
    cost.zip(limit).is_some_and(|(cost, limit)| cost >= limit - ROUNDING)
}

/// All that a request may spend.
pub fn allowance(limits: &Limits, spending: &Spending) -> Option<f64> {
    Some(limits.max_cost_per_request? + spending.granted)
}

pub fn is_used_up(limits: &Limits, spending: &Spending) -> bool {
    has_reached(spending.cost(), allowance(limits, spending))
}

/// The spending after a yes, which grants the same sum again. Where one turn has spent that too, it
/// counts from what is spent, so that the work does go on.
pub fn granted_more(limits: &Limits, spending: &Spending) -> Spending {
    let sum = limits.max_cost_per_request.unwrap_or_default();
    let mut more = Spending { granted: spending.granted + sum, ..spending.clone() };
    if is_used_up(limits, &more) {
        more.granted = spending.cost().unwrap_or_default();
    }
    more
}
