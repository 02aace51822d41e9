//! What `init` writes, and what it keeps. `matrix/setup.rs` has what it does on a homeserver.

use crate::support::*;

const WHOLE_TEAM: &str = "--workdir work --user @bob:local,@cy:local --approver @ana:local \
    --agent lead=claude --agent Codex=codex --agent gem=gemini --agent tests=run \
    --agent 'lint=run:npm run lint | tee log' --role codex=reviewer --role gem=reviewer,docs \
    --describe 'codex=Reviews \"hard\" parts' --price codex=1.25/10 --max-cost-per-day '$50' \
    --land --confine";

fn with_a_node_project() -> Team {
    let team = Team::new();
    commit(&team.path("work"), &[("package-lock.json", "{}"), ("package.json", "{}")]);
    team
}

#[tokio::test]
async fn one_command_writes_a_whole_team_and_its_repeat_changes_nothing() {
    let team = with_a_node_project();
    let said = team.init(WHOLE_TEAM).await.unwrap();
    assert!(said.contains("--price gem=") && !said.contains("--price codex="), "{said}");
    let config = team.written();
    let (agents, land) = (&config["agents"], &config["rooms"]["#agents:local"]["land"]);
    assert_eq!(config["access"]["users"], json!(["@bob:local", "@cy:local", "@ana:local"]));
    assert_eq!(config["access"]["approvers"], json!(["@ana:local"]));
    assert_eq!(config["limits"]["max_cost_per_day"], 50.0);
    assert_eq!(agents["codex"]["description"], "Reviews \"hard\" parts");
    assert_eq!(agents["codex"]["price"], json!({"input": 1.25, "output": 10.0, "cached": null}));
    assert_eq!(agents["gem"]["roles"], json!(["reviewer", "docs"]));
    assert_eq!(agents["tests"]["run"], json!(["npm", "test"]));
    assert_eq!(agents["lint"]["run"], json!(["sh", "-c", "npm run lint | tee log"]));
    assert_eq!(
        json!([land["reviews"], land["checks"]]),
        json!([["all:reviewer"], ["tests", "lint"]])
    );
    assert!(agents.as_object().unwrap().values().all(|agent| agent["confine"].is_object()));

    let text = read(team.path("taskloom.toml"));
    assert!(team.init(WHOLE_TEAM).await.unwrap().contains("needed no change"));
    assert_eq!(read(team.path("taskloom.toml")), text);
}

#[tokio::test]
async fn a_new_room_gets_the_team_with_its_own_folder_tests_and_hosts() {
    let team = with_a_node_project();
    team.init(WHOLE_TEAM).await.unwrap();
    let before = team.written();
    std::fs::create_dir(team.path("api")).unwrap();
    assert!(team.init("--room api --workdir api").await.unwrap_err().contains("has no commit"));
    commit(&team.path("api"), &[("go.mod", "")]);
    team.init("--yes --room api --workdir api").await.unwrap();
    team.init("--room api --land").await.unwrap();

    let config = team.written();
    let (agents, room) = (&config["agents"], &config["rooms"]["#api:local"]);
    assert_eq!(agents["lead"]["rooms"], json!(["#agents:local", "#api:local"]));
    assert_eq!(agents["lint"], before["agents"]["lint"], "it is another project's check");
    assert_eq!(room["workdir"], json!(team.path("api")));
    assert_eq!(room["agents"]["tests"]["run"], json!(["go", "test", "./..."]));
    assert_eq!(room["setup"], json!(["true"]), "in place of `npm ci`");
    assert_eq!(room["land"]["checks"], json!(["tests"]));
    assert!(agents["tests"]["confine"]["hosts"].to_string().contains("golang"));
    assert_eq!(agents["tests"]["run"], json!(["npm", "test"]));
    assert_eq!(config["rooms"]["#agents:local"], before["rooms"]["#agents:local"]);
}

#[tokio::test]
async fn a_hand_written_config_keeps_its_comments_and_layout() {
    let team = with_a_node_project();
    let text = r##"# Ours.
limits = { max_cost_per_day = 5 } # in dollars

[access]
users = [
  "@ana:local", # runs it
  "@bob:local" # reviews
] # ask Ana

# It writes.
[agents.Lead]
preset = "claude"
description = "Old" # shown to others
rooms = ["#dev:local"]   # for now
workdir = "work"
# The end.
"##;
    write(&team.path("taskloom.toml"), text);
    let flags = "--user @cy:local --max-cost-per-day 9 --describe lead=New --room web --agent lead";
    team.init(flags).await.unwrap();
    let expected = text
        .replace("= 5 }", "= 9.0 }")
        .replace("\"@bob:local\" # reviews", "\"@bob:local\", # reviews\n  \"@cy:local\"")
        .replace("Old", "New")
        .replace("\"#dev:local\"", "\"#dev:local\", \"#web:local\"");
    assert_eq!(read(team.path("taskloom.toml")), expected);

    team.init("--agent tester=codex").await.unwrap();
    let tester = &team.written()["agents"]["tester"];
    assert_eq!(
        json!([tester["workdir"], tester["rooms"]]),
        json!([team.path("work"), ["#dev:local"]])
    );
}

