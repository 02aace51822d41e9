//! The files that a caller's tasks start from.

use std::path::Path;

use crate::{
    Result,
    agent::{snapshot, worktree},
    apply::CallersFiles,
    config::Workspace,
    hub::Hub,
    model::{Actor, ActorKey, Room, Snapshot, Task, Thread},
};

/// `None` where no agent could start from them.
pub async fn of(hub: &Hub, caller: &ActorKey, cwd: &Path) -> Result<Option<CallersFiles>> {
    let config = hub.config();
    let Some(settings) = config.agents.get(&caller.agent) else { return Ok(None) };
    if config.agents.values().all(|agent| agent.workspace == Workspace::Shared) {
        return Ok(None);
    }
    let thread: Thread = hub.read(|db| db.get(&caller.thread))?;
    let task = match &thread.task {
        Some(id) => Some(hub.read(|db| db.get::<Task>(id))?),
        None => None,
    };
    let is_at_work =
        task.as_ref().is_some_and(|task| task.is_open() && task.worker().as_ref() == Some(caller));
    let given = task.and_then(|task| task.brief.snapshot);

    // A dispatcher has no files of its own: those of its folder may be other ones than it was asked
    // about. After its task, a person who asks again means the shared folder as it is now, if that
    // is where the files came from.
    if let Some(given) = &given
        && settings.dispatch.is_some()
        && (is_at_work || given.of_worktree)
    {
        let workdirs = snapshot::workdirs_in(&config, &given.repository).await;
        return Ok(Some(CallersFiles { snapshot: given.clone(), workdirs }));
    }
    let Some(workdirs) = snapshot::wanted_by(&config, cwd).await? else { return Ok(None) };
    let snapshot = snapshot::snapshot(&config, cwd).await?;
    let Some(own) = hub.read(|db| db.get::<Actor>(caller))?.state.worktree else {
        return Ok(Some(CallersFiles { snapshot, workdirs }));
    };
    let room = hub.read(|db| db.find::<Room>(&thread.room))?;
    let of_room = room.as_ref().and_then(|room| room.rules(&config)?.workdir.as_ref());
    let workdir = of_room.unwrap_or(&settings.workdir);
    let base =
        worktree::base_of_change(&own, settings, workdir, given.as_ref(), &snapshot.commit).await?;
    let snapshot = Snapshot { base: Some(base), of_worktree: true, ..snapshot };
    Ok(Some(CallersFiles { snapshot, workdirs }))
}
