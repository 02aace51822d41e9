//! The files of a folder that a person has given: an assignment's `from`, or where their terminal
//! session runs.

use std::{collections::BTreeSet, path::Path};

use crate::{
    Code, Error, Result,
    apply::CallersFiles,
    config::Workspace,
    decide::address::{Address, answers_to},
    git::{Start, Workdir},
    hub::Hub,
    model::{Room, Snapshot, Target},
};

/// For a task in `room` to the agent or role `wanted`. A failure is kept for later, since a repeat
/// needs no files.
pub async fn read(hub: &Hub, folder: &Path, room: Option<&Room>, wanted: &str) -> CallersFiles {
    let snapshot = snapshot(hub, folder, room, wanted).await;
    let of_worktree = snapshot.as_ref().is_ok_and(|it| it.of_worktree);
    let workdirs = Workdir::beside(&hub.git(), folder).await;
    CallersFiles { snapshot, of_worktree, workdirs, same_files: None }
}

/// The same for a terminal session, whose tasks may go to several agents.
pub async fn of_session(
    hub: &Hub,
    folder: &Path,
    room: &Room,
    first: &str,
) -> Result<CallersFiles> {
    let mut files = read(hub, folder, Some(room), Address::parse(first).target).await;
    let (config, git) = (hub.config(), hub.git());
    let mut same_files = BTreeSet::new();
    if let Ok(own) = Workdir::open(&git, folder).await
        && !own.is_ignored().await?
    {
        for other in &files.workdirs {
            if Workdir::open(&git, other).await.is_ok_and(|it| it.shares_files_with(&own)) {
                same_files.insert(other.clone());
            }
        }
    } else {
        files.workdirs.clear();
        let all = config.agents.values().map(|agent| room.workdir(&config, agent));
        same_files.extend(all.filter(|it| it.canonicalize().is_ok_and(|it| it == folder)));
    }
    Ok(CallersFiles { same_files: Some(same_files), ..files })
}

async fn snapshot(hub: &Hub, folder: &Path, room: Option<&Room>, wanted: &str) -> Result<Snapshot> {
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
    let name = config.agents.keys().find(|name| answers_to(&config, name, wanted));
    let Some((room, name)) = room.zip(name) else {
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
