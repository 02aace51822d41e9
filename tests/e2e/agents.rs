//! Agents' programs: a real one, on a scripted model and with no network, and the ways that any can be set up wrong.

use crate::support::*;

#[tokio::test]
async fn codex_reviews_from_inside_the_sandbox_with_no_approval() {
    let offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
    if !machine_has(&[&offline[..], &["node", "--version"]].concat()) {
        return;
    }
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("codex-acp-2.13.0");
    let codex = folder.join("node_modules/.bin/codex-acp");
    if !folder.join("installed").exists() {
        let mut npm = tokio::process::Command::new("npm");
        npm.args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--silent",
            "@agentclientprotocol/codex-acp@2.13.0",
            "--prefix",
        ]);
        assert!(npm.arg(&folder).status().await.unwrap().success());
        std::fs::write(folder.join("installed"), "").unwrap();
    }
    let mut team = Team::new();
    std::fs::create_dir(team.path("home")).unwrap();
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/scripted-model.mjs");
    let command = ["node", model, codex.to_str().unwrap()];
    team.wrapper = offline.into();
    let env = json!({"HOME": team.path("home"), "INITIAL_AGENT_MODE": "workspace-write", "SCRIPTED_KEY": "none"});
    team.add("codex", json!({"command": command, "env": env, "sandbox": true}));
    team.start().await;

    let ana = team.person("ana").await;
    ana.say("@lead get it reviewed").await;
    let asking = team.lead.turn().await;
    asking.delegate("codex", "review the walrus").await;
    asking.finish("Asked.");
    let woken = team.lead.turn().await.text;
    assert!(woken.contains("verdict pass") && woken.contains("The walrus is fine."), "{woken}");
    assert!(ana.posts("approval").await.is_empty() && ana.posts("notice").await.is_empty());
}

#[tokio::test]
async fn an_agent_inherits_only_what_it_is_given() {
    let mut team = Team::new();
    team.wrapper = vec!["env", "WANTED=yes", "BOT_TOKEN=secret"];
    team.add("printer", json!({"run": ["env"], "pass_env": ["WANTED"]}));
    team.start().await;
    let seen =
        team.json(&["assign", "printer", "print", "--room", "#dev:local", "--wait"]).await["summary"].to_string();
    assert!(seen.contains("WANTED=yes") && !seen.contains("BOT_TOKEN"), "{seen}");
}

#[tokio::test]
async fn a_missing_login_is_said_and_the_work_waits() {
    let mut team = Team::new();
    team.start().await;
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    team.lead.turn().await.fail_with(-32000, "Authentication required");
    ana.sees("agent_auth_required", 1).await;
    assert!(team.lead.turn().await.text.ends_with("@lead work"));
}

#[tokio::test]
async fn an_agent_that_never_connects_to_its_tools_is_reported() {
    let mut team = Team::new();
    team.start().await;
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    let _turn = team.lead.turn().await;
    assert!(ana.sees("tools_unreachable", 1).await.text.contains("lead"));
}

#[tokio::test]
async fn dispatch_does_not_forget_a_failed_review_when_a_person_asks_for_more() {
    let mut team = Team::new();
    team.add("gate", json!({"dispatch": ["reviewer"]}));
    team.start().await;
    let ana = team.person("ana").await;
    team.cli(&["assign", "gate", "the parser", "--room", "#dev:local"]).await;
    let first = team.reviewer.turn().await;
    ana.reply(&ana.sees("task", 1).await.id, "the docs too").await;
    let second = team.reviewer.turn().await;
    ana.sees("answer", 2).await;
    first.call("complete_task", json!({"summary": "Off by one.", "verdict": "changes_requested"})).await;
    first.finish("");
    ana.sees("answer", 3).await;
    second.finish("Fine.");
    assert_eq!(ana.sees("result", 3).await.mark["verdict"], "changes_requested");
}
