//! The one message that shows a turn as it runs.

use std::time::Duration;

use super::{markdown::plain, one_line, span, spending::figure};
use crate::model::{Outlook, Spent, Time};

const PLAN_LINES: usize = 10;

/// What a running turn has shown of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    pub plan: Vec<(Step, String)>,
    pub tool: Option<String>,
    /// Its last report or remark.
    pub remark: Option<String>,
    pub outlook: Option<Outlook>,
    /// The titles of its newest tool calls.
    pub steps: Vec<String>,
}

impl Activity {
    pub fn report(&mut self, outlook: Outlook) {
        self.remark = Some(outlook.text.clone());
        self.outlook = Some(outlook);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Pending,
    Active,
    Done,
}

/// The verbs of a turn that is over.
pub const WORKED: &str = "Worked for";
pub const STOPPED: &str = "Stopped after";
pub const WAITING: &str = "⏳ Waiting for a free slot";

/// `tasks` are lines of a list.
pub fn running(activity: &Activity, tasks: &[String], elapsed: Duration) -> String {
    let figures = activity.outlook.as_ref().map(figures).unwrap_or_default();
    let mut lines = vec![format!("⏳ Working for {}{figures}", span(elapsed))];
    if let Some(remark) = &activity.remark {
        lines.push(plain(&one_line(remark, 300)));
    }
    for blocker in activity.outlook.iter().flat_map(|outlook| &outlook.blockers) {
        lines.push(format!("⛔ Blocked by: {}", plain(blocker)));
    }
    for (step, title) in shown_steps(&activity.plan) {
        let mark = match step {
            Step::Pending => "○",
            Step::Active => "▸",
            Step::Done => "✓",
        };
        lines.push(format!("{mark} {}", plain(&one_line(title, 100))));
    }
    if let Some(tool) = &activity.tool {
        lines.push(format!("Now: {}", plain(&one_line(tool, 150))));
    }
    lines.extend_from_slice(tasks);
    lines.join("\n")
}

/// As in `, 40%, about 17 min left`.
fn figures(outlook: &Outlook) -> String {
    let percent = outlook.percent.map(|percent| format!(", {percent}%"));
    let left = outlook.minutes_left.map(|minutes| format!(", about {minutes} min left"));
    percent.into_iter().chain(left).collect()
}

/// An actor's last report, as lines of a list below its own.
pub fn reported(outlook: &Outlook, now: Time) -> Vec<String> {
    let (age, text) = (span(now.since(outlook.at)), plain(&outlook.text));
    let mut lines = vec![format!("  - Said {age} ago: {text}{}", figures(outlook))];
    lines.extend(outlook.blockers.iter().map(|it| format!("  - Blocked by: {}", plain(it))));
    lines
}

/// A long plan is shown from two steps before its first open one, or else up to its end.
fn shown_steps(plan: &[(Step, String)]) -> impl Iterator<Item = &(Step, String)> {
    let first_open = plan.iter().position(|(step, _)| *step != Step::Done).unwrap_or(plan.len());
    let latest_start = plan.len().saturating_sub(PLAN_LINES);
    let start = first_open.saturating_sub(2).min(latest_start);
    plan.iter().skip(start).take(PLAN_LINES)
}

/// `verb` says how it ended, as in `Worked`.
pub fn over(verb: &str, spent: &Spent) -> String {
    let mut text = format!("{verb} {}", span(spent.time));
    if let Some(tokens) = spent.tokens {
        text.push_str(&format!(" · {tokens} tokens"));
    }
    if let Some((amount, currency)) = &spent.cost {
        text.push_str(&format!(" · {} {}", figure(*amount), plain(&one_line(currency, 8))));
    }
    text
}
