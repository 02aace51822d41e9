//! Installs a pinned program into the user's cache folder, once, however many processes ask at the
//! same time.

use std::{
    path::{Path, PathBuf},
    pin::pin,
    process::Stdio,
    time::Duration,
};

use tokio::{
    process::Command,
    time::{Instant, timeout},
};

use crate::{lock, render::one_line};

const INSTALL_TIME: Duration = Duration::from_mins(20);
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

/// Returns the folder that `steps` have installed `name` into, or why they could not.
pub async fn install(
    name: &str,
    steps: impl FnOnce(&Path) -> Vec<Command>,
) -> Result<PathBuf, String> {
    let folder = dirs::cache_dir().ok_or("there is no home folder")?.join("taskloom").join(name);
    let done = folder.join("installed");
    if done.exists() {
        return Ok(folder);
    }
    let _lock =
        lock::require(&folder.join("lock"), INSTALL_TIME).await.map_err(|error| error.message)?;
    if !done.exists() {
        tracing::warn!("installing {name} into {}; this happens once", folder.display());
        for step in steps(&folder) {
            run_step(&format!("installing {name}"), step).await?;
        }
        std::fs::write(done, "").map_err(|error| error.to_string())?;
    }
    Ok(folder)
}

/// Runs a command that may take minutes, and logs meanwhile that it is still `doing` that.
pub async fn run_step(doing: &str, mut command: Command) -> Result<(), String> {
    let program = command.as_std().get_program().display().to_string();
    let mut running = pin!(command.stdin(Stdio::null()).kill_on_drop(true).output());
    let started = Instant::now();
    while started.elapsed() < INSTALL_TIME {
        let Ok(output) = timeout(PROGRESS_EVERY, &mut running).await else {
            tracing::warn!("still {doing} ({} s)", started.elapsed().as_secs());
            continue;
        };
        let output = output.map_err(|error| format!("{program}: {error}"))?;
        if output.status.success() {
            return Ok(());
        }
        let printed = [output.stderr, output.stdout].concat();
        return Err(one_line(&String::from_utf8_lossy(&printed), 800));
    }
    Err(format!("{program} took over 20 minutes"))
}
