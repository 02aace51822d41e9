//! The one message that shows a turn as it runs.

use std::time::Duration;

use super::{markdown::plain, one_line, span};
use crate::model::Spent;

const PLAN_LINES: usize = 10;

/// What a running turn has shown of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub plan: Vec<(Step, String)>,
    pub tool: Option<String>,
    /// Its last report or remark.
    pub remark: Option<String>,
    pub percent: Option<u8>,
    /// The titles of its newest tool calls.
    pub steps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Pending,
    Active,
    Done,
}

pub const WAITING: &str = "⏳ Waiting for a free slot";

/// `tasks` are lines of a list.
pub fn running(activity: &Activity, tasks: &[String], elapsed: Duration) -> String {
    let percent = activity.percent.map(|percent| format!(", {percent}%")).unwrap_or_default();
    let mut lines = vec![format!("⏳ Working for {}{percent}", span(elapsed))];
    lines.extend(activity.remark.iter().map(|remark| plain(&one_line(remark, 300))));
    let first_open = activity
        .plan
        .iter()
        .position(|(step, _)| *step != Step::Done)
        .unwrap_or(activity.plan.len());
    let skip = first_open.saturating_sub(2).min(activity.plan.len().saturating_sub(PLAN_LINES));
    for (step, title) in activity.plan.iter().skip(skip).take(PLAN_LINES) {
        let mark = match step {
            Step::Pending => "○",
            Step::Active => "▸",
            Step::Done => "✓",
        };
        lines.push(format!("{mark} {}", plain(&one_line(title, 100))));
    }
    lines.extend(activity.tool.iter().map(|tool| format!("Now: {}", plain(&one_line(tool, 150)))));
    lines.extend_from_slice(tasks);
    lines.join("\n")
}

/// `verb` says how it ended, as in `Worked`.
pub fn over(verb: &str, spent: &Spent) -> String {
    let tokens = spent.tokens.map(|tokens| format!(" · {tokens} tokens")).unwrap_or_default();
    let cost = spent
        .cost
        .as_ref()
        .map(|(amount, currency)| format!(" · {amount:.2} {}", plain(&one_line(currency, 8))));
    format!("{verb} {}{tokens}{}", span(spent.time), cost.unwrap_or_default())
}
