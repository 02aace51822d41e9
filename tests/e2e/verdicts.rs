//! A pass is said, never assumed.

use crate::support::*;

const ASSIGN: [&str; 5] = ["assign", "reviewer", "review it", "--room", "#dev:local"];

async fn reviewing(change: impl FnOnce(&mut Team), options: &[&str]) -> (Team, Person, Turn) {
    let mut team = Team::new();
    change(&mut team);
    team.start().await;
    let ana = team.person("ana").await;
    team.cli(&[&ASSIGN, options].concat()).await;
    let turn = team.reviewer.turn().await;
    (team, ana, turn)
}

async fn outcome(ana: &Person, count: usize) -> Value {
    let mark = ana.sees("result", count).await.mark;
    json!([mark["status"], mark["reason"], mark["verdict"]])
}

#[tokio::test]
async fn a_missing_verdict_is_asked_for_once_through_a_restart_and_then_fails_the_task() {
    let (mut team, ana, _, turn) = at_work(|_| ()).await;
    let task = json!({
        "agent": "reviewer",
        "prompt": "look",
        "outcome": "All is judged.",
        "needs_verdict": true,
    });
    turn.call("start_task_threads", json!({"tasks": [task]})).await;
    turn.finish("Asked.");
    let review = team.reviewer.turn().await;
    assert_eq!(
        review.call("complete_task", json!({"summary": "Fine."})).await["reason"],
        "verdict_needed"
    );
    review.finish("Verdict: pass");
    assert!(team.reviewer.turn().await.text.contains("All is judged."));
    team.start().await;
    team.reviewer.turn().await.finish("As I said: pass.");
    assert_eq!(outcome(&ana, 1).await, json!(["failed", "no_result", null]));
    assert!(team.lead.turn().await.text.contains("reason no_result"));
}

#[tokio::test]
async fn a_verdict_after_the_reminder_counts_and_unfinished_work_cannot_pass() {
    let (mut team, ana, turn) = reviewing(|_| (), &["--needs-verdict"]).await;
    turn.finish("");
    let reminded = team.reviewer.turn().await;
    reminded.call("complete_task", json!({"summary": "Fine.", "verdict": "pass"})).await;
    reminded.finish("");
    assert_eq!(outcome(&ana, 1).await, json!(["complete", null, "pass"]));

    team.cli(&ASSIGN).await;
    let turn = team.reviewer.turn().await;
    turn.call(
        "complete_task",
        json!({"summary": "Half read.", "verdict": "pass", "status": "partial"}),
    )
    .await;
    turn.finish("");
    assert_eq!(outcome(&ana, 2).await, json!(["partial", null, null]));
}

#[tokio::test]
async fn dispatch_takes_no_silence_for_a_pass() {
    let mut team = Team::new();
    team.add("lint", json!({"run": ["true"]}));
    team.add("gate", json!({"dispatch": ["lint", "reviewer"]}));
    team.start().await;
    let script =
        team.command(&["assign", "gate", "look", "--room", "#dev:local", "--wait"]).output();
    let reviewer = async {
        team.reviewer.turn().await.finish("Looks good.");
        team.reviewer.turn().await.finish("Still does.");
    };
    let output = tokio::join!(script, reviewer).0.unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains("1 of 2 reviews passed")
    );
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
    first
        .call("complete_task", json!({"summary": "Off by one.", "verdict": "changes_requested"}))
        .await;
    first.finish("");
    ana.sees("answer", 3).await;
    second.call("complete_task", json!({"summary": "Fine.", "verdict": "pass"})).await;
    second.finish("");
    assert_eq!(ana.sees("result", 3).await.mark["verdict"], "changes_requested");
}

#[tokio::test]
async fn a_turn_that_ends_at_a_denial_is_followed_by_one_with_its_words() {
    let (mut team, ana, turn) = reviewing(|_| (), &[]).await;
    let decision = turn.ask_to_run(&format!("make TOKEN=ghp_{}", "a1".repeat(18)));
    ana.sees("approval", 1).await;
    ana.reply(&ana.sees("task", 1).await.id, "!deny just read the diff").await;
    assert_eq!(decision.await, "reject_once");
    turn.break_off();
    let told = team.reviewer.turn().await;
    assert!(
        told.text.contains("run `make TOKEN=[a credential]`")
            && told.text.contains("just read the diff"),
        "{}",
        told.text
    );
    told.finish("It is sound.");
    assert!(ana.sees("result", 1).await.text.contains("It is sound."));
    let journal = String::from_utf8(team.cli(&["events"]).await.stdout).unwrap();
    assert!(
        journal.contains("asks to run `make TOKEN=[a credential]`") && !journal.contains("ghp_"),
        "{journal}"
    );
}

#[tokio::test]
async fn an_agent_that_stops_at_every_rejection_is_told_three_times_and_fails() {
    let (mut team, ana, mut turn) =
        reviewing(|it| it.config["agents"]["reviewer"]["permissions"] = "deny".into(), &[]).await;
    for _ in 0..3 {
        turn.ask_to_run("make").await;
        turn.finish("");
        turn = team.reviewer.turn().await;
    }
    turn.ask_to_run("make").await;
    turn.finish("");
    assert_eq!(outcome(&ana, 1).await, json!(["failed", "agent_error", null]));
}

#[tokio::test]
async fn a_turn_that_breaks_off_or_leaves_a_command_running_completes_no_task() {
    let (mut team, ana, turn) = reviewing(|_| (), &[]).await;
    turn.update(json!({
        "sessionUpdate": "tool_call",
        "toolCallId": "a",
        "title": "make",
        "kind": "execute",
        "status": "in_progress",
    }));
    turn.finish("The tests are running.");
    let turn = team.reviewer.turn().await;
    assert!(turn.text.contains("still running") && ana.posts("result").await.is_empty());
    turn.update(json!({
        "sessionUpdate": "agent_message_chunk",
        "content": {"type": "text", "text": "Well"},
    }));
    turn.break_off();
    assert_eq!(outcome(&ana, 1).await, json!(["failed", "agent_error", null]));
}

#[tokio::test]
async fn a_schedules_task_that_goes_wrong_mentions_the_approvers_or_those_named() {
    for (mention, told) in [(None, "@ana:local"), (Some([" @bob:local"]), "@bob:local")] {
        let mut team = Team::new();
        team.add("tests", json!({"run": ["false"]}));
        let mut schedule = json!({
            "cron": "* * * * * *",
            "room": "#dev:local",
            "agent": "tests",
            "prompt": "Test.",
        });
        if let Some(people) = mention {
            schedule["mention"] = json!(people);
        }
        team.config["schedules"] = json!([schedule]);
        let ana = team.person("ana").await;
        team.start().await;
        assert_eq!(ana.sees("result", 1).await.event.message().unwrap().mentions, [told.into()]);
    }
}
