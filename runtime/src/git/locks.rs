//! Removes the lock files that a killed git has left in a worktree of the daemon's.

use std::path::{Path, PathBuf};

use super::checkout::Checkout;
use crate::leftovers::entries;

/// Those of the checkout itself, and of `refs`. They stay while any git is at work there.
pub(super) fn remove_stale(checkout: &Checkout, refs: &[String]) {
    let is_lock = |path: &PathBuf| path.extension().is_some_and(|it| it == "lock");
    let mut locks = entries(&checkout.own_dir);
    locks.extend(refs.iter().map(|name| checkout.common_dir().join(format!("{name}.lock"))));
    locks.retain(|path| is_lock(path) && path.exists());
    if locks.is_empty() || git_runs_in(&checkout.top) {
        return;
    }
    for lock in locks {
        tracing::info!(lock = %lock.display(), "removing a stale lock");
        std::fs::remove_file(lock).ok();
    }
}

fn git_runs_in(folder: &Path) -> bool {
    let Ok(folder) = folder.canonicalize() else { return false };
    let Ok(processes) = procfs::process::all_processes() else { return true };
    processes.filter_map(Result::ok).any(|process| {
        let is_git = process.stat().is_ok_and(|stat| stat.comm.starts_with("git"));
        is_git && process.cwd().is_ok_and(|cwd| cwd.starts_with(&folder))
    })
}
