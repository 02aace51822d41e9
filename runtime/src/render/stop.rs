//! A stop's notice: what it ended, what was done, what is unfinished, and where that is.

use taskloom_transports::UserId;

use super::{
    counted,
    landing::notice::despite_a_stop,
    markdown::{code, plain},
};
use crate::{
    Code,
    model::{Draft, Landing, LandingStatus, Outlook, PlanStep, Work},
};

/// Of each kind, for one actor.
const NAMED_STEPS: usize = 10;

/// How far an actor had got.
pub struct Reached {
    pub agent: String,
    pub plan: Vec<PlanStep>,
    pub outlook: Option<Outlook>,
}

/// What a stop ended.
#[derive(Default)]
pub struct Stopped {
    pub turns: usize,
    pub messages: usize,
    pub tasks: usize,
    /// Those that it has called off, and those for which it came too late.
    pub landings: Vec<Landing>,
    /// The shared folders where turns were cut short.
    pub places: Vec<String>,
    /// The worktrees of its actors, whether they were in a turn or waiting.
    pub work: Vec<Work>,
    /// Those of its actors that had said how far they were.
    pub reached: Vec<Reached>,
    /// The tasks that its busy actors had given, as lines of a list.
    pub task_lines: Vec<String>,
    /// Whether it was decrypted late, and somebody has written since.
    pub spares_later_work: bool,
}

pub fn notice(by: Option<&UserId>, what: &Stopped) -> Draft {
    let by = match by {
        Some(user) => format!("by {}", plain(user.as_str())),
        None => "from the command line".to_owned(),
    };
    let mut text = format!("🛑 Stopped {by}: {}.", stopped_counts(what));
    if !what.places.is_empty() {
        let places: Vec<_> = what.places.iter().take(10).map(|place| code(place)).collect();
        text.push_str(&format!(" Unfinished changes stay in {}.", places.join(", ")));
    }
    for sentence in what.landings.iter().filter_map(despite_a_stop).take(10) {
        text.push_str(&format!(" {sentence}"));
    }
    text += if what.spares_later_work {
        " What was asked after it goes on."
    } else {
        " Write here to go on."
    };
    let lines: Vec<_> = what.reached.iter().map(how_far).chain(what.task_lines.clone()).collect();
    if !lines.is_empty() {
        text.push_str(&format!("\n\n{}", lines.join("\n")));
    }
    Draft { work: what.work.clone(), ..Draft::notice(Code::Stopped, text) }
}

/// As in `2 turns, 1 task`.
fn stopped_counts(what: &Stopped) -> String {
    let cancelled = what
        .landings
        .iter()
        .filter(|it| matches!(it.status(), LandingStatus::Cancelled | LandingStatus::Proposed));
    let counts = [
        (what.turns, "turn"),
        (what.messages, "waiting message"),
        (what.tasks, "task"),
        (cancelled.count(), "landing"),
    ];
    let mut parts = Vec::new();
    for (count, noun) in counts {
        if count > 0 {
            parts.push(counted(count, noun));
        }
    }
    if parts.is_empty() {
        return "nothing was running".to_owned();
    }
    parts.join(", ")
}

/// One line of a list.
fn how_far(reached: &Reached) -> String {
    let mut line = format!("- **{}**", reached.agent);
    if let Some(outlook) = &reached.outlook {
        line.push_str(&format!(" last said “{}”.", plain(&outlook.text)));
    }
    for (heading, is_done) in [("Done", true), ("Unfinished", false)] {
        let steps = reached.plan.iter().filter(|step| step.is_done == is_done);
        let mut titles: Vec<_> = steps.map(|step| plain(&step.title)).collect();
        let more = titles.len().saturating_sub(NAMED_STEPS);
        if more > 0 {
            titles.truncate(NAMED_STEPS);
            titles.push(format!("and {more} more"));
        }
        if !titles.is_empty() {
            line.push_str(&format!(" {heading}: {}.", titles.join("; ")));
        }
    }
    line
}
