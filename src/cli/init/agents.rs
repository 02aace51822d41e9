//! Writes the table of each new agent, and brings known ones into the room.

use std::path::Path;

use taskloom::{Agent, Helpers, Result, config::Workspace};

use super::{
    draft::{Draft, list},
    job::Job,
    project,
    roster::{Program, Roster, TESTS, Wanted},
};
use crate::{
    cli::{invalid, scribe},
    reviewers::NAMES,
};

pub const GET_REVIEWED: &str = "Get your work reviewed by another agent before you call it done.";

/// Whether it could write a change to land.
pub fn is_an_author(agent: &Agent) -> bool {
    agent.workspace == Workspace::Worktree && agent.run.is_none()
}

pub fn write(draft: &mut Draft, job: &Job, roster: &Roster) -> Result<()> {
    for wanted in &roster.agents {
        match job.known_agent(&wanted.name) {
            Some((name, agent)) => bring_in(draft, job, name, agent, &wanted.program)?,
            None => add(draft, job, wanted)?,
        }
    }
    let config = draft.config()?;
    let presets: Vec<_> = config.agents.values().filter_map(|agent| agent.preset).collect();
    if let Some(preset) = job.arguments.team.preset.filter(|it| !presets.contains(it)) {
        let again = job.again_with(&format!("--agent NAME={preset}"));
        draft.note(format!("No agent uses {preset}. To add one, {again}."));
    } else if roster.agents.iter().any(|it| it.program == Program::Dispatch) {
        let again = job.again_with("--agent coder=claude");
        draft.note(format!("These agents have no model. To add one that has, {again}."));
    }
    Ok(())
}

fn add(draft: &mut Draft, job: &Job, Wanted { name, program }: &Wanted) -> Result<()> {
    let table = &["agents", name];
    if job.arguments.homeserver.is_some() {
        draft.set(table, "user", format!("@{name}:{}", job.server))?;
        let has_token = draft.folder().join(format!("secrets/{name}.token")).exists();
        let kind = if has_token { "token" } else { "password" };
        draft.set(table, &format!("{kind}_file"), format!("secrets/{name}.{kind}"))?;
    }
    draft.add(table, "rooms", [job.room()])?;
    let what = write_program(draft, job, name, program)?;
    let workdir = job.project.workdir.to_string_lossy();
    draft.set(table, "workdir", workdir.as_ref())?;
    let folder = job.known_rules().and_then(|rules| rules.workdir.as_ref());
    let folder = folder.unwrap_or(&job.project.workdir).display();
    draft.note(format!("Adding {name} ({what}), which works in {folder}."));

    let is_scribe = *program == Program::BuiltIn && name == scribe::NAME;
    if job.project.has_commit && (program.has_a_model() || program.is_a_check() || is_scribe) {
        draft.set(table, "workspace", "worktree")?;
        if program.is_a_check() && !job.project.setup.is_empty() {
            draft.set(table, "setup", list(project::command(job.project.setup)))?;
        }
    }
    if program.has_a_model() {
        // With no worktree, an edit would be to the person's own files.
        let edit = job.project.has_commit.then_some("edit");
        draft.add(table, "allow", ["read", "search"].into_iter().chain(edit))?;
        if name == "lead" {
            draft.set(table, "instructions", GET_REVIEWED)?;
        }
    }
    if let Some(description) = usual_description(name, program) {
        draft.set(table, "description", description)?;
    }
    Ok(())
}

/// Returns what it is, in a few words.
fn write_program(draft: &mut Draft, job: &Job, name: &str, program: &Program) -> Result<String> {
    let table = &["agents", name];
    let (key, words) = match program {
        Program::Preset(preset) => {
            draft.set(table, "preset", preset.to_string())?;
            return Ok(preset.to_string());
        }
        Program::Terminal(owner) => {
            draft.set(table, "terminal", owner)?;
            return Ok(format!("the terminal session of {owner}"));
        }
        Program::Dispatch => {
            draft.set(table, "dispatch", list(NAMES))?;
            return Ok("built in".into());
        }
        Program::Known | Program::KnownCheck => {
            return Err(invalid(format!("There is no agent {name}."), "Give it a program."));
        }
        Program::BuiltIn => {
            let words = Helpers::agent_named(name)?.command.unwrap_or_default();
            draft.set(table, "command", list(words))?;
            return Ok("built in".into());
        }
        Program::Command(words) => ("command", words.clone()),
        Program::Run(words) => ("run", words.clone()),
        Program::UsualTests => ("run", usual_tests(job, name)?),
    };
    draft.set(table, key, list(&words))?;
    Ok(format!("`{}`", shell_words::join(words)))
}

