//! A repository of 20,000 files.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::Command;

use crate::Result;

const FOLDERS: usize = 400;
const FILES_IN_EACH: usize = 50;

pub async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]);
    let output = git.args(arguments).current_dir(folder).stdin(Stdio::null()).output().await?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}

/// Makes `work` in `parent`, with files of 2 kB, packed as after a clone.
pub async fn large(parent: &Path) -> Result<PathBuf> {
    let work = parent.join("work");
    for folder in 0..FOLDERS {
        let path = work.join(format!("crate-{}/module-{folder}", folder % 20));
        std::fs::create_dir_all(&path)?;
        for file in 0..FILES_IN_EACH {
            let line = |number| format!("let value_{number} = compute({folder}, {file});\n");
            let text: String = (0..60).map(line).collect();
            std::fs::write(path.join(format!("file-{file}.rs")), text)?;
        }
    }
    git(&work, &["init", "--quiet", "--initial-branch=main"]).await?;
    git(&work, &["-c", "core.bigFileThreshold=1", "add", "."]).await?;
    git(&work, &["commit", "--quiet", "--message=Start"]).await?;
    git(&work, &["repack", "-adq", "--window=0"]).await?;
    Ok(work)
}

/// So that no sample pays for the files that the one before it has written.
pub async fn flush_the_disk() -> Result {
    Ok(tokio::task::spawn_blocking(rustix::fs::sync).await?)
}
