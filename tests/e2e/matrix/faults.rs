//! A homeserver that fails in particular ways, through a proxy.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tokio_util::task::AbortOnDropHandle;

use super::{encryption::has_keys, *};

/// Gives the status to fail a request with, by its method and address.
type Fault = Box<dyn FnMut(&str) -> Option<u16> + Send>;

struct Proxy {
    fault: Arc<Mutex<Fault>>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Proxy {
    /// A team whose daemon, which has not started yet, reaches its homeserver through this.
    async fn before_a_team(encrypted: bool) -> (Self, Team, Site) {
        let mut team = Team::new();
        let synapse = synapse(&team, json!({})).await;
        let site = Site::new(&mut team, synapse, encrypted).await;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        team.config["matrix"]["homeserver"] =
            format!("http://{}", listener.local_addr().unwrap()).into();
        let fault: Arc<Mutex<Fault>> = Arc::new(Mutex::new(Box::new(|_| None)));
        let upstream = site.synapse.server.url().to_owned();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let shared = fault.clone();
        let routes = axum::Router::new().fallback(async move |request: Request| {
            let status = shared.lock().unwrap()(&format!("{} {}", request.method(), request.uri()));
            match status {
                Some(502) => StatusCode::BAD_GATEWAY.into_response(),
                Some(status) => {
                    let error = json!({"errcode": "M_FORBIDDEN", "error": "No."});
                    (StatusCode::from_u16(status).unwrap(), axum::Json(error)).into_response()
                }
                None => relay(&http, &upstream, request).await,
            }
        });
        let serving = tokio::spawn(axum::serve(listener, routes).into_future());
        (Self { fault, _serving: AbortOnDropHandle::new(serving) }, team, site)
    }

    fn fails(&self, fault: impl FnMut(&str) -> Option<u16> + Send + 'static) {
        *self.fault.lock().unwrap() = Box::new(fault);
    }
}

/// As Continuwuity does, it leaves out the event at `to`.
async fn relay(http: &reqwest::Client, upstream: &str, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, 1 << 20).await else { return Response::default() };
    let request = http.request(head.method, format!("{upstream}{}", head.uri));
    let Ok(reply) = request.headers(head.headers).body(body).send().await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let status = reply.status();
    let mut bytes = reply.bytes().await.unwrap_or_default();
    if head.uri.path().ends_with("/messages") && head.uri.to_string().contains("to=") {
        let mut page: Value = serde_json::from_slice(&bytes).unwrap();
        page["chunk"].as_array_mut().unwrap().pop();
        bytes = page.to_string().into();
    }
    (status, Body::from(bytes)).into_response()
}

/// Stops the daemon, and writes more than one sync's timeline holds.
async fn leave_a_gap(team: &mut Team, site: &Site, last: &str) {
    team.kill().await;
    for _ in 0..101 {
        site.send_raw(json!({"msgtype": "m.text", "body": "chatter"})).await;
    }
    site.send_raw(json!({"msgtype": "m.text", "body": last})).await;
}

#[tokio::test]
async fn a_gap_is_read_to_its_last_event_or_else_the_room_is_told() {
    let (proxy, mut team, site) = Proxy::before_a_team(false).await;
    team.start().await;
    let ana = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    leave_a_gap(&mut team, &site, "@lead the last of a gap").await;
    team.start().await;
    team.lead.turn().await.finish("Heard.");
    ana.sees("answer", 1).await;

    leave_a_gap(&mut team, &site, "@lead after a refused gap").await;
    proxy.fails(|request| request.contains("dir=f").then_some(403));
    team.start().await;
    ana.sees("messages_missed", 1).await;
}

#[tokio::test]
async fn an_approval_counts_after_an_outage_and_a_file_is_uploaded_once() {
    let (proxy, mut team, site) = Proxy::before_a_team(false).await;
    team.config["limits"]["approval_timeout"] = "10s".into();
    team.start().await;
    let ana = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    ana.say("@lead work").await;
    let turn = team.lead.turn().await;
    let decision = turn.ask_to_run("make deploy");
    let card = ana.sees("approval", 1).await;
    proxy.fails(|_| Some(502));
    // This ends the syncs that are under way.
    ana.say("chatter").await;
    until("the outage", async || team.blockers().await.contains("lead:").then_some(())).await;
    ana.react(&card.id, "✅").await;
    tokio::time::sleep(std::time::Duration::from_secs(11)).await;

    let uploads = Arc::new(AtomicUsize::new(0));
    let counted = uploads.clone();
    let mut failures = 0..3;
    proxy.fails(move |request| {
        counted.fetch_add(usize::from(request.contains("/upload")), Ordering::SeqCst);
        let is_the_file = request.contains("/send/") && counted.load(Ordering::SeqCst) > 0;
        (is_the_file && failures.next().is_some()).then_some(502)
    });
    assert_eq!(decision.await, "allow_once");
    std::fs::write(team.path("work/notes"), "walrus").unwrap();
    turn.call("send_message", json!({"room": site.room, "text": "", "files": ["notes"]})).await;
    assert_eq!(ana.download(&ana.sees("message", 1).await).await, b"walrus");
    assert_eq!(uploads.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn key_backup_is_set_up_and_recovered_though_each_of_its_calls_fails_once() {
    let (proxy, mut team, site) = Proxy::before_a_team(true).await;
    for _device in 0..2 {
        let mut failed = std::collections::HashSet::new();
        proxy.fails(move |request| {
            let kinds = ["m.secret_storage.default_key", "m.megolm_backup"];
            let kind = kinds.into_iter().find(|kind| request.contains(kind))?;
            let is_first =
                request.contains("lead") && failed.insert((request[..3].to_owned(), kind));
            is_first.then_some(502)
        });
        team.kill().await;
        std::fs::remove_dir_all(team.path("data/matrix")).ok();
        team.start().await;
        has_keys(&team).await;
    }
    let ana = client(&team, &site.synapse, "ana", site.room.as_str()).await;
    let mut count = 0;
    until("a signed answer with no blocker", async || {
        ana.say("@lead work").await;
        team.lead.turn().await.finish("Done.");
        count += 1;
        let protection = ana.sees("answer", count).await.event.protection;
        let is_signed = protection == taskloom::transports::Protection::Signed;
        (is_signed && team.blockers().await == "[]").then_some(())
    })
    .await;
}
