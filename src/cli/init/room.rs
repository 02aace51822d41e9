//! Has the room's agents work in the project's folder.

use taskloom::{Agent, Result, config::Workspace};

use super::{
    draft::{Draft, list},
    job::Job,
    project,
};
use crate::cli::invalid;

/// A new room gets the folder as its own, unless each of its agents works there anyway.
pub fn write(draft: &mut Draft, job: &Job) -> Result<()> {
    if !job.adds_a_room() {
        return check_known(job);
    }
    let (room, project) = (job.room(), &job.project);
    let config = draft.config()?;
    let members: Vec<_> = config.agents.values().filter(|it| it.rooms.contains(&room)).collect();
    let of_room = job.known_rules().and_then(|rules| rules.workdir.as_ref());
    if members.iter().all(|agent| project.is_at(of_room.unwrap_or(&agent.workdir))) {
        return Ok(());
    }
    let folder = project.workdir.to_string_lossy();
    let has_worktrees = members.iter().any(|agent| agent.workspace == Workspace::Worktree);
    if has_worktrees && !project.has_commit {
        let message = format!("The agents work in git worktrees, and {folder} has no commit.");
        return Err(invalid(message, "Name a repository, or new agents with --agent NAME."));
    }
    let table = &["rooms", &room];
    draft.set(table, "workdir", folder.as_ref())?;
    draft.note(format!("In {room}, the agents work in {folder}."));
    if has_worktrees && !project.setup.is_empty() {
        draft.set(table, "setup", list(project::command(project.setup)))?;
    } else if members.iter().any(|agent| agent.setup.is_some()) {
        // In place of the other project's.
        draft.set(table, "setup", list(["true"]))?;
    }
    Ok(())
}

/// A room's landing and its open threads belong to the folder that it has.
fn check_known(job: &Job) -> Result<()> {
    let of_room = job.known_rules().and_then(|rules| rules.workdir.as_ref());
    let works_there = |agent: &Agent| job.project.is_at(of_room.unwrap_or(&agent.workdir));
    let is_for_agents = !job.arguments.team.agents.is_empty() && of_room.is_none();
    let has_members = job.known_members().next().is_some();
    if is_for_agents || !has_members || job.known_members().any(|(_, agent)| works_there(agent)) {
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
