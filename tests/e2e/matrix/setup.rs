//! From a homeserver with Synapse's own limits to a first review.

use std::os::unix::fs::PermissionsExt;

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

    // With only git on the path, no coding agent is found, and the team is the built-in checks.
    std::fs::create_dir(team.path("bin")).unwrap();
    std::os::unix::fs::symlink(which::which("git").unwrap(), team.path("bin/git")).unwrap();
    let init = async |more: &[&str]| {
        let flags = [
            "init",
            "--homeserver",
            synapse.server.url(),
            "--user",
            "@ana:localhost",
            "--workdir",
            "work",
        ];
        team.command(&[&flags[..], more].concat())
            .env_clear()
            .env("PATH", team.path("bin"))
            .output()
            .await
            .unwrap()
    };
    assert!(
        !init(&[]).await.status.success() && !team.path("taskloom.toml").exists(),
        "it has no way to register"
    );
    let made = init(&["--registration-token-file", "token"]).await;
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let written = std::fs::read_to_string(team.path("taskloom.toml")).unwrap();
    assert_eq!(
        team.path("secrets/lead.password").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(team.json(&["doctor"]).await["ok"], true);

    let mut daemon = team
        .command(&["run"])
        .env("RUST_LOG", "off")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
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

    assert!(init(&["--shared-secret-file", "secret"]).await.status.success());
    assert_eq!(std::fs::read_to_string(team.path("taskloom.toml")).unwrap(), written);
    let limit = admin
        .call("GET", "/_synapse/admin/v1/users/@lead:localhost/override_ratelimit", None)
        .await
        .unwrap();
    assert_eq!(limit["messages_per_second"], 0);
    team.daemon = Some(daemon);
}
