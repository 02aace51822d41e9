//! Stop is final.

use crate::support::*;

#[tokio::test]
async fn stop_beats_a_late_result_an_approval_and_a_restart() {
    let (mut team, ana, root, turn) = at_work(|_| ()).await;
    turn.delegate("reviewer", "review it").await;
    turn.finish("Asked.");
    let review = team.reviewer.turn().await;
    let decision = review.ask_to_run("git push");
    let card = ana.sees("approval", 1).await;
    ana.react(&root, "🛑").await;
    ana.react(&card.id, "✅").await;
    assert_eq!(decision.await, "cancelled");
    review.finish("A late result.");
    assert_eq!(ana.sees("result", 1).await.mark["reason"], "human_stopped");
    assert!(ana.sees("stopped", 1).await.text.contains("1 task"));
    team.start().await;
    team.assert_nobody_woke(&ana).await;
}

#[tokio::test]
async fn a_stop_typed_while_the_daemon_was_down_wins() {
    let (mut team, ana, root, _turn) = at_work(|_| ()).await;
    team.kill().await;
    ana.reply(&root, "!stop").await;
    team.start().await;
    team.assert_nobody_woke(&ana).await;
}

#[tokio::test]
async fn a_stop_covers_what_was_typed_before_it_in_a_tasks_other_room() {
    let (mut team, ana, root, turn) = at_work(|config| {
        for agent in ["lead", "reviewer"] {
            config["agents"][agent]["rooms"] = json!(["#dev:local", "#web:local"]);
        }
    })
    .await;
    let web = Person::join(ana.account.clone(), "#web:local").await;
    ana.reply(&root, "!status").await;
    ana.sees("status", 1).await;
    let task = turn.delegate("reviewer@web", "review it").await;
    let review = team.reviewer.turn().await;
    ana.reply(&root, "!stop").await;
    soon("the stop", review.cancelled.cancelled()).await;
    team.kill().await;
    // As if the server had handed over this room's backlog after the other's.
    let late =
        web.reply(&task["thread_id"].as_str().unwrap().into(), "look at the tests too").await;
    let rooms = rusqlite::Connection::open(team.path("data/chat.db")).unwrap();
    rooms.execute("UPDATE events SET at = at - 600000 WHERE id = ?", [late.as_str()]).unwrap();
    team.start().await;
    web.sees("before_stop", 1).await;
    team.assert_nobody_woke(&ana).await;
}

#[tokio::test]
async fn a_task_that_nobody_awaits_is_stopped_by_the_removal_of_its_idle_caller() {
    let (mut team, ana, _, turn) = at_work(|_| ()).await;
    turn.call(
        "start_task_threads",
        json!({"tasks": [{"agent": "reviewer", "prompt": "watch"}], "notify": "none"}),
    )
    .await;
    turn.finish("Started.");
    let review = team.reviewer.turn().await;
    ana.sees("answer", 1).await;
    let chat = taskloom::transports::local::Local::open(team.path("data")).unwrap();
    chat.remove(&ana.room, &"@lead:local".into()).await.unwrap();
    ana.say("lead is out").await;
    soon("the stop", review.cancelled.cancelled()).await;
}

#[tokio::test]
async fn a_stopped_turn_counts_toward_usage() {
    let (team, ana, root, turn) =
        at_work(|config| config["limits"]["stop_grace"] = "1m".into()).await;
    ana.reply(&root, "!stop").await;
    soon("the stop", turn.cancelled.cancelled()).await;
    turn.finish("Too late.");
    until("its tokens", async || {
        (team.json(&["usage"]).await["usage"][0]["tokens"] == 100).then_some(())
    })
    .await;
}
