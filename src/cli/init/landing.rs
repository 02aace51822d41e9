//! Writes a room's `land` table, or adds this run's gates to the one that it has.

use taskloom::{Agent, Config, Result};

use super::{
    agents::{GET_REVIEWED, is_an_author},
    draft::Draft,
    forge,
    job::Job,
    project::Branch,
    roster::Roster,
};
use crate::{cli::invalid, reviewers::NAMES};

/// Each holder of this role reviews every landing.
pub const REVIEWER: &str = "reviewer";

pub fn write(draft: &mut Draft, job: &Job, roster: &Roster) -> Result<()> {
    let (room, config) = (job.room(), draft.config()?);
    let table = &["rooms", &room, "land"];
    let authors = authors(draft, &config, &room);
    let branch = job.project.branch.as_ref().filter(|_| !authors.is_empty());
    match (job.known_landing(), branch) {
        (Some(_), _) => {}
        (None, Some(branch)) if roster.lands => start(draft, job, branch, &config)?,
        (None, Some(branch)) => {
            let again = job.again_with("--land");
            draft.note(format!("To have reviewed and approved changes land on {branch}, {again}."));
            return Ok(());
        }
        (None, None) if roster.lands => {
            let message = format!(
                "Landing needs a git repository on a branch, and a coding agent in {room} that \
                 works in worktrees of it."
            );
            return Err(invalid(message, "Name the repository's folder, and --agent NAME=claude."));
        }
        (None, None) => return Ok(()),
    }
    forge::choose_for_room(draft, job)?;

    for review in draft.add(table, "reviews", reviews(job, &config, &authors))? {
        draft.note(format!("Each change in {room} needs the review of {review}."));
    }
    let checks = roster.agents.iter().filter(|it| it.program.is_a_check()).map(|it| &it.name);
    for check in draft.add(table, "checks", checks)? {
        let of_room = config.rooms.get(&room).and_then(|it| it.agents.get(&check)?.run.as_ref());
        let command = of_room.or_else(|| config.agents.get(&check)?.run.as_ref());
        let command = command.map(|words| format!(" (`{}`)", shell_words::join(words)));
        draft.note(format!(
            "Each change in {room} must pass {check}{}.",
            command.unwrap_or_default()
        ));
    }
    if roster.lands {
        say_what_is_missing(draft, job)?;
    }
    Ok(())
}

fn start(draft: &mut Draft, job: &Job, branch: &Branch, config: &Config) -> Result<()> {
    let room = job.room();
    let table = &["rooms", &room, "land"];
    draft.set(table, "into", &branch.name)?;
    if let Some(remote) = &branch.remote {
        draft.set(table, "remote", remote)?;
    }
    draft.set(table, "approval", true)?;
    draft.note(format!("Changes land on {branch}, each with a person's approval."));
    drop_own_review(draft, config, &room)
}

/// A landing has its own reviews, so one that the lead arranges would be a second.
fn drop_own_review(draft: &mut Draft, config: &Config, room: &String) -> Result<()> {
    let Some(lead) = config.agents.get("lead") else { return Ok(()) };
    let of_room =
        config.rooms.get(room).and_then(|it| it.agents.get("lead")?.instructions.as_ref());
    let is_told_to = lead.instructions.as_deref() == Some(GET_REVIEWED) && of_room.is_none();
    if !is_told_to || !lead.rooms.contains(room) {
        return Ok(());
    }
    if lead.rooms.len() == 1 {
        return draft.remove(&["agents", "lead"], "instructions");
    }
    let here = "A landing has your change reviewed, so ask for no review before it.";
    draft.set(&["rooms", room, "agents", "lead"], "instructions", here)
}

/// The room's agents that could write a change, in the file's order.
fn authors(draft: &Draft, config: &Config, room: &String) -> Vec<String> {
    let is_author = |agent: &Agent| is_an_author(agent) && agent.rooms.contains(room);
    let mut names = draft.agents();
    names.retain(|name| config.agents.get(name).is_some_and(is_author));
    names
}

/// The entries to add to `reviews`. A list with a model in it grows only by `--role`.
fn reviews(job: &Job, config: &Config, authors: &[String]) -> Vec<String> {
    let room = job.room();
    let member = |name: &str| config.agents.get(name).filter(|it| it.rooms.contains(&room));
    let has_the_role =
        |name: &str| member(name).is_some_and(|it| it.roles.iter().any(|it| it == REVIEWER));
    let by_role = vec![format!("all:{REVIEWER}")];
    if let Some(land) = job.known_landing() {
        if job.arguments.team.roles.iter().any(|(name, _)| has_the_role(name)) {
            return by_role;
        }
        let is_built_in = |name: &String| NAMES.contains(&name.as_str());
        if !job.arguments.team.land || !land.reviews.iter().all(is_built_in) {
            return Vec::new();
        }
    }
    if config.agents.keys().any(|name| has_the_role(name)) {
        return by_role;
    }
    // `lead`, or else the first, is taken to write the changes, and can't review its own.
    let mut coders = authors.to_vec();
    coders.retain(|name| member(name).is_some_and(Agent::has_a_model));
    coders.sort_by_key(|name| (name != "lead", name == REVIEWER));
    if let [_writer, second, ..] = coders.as_slice() {
        return vec![coders.iter().find(|name| *name == REVIEWER).unwrap_or(second).clone()];
    }
    NAMES.into_iter().filter(|name| member(name).is_some()).map(String::from).collect()
}

fn say_what_is_missing(draft: &mut Draft, job: &Job) -> Result<()> {
    let mut config = draft.config()?;
    let rules = config.rooms.remove(&job.room());
    let Some(land) = rules.and_then(|rules| rules.land) else { return Ok(()) };
    let has_a_model = |agent: &Agent| agent.has_a_model() && agent.rooms.contains(&job.room());
    let no_model_reviews = land.reviews.iter().all(|name| NAMES.contains(&name.as_str()));
    if no_model_reviews && config.agents.values().any(has_a_model) {
        let again = job.again_with("--agent reviewer=PRESET --land");
        draft.note(format!("No second coding agent reviews a change. For one, {again}."));
    }
    if land.checks.is_empty() {
        let again = job.again_with("--check COMMAND --confine");
        draft.note(format!("No tests are run on a change. To have some, {again}."));
    }
    Ok(())
}
