//! Chooses the new agents, and writes their tables into the config.

use std::path::{Path, PathBuf};

use taskloom::{Helpers, Result, config::Preset};
use toml_edit::{Table, value};

use super::{Arguments, Place, invalid, list, parse_preset, table};
use crate::reviewers::{NAMES, git};

pub const GET_REVIEWED: &str = "Get your work reviewed by another agent before you call it done.";

struct NewAgent {
    name: String,
    program: Program,
}

enum Program {
    Preset(Preset),
    Command(Vec<String>),
    /// It gives its work to the built-in checks.
    Dispatch,
    /// The own session of this person.
    Terminal(String),
}

/// Adds those that `agents` lacks.
pub async fn add(agents: &mut Table, arguments: &Arguments, place: &Place<'_>) -> Result<()> {
    let workdir = workdir(arguments)?;
    let in_repository = git(&workdir, &["rev-parse", "--verify", "HEAD"]).await.is_ok();
    let mut team = choose(arguments, place.person)?;
    team.retain(|new| !agents.contains_key(&new.name));
    for NewAgent { name, program } in team {
        let what = match &program {
            Program::Preset(preset) => format!(" ({preset})"),
            Program::Terminal(owner) => format!(" (the terminal session of {owner})"),
            _ => String::new(),
        };
        out!("Adding {name}{what}, which works in {}.", workdir.display());
        let agent = new_table(agents, &name, arguments, place)?;
        match &program {
            Program::Preset(preset) => agent["preset"] = value(preset.to_string()),
            Program::Command(words) => agent["command"] = list(words),
            Program::Terminal(owner) => agent["terminal"] = value(owner),
            Program::Dispatch => agent["dispatch"] = list(NAMES),
        }
        agent["workdir"] = value(workdir.to_string_lossy().as_ref());
        if matches!(program, Program::Preset(_)) {
            add_coding_settings(agent, &name, in_repository);
        }
    }
    Ok(())
}

/// An agent's table, with its account and its room.
pub fn new_table<'a>(
    agents: &'a mut Table,
    name: &str,
    arguments: &Arguments,
    place: &Place<'_>,
) -> Result<&'a mut Table> {
    let agent = table(agents, name)?;
    if arguments.homeserver.is_some() {
        agent["user"] = value(format!("@{name}:{}", place.server));
        let has_token = place.folder.join(format!("secrets/{name}.token")).exists();
        let kind = if has_token { "token" } else { "password" };
        agent[&format!("{kind}_file")] = value(format!("secrets/{name}.{kind}"));
    }
    agent["rooms"] = list([place.room]);
    Ok(agent)
}

fn add_coding_settings(agent: &mut Table, name: &str, in_repository: bool) {
    if in_repository {
        agent["allow"] = list(["read", "search", "edit"]);
        agent["workspace"] = value("worktree");
    } else {
        agent["allow"] = list(["read", "search"]);
    }
    if name == "lead" {
        agent["instructions"] = value(GET_REVIEWED);
    }
}

pub fn workdir(arguments: &Arguments) -> Result<PathBuf> {
    let given = arguments.workdir.as_deref().unwrap_or(Path::new(".")).to_string_lossy();
    let given = shellexpand::tilde(&given);
    Path::new(given.as_ref())
        .canonicalize()
        .map_err(|error| invalid(format!("{given}: {error}."), "Name a folder with --workdir."))
}

fn choose(arguments: &Arguments, person: &str) -> Result<Vec<NewAgent>> {
    let installed = match arguments.preset {
        Some(preset) => vec![preset],
        None if arguments.checks_only => Vec::new(),
        None => Preset::ALL.iter().copied().filter(|preset| preset.is_present()).collect(),
    };
    if !arguments.agents.is_empty() {
        return coding_team(&arguments.agents, &installed, person);
    }
    if !installed.is_empty() {
        return coding_team(&["lead".into(), "reviewer".into()], &installed, person);
    }
    out!(
        "With no coding agent, the team is a lead and three built-in checks. Add one later with \
         --agent NAME=claude."
    );
    let mut team = vec![NewAgent { name: "lead".into(), program: Program::Dispatch }];
    for name in NAMES {
        let words = Helpers::agent_named(name)?.command.unwrap_or_default();
        team.push(NewAgent { name: name.into(), program: Program::Command(words) });
    }
    Ok(team)
}

/// Each of `entries` is `NAME`, `NAME=PRESET`, `NAME=@OWNER:SERVER`, or `NAME=terminal` for a
/// session of `person`.
fn coding_team(entries: &[String], installed: &[Preset], person: &str) -> Result<Vec<NewAgent>> {
    let mut team = Vec::new();
    for (number, entry) in entries.iter().enumerate() {
        let wrong =
            |why: &str| invalid(format!("--agent {entry}: {why}."), "Write it as NAME=claude.");
        let (name, program) = match entry.split_once('=').map(|(name, it)| (name, it.trim())) {
            Some((name, kind)) if kind.eq_ignore_ascii_case("terminal") => {
                (name, Program::Terminal(person.to_owned()))
            }
            Some((name, owner)) if owner.starts_with('@') => {
                (name, Program::Terminal(owner.into()))
            }
            Some((name, preset)) => {
                (name, Program::Preset(parse_preset(preset).map_err(|why| wrong(&why))?))
            }
            None if installed.is_empty() => return Err(wrong("no coding agent is installed")),
            // Where several are installed, the reviewer is another than the lead.
            None => (entry.as_str(), Program::Preset(installed[number % installed.len()])),
        };
        team.push(NewAgent { name: name.trim().to_lowercase(), program });
    }
    Ok(team)
}
