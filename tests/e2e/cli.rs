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
    let mut screen = Screen::of(chat.stdout.take().unwrap());
    keys.write_all(b"@lead clean up\r\n").await.unwrap();
    let turn = team.lead.turn().await;
    let decision = turn.ask_to_run("rm -rf build");
    screen.shows("rm -rf build").await;
    keys.write_all(b"!approve\n").await.unwrap();
    assert_eq!(decision.await, "allow_once");
    turn.finish("All \x1b[2Jclean.");
    screen.shows("[1] └ lead: All [2Jclean.").await;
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
    let mut said = Screen::of(drain.stderr.take().unwrap());
    said.shows("Waiting").await;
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
async fn a_drain_says_what_it_waits_for_and_keeps_new_requests_with_a_notice() {
    let (mut team, ana, root, turn) = at_work(|_| {}).await;
    let mut drain = team.command(&["drain"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = Screen::of(drain.stderr.take().unwrap());
    said.shows(&format!("lead works in {root} \"work\"")).await;
    let status = String::from_utf8(team.cli(&["status"]).await.stdout).unwrap();
    assert!(status.starts_with("draining (turns left: 1)"), "{status}");

    let later = ana.say("@reviewer look at this").await;
    ana.reply(&later, "and this").await;
    let notice = ana.sees("draining", 1).await;
    assert_eq!(notice.event.message().unwrap().thread, Some(later));
    team.cli(&["assign", "lead", "from a script", "--room", "#dev:local"]).await;
    ana.sees("draining", 2).await;

    let decision = turn.ask_to_run("make");
    said.shows("lead waits for the answer to a card").await;
    ana.reply(&root, "!approve").await;
    assert_eq!(decision.await, "allow_once");
    turn.finish("Done.");
    assert!(soon("the drain", drain.wait()).await.unwrap().success());
    assert!(!team.reviewer.was_woken());

    team.start().await;
    assert!(team.reviewer.turn().await.text.contains("and this"));
    assert!(team.lead.turn().await.text.contains("from a script"));
    assert_eq!(ana.posts("draining").await.len(), 2);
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
async fn status_shows_a_schedules_next_run_which_a_run_out_of_turn_leaves_as_it_is() {
    let mut team = Team::new();
    team.add("echo", json!({"run": ["cat"]}));
    team.config["schedules"] = json!([{
        "cron": "30 9 29 2 *",
        "time_zone": "Asia/Tokyo",
        "room": "#dev:local",
        "agent": "echo",
        "prompt": "Leap.",
    }]);
    team.start().await;
    let before = team.json(&["status"]).await["schedules"].take();
    assert!(before[0]["next_run"].as_str().unwrap().ends_with("-02-29T00:30:00Z"), "{before}");
    let shown = String::from_utf8(team.cli(&["status"]).await.stdout).unwrap();
    assert!(
        shown.contains("schedule 1,") && shown.contains("-02-29 09:30:00 Asia/Tokyo"),
        "{shown}"
    );

    let task = team.json(&["schedule", "run", "1", "--wait"]).await;
    assert_eq!(json!([task["caller"], task["summary"]]), json!(["schedule", "Leap."]));
    assert_eq!(team.json(&["status"]).await["schedules"], before);
    for number in ["0", "2"] {
        assert_eq!(team.cli(&["schedule", "run", number]).await.status.code(), Some(2));
    }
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
