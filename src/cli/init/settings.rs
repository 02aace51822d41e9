//! Writes what a flag says as it is: the homeserver, the people, the limits, and agents' traits.

use taskloom::{Config, Result};
use toml_edit::InlineTable;

use super::{draft::Draft, job::Job};
use crate::cli::invalid;

/// What stands before the agents.
pub fn write_basics(draft: &mut Draft, job: &Job) -> Result<()> {
    let arguments = &job.arguments;
    if job.earlier.is_none() {
        draft.set(&[], "data_dir", "data")?;
        if let Some(homeserver) = &arguments.homeserver {
            draft.set(&["matrix"], "homeserver", homeserver.trim())?;
        }
    }
    if let Some(file) = &arguments.ca_file {
        let missing =
            |error| invalid(format!("{}: {error}.", file.display()), "Correct --ca-file.");
        let file = file.metadata().and_then(|_| std::path::absolute(file)).map_err(missing)?;
        draft.set(&["matrix"], "ca_file", file.to_string_lossy().as_ref())?;
    }
    write_people(draft, job)?;

    let known = job.earlier.as_ref().map(|config| config.limits.clone()).unwrap_or_default();
    let limits = [
        ("request", arguments.team.max_cost_per_request, known.max_cost_per_request),
        ("day", arguments.team.max_cost_per_day, known.max_cost_per_day),
    ];
    for (span, wanted, known) in limits {
        let Some(dollars) = wanted else { continue };
        if wanted == known {
            continue;
        }
        draft.set(&["limits"], &format!("max_cost_per_{span}"), dollars)?;
        draft.note(format!("A {span} may cost ${dollars:.2}."));
    }
    Ok(())
}

fn write_people(draft: &mut Draft, job: &Job) -> Result<()> {
    let ids = |typed: &[String]| -> Vec<String> {
        typed.iter().flat_map(|ids| ids.split_whitespace()).map(String::from).collect()
    };
    let approvers = ids(&job.arguments.approvers);
    let users = [ids(&job.arguments.users), approvers.clone()].concat();
    if users.is_empty() {
        if job.earlier.is_none() && job.arguments.homeserver.is_some() {
            let fix = "Add --user @you:example.org.";
            return Err(invalid("Nobody is named who may use the agents.", fix));
        }
        return Ok(());
    }
    for user in draft.add(&["access"], "users", users)? {
        draft.note(format!("{user} may use the agents."));
    }
    if !approvers.is_empty() {
        for user in draft.add(&["access"], "approvers", approvers)? {
            draft.note(format!("{user} is an approver. Only approvers answer cards."));
        }
    }
    Ok(())
}

/// Descriptions, roles and prices, of new agents and known ones.
pub fn write_traits(draft: &mut Draft, job: &Job) -> Result<()> {
    let team = &job.arguments.team;
    let config = draft.config()?;
    for (name, text) in &team.descriptions {
        draft.set(&["agents", named(&config, "--describe", name)?], "description", text)?;
    }
    for (name, roles) in &team.roles {
        let roles = roles.split(',').map(|role| role.trim().to_lowercase());
        draft.add(&["agents", named(&config, "--role", name)?], "roles", roles)?;
    }
    for (name, price) in &team.prices {
        let mut amounts =
            InlineTable::from_iter([("input", price.input), ("output", price.output)]);
        amounts.extend(price.cached.map(|cached| ("cached", cached)));
        draft.set(&["agents", named(&config, "--price", name)?], "price", amounts)?;
    }

    let Config { limits, agents, .. } = draft.config()?;
    if limits.max_cost_per_request.or(limits.max_cost_per_day).is_none() {
        return Ok(());
    }
    for (name, agent) in agents {
        if agent.needs_a_price() && agent.price.is_none() && agent.terminal.is_none() {
            let again = job.again_with(&format!("--price {name}=INPUT/OUTPUT"));
            draft.note(format!(
                "{name} is not known to report a cost, so it escapes the limit. To count its \
                 tokens, {again}, in dollars for a million."
            ));
        }
    }
    Ok(())
}

fn named<'a>(config: &'a Config, flag: &str, name: &str) -> Result<&'a str> {
    let names: Vec<_> = config.agents.keys().map(String::as_str).collect();
    names.iter().copied().find(|known| known.to_lowercase() == name).ok_or_else(|| {
        let fix = format!("Name one of {}, or add it with --agent.", names.join(", "));
        invalid(format!("{flag} names {name}, which is no agent."), fix)
    })
}
