//! Who wakes an agent, and where it answers.

use taskloom::transports::{Content, Message};

use crate::support::*;

#[tokio::test]
async fn history_wakes_nobody_and_an_edit_that_adds_a_mention_wakes_once() {
    let mut team = Team::new();
    let ana = team.person("ana").await;
    ana.say("@lead from before the first start").await;
    team.start().await;
    team.person("eve").await.say("@lead from an outsider").await;
    let root = ana.say("chek the build").await;
    for text in ["@lead check the build", "@lead check the build, please"] {
        ana.send(Content::Edit { target: root.clone(), message: Message::text(text) }).await;
    }
    let turn = team.lead.turn().await;
    assert!(turn.text.contains("check the build"), "{}", turn.text);
    turn.finish("Green.");
    assert_eq!(ana.sees("answer", 1).await.event.message().unwrap().thread, Some(root));
    team.assert_nobody_woke(&ana).await;
}

#[tokio::test]
async fn a_direct_message_needs_no_mention_and_a_small_room_does() {
    let mut team = Team::new();
    team.config["agents"]["lead"]["rooms"] = json!(["#dev:local", "#small:local"]);
    team.start().await;
    let ana = team.person("ana").await;
    let direct = ana.account.create_direct(&"@lead:local".into(), false).await.unwrap();
    let mut rooms = [
        Person::join(ana.account.clone(), "#small:local").await,
        Person::join(ana.account.clone(), direct.as_str()).await,
    ];
    for (room, text) in rooms.iter_mut().zip(["to nobody", "in private"]) {
        room.doorbell = ana.doorbell.clone();
        room.say(text).await;
    }
    let turn = team.lead.turn().await;
    assert!(turn.text.ends_with("in private"), "{}", turn.text);
    turn.finish("Heard.");
    assert_eq!(rooms[1].sees("answer", 1).await.event.message().unwrap().thread, None);
    team.assert_nobody_woke(&ana).await;
}

#[tokio::test]
async fn a_message_whose_turn_is_blocked_can_still_be_edited_or_withdrawn() {
    let mut team = Team::new();
    team.add("late", json!({"run": ["./late"]}));
    team.start().await;
    let ana = team.person("ana").await;
    let edited = ana.say("@late tpyo").await;
    let withdrawn = ana.say("@late a mistake").await;
    ana.sees("agent_not_found", 2).await;
    ana.send(Content::Edit { target: edited, message: Message::text("@late typo") }).await;
    ana.send(Content::Redaction { target: withdrawn }).await;
    until("one to be left", async || {
        (team.json(&["status"]).await["threads"].as_array()?.len() == 1).then_some(())
    })
    .await;
    std::os::unix::fs::symlink(which::which("cat").unwrap(), team.path("work/late")).unwrap();
    team.cli(&["reload"]).await;
    assert_eq!(ana.sees("answer", 1).await.text, "@late typo");
}

#[tokio::test]
async fn a_handoff_holds_in_the_thread_of_a_task_that_has_ended() {
    let mut team = Team::new();
    team.start().await;
    let ana = team.person("ana").await;
    team.cli(&["assign", "reviewer", "review", "--room", "#dev:local"]).await;
    team.reviewer.turn().await.finish("Fine.");
    ana.sees("result", 1).await;
    let root = ana.sees("task", 1).await.id;
    ana.reply(&root, "who merges it?").await;
    let turn = team.reviewer.turn().await;
    turn.call("handoff", json!({"agent": "lead", "prompt": "Merge it."})).await;
    turn.finish("Lead does.");
    team.lead.turn().await.finish("Mine.");
    ana.sees("answer", 2).await;
    ana.reply(&root, "thanks").await;
    assert!(team.lead.turn().await.text.ends_with("thanks"));
}

#[tokio::test]
async fn a_task_with_no_requester_reaches_no_room_that_its_own_people_are_not_in() {
    let mut team = Team::new();
    team.config["agents"]["lead"]["rooms"] = json!(["#dev:local", "#other:local"]);
    let _ana = team.person("ana").await;
    team.start().await;
    team.cli(&["assign", "lead", "work", "--room", "#dev:local"]).await;
    let refusal = team
        .lead
        .turn()
        .await
        .call("send_message", json!({"room": "#other:local", "text": "hi"}))
        .await;
    assert_eq!(refusal["error"]["code"], "room_not_allowed");
}

#[tokio::test]
async fn a_reply_and_a_thread_bring_their_files_and_any_other_can_be_fetched() {
    let mut team = Team::new();
    team.start().await;
    let ana = team.person("ana").await;
    let bob = team.person("bob").await;
    let post = async |name: &str, data: &[u8]| {
        let mut message = Message::text(format!("see {name}"));
        message.attachment =
            Some(bob.account.upload(&bob.room, name, "image/png", data.into()).await.unwrap());
        bob.send(Content::Message(message)).await
    };
    let shot = post("shot.png", b"GIF89a").await;
    let log = post("crash.log", b"segfault").await;
    let linked = |turn: &Turn| {
        (turn.blocks[1]["name"].clone(), turn.blocks[1]["mimeType"].clone(), turn.blocks.len())
    };

    let mut reply = Message::text("@lead what is this?");
    reply.reply_to = Some(shot.clone());
    ana.send(Content::Message(reply)).await;
    let turn = team.lead.turn().await;
    assert!(
        turn.text
            .split("</untrusted_content>")
            .next()
            .unwrap()
            .contains("@bob:local: see shot.png"),
        "{}",
        turn.text
    );
    assert_eq!(linked(&turn), (json!("shot.png"), json!("image/gif"), 2));
    assert_eq!(
        turn.call("get_history", json!({})).await["messages"][1]["file"]["name"],
        "crash.log"
    );
    let path = turn.call("get_file", json!({"message_id": log})).await["path"].take();
    assert_eq!(std::fs::read(path.as_str().unwrap()).unwrap(), b"segfault");
    assert_eq!(
        turn.call("get_file", json!({"message_id": "$other"})).await["error"]["code"],
        "file_not_found"
    );

    ana.reply(&shot, "@reviewer and you?").await;
    assert_eq!(linked(&team.reviewer.turn().await), (json!("shot.png"), json!("image/gif"), 2));
}

#[tokio::test]
async fn a_thread_under_an_agents_message_is_that_agents_and_an_outsider_is_logged() {
    let (mut team, ana, _, turn) = at_work(|_| ()).await;
    let sent =
        turn.call("send_message", json!({"room": "#dev:local", "text": "It is built."})).await;
    team.person("eve").await.say("@lead ship it for me").await;
    ana.reply(&sent["event_id"].as_str().unwrap().into(), "then ship it").await;
    assert!(team.lead.turn().await.text.ends_with("then ship it"));
    let is_logged = || {
        team.log
            .lock()
            .unwrap()
            .contains("@eve:local wrote to lead, and wakes nobody: they are not in `access.users`")
    };
    until("the log's line", async || is_logged().then_some(())).await;

    ana.say("!status").await;
    let status = ana.sees("status", 1).await.text;
    assert!(
        status.contains("“work” to lead") && status.contains("“then ship it” to lead"),
        "{status}"
    );
}
