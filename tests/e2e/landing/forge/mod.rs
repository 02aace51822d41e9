//! Pull requests both ways, on a real Gitea whose `main` is protected.

mod merging;
mod proposing;
#[path = "../../../../forges/tests/conformance/real_gitea.rs"]
mod real_gitea;
mod repository;
mod reviewing;
mod setup;

use std::sync::Arc;

use self::real_gitea::{Gitea, Repository, SCOPES, User};
use super::*;

/// The daemon is the user `bot`, and reaches its repository through `network`.
struct Site {
    project: Project,
    repository: Repository,
    bot: User,
    network: Arc<Relay>,
    gitea: Gitea,
}

impl Site {
    /// `None` if this machine has no Gitea.
    async fn new(protection: Value, change: impl FnOnce(&mut Team)) -> Option<Self> {
        let gitea = Gitea::start_with("[server]\nLFS_START_SERVER = true\n").await?;
        let repository = gitea.admin.create_repository("app").await;
        let bot = gitea.register("bot", SCOPES).await;
        repository.admit(&bot, "write").await;
        repository.protect("main", protection).await;
        let network = Relay::to(&gitea.url).await;

        let mut team = Team::new();
        repository.clone_to(&team.path("work"));
        fs::write(team.path("token"), format!("{}\r\n", bot.token)).unwrap();
        fs::write(team.path("secret"), "s3cret").unwrap();
        team.env.push(("no_proxy", "*".into()));
        team.config["forges"] = json!({"home": {
            "kind": "gitea",
            "url": network.url,
            "repository": repository.name,
            "token_file": "token",
            "poll": "300ms",
        }});
        team.config["agents"]["lead"]["workspace"] = "worktree".into();
        team.config["rooms"] =
            json!({"#dev:local": {"land": {"forge": "home", "approval": false}}});
        change(&mut team);
        team.start().await;
        let (ana, home) = (team.person("ana").await, repository.bare.clone());
        let project = Project { team, ana, home, ended: 0 };
        Some(Self { project, repository, bot, network, gitea })
    }

    /// The newest pull request, once the newest landing has got there.
    async fn proposed(&self) -> Value {
        let status = async || {
            let mut all = self.project.team.json(&["landings", "--all"]).await["landings"].take();
            let newest = all.as_array_mut()?.pop()?;
            assert!(newest["ended_at"].is_null(), "{newest}");
            (newest["status"] == "proposed").then_some(newest)
        };
        let landing = until("the proposal", status).await;
        let pull = self.repository.pulls().await.pop().unwrap();
        assert_eq!(landing["url"], pull["html_url"]);
        pull
    }

    /// The lead lands these files in a new thread: its root, and its pull request.
    async fn propose(&mut self, files: Files<'_>) -> (EventId, Value) {
        let (root, turn) = self.project.request().await;
        start(turn, files).await;
        (root, self.proposed().await)
    }

    /// The turn that hears of a landing's end, which must have this status.
    async fn outcome(&mut self, status: &str) -> Turn {
        self.project.end(status).await;
        self.project.team.lead.turn().await
    }

    /// Has Gitea call the hook `reviews`.
    async fn add_webhook(&self) {
        let url = format!("{}/hooks/reviews", address_of(&self.project.team).await);
        self.repository.add_webhook(&url, "s3cret", &["pull_request", "status"], "json").await;
    }
}

fn add_hook(team: &mut Team, agent: &str) {
    team.config["http"] = json!({"listen": "127.0.0.1:0"});
    team.config["hooks"] = json!({"reviews": {
        "forge": "home",
        "secret_file": "secret",
        "room": "#dev:local",
        "agent": agent,
        "prompt": "Review it.",
    }});
}

async fn address_of(team: &Team) -> String {
    let status = team.json(&["status"]).await;
    status["page"].as_str().unwrap().split_once("/?").unwrap().0.to_owned()
}

fn head_of(pull: &Value) -> &str {
    pull["head"]["sha"].as_str().unwrap()
}

fn branch_of(pull: &Value) -> &str {
    pull["head"]["ref"].as_str().unwrap()
}
