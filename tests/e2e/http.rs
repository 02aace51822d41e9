//! Webhooks and metrics, and what needs the token.

use hmac::{Hmac, Mac};

use crate::support::*;

#[tokio::test]
async fn a_hook_starts_one_task_and_only_the_token_shows_it() {
    let mut team = Team::new();
    std::fs::write(team.path("secret"), "s3cret\r\n").unwrap();
    team.config["http"] = json!({"listen": "127.0.0.1:0"});
    let prompt = "Review it.";
    team.config["hooks"] = json!({
        "pr": {
            "secret_file": "secret",
            "room": "#dev:local",
            "agent": "lead",
            "prompt": prompt,
            "events": ["pull_request.opened"],
        },
    });
    team.start().await;
    let page = team.json(&["status"]).await["page"].as_str().unwrap().to_owned();
    let site = page.split_once("/?").unwrap().0;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let deliver = async |secret: &[u8], body: String| {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret).unwrap().chain_update(&body);
        let signature = hex::encode(mac.finalize().into_bytes());
        let request = http
            .post(format!("{site}/hooks/pr"))
            .header("X-GitHub-Event", "pull_request")
            .header("X-GitHub-Delivery", "1")
            .header("X-Hub-Signature-256", format!("sha256={signature}"))
            .body(body);
        request.send().await.unwrap().status().as_u16()
    };
    let action = |action: &str| json!({"action": action}).to_string();
    assert_eq!(deliver(b"wrong", action("opened")).await, 401);
    assert_eq!(deliver(b"s3cret", action("closed")).await, 200);
    assert_eq!(deliver(b"s3cret", " ".repeat((1 << 20) + 1)).await, 413);
    assert_eq!(
        [deliver(b"s3cret", action("opened")).await, deliver(b"s3cret", action("opened")).await],
        [202, 202]
    );
    team.lead.turn().await.delegate("reviewer", "the nested task").await;
    assert_eq!(team.json(&["tasks"]).await["tasks"].as_array().unwrap().len(), 2);

    let get = async |path: &str| http.get(format!("{site}{path}")).send().await.unwrap();
    assert_eq!(
        [
            get("/healthz").await.status(),
            get("/").await.status(),
            get("/state?token=x").await.status(),
            get("/log/any").await.status(),
        ],
        [200, 401, 401, 401]
    );
    assert!(
        get("/metrics")
            .await
            .text()
            .await
            .unwrap()
            .contains("taskloom_turns_total{agent=\"lead\"} 1")
    );
}
