//! The files that a caller's tasks start from.

use std::path::Path;

use super::landing::in_time;
use crate::{
    Result,
    apply::CallersFiles,
    config::{Config, Workspace},
    git::{Git, Start, Workdir, failed, worktree::Locked},
    hub::Hub,
    model::{Actor, ActorKey, Snapshot, Target, Task, Worktree},
};

/// `None` where no agent could start from them.
pub async fn of(hub: &Hub, caller: &ActorKey) -> Result<Option<CallersFiles>> {
    let config = hub.config();
    let (thread, room) = hub.read(|db| db.place_of(&caller.thread))?;
    let Some(settings) = room.settings(&config, &caller.agent) else { return Ok(None) };
    let workdir = room.workdir(&config, &settings);
    let task = match &thread.task {
        Some(id) => Some(hub.read(|db| db.get::<Task>(id))?),
        None => None,
    };
    let is_at_work =
        task.as_ref().is_some_and(|task| task.is_open() && task.worker().as_ref() == Some(caller));
    let given = task.and_then(|task| task.brief.snapshot);
    let git = hub.git();

    // A dispatcher has no files of its own: those of its folder may be other ones than it was asked
    // about. After its task, a person who asks again means the shared folder as it is now, if that
    // is where the files came from.
    if let Some(given) = &given
        && settings.dispatch.is_some()
        && (is_at_work || given.of_worktree)
    {
        let home = if given.repository.exists() { &given.repository } else { &workdir };
        let workdirs = Workdir::beside(&git, home).await;
        let of_worktree = given.of_worktree;
        let (snapshot, same_files) = (Ok(given.clone()), given.same_files.clone());
        return Ok(Some(CallersFiles { snapshot, of_worktree, workdirs, same_files }));
    }

    if !thread.is_review && config.agents.values().all(|it| it.workspace == Workspace::Shared) {
        return Ok(None);
    }
    let own = hub.read(|db| db.get::<Actor>(caller))?.state.worktree;
    let mut workdirs = Workdir::beside(&git, &workdir).await;
    if own.is_some() {
        workdirs.insert(workdir.clone());
    } else if !workdirs.iter().any(|workdir| may_get_a_worktree(&config, workdir)) {
        return Ok(None);
    }
    let target = room.land(&config).map(Target::of);
    let start = Start::of(&settings, target.as_ref());
    let taken = in_time(take(&git, start, &workdir, own.as_ref(), given.as_ref())).await;
    let Some(snapshot) = taken.transpose() else { return Ok(None) };
    Ok(Some(CallersFiles { snapshot, of_worktree: own.is_some(), workdirs, same_files: None }))
}

fn may_get_a_worktree(config: &Config, workdir: &Path) -> bool {
    let mut in_worktrees = config.agents.values().filter(|it| it.workspace == Workspace::Worktree);
    in_worktrees.any(|agent| agent.workdir == workdir)
        || config.rooms.values().any(|rules| rules.workdir.as_deref() == Some(workdir))
}

async fn take(
    git: &Git,
    start: Start<'_>,
    workdir: &Path,
    own: Option<&Worktree>,
    given: Option<&Snapshot>,
) -> Result<Option<Snapshot>> {
    let workdir = Workdir::open(git, workdir).await?;
    let Some(own) = own else { return workdir.snapshot().await };
    let Some(worktree) = Locked::open(git, &own.path).await? else {
        return Err(failed(format!("{} has been removed.", own.path.display())));
    };
    Ok(Some(worktree.snapshot(&workdir, start, given).await?))
}
