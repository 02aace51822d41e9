//! A landing's commit message. Its trailers are the daemon's word, so no author's line may pass for
//! one, or hide them.

use std::sync::LazyLock;

use regex::Regex;
use taskloom_transports::UserId;

use crate::{
    decide::pattern,
    model::{GateKind, Landing},
};

/// The trailer by which a landing is looked up.
pub const LANDING_TRAILER: &str = "Taskloom-Landing";

/// One of the daemon's trailers, or a line below which git reads none.
static MISLEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\s*(((requested|reviewed|approved)-by|taskloom-landing)\s*:|---(\s|$)|\S+ -+ >8 -+)",
    )
});

/// Its title and body.
pub fn description(landing: &Landing) -> String {
    let mut text = as_text(&landing.title);
    let body = landing.body.trim_end().trim_start_matches(['\r', '\n']);
    if !body.is_empty() {
        let lines: Vec<_> = body.lines().map(as_text).collect();
        text.push_str(&format!("\n\n{}", lines.join("\n")));
    }
    text
}

pub fn message(landing: &Landing, requesters: &[UserId]) -> String {
    let mut trailers = Vec::new();
    for person in requesters {
        trailers.push(format!("Requested-by: {person}"));
    }
    for gate in landing.gates.iter().filter(|gate| gate.kind == GateKind::Review) {
        trailers.push(format!("Reviewed-by: {}", gate.agent));
    }
    if let Some(person) = &landing.approved_by {
        trailers.push(format!("Approved-by: {person}"));
    }
    trailers.push(format!("{LANDING_TRAILER}: {}", landing.id));
    let trailers: Vec<_> = trailers.iter().map(|line| without_controls(line)).collect();
    format!("{}\n\n{}\n", description(landing), trailers.join("\n"))
}

fn as_text(line: &str) -> String {
    let line = without_controls(line);
    if MISLEADING.is_match(&line) { format!("> {line}") } else { line }
}

/// git takes no NUL, and a terminal that shows the log would obey an escape.
fn without_controls(line: &str) -> String {
    line.replace(|it: char| it.is_control() && it != '\t', " ").trim_end().to_owned()
}
