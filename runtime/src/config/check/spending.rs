//! The rules for limits in money, prices, session options and `fallbacks`.

use super::{LONGEST, value::invalid};
use crate::{
    Result,
    config::{Agent, Limits},
};

const MAX_FALLBACKS: usize = 8;

pub fn check_cost_limits(limits: &Limits) -> Result<()> {
    let all = [
        ("limits.max_cost_per_request", limits.max_cost_per_request),
        ("limits.max_cost_per_day", limits.max_cost_per_day),
    ];
    for (key, limit) in all {
        if limit.is_some_and(|dollars| !dollars.is_finite() || dollars <= 0.0) {
            return invalid(
                key,
                "is no amount above 0",
                "Write dollars, as in 5.0, or leave it out.",
            );
        }
    }
    Ok(())
}

pub fn check_programs(table: &str, agent: &Agent) -> Result<()> {
    let key = |key: &str| format!("{table}.{key}");
    check_program(table, agent)?;
    if agent.fall_back_after.is_some_and(|wait| wait > LONGEST) {
        return invalid(&key("fall_back_after"), "is over 10 years", "Lower it.");
    }
    if agent.fallbacks.len() > MAX_FALLBACKS {
        let problem = format!("has over {MAX_FALLBACKS} programs");
        return invalid(&key("fallbacks"), &problem, "List fewer.");
    }
    if !agent.fallbacks.is_empty() && (agent.run.is_some() || agent.dispatch.is_some()) {
        return invalid(&key("fallbacks"), "does not suit `run` or `dispatch`", "Leave it out.");
    }
    for (place, fallback) in agent.programs().skip(1).enumerate() {
        let table = key(&format!("fallbacks[{place}]"));
        let has_empty_command = fallback.command.as_ref().is_some_and(Vec::is_empty);
        if has_empty_command || fallback.preset.is_some() == fallback.command.is_some() {
            let problem = "needs exactly one of `preset` and `command`";
            return invalid(&table, problem, "Write it as { preset = \"codex\" }.");
        }
        check_program(&table, &fallback)?;
    }
    Ok(())
}

fn check_program(table: &str, program: &Agent) -> Result<()> {
    for name in ["model", "mode"] {
        if program.options.contains_key(name) {
            let problem = format!("has both `{name}` and `options.{name}`");
            return invalid(table, &problem, "Remove one.");
        }
    }
    let Some(price) = program.price else { return Ok(()) };
    let amounts = [price.input, price.output, price.cached.unwrap_or_default()];
    if !amounts.iter().all(|dollars| (0.0..1e6).contains(dollars)) {
        let fix = "Write dollars for a million tokens, as in { input = 1.25, output = 10.0 }.";
        return invalid(&format!("{table}.price"), "has an amount that is no price", fix);
    }
    Ok(())
}
