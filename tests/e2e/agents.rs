//! A real ACP agent, on a scripted model and with no network.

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
