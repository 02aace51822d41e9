//! Has the room's agents work in the project's folder.

use taskloom::{Agent, Result, config::Workspace};

use super::{
    draft::{Draft, list},
    job::Job,
    project,
};
use crate::cli::invalid;

pub fn write(draft: &mut Draft, job: &Job) -> Result<()> {
    if job.adds_a_room() {
        write_folder(draft, job)?;
    } else {
        check_known(job)?;
    }
    write_setup(draft, job)
}

/// A new room gets the folder as its own, unless each of its agents works there anyway.
fn write_folder(draft: &mut Draft, job: &Job) -> Result<()> {
    let (room, project) = (job.room(), &job.project);
    let config = draft.config()?;
    let members: Vec<_> = config.agents.values().filter(|it| it.rooms.contains(&room)).collect();
    if members.iter().all(|agent| job.works_in_project(agent)) {
        return Ok(());
    }
    let folder = project.workdir.to_string_lossy();
    let has_worktrees = members.iter().any(|agent| agent.workspace == Workspace::Worktree);
    if has_worktrees && !project.has_commit {
        let message = format!("The agents work in git worktrees, and {folder} has no commit.");
        return Err(invalid(message, "Name a repository, or new agents with --agent NAME."));
    }
    draft.note(format!("In {room}, the agents work in {folder}."));
    draft.set(&["rooms", &room], "workdir", folder.as_ref())
}

/// An agent that comes from another project needs this one's `setup`, and not its own.
fn write_setup(draft: &mut Draft, job: &Job) -> Result<()> {
    let (room, config) = (job.room(), draft.config()?);
    let Some(rules) = config.rooms.get(&room) else { return Ok(()) };
    if rules.workdir.is_none() || rules.setup.is_some() {
        return Ok(());
    }
    let setup = job.project.setup;
    let needs_it = |agent: &Agent| {
        let is_a_check = agent.run.is_some() && agent.workspace == Workspace::Worktree;
        agent.setup.is_some() || (is_a_check && !setup.is_empty())
    };
    let mut newcomers =
        config.agents.iter().filter(|(name, it)| job.comes_from_elsewhere(name, it));
    if !newcomers.any(|(_, agent)| needs_it(agent)) {
        return Ok(());
    }
    let setup = if setup.is_empty() { "true" } else { setup };
    draft.set(&["rooms", &room], "setup", list(project::command(setup)))
}

/// A room's landing and its open threads belong to the folder that it has.
fn check_known(job: &Job) -> Result<()> {
    let has_own_folder = job.known_rules().is_some_and(|rules| rules.workdir.is_some());
    let is_for_agents = !job.arguments.team.agents.is_empty() && !has_own_folder;
    let is_empty = job.known_members().next().is_none();
    if is_for_agents || is_empty || job.known_members().any(|(_, it)| job.works_in_project(it)) {
        return Ok(());
    }
    let (room, folder) = (job.room(), job.project.workdir.display());
    let fix = if job.arguments.is_for_dev {
        "Start another team for it, with --dir DIR."
    } else {
        "Give that folder a room of its own, with --room NAME."
    };
    Err(invalid(format!("The agents in {room} work in another folder than {folder}."), fix))
}
