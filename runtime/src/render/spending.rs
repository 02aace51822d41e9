//! Money: the card at a request's limit, the day's blocker, and what `!usage` shows.

use std::collections::BTreeMap;

use super::counted;
use crate::{
    Code, Error,
    config::Limits,
    decide::spending::{allowance, granted_more},
    model::{Draft, Spending, Tally},
};

pub const GIST: &str = "spend more on this request";

/// To the cent, unless that would show nothing of it.
pub fn figure(amount: f64) -> String {
    let digits = if amount > 0.0 && amount < 0.005 { 4 } else { 2 };
    format!("{amount:.digits$}")
}

fn dollars(amount: f64) -> String {
    format!("${}", figure(amount))
}

fn figures(tally: &Tally) -> String {
    let cost = tally.cost.map_or("no known cost".to_owned(), dollars);
    let turns = counted(tally.turns as usize, "turn");
    format!("{cost} · {turns} · {}", counted(tally.tokens as usize, "token"))
}

fn lines(by_agent: &BTreeMap<String, Tally>) -> String {
    let line = |(agent, tally)| format!("\n- {agent}: {}", figures(tally));
    by_agent.iter().map(line).collect()
}

/// As in `This request has spent $1.20 of its $1.00`.
pub fn reached(limits: &Limits, spending: &Spending) -> String {
    let spent = dollars(spending.cost().unwrap_or_default());
    let allowed = dollars(allowance(limits, spending).unwrap_or_default());
    format!("This request has spent {spent} of its {allowed}")
}

pub fn card(limits: &Limits, spending: &Spending) -> String {
    let next = dollars(allowance(limits, &granted_more(limits, spending)).unwrap_or_default());
    format!(
        "💰 **{}**\n{}\n\nNo turn of it runs until an approver allows {next} in all. A no stops it.",
        reached(limits, spending),
        lines(&spending.by_agent),
    )
}

/// A catch-up is private, so it has no approver to ask.
pub fn catchup_stopped(limits: &Limits, spending: &Spending) -> Draft {
    let what = format!("{}, so the summary was stopped.", reached(limits, spending));
    super::notice::budget(&what, "Ask for a shorter time.")
}

pub fn day_used_up(spent: f64, limit: f64) -> Error {
    let message = format!(
        "The agents have spent {} today, and the limit is {}.",
        dollars(spent),
        dollars(limit)
    );
    let fix = "Wait until midnight UTC, or raise `max_cost_per_day` and run `taskloom reload`.";
    Error::new(Code::BudgetExhausted, message, fix)
}

pub fn usage(parts: &[String]) -> Draft {
    Draft::notice("usage", parts.join("\n\n"))
}

pub fn of_request(limits: &Limits, spending: &Spending) -> String {
    let mut text = section("This request, with all its tasks", &spending.by_agent);
    if let Some(allowed) = allowance(limits, spending) {
        text.push_str(&format!("\n\nAn approver is asked at {}.", dollars(allowed)));
    }
    text
}

pub fn of_person(today: &BTreeMap<String, Tally>, month: &BTreeMap<String, Tally>) -> String {
    let today = section("Your requests today (UTC)", today);
    let month = section("In 30 days", month);
    format!("{today}\n\n{month}")
}

fn section(heading: &str, by_agent: &BTreeMap<String, Tally>) -> String {
    if by_agent.is_empty() {
        return format!("**{heading}:** no turns");
    }
    format!("**{heading}:** {}\n{}", figures(&Tally::sum(by_agent.values())), lines(by_agent))
}
