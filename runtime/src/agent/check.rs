//! Starts an agent the way a turn would, to see whether it could.

use std::{path::Path, time::Duration};

use serde_json::json;
use taskloom_context_mcp::{Audience, Binding, ContextSocket, Role, Tool};

use super::{
    acp::{self, Wanted},
    git,
    launch::{self, Launch, Reach},
    presets,
    process::Spawner,
};
use crate::{
    Code, Error, Result,
    config::{Config, Workspace},
    decide::turn::Ending,
};

const TOOLS_TIME: Duration = Duration::from_secs(20);

/// Checks that an agent's program starts, opens a session and connects to its context tools. No
/// model is prompted.
pub async fn check_agent(config: &Config, helper: &[String], agent: &str) -> Result<()> {
    let Some(settings) = config.agents.get(agent) else {
        let message = format!("There is no agent `{agent}`.");
        return Err(Error::new(Code::InvalidArguments, message, "Name one of the team."));
    };
    let scratch = tempfile::Builder::new()
        .tempdir_in("/tmp")
        .map_err(|error| Error::io("making a temporary folder", error))?;
    let spawner = Spawner { helper: helper.to_vec(), lock: scratch.path().join("lock") };
    std::fs::write(&spawner.lock, "").map_err(|error| Error::io(spawner.lock.display(), error))?;
    let socket = socket_with_one_tool(scratch.path(), agent)?;

    let cwd = &settings.workdir;
    let reach = Reach { writable: vec![cwd.clone(), socket.path().into()], readable: Vec::new() };
    let launch = Launch {
        config,
        spawner: &spawner,
        agent,
        settings,
        cwd,
        downloads: None,
        runs_nothing: false,
    };
    if settings.workspace == Workspace::Worktree {
        git::check_repository(cwd).await?;
    }
    let mut running = launch.start(reach).await.map_err(as_error)?;
    let model = settings.model.as_deref();
    let mode = settings.mode.as_deref();
    let setup = &presets::session_setup(&launch, mode);
    let wanted = Wanted { settings, helper, socket: &socket, setup, model, mode };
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
