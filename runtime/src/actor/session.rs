//! An actor's process with its ACP session and context socket. They begin and end together.

use std::{path::PathBuf, sync::Arc, time::Duration};

use taskloom_context_mcp::{Binding, ContextSocket, SpawnId};

use super::{Desk, Desks, Live};
use crate::{
    Code, Error,
    agent::{
        acp::Wanted,
        files,
        launch::{self, Reach, Running},
        process::Exit,
        worktree::{self, Prepared},
    },
    apply::{TurnPlan, Warm},
    config::{Agent, Workspace},
    decide::turn::Ending,
    model::Worktree,
};

pub struct Session {
    pub running: Running,
    pub socket: ContextSocket,
    pub warm: Warm,
    pub cwd: PathBuf,
    pub worktree: Option<Worktree>,
    /// What it was started from. After a reload that changes these, the next turn gets a new process.
    pub settings: Agent,
    pub told_of_tools: bool,
    _desk: DeskGuard,
}

struct DeskGuard(Arc<Desks>, SpawnId);

impl Drop for DeskGuard {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

/// The thread's worktree, at its caller's newest snapshot, if the agent works in one.
pub(super) async fn workspace(actor: &Live, plan: &TurnPlan, settings: &Agent) -> Result<Option<Prepared>, Ending> {
    if settings.workspace != Workspace::Worktree || plan.role.reads_only {
        return Ok(None);
    }
    let (config, given) = (actor.stage.hub.config(), plan.task.as_ref().and_then(|task| task.brief.snapshot.as_ref()));
    let prepared =
        worktree::prepare(&config, &actor.stage.spawner, settings, &plan.workdir, &actor.key.thread, given).await;
    prepared.map(Some).map_err(|error| Ending::Blocked(Error { code: Code::WorkspaceFailed, ..error }))
}

impl Session {
    pub(super) async fn open(actor: &Live, plan: &TurnPlan, settings: &Agent) -> Result<Box<Self>, Ending> {
        let (stage, key, config) = (&actor.stage, &actor.key, actor.stage.hub.config());
        let (worktree, cwd, mut reach) = match workspace(actor, plan, settings).await? {
            Some(Prepared { worktree, cwd, reach }) => (Some(worktree), cwd, reach),
            None => {
                // Whoever can write there can make the next `git` outside the sandbox run anything.
                let readable = vec![plan.workdir.join(".git")];
                (None, plan.workdir.clone(), Reach { writable: vec![plan.workdir.clone()], readable })
            }
        };
        let mut binding = Binding::new(&key.agent, key.thread.as_str(), plan.thread.room.clone(), plan.role);
        (binding.tool_set, binding.instructions) = (settings.tool_set, plan.introduction.clone());
        binding.requester = plan.thread.requester.clone();
        let spawn = binding.spawn;
        let socket = ContextSocket::bind(&config.socket_dir(), &stage.registry, binding, &stage.tools);
        let socket = socket.map_err(|error| Ending::Blocked(Error::io("opening a socket in `run_dir`", error)))?;
        stage.desks.lock().insert(spawn, Desk { cwd: cwd.clone(), report: None });
        let desk = DeskGuard(stage.desks.clone(), spawn);

        let mut running = match stage.spares.take(&key.agent, settings).await {
            Some(spare) => spare,
            None => {
                let downloads = files::downloads(&config, &key.thread);
                if settings.sandbox {
                    std::fs::create_dir_all(&downloads)
                        .map_err(|error| Ending::Blocked(Error::io(downloads.display(), error)))?;
                }
                reach.readable.push(downloads);
                reach.writable.push(socket.path().to_owned());
                let program =
                    launch::program(&stage.spawner, &key.agent, settings, &cwd).await.map_err(Ending::Blocked)?;
                let program = launch::fenced(&config, &stage.spawner, settings, program, &reach)
                    .await
                    .map_err(Ending::Blocked)?;
                launch::start(&stage.spawner, &key.agent, &program).await?
            }
        };
        let (earlier, model, mode) = (plan.session.as_deref(), plan.model.as_deref(), plan.mode.as_deref());
        let wanted =
            Wanted { settings, helper: &stage.spawner.helper, socket: &socket, cwd: &cwd, earlier, model, mode };
        let session = match running.acp.open_session(&wanted).await {
            Ok(session) => session,
            Err(ending) => return Err(launch::explained(ending, &running.end(Duration::from_millis(500)).await)),
        };
        stage.registry.bind_session(spawn, &session);
        let (model, mode, workdir) = (plan.model.clone(), plan.mode.clone(), plan.workdir.clone());
        let (warm, settings) = (Warm { spawn, session, role: plan.role, model, mode, workdir }, settings.clone());
        Ok(Box::new(Self { running, socket, warm, cwd, worktree, settings, told_of_tools: false, _desk: desk }))
    }

    /// Returns when the process and its socket are gone.
    pub async fn close(self, patience: Duration) -> Exit {
        self.socket.binding().stop();
        self.running.end(patience).await
    }
}
