//! An actor's process with its ACP session and context socket. They begin and end together.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use taskloom_context_mcp::{Binding, ContextSocket, Listening};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Live, ToolStateGuard, bookkeeping,
    folders::Folders,
    starting::{self, Ready},
};
use crate::{
    agent::{
        Reach,
        acp::{self, Loading, Wanted},
        launch::{self, Launch, Running},
        presets,
        process::Exit,
        sandbox::Grant,
    },
    apply::{TurnPlan, WarmProcess},
    config::Agent,
    decide::turn::Ending,
    git::worktree,
    model::{Actor, WantedOption, Worktree},
    render::notice,
};

/// No agent takes this long to start its MCP servers.
const TOOLS_TIME: Duration = Duration::from_secs(30);
/// A process can die for any reason just as it loads. Twice in a row, the session is the reason.
const LOAD_TRIES: usize = 2;

pub struct Session {
    pub running: Running,
    pub socket: ContextSocket,
    pub warm: WarmProcess,
    pub cwd: PathBuf,
    /// The process stays in this very folder, even if another takes its name.
    cwd_inode: Option<u64>,
    pub worktree: Option<Worktree>,
    /// What it was started from. After a reload that changes these, the next turn gets a new
    /// process.
    pub settings: Agent,
    pub grant: Option<Grant>,
    /// What its preset has to tell the model.
    pub advice: Option<String>,
    /// The options that it has been given.
    pub options: Vec<WantedOption>,
    _bookkeeping: AbortOnDropHandle<()>,
    _watching_tools: AbortOnDropHandle<()>,
    _tool_state: ToolStateGuard,
}

/// Says so if the actor's last turn was in another worktree, as when `workdir` has changed.
async fn name_worktree_left_behind(actor: &Live, current: Option<&Worktree>) {
    let Ok(stored) = actor.services.hub.read(|db| db.get::<Actor>(&actor.key)) else { return };
    if let Some(earlier) = &stored.state.worktree
        && worktree::holds_work(&earlier.path)
        && current.is_none_or(|current| inode_of(&current.path) != inode_of(&earlier.path))
    {
        actor.say(notice::worktree_left_behind(&actor.key.agent, &earlier.path)).await;
    }
}

fn inode_of(folder: &Path) -> Option<u64> {
    Some(folder.metadata().ok()?.ino())
}

/// A process with the earlier session or, where that can't be loaded, with a new one.
async fn start(
    started: Option<Running>,
    launch: &Launch<'_>,
    reach: &Reach,
    wanted: &Wanted<'_>,
    plan: &TurnPlan,
) -> Result<(Running, String), Ending> {
    let mut running = match started {
        Some(started) => started,
        None => launch.start(reach.clone()).await?,
    };
    let explain = async |ending, running: Running| {
        let exit = running.end(Duration::from_millis(500)).await;
        launch::explained(ending, &exit)
    };
    if let Some(earlier) = &plan.session {
        for _ in 0..LOAD_TRIES {
            running.acp.transcript().tab.total = plan.session_cost.clone();
            running.acp.transcript().offers.options = plan.offered_options.clone();
            match running.acp.load_session(earlier, wanted).await {
                Ok(Loading::Done) => return Ok((running, earlier.clone())),
                Ok(Loading::Refused) => break,
                Ok(Loading::Fatal) => {
                    running.end(Duration::ZERO).await;
                    running = launch.start(reach.clone()).await?;
                }
                Err(ending) => return Err(explain(ending, running).await),
            }
        }
        tracing::info!("the session can't be loaded; starting a new one");
    }
    running.acp.transcript().tab.total = None;
    running.acp.transcript().offers.options.clear();
    match running.acp.new_session(wanted).await {
        Ok(session) => Ok((running, session)),
        Err(ending) => Err(explain(ending, running).await),
    }
}

