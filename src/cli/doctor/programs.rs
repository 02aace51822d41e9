//! Each of an agent's programs: whether it starts, is confined, and is held by the limits in money.

use std::time::Duration;

use taskloom::{Agent, Builder, Config, Records};

use super::report::Report;

const MONTH: Duration = Duration::from_hours(30 * 24);

pub async fn check(report: &mut Report, config: &Config, name: &str, agent: &Agent) {
    for (number, program) in agent.programs().enumerate() {
        let subject = match number {
            0 => name.to_owned(),
            _ => format!("{name}, fallback {number}"),
        };
        let team = Builder::from_config(config.clone()).agent(name, program.clone().into_owned());
        report.check(&subject, team.check_agent(name).await, "it starts, and reaches its tools");
        if agent.confine.is_some() {
            let fine = "from inside, the network is closed and the daemon's files are gone";
            let checked = team.check_confinement(name).await;
            report.check_with_caveats(&format!("confinement of {subject}"), checked, fine);
        }
        // The store does not say which of several programs has reported what.
        let known = if agent.fallbacks.is_empty() { reports_of(config, name) } else { None };
        check_cost(report, config, &subject, &program, known);
    }
}

/// What an agent's recent turns have come with.
#[derive(Clone, Copy)]
enum Reports {
    Cost,
    Tokens,
    Nothing,
}

/// `None` if it has had no turn.
fn reports_of(config: &Config, agent: &str) -> Option<Reports> {
    let mut days = Records::open(config).ok()?.usage(jiff::Timestamp::now() - MONTH).ok()?;
    days.retain(|day| day.agent == agent);
    if days.iter().any(|day| day.cost.contains_key("USD")) {
        return Some(Reports::Cost);
    }
    if days.iter().any(|day| day.tokens > 0) {
        return Some(Reports::Tokens);
    }
    (!days.is_empty()).then_some(Reports::Nothing)
}

fn check_cost(
    report: &mut Report,
    config: &Config,
    subject: &str,
    program: &Agent,
    known: Option<Reports>,
) {
    let limit = match (config.limits.max_cost_per_request, config.limits.max_cost_per_day) {
        (Some(_), Some(_)) => "`max_cost_per_request` and `max_cost_per_day`",
        (Some(_), None) => "`max_cost_per_request`",
        (None, Some(_)) => "`max_cost_per_day`",
        (None, None) => return,
    };
    let set_a_price = "Set its `price`, as in { input = 1.25, output = 10.0 }.";
    let (why, fix) = match (known, program.price) {
        (Some(Reports::Cost), _) => return,
        (Some(Reports::Nothing), _) if program.has_a_model() => (
            "its turns have come with neither a cost nor tokens",
            "Bound it with `max_turns_per_day`, or with a limit at its model's vendor.",
        ),
        (Some(Reports::Tokens), None) => ("it reports tokens and no cost", set_a_price),
        (None, None) if program.needs_a_price() => {
            ("it is not known to report a cost", set_a_price)
        }
        _ => return,
    };
    report.warn(subject, "cost_unknown", &format!("{subject} escapes {limit}: {why}"), fix);
}
