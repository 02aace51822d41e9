//! Agents' programs: the ways that any can be set up wrong, what they send, and sessions that go
//! bad.

use crate::support::*;

#[tokio::test]
async fn an_agent_inherits_only_what_it_is_given() {
    let mut team = Team::new();
    team.wrapper = ["env", "WANTED=yes", "BOT_TOKEN=secret"].map(String::from).into();
    team.add("printer", json!({"run": ["env"], "pass_env": ["WANTED"]}));
    team.start().await;
    let task = team.json(&["assign", "printer", "print", "--room", "#dev:local", "--wait"]).await;
    let seen = task["summary"].to_string();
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
async fn an_agent_that_never_connects_to_its_tools_is_reported_however_short_its_turn() {
    let (_team, ana, _, turn) = at_work(|_| ()).await;
    turn.finish("I can't reach anybody.");
    assert!(ana.sees("tools_unreachable", 1).await.text.contains("lead"));
}

#[tokio::test]
async fn messages_are_paragraphs_and_an_image_is_posted() {
    let (_team, ana, _, turn) = at_work(|_| ()).await;
    let chunk = |id, content| {
        json!({
            "sessionUpdate": "agent_message_chunk",
            "messageId": id,
            "content": content,
        })
    };
    turn.update(chunk("a", json!({"type": "text", "text": "Here it is."})));
    turn.update(chunk("a", json!({"type": "image", "mimeType": "image/png", "data": "R0lGODlh"})));
    turn.finish("Anything else?");
    assert_eq!(ana.sees("answer", 1).await.text, "Here it is.\n\nAnything else?");
    let image = ana.sees("message", 1).await;
    assert_eq!(
        (image.text.as_str(), ana.download(&image).await),
        ("image.gif", b"GIF89a".to_vec())
    );
}

#[tokio::test]
async fn a_session_that_keeps_failing_names_new_and_one_that_kills_its_agent_is_replaced() {
    let (mut team, ana, root, turn) = at_work(|_| ()).await;
    let session = turn.session.clone();
    turn.fail("Disk quota exceeded");
    assert!(!ana.sees("agent_error", 1).await.text.contains("!new"));
    ana.reply(&root, "!retry").await;
    let turn = team.lead.turn().await;
    assert_eq!(turn.setup["sessionId"], session, "a new process loads the session");
    turn.fail("Disk quota exceeded");
    assert!(ana.sees("agent_error", 2).await.text.contains("!new"));

    team.lead.on_load(OnLoad::Crash);
    ana.reply(&root, "and now?").await;
    let turn = team.lead.turn().await;
    assert!(turn.session != session && turn.text.contains("@lead work"), "{}", turn.text);
}

#[tokio::test]
async fn a_loaded_session_repeats_neither_its_history_nor_its_cost() {
    let (mut team, ana, root, turn) = at_work(|_| ()).await;
    let total = |amount: f64| {
        json!({
            "sessionUpdate": "usage_update",
            "cost": {"amount": amount, "currency": "USD"},
        })
    };
    turn.update(total(1.0));
    turn.finish("One.");
    ana.sees("answer", 1).await;
    team.lead.on_load(OnLoad::ReplayLate);
    team.start().await;
    ana.reply(&root, "more").await;
    let turn = team.lead.turn().await;
    turn.update(total(1.5));
    turn.finish("Two.");
    assert_eq!(ana.sees("answer", 2).await.text, "Two.");
    assert_eq!(team.json(&["usage"]).await["usage"][0]["cost"]["USD"], 1.5);
}
