//! Who a landing's gates are, and what their tasks' ends mean for it.

use super::address::{Address, Asker, check_accepts, has_name, has_role};
use crate::{
    config::{Config, Land},
    model::*,
};

/// One of this daemon's agents, as a gate for one thread.
pub struct Candidate<'a> {
    pub name: &'a str,
    /// Whether the change may be its own.
    pub is_author: bool,
    pub is_in_room: bool,
    /// Whether it is in the room, or its config says that it should be.
    pub belongs_in_room: bool,
    /// What speaks against it where a role leaves a choice, the weightiest first: it lacks its
    /// account, it has worked in the thread, and its open tasks.
    pub drawbacks: (bool, bool, usize),
    /// What it has been in this thread's earlier landings.
    pub has_been: Vec<GateKind>,
}

/// The agent of each gate, or the entry of `reviews` or `checks` that nobody can stand for.
pub fn choose<'a>(
    config: &Config,
    rules: &'a Land,
    thread: &Thread,
    team: &[Candidate<'_>],
) -> Result<Vec<(String, GateKind)>, &'a str> {
    let mut gates = Vec::new();
    for (kind, entries) in [(GateKind::Review, &rules.reviews), (GateKind::Check, &rules.checks)] {
        for entry in entries {
            let agents = agents_for(config, entry, kind, thread, team).ok_or(entry.as_str())?;
            for gate in agents.into_iter().map(|name| (name.to_owned(), kind)) {
                if !gates.contains(&gate) {
                    gates.push(gate);
                }
            }
        }
    }
    Ok(gates)
}

fn agents_for<'a>(
    config: &Config,
    entry: &str,
    kind: GateKind,
    thread: &Thread,
    team: &[Candidate<'a>],
) -> Option<Vec<&'a str>> {
    let Address { all, target, .. } = Address::parse(entry);
    let is_named = |it: &Candidate<'_>| has_name(config, it.name, target);
    let is_holder = |it: &Candidate<'_>| has_role(config, it.name, target);
    // The daemon gives the task, so `accepts_from` has no say. The agent's `users` has.
    let asker = Asker { agent: None, thread: Some(thread) };
    let can_be_gate =
        |it: &&Candidate<'_>| it.is_in_room && check_accepts(config, it.name, &asker).is_ok();
    let others = team.iter().filter(|it| !it.is_author);

    if all {
        let reached: Vec<_> =
            others.filter(|it| it.belongs_in_room && (is_named(it) || is_holder(it))).collect();
        // One that is left out would count as a pass.
        if reached.is_empty() || !reached.iter().all(can_be_gate) {
            return None;
        }
        return Some(reached.iter().map(|it| it.name).collect());
    }
    let able = others.filter(can_be_gate).filter(|it| is_named(it) || is_holder(it));
    let best = able.min_by_key(|it| (!is_named(it), !it.has_been.contains(&kind), it.drawbacks))?;
    Some(vec![best.name])
}

/// Whether a gate needs a task for this round. A review stands through later rounds.
pub fn needs_task(gate: &Gate, round: &Merged) -> bool {
    match &gate.task {
        None => true,
        Some(task) => gate.kind == GateKind::Check && task.commit != round.commit,
    }
}

pub enum Ruling {
    Pending,
    Passed,
    Ends(LandingOutcome),
}

/// Only a `pass` from every gate is one.
pub fn ruling(gates: &[Judged]) -> Ruling {
    let mut outcomes = gates.iter().filter_map(|gate| gate.outcome.as_ref());
    if outcomes.any(|outcome| outcome.reason == Some(Reason::HumanStopped)) {
        return Ruling::Ends(LandingOutcome::cancelled(Reason::HumanStopped));
    }
    if gates.iter().any(|gate| gate.outcome.is_none()) {
        return Ruling::Pending;
    }
    if gates.iter().any(|gate| gate.verdict() == Some(Verdict::ChangesRequested)) {
        return Ruling::Ends(LandingOutcome::of(LandingStatus::ChangesRequested));
    }
    if gates.iter().all(|gate| gate.verdict() == Some(Verdict::Pass)) {
        return Ruling::Passed;
    }
    Ruling::Ends(LandingOutcome::failed(Reason::GateFailed))
}
