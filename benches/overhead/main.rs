//! What the daemon adds, as ratios to floors that are measured in the same run.
//! `docs/performance.md` has the method.
//!
//! `cargo bench -- PART…` runs those parts, and `cargo bench` all but `first-build`.

mod agent;
mod bridge;
mod daemon;
mod embedded;
mod first_build;
mod history;
mod landings;
mod local;
mod members;
mod proxy;
mod report;
mod repository;
mod rounds;
mod site;
mod starts;
mod synapse;

use std::{io::Write, time::Instant};

use report::Report;

type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Under the build folder, so on a real disk.
fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

/// With `RUST_LOG=taskloom=debug`, the daemon logs each git with its time.
fn log_filter() -> String {
    std::env::var("RUST_LOG").unwrap_or_else(|_| "taskloom=warn".into())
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

const PARTS: [&str; 11] = [
    "synapse", "idle", "limited", "crowd", "members", "embedded", "history", "starts", "rounds",
    "landings", "proxy",
];

async fn run(part: &str, report: &mut Report) -> Result {
    match part {
        "synapse" => synapse::small_team(report).await,
        "idle" => synapse::idle(report).await,
        "limited" => synapse::limited(report).await,
        "crowd" => synapse::crowd(report).await,
        "members" => members::run(report).await,
        "embedded" => embedded::run(report).await,
        "history" => history::run(report).await,
        "starts" => starts::run(report).await,
        "rounds" => rounds::run(report).await,
        "landings" => landings::run(report).await,
        "proxy" => proxy::run(report).await,
        "first-build" => first_build::run(report).await,
        _ => Err(format!("{part} is none of {}, first-build", PARTS.join(", ")).into()),
    }
}

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with("--")).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    if let ["agent", delay] = arguments[..] {
        return agent::serve(delay.parse()?);
    }
    let filter = tracing_subscriber::EnvFilter::new(log_filter());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    let runtime = tokio::runtime::Runtime::new()?;
    if let [starts::OFFLINE, adapter] = arguments[..] {
        return runtime.block_on(starts::measure(adapter.into()));
    }
    let mut report = Report::default();
    report.figure("one sync of the disk", disk_sync_time()?, "ms", None);
    for part in if arguments.is_empty() { &PARTS[..] } else { &arguments } {
        runtime.block_on(run(part, &mut report))?;
    }
    report.print();
    Ok(())
}
