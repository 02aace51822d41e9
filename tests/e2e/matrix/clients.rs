//! Mentions, replies and captions as each client's source writes them.

use super::*;

const URL: &str = "https://matrix.to/#/@lead:localhost";

/// By client: a pill for the lead, whose display name is "Team Lead", in the body and in the HTML.
fn pills() -> Vec<(&'static str, String, Option<String>)> {
    let link = |label: &str| Some(format!("<a href=\"{URL}\">{label}</a>"));
    let in_rich_editor = format!(
        "<a data-mention-type=\"user\" href=\"{URL}\" contenteditable=\"false\">Team Lead</a>"
    );
    vec![
        ("Element Web", "Team Lead:".into(), link("Team Lead")),
        ("Element Web, rich editor", in_rich_editor, link("Team Lead")),
        ("Element X, Android", format!("[@lead:localhost]({URL})"), link("@lead:localhost")),
        ("Element X, iOS", format!("[Team Lead]({URL})"), link("Team Lead")),
        ("Element X, rich editor", "@lead:localhost".into(), link("@lead:localhost")),
        ("FluffyChat", "@[Team Lead]".into(), link("@[Team Lead]")),
        ("FluffyChat, with a namesake", "@[Team Lead]#1022".into(), link("@[Team Lead]#1022")),
        ("FluffyChat, in a caption", "@[Team Lead]".into(), None),
        ("Cinny", "@lead:localhost".into(), link("@Team Lead")),
        (
            "nheko",
            "Team Lead".into(),
            Some("<a href=\"https://matrix.to/#/%40lead%3Alocalhost\">Team Lead</a>".into()),
        ),
    ]
}

async fn with_display_name() -> (Team, Site, Person) {
    let mut team = Team::new();
    let synapse = synapse(&team, json!({})).await;
    let site = Site::new(&mut team, synapse, false).await;
    let lead = site.synapse.account("lead", PASSWORD).await.unwrap();
    let name = json!({"displayname": "Team Lead"});
    lead.call("PUT", "/_matrix/client/v3/profile/@lead:localhost/displayname", Some(name))
        .await
        .unwrap();
    team.start().await;
    let ana = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    (team, site, ana)
}

async fn typists_become(site: &Site, users: Value) {
    // Synapse answers a sync that it has just seen from its cache.
    let mut tries = 0;
    until("the typists to change", async || {
        tries += 1;
        let path = format!("/_matrix/client/v3/sync?timeout={tries}");
        let sync = site.admin.call("GET", &path, None).await.unwrap();
        let events = &sync["rooms"]["join"][site.room.as_str()]["ephemeral"]["events"];
        let typing = events.as_array()?.iter().find(|event| event["type"] == "m.typing")?;
        (typing["content"]["user_ids"] == users).then_some(())
    })
    .await;
}

#[tokio::test]
async fn every_clients_pill_wakes_an_agent_and_may_stand_before_a_command() {
    let (mut team, site, ana) = with_display_name().await;
    for ((client, pill, html), count) in pills().into_iter().zip(1..) {
        let after_pill = |words: &str| {
            let mut content = json!({"msgtype": "m.text", "body": format!("{pill} {words}")});
            if let Some(html) = &html {
                content["format"] = "org.matrix.custom.html".into();
                content["formatted_body"] = format!("{html} {words}").into();
            }
            content
        };
        let root = site.send_raw(after_pill(client)).await;
        let turn = team.lead.turn().await;
        assert!(turn.text.ends_with(client), "{client}: {}", turn.text);
        if count == 1 {
            typists_become(&site, json!(["@lead:localhost"])).await;
        }
        let mut stop = after_pill("!stop");
        stop["m.relates_to"] = json!({"rel_type": "m.thread", "event_id": root});
        site.send_raw(stop).await;
        soon(client, turn.cancelled.cancelled()).await;
        ana.sees("stopped", count).await;
    }
    typists_become(&site, json!([])).await;
}

#[tokio::test]
async fn replies_and_captions_count_as_people_meant_them() {
    let (mut team, site, ana) = with_display_name().await;
    let file =
        ana.account.upload(&site.room, "a.png", "image/png", b"GIF89a".into()).await.unwrap();
    // Neither Element X nor FluffyChat lists a caption's mentions.
    let caption = json!({
        "msgtype": "m.image",
        "body": "@[Team Lead] look",
        "filename": "a.png",
        "url": file.source["url"],
    });
    let root = site.send_raw(caption).await;
    let turn = team.lead.turn().await;
    assert_eq!(turn.blocks[1]["name"], "a.png");
    turn.finish("It is grey.");
    let answer = ana.sees("answer", 1).await.id;
    let in_thread = |body: &str, target: &Value, falls_back: bool, mentions: &[&str]| {
        let relation = json!({
            "rel_type": "m.thread",
            "event_id": root,
            "is_falling_back": falls_back,
            "m.in_reply_to": {"event_id": target},
        });
        json!({
            "msgtype": "m.text",
            "body": body,
            "m.relates_to": relation,
            "m.mentions": {"user_ids": mentions},
        })
    };

    // An older Element Web also lists all whom the message replied to had mentioned.
    site.send_raw(in_thread(
        "@bob:localhost is it?",
        &json!(answer),
        false,
        &["@lead:localhost", "@bob:localhost"],
    ))
    .await;
    // Element X, for a reply from the main timeline to a message of a thread.
    site.send_raw(in_thread("make it blue", &root, true, &["@bob:localhost"])).await;
    let turn = team.lead.turn().await;
    assert!(turn.text.ends_with("make it blue") && !turn.text.contains("is it?"), "{}", turn.text);
    // FluffyChat and an older Cinny quote what they reply to.
    site.send_raw(in_thread(
        "> <@lead:localhost> It is grey.\n\n!stop",
        &json!(answer),
        false,
        &["@lead:localhost"],
    ))
    .await;
    soon("the stop", turn.cancelled.cancelled()).await;
}
