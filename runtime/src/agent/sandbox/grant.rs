//! What a sandboxed process was started with, so that it does not outlive that.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::Reach;
use crate::config::{Config, Confine};

#[derive(Clone, PartialEq)]
pub struct Grant {
    confine: Confine,
    private_files: Covered,
}

/// The files that a sandbox has mounts for, as they are at one moment.
#[derive(PartialEq)]
pub struct Mounted {
    private_files: Covered,
    /// Each with its inode.
    reached: Vec<(PathBuf, Option<u64>)>,
}

/// A mount covers the file that was there, and none that takes its name.
type Covered = Vec<(PathBuf, Option<Identity>)>;
/// A file's inode, which may be used again, and the time of its last change.
type Identity = (u64, SystemTime);

fn covered(config: &Config) -> Covered {
    let with_identity = |file: PathBuf| {
        let identity = file.metadata().and_then(|it| Ok((it.ino(), it.modified()?)));
        (file, identity.ok())
    };
    config.private_files().into_iter().map(with_identity).collect()
}

impl Grant {
    /// What it would be started with now. `None` if the agent is not confined.
    pub fn of(config: &Config, agent: &str) -> Option<Self> {
        let confine = config.agents.get(agent)?.confine.clone()?;
        Some(Self { confine, private_files: covered(config) })
    }
}

impl Mounted {
    pub fn now(config: &Config, cwd: &Path, reach: &Reach) -> Self {
        let paths = reach.writable.iter().chain(&reach.readable).map(PathBuf::as_path);
        let with_inode = |path: &Path| (path.to_owned(), path.metadata().ok().map(|it| it.ino()));
        Self {
            private_files: covered(config),
            reached: paths.chain([cwd]).map(with_inode).collect(),
        }
    }
}
