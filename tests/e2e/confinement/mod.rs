//! A confined agent reaches only what it was given. The agent `boxed` is a shell, which runs what
//! the test has put in its folder.

mod files;
mod git;
mod logins;
mod network;
mod toolchains;

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use crate::support::*;

struct Boxed {
    team: Team,
    /// The daemon's home folder. It is not under `/tmp`, which is covered anyway.
    home: tempfile::TempDir,
}

impl Boxed {
    /// `None` if this machine can't confine.
    fn new(confine: Value) -> Option<Self> {
        if !can_confine() {
            return None;
        }
        let mut team = Team::new();
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        team.env.push(("HOME", home.path().display().to_string()));
        team.env.push(("no_proxy", "*".into()));
        team.env.push(("NO_PROXY", "*".into()));
        team.config["agents"] = json!({});
        let script = team.path("work/script.sh");
        write(&script, "");
        team.add("boxed", json!({"run": ["sh", script], "confine": confine}));
        Some(Self { team, home })
    }

    fn settings(&mut self) -> &mut Value {
        &mut self.team.config["agents"]["boxed"]
    }

    fn at_home(&self, place: &str, text: &str) -> PathBuf {
        let path = self.home.path().join(place);
        write(&path, text);
        path
    }

    fn program_at_home(&self, place: &str, text: &str) -> PathBuf {
        let path = self.at_home(place, text);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    fn is_to_run(&self, script: &str) {
        write(&self.team.path("work/script.sh"), format!("exec 2>&1\n{script}\ntrue"));
    }

    /// It runs `script`, and then becomes the team's `lead`, whose turns the test plays.
    fn is_played_after(&mut self, script: &str) {
        let mut settings = self.team.lead.settings.clone();
        let script = format!("{script}\nexec {BINARY} __taskloom bridge");
        settings["command"] = json!(["sh", "-c", script]);
        settings["confine"] = self.settings()["confine"].take();
        settings["confine"]["read"] = json!(["lead.sock"]);
        self.team.add("boxed", settings);
    }

    /// What the script prints, in a task of its own.
    async fn runs(&self, script: &str) -> String {
        self.is_to_run(script);
        output_of(&self.team, "boxed").await
    }

    /// `doctor`'s findings on its confinement.
    async fn findings(&self) -> Vec<String> {
        self.team.save();
        let report = self.team.json(&["doctor"]).await;
        let checks = report["checks"].as_array().unwrap().iter();
        let own = checks.filter(|check| check["subject"] == "confinement of boxed");
        let line = |check: &Value| {
            let code = check.get("code").unwrap_or(&check["status"]);
            format!("{}: {}", code.as_str().unwrap(), check["message"].as_str().unwrap())
        };
        own.map(line).collect()
    }
}

async fn output_of(team: &Team, agent: &str) -> String {
    let task = team.json(&["assign", agent, "go", "--room", "#dev:local", "--wait"]).await;
    task["summary"].as_str().unwrap().trim_matches(['`', '\n']).to_owned()
}

/// Serves `routes` on a loopback address that `NO_PROXY` does not cover. Returns its `HOST:PORT`.
async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.2:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    host
}
