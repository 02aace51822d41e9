//! An actor's process with its ACP session and context socket. They begin and end together.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use taskloom_context_mcp::{Binding, ContextSocket};
use tokio_util::task::AbortOnDropHandle;

use super::{Live, ToolStateGuard, bookkeeping, hosts};
use crate::{
    Code, Error,
    agent::{
        Reach,
        acp::{self, Loading, Wanted},
        fence::Fence,
        files,
        launch::{self, Launch, Running},
        presets,
        process::Exit,
        sandbox::Grant,
        workspace::{self, Prepared},
    },
    apply::{TurnPlan, WarmProcess},
    config::{Agent, Config, Workspace},
    decide::turn::Ending,
    disk,
    folders::make_socket_folder,
    git::{
        self, Start,
        worktree::{self, Round},
    },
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

fn fence<'a>(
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
    let start = Start::of(settings, plan.target.as_ref());
    match workspace::prepare(&fence, &plan.workdir, &plan.thread, start, round).await {
        Ok(prepared) => Ok(Some(prepared)),
        Err(error) if error.code == Code::AgentError => Err(Ending::Failed(error)),
        Err(error) if matches!(error.code, Code::SandboxUnavailable | Code::ForgeAuthRequired) => {
            Err(Ending::Blocked(error))
        }
        Err(error) => Err(Ending::Blocked(Error { code: Code::WorkspaceFailed, ..error })),
    }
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

struct Folders {
    worktree: Option<Worktree>,
    cwd: PathBuf,
    /// What a sandbox lets the process reach.
    reach: Reach,
    /// The agent's `run`, as it is to be started there.
    run: Option<Vec<String>>,
}

async fn folders(
    actor: &Live,
    plan: &TurnPlan,
    settings: &Agent,
    downloads: &Path,
) -> Result<Folders, Ending> {
    let run = settings.run.clone();
    if plan.role.reads_only {
        let empty = downloads.join("empty");
        disk::make_folder(&empty).map_err(Ending::Blocked)?;
        return Ok(Folders { worktree: None, cwd: empty, reach: Reach::default(), run });
    }
    if let Some(Prepared { worktree, cwd, reach, run }) = workspace(actor, plan, settings).await? {
        return Ok(Folders { worktree: Some(worktree), cwd, reach, run });
    }
    if settings.is_sandboxed() {
        git::note_sandboxed_start(&actor.services.hub.config(), &plan.workdir)
            .map_err(Ending::Blocked)?;
    }
    // Whoever can write there can make the next `git` outside the sandbox run anything.
    let readable = vec![plan.workdir.join(".git")];
    let reach = Reach { writable: vec![plan.workdir.clone()], readable, repository: None };
    Ok(Folders { worktree: None, cwd: plan.workdir.clone(), reach, run })
}

/// A process with the earlier session or, where that can't be loaded, with a new one.
async fn start(
    spare: Option<Running>,
    launch: &Launch<'_>,
    reach: &Reach,
    wanted: &Wanted<'_>,
    plan: &TurnPlan,
) -> Result<(Running, String), Ending> {
    let mut running = match spare {
        Some(spare) => spare,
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

fn open_socket(
    actor: &Live,
    plan: &TurnPlan,
    settings: &Agent,
    config: &Config,
) -> Result<ContextSocket, Ending> {
    let key = &actor.key;
    let mut binding =
        Binding::new(&key.agent, key.thread.as_str(), plan.thread.room.clone(), plan.role);
    binding.tool_set = settings.tool_set;
    binding.instructions = plan.introduction.clone();
    binding.requester = plan.thread.requester.clone();
    make_socket_folder(config).map_err(Ending::Blocked)?;
    ContextSocket::open(&config.socket_dir(), binding, &actor.services.tools)
        .map_err(|error| Ending::Blocked(Error::io("opening a socket in `run_dir`", error)))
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
        let downloads = files::downloads(&config, &key.thread);
        let Folders { worktree, cwd, mut reach, run } =
            folders(actor, plan, settings, &downloads).await?;
        name_worktree_left_behind(actor, worktree.as_ref()).await;
        let socket = open_socket(actor, plan, settings, &config)?;
        let spawn = socket.binding().spawn;
        let tool_state = ToolStateGuard::new(&services.tool_states, spawn, cwd.clone());
        if settings.is_sandboxed() {
            disk::make_folder(&downloads).map_err(Ending::Blocked)?;
        }
        reach.readable.push(downloads.clone());
        reach.writable.push(socket.path().to_owned());

        let as_started = Agent { run, ..settings.clone() };
        let launch = Launch {
            fence: fence(actor, plan, &config, &as_started),
            cwd: &cwd,
            downloads: Some(&downloads),
            runs_nothing: plan.role.reads_only || services.rejects_all_commands(settings),
        };
        let may_take_spare =
            settings.spare > 0 && !plan.role.reads_only && presets::suits_a_spare(settings, &cwd);
        let spare =
            if may_take_spare { services.spares.take(&key.agent, settings).await } else { None };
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
        let (running, session) = start(spare, &launch, &reach, &wanted, plan).await?;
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
