//! Bubblewrap around an agent. The machine is read-only in there, the daemon's files are gone, and
//! so are all other processes. The network is shared, since the agent must reach its model.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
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
    let mut trial = tokio::process::Command::new(&bwrap);
    let trial = trial.args(ISOLATION).arg("true").stdin(Stdio::null()).kill_on_drop(true).output();
    let trial = tokio::time::timeout(Duration::from_secs(10), trial)
        .await
        .map_err(unavailable)?
        .map_err(unavailable)?;
    if !trial.status.success() {
        return Err(unavailable(String::from_utf8_lossy(&trial.stderr).trim()));
    }

    let hidden = [config.data_dir.clone(), config.socket_dir(), Config::socket_root()]
        .into_iter()
        .chain(config.private_files());
    let writable = reach.writable.iter().cloned().chain(own_settings(settings, &program));
    let readable = reach.readable.iter().cloned().chain(spawner.helper.first().map(PathBuf::from));
    let mounts = hidden
        .map(|it| (it, Mount::Hidden))
        .chain(writable.map(|it| (it, Mount::Writable)))
        .chain(readable.map(|it| (it, Mount::Readable)));
    // Outer paths first, so that what is inside one is mounted on top of it.
    let mut mounts: Vec<_> =
        mounts.filter_map(|(path, mount)| Some((path.canonicalize().ok()?, mount))).collect();
    mounts.sort();
    mounts.dedup();

    let mut words: Vec<OsString> =
        [bwrap.into()].into_iter().chain(ISOLATION.map(OsString::from)).collect();
    for (path, mount) in mounts {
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
    } else {
        let known = Preset::behind(settings).map(Preset::known);
        paths.extend(known.iter().flat_map(|known| known.settings).map(|path| home.join(path)));
    }
    paths
}
