//! The commands, as an operator types them.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

#[tokio::test]
async fn the_demo_passes_a_clean_commit_and_finds_planted_faults() {
    let team = Team::new();
    let demo = async || team.cli(&["demo", "--repo", "work"]).await;
    assert_eq!(demo().await.status.code(), Some(2), "a folder with no commit");
    commit(&team.path("work"), &[("a file.rs", "fine\r\n")]);
    assert!(demo().await.status.success());

    let planted = format!("fine\r\n<<<<<<< HEAD\nkey = \"ghp_{}\"\n", "a1".repeat(18));
    commit(&team.path("work"), &[("a file.rs", &planted), ("big", &"x".repeat(2 << 20))]);
    let output = demo().await;
    let text = String::from_utf8(output.stdout).unwrap();
    let found = [
        "a file.rs:2`: conflict marker",
        "a file.rs:3`: looks like a credential",
        "`big`: 2.0 MiB",
    ];
    assert!(
        output.status.code() == Some(1)
            && found.iter().all(|it| text.contains(it))
            && !text.contains("ghp_"),
        "{text}"
    );
}

#[tokio::test]
async fn chat_runs_the_team_and_answers_a_card() {
    let mut team = Team::new();
    team.save();
    let mut chat =
        team.command(&["chat"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut keys = chat.stdin.take().unwrap();
    let mut screen = BufReader::new(chat.stdout.take().unwrap()).lines();
    let mut shows = async |text: &str| {
        while !soon(text, screen.next_line()).await.unwrap().unwrap().contains(text) {}
    };
    keys.write_all(b"@lead clean up\r\n").await.unwrap();
    let turn = team.lead.turn().await;
    let decision = turn.ask_to_run("rm -rf build");
    shows("rm -rf build").await;
    keys.write_all(b"!approve\n").await.unwrap();
    assert_eq!(decision.await, "allow_once");
    turn.finish("All \x1b[2Jclean.");
    shows("[1] └ lead: All [2Jclean.").await;
}

#[tokio::test]
async fn init_adds_an_agent_where_the_others_work() {
    let team = Team::new();
    assert!(
        team.cli(&["init", "--yes", "--agent", "lead=codex", "--workdir", "work"])
            .await
            .status
            .success()
    );
    let added = team.cli(&["init", "--agent", "tester=claude"]).await;
    assert!(String::from_utf8(added.stdout).unwrap().contains("Adding tester (claude)"));
    let agents = taskloom::Config::load(team.path("taskloom.toml")).unwrap().agents;
    assert!(
        agents["tester"].workdir.ends_with("work")
            && agents["tester"].workdir == agents["lead"].workdir
    );
}

#[tokio::test]
async fn reload_and_drain_interrupt_no_turn() {
    let mut team = Team::new();
    team.start().await;
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    let turn = team.lead.turn().await;
    team.config["run_dir"] = "elsewhere".into();
    team.save();
    assert_eq!(team.cli(&["reload"]).await.status.code(), Some(2));
    team.config["limits"]["typo"] = 1.into();
    team.save();
    assert_eq!(
        team.json(&["status"]).await["ready"],
        true,
        "a mistake in the file keeps nobody from the daemon"
    );
    team.config["run_dir"] = "run".into();
    team.config["limits"] = json!({});
    team.add("newcomer", json!({"run": ["cat"], "spare": 1}));
    team.save();
    assert!(team.cli(&["reload"]).await.status.success());
    let assign = [
        "assign",
        "newcomer",
        "hello",
        "--room",
        "#dev:local",
        "--wait",
        "--operation-id",
        "greeting-1",
    ];
    until("the newcomer", async || team.cli(&assign).await.status.success().then_some(())).await;
    assert_eq!(team.json(&assign).await["replayed"], true);

    let mut drain = team.command(&["drain"]).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(drain.stderr.take().unwrap()).lines().next_line().await.unwrap();
    assert!(!turn.cancelled.is_cancelled());
    turn.finish("Finished in peace.");
    assert!(soon("the drain", drain.wait()).await.unwrap().success());
    assert!(team.daemon.take().unwrap().wait().await.unwrap().success());
    assert_eq!(ana.posts("answer").await[0].text, "Finished in peace.");
    assert_eq!(
        team.json(&["usage"]).await["usage"][0],
        json!({"person": "@ana:local", "agent": "lead", "turns": 1, "tokens": 100, "cost": {}})
    );
}

#[tokio::test]
async fn a_claim_waits_through_a_restart_for_a_command_that_is_killed() {
    let mut team = Team::new();
    team.config["resources"] = json!({"build": {"slots": 1}});
    team.start().await;
    let booked = team.json(&["capacity", "book", "build", "--minutes", "60"]).await;
    assert!(
        team.json(&["capacity", "plan", "build"]).await["starts_at"].as_str()
            > booked["since"].as_str()
    );
    team.cli(&["capacity", "release", booked["claim_id"].as_str().unwrap()]).await;
    let mistyped =
        team.cli(&["capacity", "hold", "build", "--booking", "claim-typo", "--", "true"]).await;
    assert!(String::from_utf8_lossy(&mistyped.stderr).contains("claim_not_found"));
    let mut holder = team
        .command(&["capacity", "hold", "build", "--", "sh", "-c", "echo; cat"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(holder.stdout.take().unwrap()).lines().next_line().await.unwrap();

    let ana = team.person("ana").await;
    ana.say("@lead build").await;
    let turn = team.lead.turn().await;
    let claim = turn
        .call("claim_capacity", json!({"resource": "build", "reason": "a build", "minutes": 5}))
        .await;
    assert_eq!((&claim["status"], &claim["position"]), (&json!("queued"), &json!(1)));
    turn.finish("Waiting.");
    ana.sees("answer", 1).await;
    let until_when = async |team: &Team| {
        team.json(&["capacity", "list"]).await["resources"][0]["claims"][0]["until"].clone()
    };
    let before = until_when(&team).await;
    team.start().await;
    until("the holder to renew", async || (until_when(&team).await != before).then_some(())).await;
    assert!(!team.lead.was_woken());
    holder.kill().await.unwrap();
    assert!(team.lead.turn().await.text.contains(claim["claim_id"].as_str().unwrap()));
}

#[tokio::test]
async fn a_schedule_starts_an_ordinary_task() {
    let mut team = Team::new();
    team.config["schedules"] = json!([{
        "cron": "*/2 * * * * *",
        "room": "#dev:local",
        "agent": "reviewer",
        "prompt": "Triage.",
    }]);
    team.start().await;
    assert!(team.reviewer.turn().await.text.contains("Triage."));
    assert_eq!(team.json(&["tasks"]).await["tasks"][0]["caller"], "schedule");
}

#[tokio::test]
async fn a_run_dir_that_holds_other_files_is_refused_and_left_as_it_is() {
    use std::os::unix::fs::PermissionsExt;
    let mut team = Team::new();
    std::fs::write(team.path("work/notes"), "").unwrap();
    std::fs::set_permissions(team.path("work"), PermissionsExt::from_mode(0o755)).unwrap();
    team.config["run_dir"] = "work".into();
    team.save();
    assert_eq!(team.cli(&["run"]).await.status.code(), Some(2));
    assert_eq!(team.path("work").metadata().unwrap().permissions().mode() & 0o777, 0o755);
}
