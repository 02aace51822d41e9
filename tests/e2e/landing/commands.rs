//! Landing from the command line and from a host program, and a room's own settings.

use taskloom::{
    Agent, Builder, Code, LandingStatus,
    config::{Land, RoomRules, Workspace},
    transports::Message,
};

use super::*;

fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).into_owned()
}

#[tokio::test]
async fn the_demo_lands_one_change_sends_the_other_back_and_leaves_the_repository_alone() {
    let team = Team::new();
    let work = team.path("work");
    commit(&work, &[("README", "hello\n")]);
    let state = || [git(&work, &["for-each-ref"]), git(&work, &["status", "--porcelain"])];
    let before = state();
    let output = team.cli(&["demo", "--land", "--repo", "work"]).await;
    let shown = text(&output.stdout);
    assert!(output.status.success(), "{shown}{}", text(&output.stderr));
    assert!(shown.contains("Landed on `main`") && shown.contains("greet: "), "{shown}");
    assert_eq!(state(), before);
}

#[tokio::test]
async fn init_offers_landing_with_the_projects_test_command() {
    let team = Team::new();
    commit(&team.path("work"), &[("package-lock.json", "{}")]);
    git(&team.path("work"), &["branch", "--move", "trunk"]);
    git(&team.path(""), &["clone", "--quiet", "work", "clone"]);
    let first = team.cli(&["init", "--yes", "--preset", "claude", "--workdir", "clone"]).await;
    assert!(text(&first.stdout).contains("land on origin/trunk, run init again with --land"));

    assert!(team.cli(&["init", "--land"]).await.status.success());
    let config = team.written();
    let land = &config["rooms"]["#agents:local"]["land"];
    let written =
        json!([land["remote"], land["into"], land["reviews"], land["checks"], land["approval"]]);
    assert_eq!(written, json!(["origin", "trunk", ["reviewer"], ["tests"], true]));
    let tests = &config["agents"]["tests"];
    assert_eq!(json!([tests["run"], tests["setup"]]), json!([["npm", "test"], ["npm", "ci"]]));
}

#[tokio::test]
async fn doctor_tries_to_read_and_to_write_the_remote() {
    let project = Project::with_a_remote(|team| {
        team.config["agents"] = json!({});
        team.add("writer", json!({"run": ["true"], "workspace": "worktree"}));
    })
    .await;
    let finding = async || {
        let checks = project.team.json(&["doctor"]).await["checks"].take();
        checks
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["subject"] == "landing in #dev:local")
            .unwrap()
            .clone()
    };
    assert_eq!(finding().await["status"], "ok");
    let work = project.team.path("work");
    git(&work, &["config", "remote.origin.pushUrl", "../nowhere"]);
    assert!(finding().await["fix"].as_str().unwrap().contains("It can be read"));
    git(&work, &["remote", "remove", "origin"]);
    assert!(finding().await["message"].as_str().unwrap().contains("no such remote"));
}

#[tokio::test]
async fn landings_lists_the_gates_while_the_daemon_is_down() {
    let mut project = Project::local(|team| add_check(team, "true")).await;
    let (root, turn) = project.request().await;
    project.land(turn, &[("lexer", "tokens")], "landed").await;
    project.team.kill().await;
    let row = project.team.json(&["landings"]).await["landings"][0].take();
    assert_eq!(
        json!([row["thread_id"], row["status"], row["commit"]]),
        json!([root, "landed", project.tip()])
    );
    assert_eq!(
        json!([row["gates"][0]["kind"], row["gates"][0]["verdict"]]),
        json!(["check", "pass"])
    );

    let journal = text(&project.team.cli(&["events"]).await.stdout);
    for kind in ["started", "merged", "queued", "pushing", "ended"] {
        assert_eq!(journal.matches(&format!("landing_{kind}")).count(), 1, "{journal}");
    }
}