fn usual_tests(job: &Job, name: &str) -> Result<Vec<String>> {
    if job.project.check.is_empty() {
        let message = format!("No test command is known for {}.", job.project.workdir.display());
        return Err(invalid(message, format!("Name it, as in --agent '{name}=run:make test'.")));
    }
    Ok(project::command(job.project.check))
}

fn usual_description(name: &str, program: &Program) -> Option<&'static str> {
    match (name, program) {
        (_, Program::UsualTests) | ("tests", Program::Run(_)) => {
            Some("Runs the project's tests on its caller's files")
        }
        (_, Program::Run(_)) => Some("Runs a check on its caller's files"),
        ("lead", _) if program.has_a_model() => Some("Plans changes and writes them"),
        ("reviewer", _) if program.has_a_model() => Some("Reviews the changes of others"),
        _ => None,
    }
}

fn bring_in(
    draft: &mut Draft,
    job: &Job,
    name: &str,
    agent: &Agent,
    program: &Program,
) -> Result<()> {
    let room = job.room();
    let joins = !draft.add(&["agents", name], "rooms", [&room])?.is_empty();
    if joins {
        draft.note(format!("{name} joins {room}."));
    }
    check_program(name, agent, program)?;
    let runs_the_tests = *program == Program::UsualTests || (name == TESTS && agent.run.is_some());
    match program {
        Program::Run(words) => set_check(draft, job, name, agent, words),
        _ if runs_the_tests && joins && !job.project.is_at(&agent.workdir) => {
            set_check(draft, job, name, agent, &usual_tests(job, name)?)
        }
        _ => Ok(()),
    }
}

/// A known agent's other keys may suit only the program that it has.
fn check_program(name: &str, agent: &Agent, program: &Program) -> Result<()> {
    let is_the_same = match program {
        Program::Known | Program::KnownCheck => true,
        Program::Preset(preset) => agent.preset == Some(*preset),
        Program::Terminal(owner) => agent.terminal.as_ref() == Some(owner),
        Program::Command(words) => {
            agent.command.as_ref().is_some_and(|it| is_same_command(it, words))
        }
        Program::BuiltIn => agent.command.is_some() && !agent.has_a_model(),
        Program::Dispatch => agent.dispatch.is_some(),
        Program::UsualTests | Program::Run(_) => agent.run.is_some(),
    };
    if is_the_same {
        return Ok(());
    }
    let message = format!("The config has an agent {name} already, with another program.");
    Err(invalid(message, format!("Choose another name, or write just --agent {name} to keep it.")))
}

/// The config's has its program's path resolved.
fn is_same_command(known: &[String], given: &[String]) -> bool {
    let program = |words: &[String]| Some(Path::new(words.first()?).file_name()?.to_owned());
    program(known) == program(given) && known.get(1..) == given.get(1..)
}

/// For this room alone, if the agent has others.
fn set_check(
    draft: &mut Draft,
    job: &Job,
    name: &str,
    agent: &Agent,
    words: &[String],
) -> Result<()> {
    let room = job.room();
    let of_room = job.known_rules().and_then(|rules| rules.agents.get(name)?.run.as_deref());
    if of_room.or(agent.run.as_deref()) == Some(words) {
        return Ok(());
    }
    draft.note(format!("{name} runs `{}` in {room}.", shell_words::join(words)));
    if of_room.is_none() && agent.rooms == [room.as_str()] {
        return draft.set(&["agents", name], "run", list(words));
    }
    draft.set(&["rooms", &room, "agents", name], "run", list(words))
}
