//! Writes the agents' `confine` tables.

use std::{collections::BTreeSet, path::Path};

use taskloom::{Agent, Config, Result};

use super::{
    draft::Draft,
    job::Job,
    toolchains::{Needs, needs_of},
};
use crate::cli::runs_outside_code;

/// In a team that has a confined agent, new ones are confined too. One that is confined already
/// gets what the project of a room that it joins needs.
pub async fn write(draft: &mut Draft, job: &Job) -> Result<()> {
    let config = draft.config()?;
    let is_asked_for = job.arguments.team.confine;
    let is_usual = job.known_agents().any(|(_, agent)| agent.confine.is_some());
    for name in draft.agents() {
        let Some(agent) = config.agents.get(&name) else { continue };
        let is_new = job.known_agent(&name).is_none();
        if is_open(agent) && (is_asked_for || (is_usual && is_new)) {
            confine(draft, &name, agent, folders_of(&config, agent)).await?;
        } else if agent.confine.is_some() && job.comes_from_elsewhere(&name, agent) {
            grant(draft, &name, agent, &needs_of(&job.project.workdir).await)?;
        }
    }

    let adds_an_open_one =
        |(name, agent): (&String, &Agent)| is_open(agent) && job.known_agent(name).is_none();
    if is_usual || (is_asked_for && config.agents.values().any(is_open)) {
        if which::which("bwrap").is_err() {
            draft.note("Install bubblewrap: a confined agent does not start without it.");
        }
    } else if is_asked_for {
        draft.note("There is no agent to confine.");
    } else if config.agents.iter().any(adds_an_open_one) {
        let again = job.again_with("--confine");
        draft.note(format!(
            "To keep the agents, and the code that a check runs, from your files and the network, \
             {again}."
        ));
    }
    Ok(())
}

fn is_open(agent: &Agent) -> bool {
    runs_outside_code(agent) && agent.confine.is_none()
}

fn folders_of<'a>(config: &'a Config, agent: &'a Agent) -> BTreeSet<&'a Path> {
    let rules = agent.rooms.iter().filter_map(|room| config.rooms.get(room));
    rules.filter_map(|rules| rules.workdir.as_deref()).chain([agent.workdir.as_path()]).collect()
}

async fn confine(
    draft: &mut Draft,
    name: &str,
    agent: &Agent,
    folders: BTreeSet<&Path>,
) -> Result<()> {
    // A check has nobody at hand to answer for it.
    let other_hosts = if agent.run.is_some() { "deny" } else { "ask" };
    draft.set(&["agents", name, "confine"], "other_hosts", other_hosts)?;
    draft.note(format!("Confining {name}."));
    for folder in folders {
        grant(draft, name, agent, &needs_of(folder).await)?;
    }
    Ok(())
}

fn grant(draft: &mut Draft, name: &str, agent: &Agent, needs: &Needs) -> Result<()> {
    if let Some(folder) = &needs.rustup_home
        && !agent.env.contains_key("RUSTUP_HOME")
    {
        draft.set(&["agents", name, "env"], "RUSTUP_HOME", folder)?;
    }
    let table = &["agents", name, "confine"];
    let hosts = draft.add(table, "hosts", &needs.hosts)?;
    if !hosts.is_empty() {
        draft.note(format!("{name} may reach {}.", hosts.join(", ")));
    }
    for path in draft.add(table, "read", needs.read.iter().map(|path| with_tilde(path)))? {
        draft.note(format!("{name} may read {path}."));
    }
    for file in &needs.withheld {
        draft.note(format!("{} holds a credential, so {name} does not get it.", file.display()));
    }
    Ok(())
}

fn with_tilde(path: &Path) -> String {
    match std::env::home_dir().and_then(|home| path.strip_prefix(home).ok()) {
        Some(inside) => format!("~/{}", inside.display()),
        None => path.display().to_string(),
    }
}
