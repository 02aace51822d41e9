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
