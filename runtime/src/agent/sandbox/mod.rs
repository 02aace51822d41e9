//! Bubblewrap around an agent. The daemon's files are gone in there, and so are all other
//! processes.
//!
//! With `sandbox`, the rest of the machine is read-only, and the network is shared. With `confine`,
//! the machine is absent but for its [`system`] and what is named, and so is the network.

mod grant;
mod links;
mod mounts;
mod programs;
mod repository;
mod system;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

pub use self::grant::{Grant, Mounted};
use self::mounts::{Mount, Mounts};
use super::process::Program;
use crate::{Code, Error, Result, config::Config};

const ISOLATION: [&str; 5] =
    ["--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"];
/// Without it, root can't be itself in a user namespace, which Codex's own sandbox needs. It adds
/// little to what the owner of root's files can do.
const FOR_ROOT: [&str; 2] = ["--cap-add", "CAP_SETFCAP"];
pub const SCRATCH: &str = "/dev/shm";

/// What the daemon gives one process. It may lie in the daemon's own folders.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// The common git folder of its worktree.
    pub repository: Option<PathBuf>,
}

/// What a confined process sees of the machine beside its [`Reach`]. None of it shows what is
/// hidden.
#[derive(Clone, Debug, Default)]
pub struct Lent {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The command lines whose programs it must be able to run.
    pub commands: Vec<Vec<OsString>>,
}

pub fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(
        Code::SandboxUnavailable,
        format!("The sandbox can't be made, so the agent was not started: {why}"),
        "Install bubblewrap and allow user namespaces, or remove `sandbox` and `confine`.",
    )
}

/// No mount can hold a link in place, so an agent would choose the next config or working folder.
fn replaceable(link: &Path) -> Error {
    let why = format!("{} is a link in a folder that an agent writes.", link.display());
    let fix = "Name what it leads to instead, in the config or with --config.".into();
    Error { fix, ..unavailable(why) }
}

/// The daemon's own files and folders, and the secrets that its config names.
pub fn hidden(config: &Config) -> Vec<PathBuf> {
    let mut hidden = vec![config.data_dir.clone(), config.socket_dir(), Config::socket_root()];
    hidden.extend(config.private_files());
    hidden
}

/// The same program in a sandbox. With `lent`, it is confined.
pub async fn wrap(
    config: &Config,
    mut program: Program,
    reach: &Reach,
    lent: Option<&Lent>,
) -> Result<Program> {
    let bwrap = which::which("bwrap").map_err(|_| unavailable("bwrap is not installed"))?;
    let mut options: Vec<OsString> = ISOLATION.map(OsString::from).into();
    if lent.is_some() {
        options.push("--unshare-net".into());
        if system::is_root() {
            options.extend(FOR_ROOT.map(OsString::from));
        }
    }
    options.extend(mounts(config, &program, reach, lent)?.options());
    options.extend(["--chdir".into(), program.cwd.clone().into(), "--".into()]);
    try_out(&bwrap, &options).await?;
    program.words.splice(..0, [bwrap.into()].into_iter().chain(options));
    Ok(program)
}

/// Fails if bubblewrap can't make this very sandbox. Later that would look like a crash of the
/// agent, or like a check that has failed.
async fn try_out(bwrap: &Path, options: &[OsString]) -> Result<()> {
    let mut command = tokio::process::Command::new(bwrap);
    command.args(options).args(["/bin/sh", "-c", ":"]);
    command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
    let in_time = tokio::time::timeout(Duration::from_secs(30), command.output()).await;
    let output = in_time.map_err(unavailable)?.map_err(unavailable)?;
    if !output.status.success() {
        return Err(unavailable(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(())
}

fn mounts(
    config: &Config,
    program: &Program,
    reach: &Reach,
    lent: Option<&Lent>,
) -> Result<Mounts> {
    let shared = config.sandboxed_folders().into_iter().map(|it| it.folder);
    let untrusted: Vec<_> = shared.chain(reach.writable.iter().cloned()).collect();
    let hidden = hidden(config);
    let mut mounts = Mounts::new(&hidden, &untrusted);
    match lent {
        Some(lent) => {
            let mut paths = hidden.iter().chain(&reach.writable);
            if let Some(link) = paths.find_map(|path| mounts.untrusted_link_to(path)) {
                return Err(replaceable(&link));
            }
            system::add_its_programs(&mut mounts);
            for file in programs::files(&lent.commands, program, &mounts) {
                mounts.lend(&file, Mount::Readable);
            }
            for path in &lent.read {
                mounts.lend(path, Mount::Readable);
            }
            for path in &lent.write {
                mounts.lend(path, Mount::Writable);
            }
        }
        None => mounts.put("/", Mount::Readable),
    }
    for path in &reach.writable {
        if mounts.untrusted_link_to(path).is_none() {
            mounts.give(path, Mount::Writable);
        } else if let Ok(real) = path.canonicalize() {
            mounts.lend(&real, Mount::Writable);
        }
    }
    for path in &reach.readable {
        mounts.give(path, Mount::Readable);
    }
    system::add_its_kernel(&mut mounts);
    if let Some(common) = &reach.repository {
        repository::add(&mut mounts, common, lent.is_some());
    }
    mounts.hide();
    if lent.is_some() {
        mounts.pin();
    }
    Ok(mounts)
}
