//! What `init` and `dev` make on a homeserver, up to a first review and a first landing.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use axum::http::StatusCode;
use tokio::io::AsyncWriteExt;

use super::*;

#[tokio::test]
async fn init_makes_a_team_that_reviews_under_default_rate_limits() {
    let mut team = Team::new();
    let settings = json!({
        "rc_message": null,
        "enable_registration": true,
        "registration_requires_token": true,
    });
    let synapse = synapse(&team, settings).await;
    let right =
        taskloom::transports::matrix::Registration::SharedSecretAdmin(synapse.secret.clone());
    let admin = synapse.server.register("ana", PASSWORD, &right).await.unwrap().unwrap();
    admin
        .call(
            "POST",
            "/_synapse/admin/v1/registration_tokens/new",
            Some(json!({"token": "let-me-in"})),
        )
        .await
        .unwrap();
    std::fs::write(team.path("token"), "let-me-in\r\n").unwrap();
    std::fs::write(team.path("secret"), &synapse.secret).unwrap();
    commit(&team.path("work"), &[("lib.rs", "untidy \n")]);

    team.hide_coding_agents();
    let flags =
        format!("--homeserver {} --user @ana:localhost --workdir work", synapse.server.url());
    assert!(team.init(&flags).await.unwrap_err().contains("no password"));
    assert!(!team.path("taskloom.toml").exists());
    team.init(&format!("{flags} --registration-token-file token")).await.unwrap();
    let written = std::fs::read_to_string(team.path("taskloom.toml")).unwrap();
    assert_eq!(
        team.path("secrets/lead.password").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(team.findings().await, ["rate_limits_unknown"]);

    let mut daemon = team.command(&["run"]).stdout(Stdio::piped()).spawn().unwrap();
    soon("ready", tokio::io::AsyncReadExt::read_u8(daemon.stdout.as_mut().unwrap())).await.unwrap();
    let ana = client(&team, &synapse, "ana", "#agents:localhost").await;
    for _ in 0..3 {
        ana.say("@lead review the newest commit").await;
    }
    ana.sees("answer", 6).await;
    assert_eq!(
        ana.posts("answer").await.iter().filter(|post| post.text.contains("lib.rs:1")).count(),
        3
    );

    team.init(&format!("{flags} --shared-secret-file secret")).await.unwrap();
    assert_eq!(std::fs::read_to_string(team.path("taskloom.toml")).unwrap(), written);
    let limit = admin
        .call("GET", "/_synapse/admin/v1/users/@lead:localhost/override_ratelimit", None)
        .await
        .unwrap();
    assert_eq!(limit["messages_per_second"], 0);
    assert_eq!(team.findings().await, [""; 0]);
    team.daemon = Some(daemon);
}

async fn kick(by: &Session, room: &str, agent: &str) -> bool {
    let path = format!("/_matrix/client/v3/rooms/{}/kick", by.join(room).await.unwrap());
    by.call("POST", &path, Some(json!({"user_id": agent}))).await.is_ok()
}

#[tokio::test]
async fn agents_get_the_homeservers_name_and_rooms_from_which_people_can_remove_them() {
    let team = Team::new();
    let synapse = synapse(&team, json!({"server_name": "home.test"})).await;
    write(&team.path("secret"), &synapse.secret);
    let (ana, bob) =
        (synapse.account("ana", PASSWORD).await, synapse.account("bob", PASSWORD).await);
    let (ana, bob) = (ana.unwrap(), bob.unwrap());
    let flags = format!(
        "--homeserver {} --shared-secret-file secret --workdir work --user @zoe:elsewhere.test \
         --agent one=run:true --agent two=run:true --agent three=command:true",
        synapse.server.url()
    );
    let said = team.init(&format!("{flags} --user @bob:home.test --approver @ana:home.test")).await;
    assert!(said.unwrap().contains("@zoe:elsewhere.test can't be invited"));
    assert_eq!(team.written()["agents"]["one"]["user"], "@one:home.test");
    for (person, agent) in [(&ana, "@one:home.test"), (&bob, "@two:home.test")] {
        assert!(kick(person, "#agents:home.test", agent).await, "{agent}");
    }
    assert!(!kick(&bob, "#agents:home.test", "@ana:home.test").await);

    team.init("--room web --agent one").await.unwrap();
    assert!(kick(&ana, "#web:home.test", "@one:home.test").await);
    let elsewhere = team.init("--room '#web:elsewhere.test'").await;
    assert!(elsewhere.is_err() && !read(team.path("taskloom.toml")).contains("#web:elsewhere"));

    // As the first release made them, in the server's default version, which is 12.
    let password = read(team.path("secrets/one.password"));
    let one = synapse.account("one", password.trim()).await.unwrap();
    one.create_room("old", &[ana.user().clone()], false).await.unwrap();
    assert!(team.init("--room old --agent one").await.unwrap().contains("Nobody can remove @one"));
    assert!(!kick(&ana, "#old:home.test", "@one:home.test").await);
    assert!(team.findings().await.contains(&"agent_unremovable".into()));
}

#[tokio::test]
async fn a_mistyped_person_does_not_get_the_room_and_the_right_one_then_does() {
    let team = Team::new();
    let synapse = synapse(&team, json!({})).await;
    write(&team.path("secret"), &synapse.secret);
    let ana = synapse.account("ana", PASSWORD).await.unwrap();
    let url = synapse.server.url();
    let flags = format!("--homeserver {url} --shared-secret-file secret --agent lead=command:true");
    let said = team.init(&format!("{flags} --user @aan:localhost,@ana:loclahost")).await.unwrap();
    assert!(said.contains("knows nothing of @aan:localhost"), "{said}");
    team.init("--user @ana:localhost").await.unwrap();
    assert!(kick(&ana, "#agents:localhost", "@lead:localhost").await);

    // The powers in a person's own room stay as they have set them.
    let lead = "@lead:localhost".into();
    let own = ana.create_room_to_hand_over("own", false).await.unwrap();
    let path = format!("/_matrix/client/v3/rooms/{own}/state/m.room.power_levels");
    let levels = json!({"users": {"@ana:localhost": 100, "@lead:localhost": 100}});
    ana.call("PUT", &path, Some(levels.clone())).await.unwrap();
    ana.invite(&own, &lead).await.unwrap();
    team.init("--room own").await.unwrap();
    assert_eq!(ana.call("GET", &path, None).await.unwrap(), levels);
    assert!(ana.members(&own).await.unwrap().contains(&lead));
}

/// A Synapse as it looks with Matrix Authentication Service: it names that, and registers nobody.
async fn with_delegated_logins(synapse: &Synapse) -> String {
    let relay = Relay::to(synapse.server.url()).await;
    relay.state.lock().unwrap().own_replies = vec![
        ("/auth_metadata", StatusCode::OK, json!({"issuer": "https://auth.test/"}).to_string()),
        ("/register", StatusCode::NOT_FOUND, json!({"errcode": "M_UNRECOGNIZED"}).to_string()),
    ];
    relay.url.clone()
}

#[tokio::test]
async fn where_logins_are_delegated_an_agent_has_a_password_or_a_token_and_is_not_registered() {
    let team = Team::new();
    let synapse = synapse(&team, json!({})).await;
    write(&team.path("secret"), &synapse.secret);
    let flags = format!(
        "--homeserver {} --shared-secret-file secret --user @ana:elsewhere.test \
         --agent lead=command:true --agent other=command:true",
        with_delegated_logins(&synapse).await
    );
    let said = team.init(&flags).await.unwrap_err();
    assert!(said.contains("mas-cli manage register-user"), "{said}");

    synapse.account("lead", PASSWORD).await.unwrap();
    write(&team.path("secrets/lead.password"), PASSWORD);
    write(
        &team.path("secrets/other.token"),
        synapse.account("other", PASSWORD).await.unwrap().token(),
    );
    let said = team.init(&flags).await.unwrap();
    assert!(
        said.contains("@lead:localhost: logs in") && said.contains("@other:localhost: logs in"),
        "{said}"
    );
}

#[tokio::test]
async fn dev_goes_from_a_clone_to_a_landed_change_with_no_model_and_pushes_nothing() {
    let mut team = Team::new();
    // The server is installed with the whole PATH.
    drop(synapse(&team, json!({})).await);
    team.hide_coding_agents();
    commit(&team.path("work"), &[("README", "hello\n")]);
    git(&team.path(""), &["clone", "--quiet", "work", "clone"]);
    let port = free_port().unwrap().to_string();
    let mut dev = team.command(&["dev", "--chat", "--port", &port]);
    dev.current_dir(team.path("clone")).stdin(Stdio::piped()).stdout(Stdio::piped());
    // It ends its Synapse when its input ends, which a kill would keep it from.
    let mut dev = dev.kill_on_drop(false).spawn().unwrap();
    let (mut keys, mut screen) =
        (dev.stdin.take().unwrap(), Screen::of(dev.stdout.take().unwrap()));
    for (shown, typed) in [
        ("/quit", "@scribe It works\n"),
        ("!approve", "!approve\n"),
        ("The note has landed", "/new @lead review the newest commit\n"),
        ("3 of 3 reviews passed", "/quit\n"),
    ] {
        screen.shows(shown).await;
        if shown == "!approve" {
            let second = team.cli(&["dev", "--dir", "clone/.taskloom-dev", "--port", "1"]).await;
            assert!(String::from_utf8_lossy(&second.stderr).contains("already_running"));
        }
        keys.write_all(typed.as_bytes()).await.unwrap();
    }
    assert!(soon("dev to end", dev.wait()).await.unwrap().success());
    assert_eq!(read(team.path("clone/NOTES.md")), "- It works\n");
    assert_eq!(git(&team.path("clone"), &["status", "--porcelain"]), "");
    let count = |folder| git(&team.path(folder), &["rev-list", "--count", "HEAD"]);
    assert_eq!([count("clone"), count("work")], ["2\n", "1\n"]);
}
