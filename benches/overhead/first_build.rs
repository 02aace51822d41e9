//! The README's first command in a clean clone, against a release build of the first release.

use std::{path::Path, process::Stdio, time::Instant};

use tokio::process::Command;

use crate::{Report, Result, repository::git, scratch};

const FIRST_RELEASE: &str = "aac45e1";

pub async fn run(report: &mut Report) -> Result {
    let folder = scratch()?;
    git(folder.path(), &["clone", "--quiet", env!("CARGO_MANIFEST_DIR"), "clone"]).await?;
    let clone = folder.path().join("clone");
    let readme = std::fs::read_to_string(clone.join("README.md"))?;
    let first = readme.lines().skip_while(|line| *line != "```sh").nth(1).ok_or("no command")?;
    let time = seconds_for(first, &clone).await?;
    report.figure("the README's first command", time, "s", None);

    git(&clone, &["checkout", "--quiet", FIRST_RELEASE]).await?;
    std::fs::remove_dir_all(clone.join("target"))?;
    let floor = seconds_for("cargo build --release", &clone).await?;
    report.compare("the README's first command, from a clean clone", "s", &[time], &[floor], 0.3);
    Ok(())
}

/// Downloads don't count.
async fn seconds_for(line: &str, clone: &Path) -> Result<f64> {
    shell("cargo fetch --locked", clone).await?;
    let start = Instant::now();
    shell(line, clone).await?;
    Ok(start.elapsed().as_secs_f64())
}

async fn shell(line: &str, clone: &Path) -> Result {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(clone).env("CARGO_TARGET_DIR", clone.join("target"));
    let output = shell.stdin(Stdio::null()).output().await?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(())
}
