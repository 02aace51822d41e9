//! Which of its caller's files a task is about.

use std::{collections::BTreeSet, path::PathBuf};

use crate::{Result, apply::tx::Tx, model::*};

/// A caller's files as it gives tasks.
#[derive(Clone, Debug)]
pub struct CallersFiles {
    pub snapshot: Snapshot,
    /// The configured working folders that are in its repository.
    pub workdirs: BTreeSet<PathBuf>,
}

/// The caller's snapshot for a task that is not stored yet, unless its assignee works in another
/// repository or on another machine.
pub fn for_task(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> Result<Option<Snapshot>> {
    if !can_use(tx, task, files)? {
        return Ok(None);
    }
    let mut snapshot = files.snapshot.clone();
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

fn can_use(tx: &Tx<'_>, task: &Task, files: &CallersFiles) -> Result<bool> {
    let Some(worker) = task.worker() else {
        return Ok(matches!(task.assignee, Assignee::Wanted(_)));
    };
    // A dispatcher only passes it on.
    if tx.config.agents.get(&worker.agent).is_some_and(|agent| agent.dispatch.is_some()) {
        return Ok(true);
    }
    Ok(tx.workdir(&worker)?.is_some_and(|workdir| files.workdirs.contains(&workdir)))
}
