//! `doctor`: every fault that can be found ahead of time, each with its fix. It prompts no model
//! and posts nothing.

#[cfg(feature = "matrix")]
mod matrix;

use std::{path::Path, process::ExitCode, time::Duration};

use serde::Serialize;
use taskloom::{Builder, Code, Config, Error, Records, Result, Status};

use super::{exit_code, print_json, printable};
use crate::control::{Request, ask};

#[derive(Serialize)]
struct Check {
    subject: String,
    /// `ok`, `warning` or `fault`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

struct Report {
    checks: Vec<Check>,
    json: bool,
}

impl Report {
    fn add(
        &mut self,
        subject: &str,
        status: &'static str,
        message: &str,
        advice: Option<(String, &str)>,
    ) {
        let (code, fix) = advice.map(|(code, fix)| (code, fix.to_owned())).unzip();
        if !self.json {
            let advice = code
                .iter()
                .zip(&fix)
                .map(|(code, fix)| format!(" ({code})\n        fix: {fix}"))
                .collect::<String>();
            out!("{status:7} {subject}: {}{advice}", printable(message));
        }
        self.checks.push(Check {
            subject: subject.to_owned(),
            status,
            code,
            message: message.to_owned(),
            fix,
        });
    }

    fn check<T>(&mut self, subject: &str, result: Result<T>, fine: &str) -> Option<T> {
        match &result {
            Ok(_) => self.add(subject, "ok", fine, None),
            Err(error) => self.add(
                subject,
                "fault",
                &error.message,
                Some((error.code.to_string(), &error.fix)),
            ),
        }
        result.ok()
    }

    fn warn(&mut self, subject: &str, code: &str, message: &str, fix: &str) {
        self.add(subject, "warning", message, Some((code.to_owned(), fix)));
    }
}

pub async fn run(file: &Path, json: bool) -> Result<ExitCode> {
    let mut report = Report { checks: Vec::new(), json };
    if let Some(config) = report.check("config", Config::load(file), "it is valid") {
        check_team(&mut report, &config).await;
    }
    let ok = report.checks.iter().all(|check| check.status != "fault");
    if json {
        print_json(&serde_json::json!({"ok": ok, "checks": report.checks}));
    }
    Ok(exit_code(ok))
}

async fn check_team(report: &mut Report, config: &Config) {
    report.check(
        "environment",
        config.check_environment(),
        "every secret and working folder is there",
    );
    if let Some(error) = Records::open(config).err().filter(|error| error.code != Code::NotRunning)
    {
        report.check::<()>("store", Err(error), "");
    }
    if config.access.as_ref().is_some_and(|access| access.users.is_empty()) {
        report.warn(
            "access",
            "no_users",
            "nobody may use the agents",
            "List people in `access.users`.",
        );
    }
    #[cfg(feature = "matrix")]
    matrix::check(report, config).await;
    let team = Builder::from_config(config.clone());
    for name in config.agents.keys() {
        report.check(name, team.check_agent(name).await, "it starts, and reaches its tools");
    }
    check_node(report, config).await;
    let exposed: Vec<_> = config
        .agents
        .iter()
        .filter(|(_, it)| !it.sandbox && it.dispatch.is_none())
        .map(|(name, _)| name.as_str())
        .collect();
    if !exposed.is_empty() {
        let message = format!(
            "{} can read all that this user can, the secrets and `data_dir` included",
            exposed.join(", ")
        );
        report.warn(
            "sandbox",
            "no_sandbox",
            &message,
            "Set `sandbox = true`, or give the daemon a user of its own.",
        );
    }
    if let Ok((status, _)) = ask::<(Status, Option<String>)>(config, Request::Status).await {
        for blocker in status.blockers {
            report.check::<()>(
                "daemon",
                Err(Error::new(blocker.code, blocker.message, blocker.fix)),
                "",
            );
        }
    }
}

/// npm only warns of an old Node.js, and an agent can start on one and fail later.
async fn check_node(report: &mut Report, config: &Config) {
    let presets = config.agents.values().filter_map(|agent| agent.preset);
    let Some(preset) = presets.max_by_key(|preset| preset.node_version()) else { return };
    let mut node = tokio::process::Command::new("node");
    let asking = tokio::time::timeout(
        Duration::from_secs(10),
        node.arg("--version").kill_on_drop(true).output(),
    );
    let Ok(Ok(output)) = asking.await else { return };
    let version = String::from_utf8_lossy(&output.stdout);
    let major = version
        .trim_start_matches('v')
        .split('.')
        .next()
        .and_then(|major| major.parse::<u32>().ok());
    let wanted = preset.node_version();
    if major.is_some_and(|major| major < wanted) {
        let message = format!(
            "the preset {preset} asks for Node.js {wanted}, and this is {}",
            version.trim()
        );
        report.warn(
            "node",
            "old_node",
            &message,
            &format!("Put Node.js {wanted} or later on the daemon's PATH."),
        );
    }
}
