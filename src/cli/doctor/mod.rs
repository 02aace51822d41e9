//! `doctor`: every fault that can be found ahead of time, each with its fix. It prompts no model
//! and posts nothing.

#[cfg(feature = "matrix")]
mod matrix;
mod programs;
mod report;
mod repositories;

use std::{path::Path, process::ExitCode, time::Duration};

use taskloom::{Agent, Builder, Code, Config, Error, Records, Result};

use self::report::Report;
use super::{exit_code, runs_outside_code, status};

pub async fn run(file: &Path, json: bool) -> Result<ExitCode> {
    let mut report = Report::new(json);
    if let Some(config) = report.check("config", Config::load(file), "it is valid") {
        check_team(&mut report, &config).await;
    }
    report.finish();
    Ok(exit_code(report.is_ok()))
}

async fn check_team(report: &mut Report, config: &Config) {
    let environment = config.check_environment();
    report.check("environment", environment, "every secret and working folder is there");
    if let Err(error) = Records::open(config)
        && error.code != Code::NotRunning
    {
        report.fault("store", &error);
    }
    if config.access.as_ref().is_some_and(|access| access.users.is_empty()) {
        let fix = "List people in `access.users`.";
        report.warn("access", "no_users", "nobody may use the agents", fix);
    }
    #[cfg(feature = "matrix")]
    matrix::check(report, config).await;
    repositories::check(report, config).await;
    let team = Builder::from_config(config.clone());
    for (name, agent) in &config.agents {
        if agent.terminal.is_none() {
            programs::check(report, config, name, agent).await;
        }
    }
    for name in config.forges.keys() {
        let fine = "its token may write to the repository";
        report.check_with_caveats(&format!("forge {name}"), team.check_forge(name).await, fine);
    }
    check_landings(report, config, &team).await;
    check_node(report, config).await;
    check_sandboxes(report, config);
    if let Ok((status, _)) = status::read(config).await {
        for blocker in status.blockers {
            report.fault("daemon", &Error::new(blocker.code, blocker.message, blocker.fix));
        }
    }
}

async fn check_landings(report: &mut Report, config: &Config, team: &Builder) {
    for (room, rules) in &config.rooms {
        let Some(land) = &rules.land else { continue };
        let subject = format!("landing in {room}");
        let too_slow = |_| {
            let fix = "Check the network, and that git asks for no password.";
            Error::new(Code::RemoteUnreachable, "The remote has not answered in 2 minutes.", fix)
        };
        let checked = tokio::time::timeout(Duration::from_mins(2), team.check_landing(room)).await;
        let writing = if land.forge.is_some() { "a branch pushed beside it" } else { "written" };
        let fine = format!("git is new enough, and {} can be read and {writing}", land.into);
        report.check(&subject, checked.map_err(too_slow).flatten(), &fine);
        let needs_a_person = land.approval || (land.forge.is_some() && !land.merge);
        if land.checks.is_empty() && land.wait_for.is_empty() && !needs_a_person {
            let message = "changes land with no check and no approval";
            report.warn(&subject, "no_gates", message, "Set `checks` or `approval`.");
        }
    }
}

fn check_sandboxes(report: &mut Report, config: &Config) {
    let exposed: Vec<_> = config
        .agents
        .iter()
        .filter(|(_, agent)| !agent.is_sandboxed() && runs_outside_code(agent))
        .map(|(name, _)| name.as_str())
        .collect();
    if exposed.is_empty() {
        return;
    }
    let message = format!(
        "{} can read all that this user can, the secrets and `data_dir` included",
        exposed.join(", ")
    );
    let fix = "Run `taskloom init --confine`, set `sandbox = true`, or give the daemon a user of its own.";
    report.warn("sandbox", "no_sandbox", &message, fix);
}

/// npm only warns of an old Node.js, and an agent can start on one and fail later.
async fn check_node(report: &mut Report, config: &Config) {
    let presets = config.agents.values().flat_map(Agent::programs).filter_map(|it| it.preset);
    let Some(preset) = presets.max_by_key(|preset| preset.node_version()) else { return };
    let mut node = tokio::process::Command::new("node");
    node.arg("--version").kill_on_drop(true);
    let asking = tokio::time::timeout(Duration::from_secs(10), node.output());
    let Ok(Ok(output)) = asking.await else { return };
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version.trim_start_matches('v').split('.').next().unwrap_or_default();
    let wanted = preset.node_version();
    if major.parse::<u32>().is_ok_and(|major| major < wanted) {
        let found = version.trim();
        let message = format!("the preset {preset} asks for Node.js {wanted}, and this is {found}");
        let fix = format!("Put Node.js {wanted} or later on the daemon's PATH.");
        report.warn("node", "old_node", &message, &fix);
    }
}