/// No agent reports an MCP server that failed to start, so the thread is told if none connects,
/// however short the turns.
fn watch_tools(actor: &Live, socket: &ContextSocket) -> AbortOnDropHandle<()> {
    let actor = actor.clone();
    let reached = socket.reached();
    AbortOnDropHandle::new(tokio::spawn(async move {
        if tokio::time::timeout(TOOLS_TIME, reached).await.is_err() {
            actor.say(notice::failure(&acp::tools_unreachable(&actor.key.agent))).await;
        }
    }))
}

fn serve(actor: &Live, plan: &TurnPlan, settings: &Agent, listening: Listening) -> ContextSocket {
    let key = &actor.key;
    let mut binding =
        Binding::new(&key.agent, key.thread.as_str(), plan.thread.room.clone(), plan.role);
    binding.tool_set = settings.tool_set;
    binding.instructions = plan.introduction.clone();
    binding.requester = plan.thread.requester.clone();
    ContextSocket::serve(listening, binding, &actor.services.tools)
}

impl Session {
    pub(super) async fn open(
        actor: &Live,
        plan: &TurnPlan,
        settings: &Agent,
    ) -> Result<Box<Self>, Ending> {
        let Live { services, key, .. } = actor;
        let config = services.hub.config();
        let grant = Grant::of(&config, &key.agent);
        let Ready { folders, downloads, listening, running } =
            starting::get_ready(actor, plan, &config, settings).await?;
        let Folders { worktree, cwd, reach, run } = folders;
        name_worktree_left_behind(actor, worktree.as_ref()).await;
        let socket = serve(actor, plan, settings, listening);
        let spawn = socket.binding().spawn;
        let tool_state = ToolStateGuard::new(&services.tool_states, spawn, cwd.clone());

        let as_started = Agent { run, ..settings.clone() };
        let launch = Launch {
            fence: starting::fence(actor, plan, &config, &as_started),
            cwd: &cwd,
            downloads: Some(&downloads),
            runs_nothing: plan.role.reads_only || services.rejects_all_commands(settings),
        };
        let model = plan.model.as_deref();
        let mode = plan.mode.as_deref();
        let setup = presets::session_setup(&launch, mode);
        let wanted = Wanted {
            settings,
            helper: &services.hub.spawner.helper,
            socket: &socket,
            setup: &setup,
            model,
            mode,
            options: &plan.options,
        };
        let (running, session) = start(running, &launch, &reach, &wanted, plan).await?;
        let warm = WarmProcess {
            spawn,
            program: plan.program,
            session,
            role: plan.role,
            model: plan.model.clone(),
            mode: plan.mode.clone(),
            workdir: plan.workdir.clone(),
        };
        Ok(Box::new(Self {
            warm,
            settings: settings.clone(),
            grant,
            advice: setup.advice,
            options: plan.options.clone(),
            _bookkeeping: bookkeeping::start(actor, &running.acp, spawn),
            _watching_tools: watch_tools(actor, &socket),
            _tool_state: tool_state,
            running,
            socket,
            cwd_inode: inode_of(&cwd),
            cwd,
            worktree,
        }))
    }

    pub(super) fn is_usable_with(&self, settings: &Agent, grant: Option<Grant>) -> bool {
        let has_its_files = inode_of(&self.cwd) == self.cwd_inode
            && self.worktree.as_ref().is_none_or(|it| worktree::is_whole(&it.path));
        let is_current =
            self.settings == *settings.in_program(self.warm.program) && self.grant == grant;
        is_current && self.running.acp.is_open() && has_its_files
    }

    /// Unlike a model or a mode, these need no new process.
    pub(super) async fn set_options(&mut self, options: &[WantedOption]) -> Result<(), Ending> {
        if self.options != options {
            self.running.acp.set_options(&self.warm.session, options).await?;
            self.options = options.to_vec();
        }
        Ok(())
    }

    /// Returns when the process and its socket are gone.
    pub async fn close(self, patience: Duration) -> Exit {
        self.socket.binding().stop();
        self.running.end(patience).await
    }
}
