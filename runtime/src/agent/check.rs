//! Starts an agent the way a turn would, and tries a remote the way a landing would, to see whether
//! they could.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use serde_json::json;
use taskloom_context_mcp::{Audience, Binding, ContextSocket, Role, Tool};

use tempfile::TempDir;

use super::{
    Reach,
    acp::{self, Wanted},
    fence::Fence,
    launch::{self, Launch},
    presets,
    process::Spawner,
};
use crate::{
    Code, Error, Result,
    config::{Agent, Config, Workspace},
    decide::turn::Ending,
    gateway::NoOtherHosts,
    git::{Git, Workdir, landing::check_access},
    model::{Target, WantedOption},
    render::landing::refusal::no_land_table,
};

const TOOLS_TIME: Duration = Duration::from_secs(20);

/// Checks that an agent's program starts, opens a session and connects to its context tools. No
/// model is prompted.
pub async fn check_agent(config: Config, helper: &[String], agent: &str) -> Result<()> {
    let config = Arc::new(config);
    let (scratch, spawner) = own_spawner(helper)?;
    let fence = fence_of(&config, &spawner, agent)?;
    let settings = fence.settings;
    if settings.terminal.is_some() {
        return Ok(());
    }
    let socket = socket_with_one_tool(scratch.path(), agent)?;

    let cwd = &settings.workdir;
    let reach = Reach { writable: vec![cwd.clone(), socket.path().into()], ..Reach::default() };
    let launch = Launch { fence, cwd, downloads: None, runs_nothing: false };
    if settings.workspace == Workspace::Worktree {
        let git = Git::new(config.clone(), spawner.clone());
        Workdir::open(&git, cwd).await?.require(None).await?;
    }
    let mut running = launch.start(reach).await.map_err(as_error)?;
    let model = settings.model.as_deref();
    let mode = settings.mode.as_deref();
    let setup = &presets::session_setup(&launch, mode);
    let options = &WantedOption::all(&settings.options, true);
    let wanted = Wanted { settings, helper, socket: &socket, setup, model, mode, options };
    let session = running.acp.new_session(&wanted).await;
    if session.is_ok() {
        tokio::time::timeout(TOOLS_TIME, socket.reached()).await.ok();
    }
    let exit = running.end(Duration::from_secs(1)).await;
    session.map_err(|ending| as_error(launch::explained(ending, &exit)))?;
    if !socket.was_reached() {
        return Err(acp::tools_unreachable(agent));
    }
    Ok(())
}

/// Checks that git is new enough, and that the branch of a room's `land` table can be read and
/// written from each folder in which an author works. `room` is its key in the config.
pub async fn check_landing(mut config: Config, helper: &[String], room: &str) -> Result<()> {
    let rules = config.rooms.get(room).cloned().unwrap_or_default();
    let target = Target::of(rules.land.as_ref().ok_or_else(no_land_table)?);
    let authors = config.agents.values().filter(|it| it.workspace == Workspace::Worktree);
    let is_there = |it: &&Agent| rules.workdir.is_some() || it.rooms.iter().any(|own| own == room);
    let mut authors: Vec<_> = authors.collect();
    if authors.iter().any(is_there) {
        authors.retain(is_there);
    }
    let folder_of = |it: &&Agent| rules.workdir.as_ref().unwrap_or(&it.workdir).clone();
    let folders: BTreeSet<_> = authors.iter().map(folder_of).collect();

    let (scratch, spawner) = own_spawner(helper)?;
    // A check makes no data folder.
    if !config.data_dir.exists() {
        config.data_dir = scratch.path().to_owned();
    }
    let git = Git::new(config.into(), spawner);
    for folder in folders {
        check_access(&Workdir::open(&git, &folder).await?, &target).await?;
    }
    Ok(())
}

pub(super) fn fence_of<'a>(
    config: &'a Arc<Config>,
    spawner: &'a Spawner,
    agent: &'a str,
) -> Result<Fence<'a>> {
    let Some(settings) = config.agents.get(agent) else {
        let message = format!("There is no agent `{agent}`.");
        return Err(Error::new(Code::InvalidArguments, message, "Name one of the team."));
    };
    Ok(Fence { config, spawner, agent, settings, keeper: Arc::new(NoOtherHosts) })
}

/// One that shares nothing with a daemon, and its folder.
pub(super) fn own_spawner(helper: &[String]) -> Result<(TempDir, Spawner)> {
    let scratch = tempfile::Builder::new()
        .tempdir_in("/tmp")
        .map_err(|error| Error::io("making a temporary folder", error))?;
    let spawner = Spawner { helper: helper.to_vec(), lock: scratch.path().join("lock") };
    std::fs::write(&spawner.lock, "").map_err(|error| Error::io(spawner.lock.display(), error))?;
    Ok((scratch, spawner))
}

fn socket_with_one_tool(folder: &Path, agent: &str) -> Result<ContextSocket> {
    let tool = Tool::new(
        "get_room_info",
        "Get this room's id.",
        json!({"type": "object"}),
        Audience::Readers,
        async |_| Ok(json!({})),
    );
    let binding = Binding::new(agent, "check", "!check".into(), Role::default());
    ContextSocket::open(folder, binding, &[tool])
        .map_err(|error| Error::io("opening a socket", error))
}

fn as_error(ending: Ending) -> Error {
    match ending {
        Ending::Failed(error) | Ending::Blocked(error) => error,
        Ending::Crashed(how) => {
            let fix =
                "Run the program by hand: it must speak ACP on its standard input and output.";
            Error::new(Code::AgentCrashed, how, fix)
        }
        _ => Error::shutting_down(),
    }
}
