//! The rules, each as a story of a team.

mod access;
mod approvals;
mod budgets;
mod capacity;
mod commands;
mod fallbacks;
mod hosts;
mod landings;
mod late_stops;
mod news;
mod outages;
mod restores;
mod retention;
mod reviews;
mod routing;
mod slots;
mod spending;
mod tasks;
mod terminal;
mod turns;
mod words;

use std::time::Duration;

use serde_json::json;

use super::{
    Input, ToolCall,
    testkit::{DEV, Team, arguments, user},
};
use crate::{Code, config::Config, model::*};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

fn settings<'a>(config: &'a mut Config, agent: &str) -> &'a mut crate::config::Agent {
    config.agents.get_mut(agent).unwrap()
}

fn handoff(to: &str) -> ToolCall {
    ToolCall::Handoff { agent: to.into(), prompt: "It is yours.".into() }
}

fn claim(priority: &str) -> ToolCall {
    let call = json!({"resource": "build", "reason": "tests", "minutes": 10, "priority": priority});
    ToolCall::ClaimCapacity(arguments(call))
}

fn with_a_build_machine(config: &mut Config) {
    config.resources.insert("build".into(), crate::config::Resource::default());
}
