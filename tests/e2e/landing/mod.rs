//! From a request to a commit on main, with real repositories.

mod changes;
mod checkouts;
mod commands;
#[cfg(feature = "forges")]
mod forge;
mod gates;
mod http;
mod pushes;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use taskloom::transports::EventId;

use crate::support::*;

type Files<'a> = &'a [(&'a str, &'a str)];

fn write(folder: &Path, files: Files<'_>) {
    for (name, text) in files {
        crate::support::write(&folder.join(name), text);
    }
}

fn write_script(path: &Path, script: &str) {
    write(
        path.parent().unwrap(),
        &[(path.file_name().unwrap().to_str().unwrap(), &format!("#!/bin/sh\n{script}\n"))],
    );
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A team whose lead lands on `main` of `home`, with no gate and no approval unless a test adds them.
struct Project {
    team: Team,
    ana: Person,
    home: PathBuf,
    /// How many landings have been seen to end.
    ended: usize,
}

impl Project {
    /// `home` is the agents' own repository.
    async fn local(change: impl FnOnce(&mut Team)) -> Self {
        let mut team = Team::new();
        let work = team.path("work");
        commit(&work, &[("README", "hello\n"), (".gitignore", "*.log\n")]);
        git(&work, &["branch", "--move", "main"]);
        for agent in ["lead", "reviewer"] {
            team.config["agents"][agent]["workspace"] = "worktree".into();
        }
        team.config["rooms"] = json!({"#dev:local": {"land": {"into": "main", "approval": false}}});
        change(&mut team);
        team.start().await;
        Self { ana: team.person("ana").await, team, home: work, ended: 0 }
    }

    /// `home` is a bare repository, which is `origin` to the agents' own.
    async fn with_a_remote(change: impl FnOnce(&mut Team)) -> Self {
        let project = Self::local(|team| {
            rules(team)["remote"] = "origin".into();
            change(team);
            git(&team.path(""), &["clone", "--quiet", "--bare", "work", "remote.git"]);
            git(&team.path("work"), &["remote", "add", "origin", "../remote.git"]);
        });
        let project = project.await;
        Self { home: project.team.path("remote.git"), ..project }
    }

    async fn request(&mut self) -> (EventId, Turn) {
        (self.ana.say("@lead change it").await, self.team.lead.turn().await)
    }

    /// The next landing's last post, which must have this status.
    async fn end(&mut self, status: &str) -> Post {
        self.ended += 1;
        let post = self.ana.sees("landing", self.ended).await;
        assert_eq!(post.mark["status"], status, "{}", post.text);
        post
    }

    /// Lands these files, and returns the turn that hears of it.
    async fn land(&mut self, turn: Turn, files: Files<'_>, status: &str) -> Turn {
        start(turn, files).await;
        self.end(status).await;
        self.team.lead.turn().await
    }

    /// A person adds a commit from a clone of their own.
    fn push(&self, files: Files<'_>) -> String {
        self.push_with(|clone| write(clone, files))
    }

    /// A commit of `home`, once the agents' repository has it too.
    fn fetched(&self, commit: &str) -> String {
        git(&self.team.path("work"), &["fetch", "--quiet", "origin"]);
        commit.to_owned()
    }

    fn push_with(&self, change: impl FnOnce(&Path)) -> String {
        let clone = tempfile::tempdir().unwrap();
        git(&self.home, &["clone", "--quiet", ".", clone.path().to_str().unwrap()]);
        change(clone.path());
        commit(clone.path(), &[]);
        git(clone.path(), &["push", "--quiet"]);
        self.tip()
    }

    fn git(&self, arguments: &[&str]) -> String {
        git(&self.home, arguments).trim_end().to_owned()
    }

    fn tip(&self) -> String {
        self.git(&["rev-parse", "main"])
    }

    fn file(&self, name: &str) -> String {
        self.git(&["show", &format!("main:{name}")])
    }

    fn names(&self) -> String {
        self.git(&["ls-tree", "-r", "--name-only", "main"]).replace('\n', " ")
    }

    fn commits(&self) -> usize {
        self.git(&["rev-list", "main"]).lines().count()
    }

    /// Starts the daemon again, from the store in the folder `backup`.
    async fn restore(&mut self) {
        self.team.kill().await;
        for file in ["taskloom.db-wal", "taskloom.db-shm"] {
            fs::remove_file(self.team.path("data").join(file)).unwrap();
        }
        fs::copy(self.team.path("backup/taskloom.db"), self.team.path("data/taskloom.db")).unwrap();
        self.team.start().await;
    }

    async fn is_blocked_by(&self, code: &str) {
        until(code, async || self.team.blockers().await.contains(code).then_some(())).await;
    }
}

fn rules(team: &mut Team) -> &mut Value {
    &mut team.config["rooms"]["#dev:local"]["land"]
}

/// The agent `tests` checks each change with this shell command.
fn add_check(team: &mut Team, script: &str) {
    team.add("tests", json!({"run": ["sh", "-c", script]}));
    rules(team)["checks"] = json!(["tests"]);
}

/// The turn writes these files, calls `land` and ends. Returns the landing's id.
async fn start(turn: Turn, files: Files<'_>) -> String {
    write(turn.cwd(), files);
    let result = turn.call("land", json!({"title": "Change things"})).await;
    turn.finish("Landing it.");
    result["landing_id"].as_str().unwrap_or_else(|| panic!("{result}")).to_owned()
}