#[tokio::test]
async fn a_flag_that_cannot_be_carried_out_is_refused_and_changes_nothing() {
    let team = with_a_node_project();
    team.init("--workdir work --preset claude").await.unwrap();
    let text = read(team.path("taskloom.toml"));
    write(&team.path("other/token"), "secret");
    for (flags, cause) in [
        ("--agent lead=codex", "with another program"),
        ("--agent new=cursor", "choose claude"),
        ("--agent a=codex --agent A=claude", "given twice"),
        ("--agent tests=run --workdir other", "No test command is known"),
        ("--role nobody=reviewer", "which is no agent"),
        ("--price lead=1,25/10", "as in codex=1.25/10"),
        ("--max-cost-per-day 0", "no amount above 0"),
        ("--user ana", "is no user id"),
        ("--workdir other", "a room of its own"),
        ("--shared-secret-file other/token", "has no homeserver"),
        ("--agent reviewer=run", "with another program"),
        ("--agent tests=run:true --check false", "both say what tests is"),
        ("--homeserver localhost", "embedded transport"),
        ("--forge-token-file other/token", "lands on no forge"),
    ] {
        let said = team.init(flags).await.expect_err(flags);
        assert!(said.contains(cause), "{flags}: {said}");
        assert_eq!(read(team.path("taskloom.toml")), text, "{flags}");
    }
    assert!(!team.path("secrets").exists() && !team.path("taskloom.new").exists());
}

#[tokio::test]
async fn every_check_and_reviewer_that_is_asked_for_becomes_a_gate_of_the_right_room() {
    let mut team = with_a_node_project();
    team.hide_coding_agents();
    let gates = async |flags: &str, room: &str| {
        team.init(flags).await.unwrap();
        let land = &team.written()["rooms"][room]["land"];
        json!([land["reviews"], land["checks"]])
    };
    let first = gates("--workdir work --agent lint=run:lint --check 'make one'", "#agents:local");
    assert_eq!(first.await, json!([["whitespace", "credentials", "size"], ["lint", "tests"]]));
    let with_models = gates("--agent coder=claude --agent reviewer=codex --land", "#agents:local");
    assert_eq!(with_models.await[0], json!(["whitespace", "credentials", "size", "reviewer"]));
    assert_eq!(gates("--room two --land", "#two:local").await[1], json!(["tests", "lint"]));

    std::fs::create_dir(team.path("api")).unwrap();
    commit(&team.path("api"), &[("go.mod", "")]);
    team.init("--room api --workdir api --agent aaron=claude --agent tests").await.unwrap();
    assert_eq!(gates("--room api --land", "#api:local").await[1], json!(["tests"]));
    team.init("--check 'make two'").await.unwrap();
    let run_in = |room: &str| team.written()["rooms"][room]["agents"]["tests"]["run"].take();
    assert_eq!(run_in("#agents:local"), json!(["make", "two"]));
    assert_eq!(run_in("#api:local"), json!(["go", "test", "./..."]));
}

#[tokio::test]
async fn the_first_request_is_for_the_agent_that_writes_and_another_reviews() {
    for (first, second, writer) in [("writer", "critic", "writer"), ("critic", "lead", "lead")] {
        let team = with_a_node_project();
        let flags = format!("--workdir work --agent {first}=claude --agent {second}=codex --land");
        assert!(team.init(&flags).await.unwrap().contains(&format!("Then write: @{writer} fix")));
        assert_eq!(team.written()["rooms"]["#agents:local"]["land"]["reviews"], json!(["critic"]));
    }
}

#[tokio::test]
async fn a_landing_moves_to_a_forge_with_its_token_and_back() {
    let team = with_a_node_project();
    git(&team.path("work"), &["branch", "--move", "main"]);
    git(&team.path(""), &["clone", "--quiet", "work", "clone"]);
    team.init("--workdir clone --preset claude --land").await.unwrap();
    git(&team.path("clone"), &["remote", "set-url", "origin", "git@git.example.org:team/app.git"]);
    write(&team.path("token"), "\u{feff}s3cret\r\n");
    let file = team.path("taskloom.toml");
    write(
        &file,
        read(&file).replace("remote = \"origin\"", "# Above.\nremote = \"origin\" # Beside."),
    );
    team.init("--forge gitea --forge-token-file token").await.unwrap();
    let home = |config: &Value| {
        let land = &config["rooms"]["#agents:local"]["land"];
        json!([land["remote"], land["forge"]])
    };
    let config = team.written();
    assert_eq!(home(&config), json!([null, "home"]));
    assert_eq!(read(config["forges"]["home"]["token_file"].as_str().unwrap()), "s3cret\n");
    team.init("--forge none").await.unwrap();
    assert_eq!(home(&team.written()), json!(["origin", null]));
    assert!(read(&file).contains("# Above.\nremote = \"origin\" # Beside."));
}

#[tokio::test]
async fn another_users_repository_is_named_as_that_and_not_taken_for_a_plain_folder() {
    let mut team = with_a_node_project();
    // git's own switch for its tests: it then treats every repository as somebody else's.
    team.env.push(("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1".into()));
    team.env.push(("GIT_CONFIG_NOSYSTEM", "1".into()));
    team.env.push(("GIT_CONFIG_GLOBAL", team.path("gitconfig").display().to_string()));
    let said = team.init("--workdir work --preset claude").await.unwrap_err();
    assert!(said.contains("dubious ownership"), "{said}");

    team.config["agents"] = json!({});
    team.add("shared", json!({"run": ["true"]}));
    team.save();
    let report = team.json(&["doctor"]).await;
    let checks = report["checks"].as_array().unwrap();
    let fault = checks.iter().find(|it| it["code"] == "workspace_failed").unwrap();
    let fix = fault["fix"].as_str().unwrap().split('`').nth(1).unwrap();
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-c", fix]).envs(team.env.clone()).status().unwrap().success());
    assert_eq!(team.json(&["doctor"]).await["ok"], true);
}
