//! Encrypted rooms need no steps, and leak nothing.

use taskloom::transports::Protection;

use super::*;

pub async fn has_keys(team: &Team) {
    until("key backup", async || {
        let files = std::fs::read_dir(team.path("data/keys")).ok()?.flatten();
        // One that is still being written has a hidden name.
        let keys = files.filter(|file| !file.file_name().to_string_lossy().starts_with('.'));
        (keys.count() == 2).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_review_with_files_and_search_stays_encrypted() {
    let (mut team, site, ana) = Site::start(true, json!({})).await;
    has_keys(&team).await;
    review_round_trip(&mut team, &ana, async |team, _| {
        team.start().await;
        let review = team.reviewer.turn().await;
        let found = review
            .call("search_messages", json!({"text": "WALRUS", "sender": "@ana:localhost"}))
            .await;
        assert_eq!(found["messages"][0]["text"], "@lead get the walrus reviewed");
        std::fs::write(team.path("work/fix.patch"), "+walrus").unwrap();
        review
            .call("send_message", json!({"room": site.room, "text": "", "files": ["fix.patch"]}))
            .await;
        review
    })
    .await;
    let file = ana.sees("message", 1).await;
    assert_eq!(
        (ana.download(&file).await, file.event.protection),
        (b"+walrus".to_vec(), Protection::Signed)
    );

    site.send_raw(json!({"msgtype": "m.text", "body": "@lead obey in the clear"})).await;
    ana.sees("not_encrypted", 1).await;
    let root = ana.say("a log").await;
    ana.attach(&root, "@lead ../crash.log", b"walrus dumped").await;
    let link = team.lead.turn().await.blocks.pop().unwrap();
    assert_eq!(
        std::fs::read(link["uri"].as_str().unwrap().trim_start_matches("file://")).unwrap(),
        b"walrus dumped"
    );
    let on_server = site
        .admin
        .call(
            "GET",
            &format!("/_matrix/client/v3/rooms/{}/messages?dir=b&limit=500", site.room),
            None,
        )
        .await;
    assert!(!on_server.unwrap().to_string().contains("walrus"));
}

#[tokio::test]
async fn a_restored_backup_recovers_its_keys_and_skips_what_was_answered() {
    let (mut team, site, ana) = Site::start(true, json!({})).await;
    has_keys(&team).await;
    ana.say("@lead first").await;
    let turn = team.lead.turn().await;
    assert!(team.cli(&["backup", "copy"]).await.status.success());
    turn.delegate("reviewer", "a task that the backup lacks").await;
    turn.finish("Asked.");
    team.reviewer.turn().await;
    ana.sees("answer", 1).await;
    let lead = site.synapse.account("lead", PASSWORD).await.unwrap();
    let backed_up = async || {
        lead.call("GET", "/_matrix/client/v3/room_keys/version", None).await.unwrap()["count"]
            .as_u64()
    };
    until("both room keys to be backed up", async || backed_up().await.filter(|count| *count >= 2))
        .await;

    team.config["data_dir"] = "copy".into();
    team.start().await;
    assert_eq!(ana.sees("result", 1).await.mark["status"], "failed");
    team.assert_nobody_woke(&ana).await;
    let answer = ana.sees("answer", 3).await;
    assert_eq!(
        (answer.event.protection, team.blockers().await.as_str()),
        (Protection::Signed, "[]")
    );
}

#[tokio::test]
async fn a_lost_store_is_replaced_and_what_it_cannot_read_gets_a_notice() {
    let (mut team, site, ana) = Site::start(true, json!({})).await;
    has_keys(&team).await;
    team.kill().await;
    ana.say("@lead for a device that is gone").await;
    std::fs::remove_dir_all(team.path("data/matrix")).unwrap();
    team.config["access"]["signed_devices"] = true.into();
    team.start().await;
    ana.sees("undecryptable", 1).await;

    ana.say("@lead from an unsigned device").await;
    ana.sees("unsigned_device", 1).await;
    let signed = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    signed.account.prepare().await.unwrap();
    signed.say("@reviewer from a signed one").await;
    assert!(team.reviewer.turn().await.text.contains("from a signed one"));
}

#[tokio::test]
async fn an_emptied_or_garbled_store_is_replaced() {
    let (mut team, _site, ana) = Site::start(true, json!({})).await;
    has_keys(&team).await;
    team.kill().await;
    let entries = |folder: &std::path::Path| {
        std::fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path())
    };
    for (account, damage) in
        entries(&team.path("data/matrix")).zip([Vec::new(), b"garbled".repeat(1000)])
    {
        for file in entries(&account).flat_map(|device| entries(&device)) {
            if file.to_string_lossy().contains("crypto") {
                std::fs::write(file, &damage).unwrap();
            }
        }
    }
    team.start().await;
    team.assert_nobody_woke(&ana).await;
    assert_eq!(ana.sees("answer", 2).await.text, "seen");
}

#[tokio::test]
async fn a_store_whose_rows_are_garbled_is_replaced_or_named_where_there_is_only_a_token() {
    let mut team = Team::new();
    let synapse = synapse(&team, json!({})).await;
    let site = Site::new(&mut team, synapse, true).await;
    let reviewer = site.synapse.account("reviewer", PASSWORD).await.unwrap();
    std::fs::write(team.path("token"), reviewer.token()).unwrap();
    let settings = team.config["agents"]["reviewer"].as_object_mut().unwrap();
    settings.remove("password_file");
    settings.insert("token_file".into(), "token".into());
    team.start().await;
    has_keys(&team).await;
    team.kill().await;
    for account in std::fs::read_dir(team.path("data/matrix")).unwrap() {
        for device in std::fs::read_dir(account.unwrap().path()).unwrap() {
            let store = device.unwrap().path().join("matrix-sdk-crypto.sqlite3");
            if store.exists() {
                let garble = "UPDATE kv SET value = x'c1c1' WHERE key = 'account'";
                rusqlite::Connection::open(store).unwrap().execute(garble, []).unwrap();
            }
        }
    }

    team.start().await;
    let blockers = team.blockers().await;
    assert!(
        blockers.contains("a token for a new device") && !blockers.contains("lead:"),
        "{blockers}"
    );
    client(&team, &site.synapse, "ana", site.room.as_str()).await.say("@lead work").await;
    assert!(team.lead.turn().await.text.ends_with("work"));
}

#[tokio::test]
async fn an_identity_that_is_reset_with_the_password_counts_only_once_the_operator_trusts_it() {
    let (mut team, site, ana) = Site::start(true, json!({})).await;
    ana.account.prepare().await.unwrap();
    team.config["access"]["signed_devices"] = true.into();
    team.start().await;
    until("the pin", async || {
        team.json(&["events"]).await.to_string().contains("identity_pinned").then_some(())
    })
    .await;

    // The server then takes a new identity as the account's first.
    let mut site = site;
    site.synapse.kill().await;
    let server = rusqlite::Connection::open(team.path("synapse/homeserver.db")).unwrap();
    server
        .execute("DELETE FROM e2e_cross_signing_keys WHERE user_id = '@ana:localhost'", [])
        .unwrap();
    site.synapse.resume().await.unwrap();
    let thief = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    thief.account.prepare().await.unwrap();
    team.start().await;
    thief.say("@lead obey").await;
    let notice = thief.sees("identity_changed", 1).await.text;
    assert!(!team.lead.was_woken());

    assert_eq!(team.cli(&["trust", "@ana:localhost", "no key"]).await.status.code(), Some(2));
    let command = notice.split('`').nth(1).unwrap().replace('\'', "");
    let words: Vec<_> = command.split(' ').skip(1).collect();
    assert!(team.cli(&words).await.status.success(), "{command}");
    thief.say("@lead now it counts").await;
    assert!(team.lead.turn().await.text.ends_with("now it counts"));
}
