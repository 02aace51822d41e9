//! Bubblewrap around an agent. The machine is read-only in there, the daemon's files are gone, and
//! so are all other processes. The network is shared, since the agent must reach its model.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use super::{
    launch::Reach,
    process::{Program, Spawner},
};
use crate::{
    Code, Error, Result,
    config::{Agent, Config, Preset},
};

const ISOLATION: [&str; 14] = [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--unshare-pid",
    "--unshare-ipc",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
    "--tmpfs",
    "/dev/shm",
];
const SCRATCH: &str = "/dev/shm";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mount {
    Writable,
    Readable,
    Hidden,
}

fn unavailable(why: impl std::fmt::Display) -> Error {
    let fix = "Install bubblewrap and allow user namespaces, or set `sandbox = false`.";
    Error::new(
        Code::SandboxUnavailable,
        format!("The sandbox can't be made, so the agent was not started: {why}"),
        fix,
    )
}

pub async fn wrap(
    config: &Config,
    spawner: &Spawner,
    settings: &Agent,
    mut program: Program,
    reach: &Reach,
) -> Result<Program> {
    let bwrap = which::which("bwrap").map_err(|_| unavailable("bwrap is not installed"))?;
    try_out(&bwrap).await?;

    let mut words: Vec<OsString> = vec![bwrap.into()];
    words.extend(ISOLATION.map(OsString::from));
    for (path, mount) in mounts(config, spawner, settings, &program, reach) {
        words.extend(match mount {
            Mount::Hidden if path.is_dir() => vec!["--tmpfs".into(), path.into()],
            Mount::Hidden => vec!["--ro-bind".into(), "/dev/null".into(), path.into()],
            Mount::Readable => vec!["--ro-bind".into(), path.clone().into(), path.into()],
            Mount::Writable => vec!["--bind".into(), path.clone().into(), path.into()],
        });
    }
    words.extend(["--chdir".into(), program.cwd.clone().into(), "--".into()]);
    program.words.splice(..0, words);
    program.env.entry("TMPDIR".into()).or_insert(SCRATCH.into());
    Ok(program)
}

/// Fails if this machine does not let bubblewrap isolate a program.
async fn try_out(bwrap: &Path) -> Result<()> {
    let mut command = tokio::process::Command::new(bwrap);
    command.args(ISOLATION).arg("true").stdin(Stdio::null()).kill_on_drop(true);
    let in_time = tokio::time::timeout(Duration::from_secs(10), command.output()).await;
    let output = in_time.map_err(unavailable)?.map_err(unavailable)?;
    if !output.status.success() {
        return Err(unavailable(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(())
}

/// Outer paths come first, so that what is inside one is mounted on top of it.
fn mounts(
    config: &Config,
    spawner: &Spawner,
    settings: &Agent,
    program: &Program,
    reach: &Reach,
) -> Vec<(PathBuf, Mount)> {
    let mut hidden = vec![config.data_dir.clone(), config.socket_dir(), Config::socket_root()];
    hidden.extend(config.private_files());
    let mut writable = reach.writable.clone();
    writable.extend(own_settings(settings, program));
    let mut readable = reach.readable.clone();
    readable.extend(spawner.helper.first().map(PathBuf::from));

    let mut mounts = Vec::new();
    for (paths, mount) in
        [(hidden, Mount::Hidden), (writable, Mount::Writable), (readable, Mount::Readable)]
    {
        let existing = paths.iter().filter_map(|path| path.canonicalize().ok());
        mounts.extend(existing.map(|path| (path, mount)));
    }
    mounts.sort();
    mounts.dedup();
    mounts
}

/// A preset's settings, made if they are missing. For a `command`, those of the known agent that it
/// runs, or the whole of a `HOME` that its `env` gives it.
fn own_settings(settings: &Agent, program: &Program) -> Vec<PathBuf> {
    let variable = |name: &str| program.env.get(OsStr::new(name)).map(PathBuf::from);
    let mut paths: Vec<_> =
        ["CODEX_HOME", "CLAUDE_CONFIG_DIR"].into_iter().filter_map(variable).collect();
    let Some(home) = variable("HOME") else { return paths };
    if settings.env.contains_key("HOME") {
        paths.push(home);
    } else if let Some(preset) = settings.preset {
        paths.extend(preset.known().settings.iter().map(|path| home.join(path)));
        for folder in paths.iter().filter(|path| path.extension() != Some(OsStr::new("json"))) {
            std::fs::create_dir_all(folder).ok();
        }
    } else if let Some(preset) = Preset::behind(settings) {
        paths.extend(preset.known().settings.iter().map(|path| home.join(path)));
    }
    paths
}
