//! Offers confinement, and writes the agents' `confine` tables.

use std::path::Path;

use taskloom::{Config, Error, Result};
use taskloom_runtime::internal::HELPER_MARKER;
use toml_edit::{DocumentMut, Item, Table, value};

use super::{
    Arguments, Place, list, questions, table,
    toolchains::{Needs, needs_of},
};

/// Confines agents if the flag or the person wants it. With `asks`, there is a person. In a team
/// that has a confined agent, new ones are confined too.
pub async fn offer(
    document: &mut DocumentMut,
    earlier: Option<&Config>,
    arguments: &Arguments,
    place: &Place<'_>,
    asks: bool,
) -> Result<()> {
    let agents = table(document, "agents")?;
    let open = agents.iter().filter(|(_, agent)| can_be_confined(agent));
    let mut names: Vec<_> = open.map(|(name, _)| name.to_owned()).collect();
    if !arguments.confine {
        names.retain(|name| earlier.is_none_or(|config| !config.agents.contains_key(name)));
    }
    if names.is_empty() {
        if arguments.confine {
            out!("No agent is left to confine.");
        }
        return Ok(());
    }
    let is_usual = earlier.is_some_and(|it| it.agents.values().any(|it| it.confine.is_some()));
    let mut is_wanted = arguments.confine || is_usual;
    if asks && !is_wanted {
        is_wanted = questions::confine().map_err(|error| Error::io("asking", error))?;
    } else if !is_wanted && !arguments.is_for_dev {
        out!("To keep agents from your files and the network, run init again with --confine.");
    }
    if !is_wanted {
        return Ok(());
    }
    for name in names {
        let agent = table(agents, &name)?;
        let workdir = agent.get("workdir").and_then(Item::as_str).unwrap_or_default();
        let needs = needs_of(&place.folder.join(&*shellexpand::tilde(workdir))).await;
        write(agent, &needs)?;
        tell(&name, &needs);
    }
    if which::which("bwrap").is_err() {
        out!("Install bubblewrap: a confined agent does not start without it.");
    }
    Ok(())
}

/// The built-in agents run no code but taskloom's, and a person's own session can't be confined.
fn can_be_confined(agent: &Item) -> bool {
    let words = agent.get("command").and_then(Item::as_array);
    let is_built_in = agent.get("dispatch").is_some()
        || words.is_some_and(|words| words.iter().any(|it| it.as_str() == Some(HELPER_MARKER)));
    let is_open = agent.get("confine").is_none() && agent.get("terminal").is_none();
    agent.is_table() && is_open && !is_built_in
}

fn write(agent: &mut Table, needs: &Needs) -> Result<()> {
    if let Some(folder) = &needs.rustup_home
        && agent.get("env").and_then(|env| env.get("RUSTUP_HOME")).is_none()
    {
        agent["env"]["RUSTUP_HOME"] = value(folder);
    }
    // A check has nobody at hand to answer for it.
    let other_hosts = if agent.contains_key("run") { "deny" } else { "ask" };
    let confine = table(agent, "confine")?;
    confine["hosts"] = list(&needs.hosts);
    confine["other_hosts"] = value(other_hosts);
    confine["read"] = list(needs.read.iter().map(|path| with_tilde(path)));
    Ok(())
}

fn with_tilde(path: &Path) -> String {
    match std::env::home_dir().and_then(|home| path.strip_prefix(home).ok()) {
        Some(inside) => format!("~/{}", inside.display()),
        None => path.display().to_string(),
    }
}

fn tell(agent: &str, needs: &Needs) {
    let hosts: Vec<_> = needs.hosts.iter().map(String::as_str).collect();
    let hosts = if hosts.is_empty() { "none".into() } else { hosts.join(", ") };
    out!("Confining {agent}. Its hosts: {hosts}.");
    for path in &needs.read {
        out!("{agent} may read {}.", with_tilde(path));
    }
    for file in &needs.withheld {
        out!("{} holds a credential, so {agent} does not get it.", file.display());
    }
}
