//! The log of what agents were told and ran.

use crate::support::*;

#[tokio::test]
async fn the_log_has_a_turn_in_order_with_no_thought_or_credential_and_outlives_a_kill() {
    let (mut team, ana, root, turn) =
        at_work(|config| config["agents"]["lead"]["allow"] = json!(["execute:ls"])).await;
    let key = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let thought = json!({"type": "text", "text": "A doubt"});
    turn.update(json!({"sessionUpdate": "agent_thought_chunk", "content": thought}));
    turn.update(
        json!({"sessionUpdate": "tool_call", "toolCallId": 1, "kind": "think", "title": "A doubt"}),
    );
    turn.ask_to_run("ls").await;
    // At some place, the output is cut in the middle of each.
    turn.has_run("env", &format!("first {} last", format!("KEY={key} ").repeat(1000)));
    turn.has_spent(0.25);
    turn.finish("```\nIt is \u{1b}[2Jdone.");
    ana.sees("answer", 1).await;
    ana.reply(&root, "!log").await;
    let posted = String::from_utf8(ana.download(&ana.sees("log", 1).await).await).unwrap();
    assert!(posted.contains("````\n```\nIt is \\u{1b}[2Jdone.\n````"), "{posted}");

    ana.reply(&root, "and build it").await;
    let turn = team.lead.turn().await;
    let decision = turn.ask_to_run("make");
    ana.react(&ana.sees("approval", 1).await.id, "✅").await;
    decision.await;
    let piece = json!({"terminal_output_delta": {"data": "Compiling"}});
    turn.update(json!({
        "sessionUpdate": "tool_call_update",
        "toolCallId": "call",
        "status": "in_progress",
        "_meta": piece,
    }));
    let is_logged = async || team.log_of(root.as_str()).await.concat().contains("Compiling");
    until("the output so far", async || is_logged().await.then_some(())).await;
    team.kill().await;

    let log = team.log_of(root.as_str()).await;
    let expected = [
        ("prompt: ", "@lead work"),
        ("tool: $ ls", ""),
        ("approval: The request to run `ls` was approved by a rule.", ""),
        ("tool: $ env (completed)\nfirst KEY=[a credential]", "KEY=[a credential]  last"),
        ("answer: ", "done."),
        ("notice: Worked for", "100 tokens · 0.25 USD"),
        ("prompt: ", "and build it"),
        ("tool: $ make (in_progress)", "Compiling"),
        ("approval: The request to run `make` was approved by @ana:local.", ""),
    ];
    assert_eq!(log.len(), expected.len(), "{log:#?}");
    for (entry, (start, end)) in log.iter().zip(expected) {
        assert!(entry.starts_with(start) && entry.ends_with(end), "{entry}");
    }
    for file in std::fs::read_dir(team.path("data")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("dE6gH9"));
    }
    let printed = String::from_utf8(team.cli(&["log", root.as_str()]).await.stdout).unwrap();
    assert!(printed.contains("lead  answer\n    ```\n    It is [2Jdone.\n"), "{printed}");
    assert_eq!(team.cli(&["log", "t-0"]).await.status.code(), Some(1));
}

#[tokio::test]
async fn a_flood_of_tool_calls_leaves_its_newest_5_mib() {
    let (team, ana, root, turn) = at_work(|_| ()).await;
    let output = "a line of output\n".repeat(230);
    for number in 0..1500 {
        turn.has_run(&format!("step {number}"), &output);
    }
    turn.finish("Done.");
    ana.sees("answer", 1).await;
    let log = until("the whole log", async || {
        Some(team.log_of(root.as_str()).await)
            .filter(|log| log.last().is_some_and(|it| it.starts_with("notice")))
    })
    .await;
    assert!((4 << 20..5 << 20).contains(&log.concat().len()));
    let first = 1500 - (log.len() - 2);
    for (entry, number) in log.iter().zip(first..1500) {
        assert!(entry.starts_with(&format!("tool: $ step {number} (completed)")), "{entry:.40}");
    }
}

#[tokio::test]
async fn work_goes_on_beside_a_damaged_log() {
    let mut team = Team::new();
    write(&team.path("data/log.db"), "no database".repeat(500));
    team.start().await;
    let ana = team.person("ana").await;
    let root = ana.say("@lead work").await;
    team.lead.turn().await.finish("Done.");
    ana.sees("answer", 1).await;
    ana.reply(&root, "!log").await;
    assert!(ana.sees("io", 1).await.text.contains("remove it"));

    std::fs::remove_file(team.path("data/log.db")).unwrap();
    ana.reply(&root, "more").await;
    team.lead.turn().await.finish("More.");
    let is_logged = async || team.log_of(root.as_str()).await.contains(&"answer: More.".into());
    until("a new log", async || is_logged().await.then_some(())).await;
}
