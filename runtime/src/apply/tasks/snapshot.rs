//! Which of its caller's files a task is about.

use std::{collections::BTreeSet, path::PathBuf};

use crate::{
    Result,
    apply::{
        guard::{Guarded, refuse},
        tx::Tx,
    },
    config::{Agent, Config},
    decide::address::answers_to,
    model::*,
    render::{refusal, review, terminal},
};

/// A caller's files as it gives tasks.
#[derive(Clone, Debug)]
pub struct CallersFiles {
    /// Or why none could be taken.
    pub snapshot: Result<Snapshot>,
    pub of_worktree: bool,
    /// The configured working folders that are in its repository.
    pub workdirs: BTreeSet<PathBuf>,
    /// For a terminal session, which may be in any folder: those that have these very files.
    pub same_files: Option<BTreeSet<PathBuf>>,
}

/// The caller's snapshot for a task that is not stored yet, unless its assignee works in another
/// repository or on another machine. If none could be taken, a task that needs it is refused.
pub fn for_task(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> Guarded<Option<Snapshot>> {
    match &files.same_files {
        Some(same_files) => of_session(tx, task, files, same_files),
        None => of_caller(tx, task, files),
    }
}

/// A person who asks for a review means the files in front of them, so one that can't get those is
/// refused.
fn of_session(
    tx: &Tx<'_>,
    task: &Task,
    files: &CallersFiles,
    same_files: &BTreeSet<PathBuf>,
) -> Guarded<Option<Snapshot>> {
    let room = tx.room(&task.room)?;
    let mut is_usable = true;
    let mut is_elsewhere = false;
    for (name, agent) in who_may_get(tx.config, &task.assignee) {
        let workdir = room.workdir(tx.config, agent);
        let has_other_files = !same_files.contains(&workdir);
        let can_read_them = files.workdirs.contains(&workdir);
        let gives_verdict = task.brief.needs_verdict || !agent.has_a_model();
        if has_other_files && !can_read_them && gives_verdict && agent.terminal.is_none() {
            return refuse(terminal::files_out_of_reach(name));
        }
        is_usable &= can_read_them;
        is_elsewhere |= has_other_files;
    }
    if !is_usable {
        return Ok(None);
    }
    let mut files = CallersFiles { of_worktree: is_elsewhere, ..files.clone() };
    if let Ok(snapshot) = &mut files.snapshot {
        snapshot.of_worktree = is_elsewhere;
        snapshot.same_files = Some(same_files.clone());
    }
    of_caller(tx, task, &files)
}

/// Of this daemon's agents, the assignee or, for a task that waits for one, each that could be.
fn who_may_get<'a>(config: &'a Config, assignee: &Assignee) -> Vec<(&'a String, &'a Agent)> {
    let is_meant = |name: &String| match assignee {
        Assignee::Wanted(it) => answers_to(config, name, it),
        Assignee::Agent(_) | Assignee::Peer(_) => name == assignee.name(),
    };
    config.agents.iter().filter(|(name, _)| is_meant(name)).collect()
}

fn of_caller(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> Guarded<Option<Snapshot>> {
    if !can_use(tx, task, files)? {
        return Ok(None);
    }
    let mut snapshot = match &files.snapshot {
        Ok(snapshot) => snapshot.clone(),
        Err(error) if is_needed(tx, task, files) => return refuse(refusal::no_snapshot(error)),
        Err(_) => return Ok(None),
    };
    let round_before = tx.db.newest_task_in(&task.thread)?;
    if let Some(earlier) = round_before.and_then(|task| task.brief.snapshot) {
        snapshot.previous = Some(earlier.commit);
        // A shared folder's base is its `HEAD`, which would leave out what was committed between
        // the rounds.
        if !snapshot.of_worktree {
            snapshot.base = earlier.base.or(snapshot.base);
        }
    }
    Ok(Some(snapshot))
}

/// Below the review of a pull request, refuses a task that lacks those files and would still judge
/// them, or would take a fork's code to a shared folder.
pub fn require_for_review(tx: &Tx<'_>, task: &Task, parent: &Thread) -> Guarded<()> {
    let name = task.assignee.name();
    let Some(agent) = tx.config.agents.get(name) else { return Ok(()) };
    let needs_them = task.brief.needs_verdict || agent.run.is_some() || parent.is_from_fork;
    if needs_them && (task.brief.snapshot.is_none() || agent.terminal.is_some()) {
        return refuse(review::lacks_the_files(name));
    }
    Ok(())
}

/// The same for files that a script has named. An assignee that would not get them is refused.
pub fn for_assignment(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> Result<Snapshot> {
    let snapshot = files.snapshot.clone()?;
    let name = task.assignee.name();
    if !can_use(tx, task, files)? {
        return Err(refusal::from_another_repository(name));
    }
    if snapshot.of_worktree && tx.config.agents.get(name).is_some_and(Agent::works_in_shared_folder)
    {
        return Err(refusal::from_another_folder(name));
    }
    Ok(snapshot)
}

fn can_use(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> Result<bool> {
    let Some(worker) = task.worker() else {
        return Ok(matches!(task.assignee, Assignee::Wanted(_)));
    };
    let Some(agent) = tx.config.agents.get(&worker.agent) else { return Ok(false) };
    // A dispatcher only passes it on.
    if agent.dispatch.is_some() {
        return Ok(true);
    }
    Ok(files.workdirs.contains(&tx.room(&task.room)?.workdir(tx.config, agent)))
}

/// An assignee in a shared folder starts from no snapshot. Only that shows, though, whether its
/// verdict would be on other files than the caller's.
fn is_needed(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> bool {
    let Some(agent) = tx.config.agents.get(task.assignee.name()) else { return true };
    let gives_verdict = task.brief.needs_verdict || agent.run.is_some();
    !agent.works_in_shared_folder() || (gives_verdict && files.of_worktree)
}
