//! The folders and the socket that an actor's process works with, and that its sandbox lets it
//! reach.

use std::path::{Path, PathBuf};

use taskloom_context_mcp::Listening;

use crate::{
    Error, Result,
    agent::{Reach, files, workspace::Prepared},
    config::{Agent, Config},
    disk,
    folders::make_socket_folder,
    git,
    model::{ActorKey, Worktree},
};

pub(super) struct Folders {
    pub worktree: Option<Worktree>,
    pub cwd: PathBuf,
    /// What a sandbox lets the process reach.
    pub reach: Reach,
    /// The agent's `run`, as it is to be started there.
    pub run: Option<Vec<String>>,
}

impl From<Prepared> for Folders {
    fn from(Prepared { worktree, cwd, reach, run }: Prepared) -> Self {
        Self { worktree: Some(worktree), cwd, reach, run }
    }
}

/// For an actor that may only read the room.
pub(super) fn empty(config: &Config, settings: &Agent, key: &ActorKey) -> Result<Folders> {
    let cwd = files::downloads(config, &key.thread).join("empty");
    disk::make_folder(&cwd)?;
    Ok(Folders { worktree: None, cwd, reach: Reach::default(), run: settings.run.clone() })
}

pub(super) fn shared(config: &Config, settings: &Agent, workdir: &Path) -> Result<Folders> {
    if settings.is_sandboxed() {
        git::note_sandboxed_start(config, workdir)?;
    }
    // Whoever can write there can make the next `git` outside the sandbox run anything.
    let readable = vec![workdir.join(".git")];
    let reach = Reach { writable: vec![workdir.to_owned()], readable, repository: None };
    Ok(Folders { worktree: None, cwd: workdir.to_owned(), reach, run: settings.run.clone() })
}

pub(super) fn listen(config: &Config, key: &ActorKey) -> Result<Listening> {
    make_socket_folder(config)?;
    Listening::open(&config.socket_dir(), &key.agent, key.thread.as_str())
        .map_err(|error| Error::io("opening a socket in `run_dir`", error))
}

/// Adds its socket, and the folder of its thread's attachments. Returns that folder.
pub(super) fn add_its_own(
    reach: &mut Reach,
    config: &Config,
    settings: &Agent,
    key: &ActorKey,
    socket: &Path,
) -> Result<PathBuf> {
    let downloads = files::downloads(config, &key.thread);
    if settings.is_sandboxed() {
        disk::make_folder(&downloads)?;
    }
    reach.readable.push(downloads.clone());
    reach.writable.push(socket.to_owned());
    Ok(downloads)
}
