//! The files of an assignment's `from`.

use std::path::Path;

use crate::{
    Assignment, Code, Error, Result,
    apply::CallersFiles,
    config::Workspace,
    decide::address::{has_name, has_role},
    git::{Start, Workdir},
    hub::Hub,
    model::{Snapshot, Target},
};

/// A failure is kept for later, since a repeat needs no files.
pub async fn read(hub: &Hub, assignment: &Assignment, folder: &Path) -> CallersFiles {
    let snapshot = snapshot(hub, assignment, folder).await;
    let of_worktree = snapshot.as_ref().is_ok_and(|it| it.of_worktree);
    CallersFiles { snapshot, of_worktree, workdirs: Workdir::beside(&hub.git(), folder).await }
}

async fn snapshot(hub: &Hub, assignment: &Assignment, folder: &Path) -> Result<Snapshot> {
    let unusable = |why: &str| {
        let message = format!("A task can't start from {}: {why}", folder.display());
        Error::new(
            Code::InvalidArguments,
            message,
            "Name a folder of a git checkout that has a commit.",
        )
    };
    if !folder.is_dir() {
        return Err(unusable("that is no folder."));
    }
    let git = hub.git();
    let given = Workdir::open(&git, folder).await.map_err(|error| unusable(&error.message))?;
    let mut snapshot = given.snapshot().await?.ok_or_else(|| unusable("it has no commit."))?;

    let config = hub.config();
    let wanted = assignment.agent.trim();
    let answers =
        |name: &&String| has_name(&config, name, wanted) || has_role(&config, name, wanted);
    let room = hub.read(|db| db.room_named(assignment.room.trim()))?;
    let Some((room, name)) = room.zip(config.agents.keys().find(answers)) else {
        return Ok(snapshot);
    };
    let Some(agent) = room.settings(&config, name) else { return Ok(snapshot) };
    let Ok(own) = Workdir::open(&git, &room.workdir(&config, &agent)).await else {
        return Ok(snapshot);
    };
    snapshot.of_worktree = !own.shares_files_with(&given);

    // The change includes the folder's own commits, from where its assignee would have started.
    let target =
        room.land(&config).map(Target::of).filter(|_| agent.workspace == Workspace::Worktree);
    if let Ok(Some(base)) =
        own.fork_point(&snapshot.commit, Start::of(&agent, target.as_ref())).await
    {
        snapshot.base = Some(base);
    }
    Ok(snapshot)
}
