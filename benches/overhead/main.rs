//! What the daemon adds, as ratios to floors that are measured in the same run.
//! `docs/performance.md` has the method.
//!
//! `cargo bench` runs it all. `cargo bench -- PART` runs `synapse`, `idle`, `limited`, `crowd`,
//! `members`, `embedded` or `history`.

mod agent;
mod daemon;
mod embedded;
mod history;
mod members;
mod report;
mod site;
mod synapse;

use std::{io::Write, time::Instant};

use report::Report;

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Under the build folder, so on a real disk.
fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

/// The median, in milliseconds.
fn disk_sync_time() -> Result<f64> {
    let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut times = Vec::new();
    for _ in 0..200 {
        let start = Instant::now();
        file.write_all(&[0; 4096])?;
        file.sync_data()?;
        times.push(milliseconds(start));
    }
    Ok(report::median(&times))
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with("--")).collect();
    if let [first, delay] = &arguments[..]
        && first == "agent"
    {
        return agent::serve(delay.parse()?);
    }
    let wants = |part: &str| arguments.is_empty() || arguments.iter().any(|it| it == part);
    let mut report = Report::default();
    report.figure("one sync of the disk", disk_sync_time()?, "ms", None);
    tokio::runtime::Runtime::new()?.block_on(async {
        if wants("synapse") {
            synapse::small_team(&mut report).await?;
        }
        if wants("idle") {
            synapse::idle(&mut report).await?;
        }
        if wants("limited") {
            synapse::limited(&mut report).await?;
        }
        if wants("crowd") {
            synapse::crowd(&mut report).await?;
        }
        if wants("members") {
            members::run(&mut report).await?;
        }
        if wants("embedded") {
            embedded::run(&mut report).await?;
        }
        if wants("history") {
            history::run(&mut report).await?;
        }
        report.print();
        Ok(())
    })
}
