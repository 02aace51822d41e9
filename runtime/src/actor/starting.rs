//! Gets an actor's folders and socket ready, and a head start on its process where there is one to
//! be had: a spare, or a start while its worktree is checked out.

use std::{path::PathBuf, sync::Arc};

use taskloom_context_mcp::Listening;
use tokio::sync::oneshot;

use super::{
    Live,
    folders::{self, Folders},
    hosts,
    spares::Sandboxed,
};
use crate::{
    Code, Error,
    agent::{
        fence::Fence,
        launch::{Launch, Running},
        presets,
        sandbox::Mounted,
        workspace::{self, Empty, Prepared, Wanted},
    },
    apply::TurnPlan,
    config::{Agent, Config, Workspace},
    decide::turn::Ending,
    git::{
        Start,
        worktree::{Purpose, Round},
    },
};

pub(super) struct Ready {
    pub folders: Folders,
    pub downloads: PathBuf,
    pub listening: Listening,
    /// It has answered `initialize`, and has no session yet.
    pub running: Option<Running>,
}

pub(super) fn fence<'a>(
    actor: &'a Live,
    plan: &TurnPlan,
    config: &'a Arc<Config>,
    settings: &'a Agent,
) -> Fence<'a> {
    let spawner = &actor.services.hub.spawner;
    let keeper = hosts::keeper(actor, plan, settings);
    Fence { config, spawner, agent: &actor.key.agent, settings, keeper }
}

/// The thread's worktree, at its caller's newest snapshot, if the agent works in one.
pub(super) async fn workspace(
    actor: &Live,
    plan: &TurnPlan,
    settings: &Agent,
    before_files: impl FnOnce(Empty),
) -> Result<Option<Prepared>, Ending> {
    if settings.workspace != Workspace::Worktree || plan.role.reads_only {
        return Ok(None);
    }
    let config = actor.services.hub.config();
    let fence = fence(actor, plan, &config, settings);
    let mut round = None;
    if let Some(task) = &plan.task
        && let Some(files) = &task.brief.snapshot
    {
        let is_gate = task.gate.is_some() || plan.thread.is_review;
        round = Some(Round { task: &task.id, files, is_gate });
    }
    let wanted = Wanted {
        workdir: &plan.workdir,
        thread: &plan.thread.key,
        is_from_fork: plan.thread.is_from_fork,
        start: Start::of(settings, plan.target.as_ref()),
        purpose: Purpose::Turn(round),
    };
    match workspace::prepare(&fence, wanted, before_files).await {
        Ok(prepared) => Ok(Some(prepared)),
        Err(error) if error.code == Code::AgentError => Err(Ending::Failed(error)),
        Err(error) if matches!(error.code, Code::SandboxUnavailable | Code::ForgeAuthRequired) => {
            Err(Ending::Blocked(error))
        }
        Err(error) => Err(Ending::Blocked(Error { code: Code::WorkspaceFailed, ..error })),
    }
}

pub(super) async fn get_ready(
    actor: &Live,
    plan: &TurnPlan,
    config: &Arc<Config>,
    settings: &Agent,
) -> Result<Ready, Ending> {
    let Live { services, key, .. } = actor;
    let (listening, spare) = match services.spares.threads.take(&services.hub, key).await {
        Some(Sandboxed { listening, process }) => (listening, Some(process)),
        None => (folders::listen(config, key).map_err(Ending::Blocked)?, None),
    };
    let may_take_spare = settings.spare > 0 && !plan.role.reads_only;
    let has_any_spare = spare.is_some() || (may_take_spare && !settings.is_sandboxed());

    let (tell, told) = oneshot::channel();
    let tell = Some(tell).filter(|_| !has_any_spare && presets::starts_without_files(settings));
    let before_files = |empty| _ = tell.map(|tell| tell.send(empty));
    let start_early = async {
        let Ok(Empty { top, mut reach }) = told.await else { return Ok(None) };
        let downloads = folders::add_its_own(&mut reach, config, settings, key, listening.path())
            .map_err(Ending::Blocked)?;
        let launch = Launch {
            fence: fence(actor, plan, config, settings),
            cwd: &top,
            downloads: Some(&downloads),
            runs_nothing: services.rejects_all_commands(settings),
        };
        launch.start(reach).await.map(Some)
    };
    let (prepared, mut running) =
        tokio::try_join!(workspace(actor, plan, settings, before_files), start_early)?;

    let folders = match prepared {
        Some(prepared) => Ok(prepared.into()),
        None if plan.role.reads_only => folders::empty(config, settings, key),
        None => folders::shared(config, settings, &plan.workdir),
    };
    let mut folders = folders.map_err(Ending::Blocked)?;
    let downloads =
        folders::add_its_own(&mut folders.reach, config, settings, key, listening.path())
            .map_err(Ending::Blocked)?;

    // A gate runs its own copy of a script, and a spare would run the configured one.
    let runs_the_same = folders.run == settings.run;
    if may_take_spare && runs_the_same && presets::suits_a_spare(settings, &folders.cwd) {
        running = match spare {
            Some(spare) => {
                let mounted = Mounted::now(config, &folders.cwd, &folders.reach);
                spare.if_alike(settings, &mounted, hosts::keeper(actor, plan, settings))
            }
            None if settings.is_sandboxed() => running,
            None => services.spares.processes.take(&key.agent, settings).await,
        };
    }
    Ok(Ready { folders, downloads, listening, running })
}