#[tokio::test]
async fn assign_starts_from_a_folders_files_or_says_why_it_cannot() {
    let script = "git diff --name-only $TASKLOOM_BASE $TASKLOOM_COMMIT | xargs cat";
    let project = Project::local(|team| {
        team.add("lint", json!({"run": ["sh", "-c", script], "workspace": "worktree"}));
        team.add("shared", json!({"run": ["true"]}));
    })
    .await;
    project.git(&["worktree", "add", "--quiet", "-b", "mine", "../mine"]);
    project.git(&["clone", "--quiet", ".", "../clone"]);
    commit(&project.team.path("mine"), &[("a", "committed ")]);
    write(&project.team.path("mine"), &[("b", "untracked")]);

    let assign = async |agent, folder| {
        project
            .team
            .cli(&["assign", agent, "check", "--room", "#dev:local", "--wait", "--from", folder])
            .await
    };
    assert!(text(&assign("lint", "mine").await.stdout).contains("committed untracked"));
    assert!(assign("shared", "work").await.status.success());
    for (agent, folder, why) in [
        ("shared", "mine", "shared folder"),
        ("lint", "clone", "repository"),
        ("lint", "gone", "no folder"),
    ] {
        let output = assign(agent, folder).await;
        assert!(
            output.status.code() == Some(2) && text(&output.stderr).contains(why),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_room_has_its_own_base_setup_and_agent_settings() {
    let mut project = Project::local(|team| {
        git(&team.path("work"), &["branch", "release"]);
        commit(&team.path("work"), &[("NEWS", "only on main")]);
        team.add("lint", json!({"run": ["echo", "usual"]}));
        let lead = json!({"allow": ["execute:make"], "model": "large", "instructions": "Think of walruses"});
        let room = &mut team.config["rooms"]["#dev:local"];
        room["base"] = "release".into();
        room["setup"] = json!(["touch", "ready.log"]);
        room["agents"] = json!({"lead": lead, "lint": {"run": ["echo", "ours"]}});
    })
    .await;
    let (_, turn) = project.request().await;
    assert!(turn.cwd().join("ready.log").exists() && !turn.cwd().join("NEWS").exists());
    assert!(turn.model == "large" && turn.text.contains("walruses"));
    assert_eq!(turn.ask_to_run("make all").await, "allow_once");
    project.ana.say("@lint check").await;
    assert_eq!(project.ana.sees("answer", 1).await.text, "ours");
}

#[tokio::test]
async fn a_host_program_lands_a_thread_cancels_a_landing_and_is_told_a_refusal() {
    let folder = Team::new();
    let work = folder.path("work");
    commit(&work, &[("README", "hello\n")]);
    git(&work, &["branch", "--move", "main"]);
    let mut writer = Agent::run(["sh", "-c", "cat >notes"]).in_room("#dev:local").in_folder(&work);
    writer.workspace = Workspace::Worktree;
    let mut rules = RoomRules::default();
    rules.land = Some(Land::new("main"));
    let team = Builder::new(folder.path("data")).helper_program(BINARY).agent("writer", writer);
    let team = team
        .configure(|config| _ = config.rooms.insert("#dev:local".into(), rules))
        .start()
        .await
        .unwrap();
    let root =
        team.post("@ana:local", "#dev:local", Message::text("@writer Take a note")).await.unwrap();
    let ana = Person::join(team.person("@ana:local").await.unwrap(), "#dev:local").await;
    ana.sees("answer", 1).await;

    let first = team.land("#dev:local", &root, "").await.unwrap();
    assert_eq!(first.title, "Take a note");
    assert_eq!(team.land("#dev:local", &root, "").await.unwrap_err().code, Code::LandingOpen);
    ana.sees("approval", 1).await;
    assert_eq!(
        team.cancel_landing(&first.landing_id).await.unwrap().status,
        LandingStatus::Cancelled
    );

    let second = team.land("#dev:local", &root, "A note\n\nIt was asked for.").await.unwrap();
    ana.react(&ana.sees("approval", 2).await.id, "✅").await;
    let landed = soon("its end", team.wait_for_landing(&second.landing_id)).await.unwrap();
    assert_eq!(landed.commit.as_deref(), Some(git(&work, &["rev-parse", "main"]).trim()));
    assert_eq!(team.land("#dev:local", &root, "").await.unwrap_err().code, Code::NoChange);
    let metrics = team.metrics().unwrap();
    assert!(
        metrics
            .iter()
            .any(|it| it.measure == taskloom::Measure::EndedLandings && it.label == "landed")
    );
    team.shutdown().await;
}
