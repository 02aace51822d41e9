//! A remote that is reached over HTTP, where a status can stand for the remote's own words.

use std::{
    collections::VecDeque,
    process::Stdio,
    sync::{Arc, Mutex},
};

use axum::{
    body::Bytes,
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use super::*;

/// What the server does to one push.
#[derive(Clone, Copy)]
enum Fault {
    /// Answers the push's first request, which asks for the refs, with this status.
    AtTheRefs(u16),
    /// Answers the request that holds the commit with this status.
    AtThePack(u16),
    /// Takes the commit, and then answers with this status.
    AfterThePack(u16),
}

struct Server {
    home: PathBuf,
    faults: Mutex<VecDeque<Fault>>,
}

impl Server {
    async fn answer(&self, method: &Method, uri: &Uri, body: &[u8]) -> Response {
        let is_push = uri.to_string().ends_with("git-receive-pack");
        let service = if is_push { "receive-pack" } else { "upload-pack" };
        let fault = self.faults.lock().unwrap().front().copied().filter(|_| is_push);
        match (method, fault) {
            (&Method::GET, Some(Fault::AtTheRefs(status))) => self.fail(status),
            (&Method::GET, _) => {
                let title = format!("# service=git-{service}\n");
                let head = format!("{:04x}{title}0000", title.len() + 4);
                let refs = self.git(&[service, "--advertise-refs"], b"").await;
                let kind = format!("application/x-git-{service}-advertisement");
                ([("content-type", kind)], [head.into_bytes(), refs].concat()).into_response()
            }
            (_, Some(Fault::AtThePack(status))) => self.fail(status),
            (_, Some(Fault::AfterThePack(status))) => {
                self.git(&[service], body).await;
                self.fail(status)
            }
            _ => {
                let kind = format!("application/x-git-{service}-result");
                ([("content-type", kind)], self.git(&[service], body).await).into_response()
            }
        }
    }

    fn fail(&self, status: u16) -> Response {
        self.faults.lock().unwrap().pop_front();
        StatusCode::from_u16(status).unwrap().into_response()
    }

    async fn git(&self, arguments: &[&str], input: &[u8]) -> Vec<u8> {
        let mut git = tokio::process::Command::new("git");
        git.args(arguments).arg("--stateless-rpc").arg(&self.home);
        let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).await.unwrap();
        child.wait_with_output().await.unwrap().stdout
    }
}

/// A project whose `origin` is served on loopback, and meets each of these faults once.
async fn project_with(faults: &[Fault]) -> (Project, AbortOnDropHandle<std::io::Result<()>>) {
    let project = Project::with_a_remote(|_| ()).await;
    let faults = Mutex::new(faults.iter().copied().collect());
    let server = Arc::new(Server { home: project.home.clone(), faults });
    let routes =
        axum::Router::new().fallback(async move |method: Method, uri: Uri, body: Bytes| {
            server.answer(&method, &uri, &body).await
        });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/remote.git", listener.local_addr().unwrap());
    let work = project.team.path("work");
    git(&work, &["remote", "set-url", "origin", &url]);
    git(&work, &["config", "remote.origin.proxy", ""]);
    (project, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())))
}

#[tokio::test]
async fn a_status_that_says_no_for_good_is_a_rejection() {
    let cases = [
        (Fault::AtTheRefs(401), "Username"),
        (Fault::AtTheRefs(403), "403"),
        (Fault::AtThePack(401), "Username"),
        (Fault::AtThePack(403), "403"),
        (Fault::AtThePack(413), "413"),
    ];
    let (mut project, _serving) = project_with(&cases.map(|(fault, _)| fault)).await;
    let (_, mut turn) = project.request().await;
    for (_, words) in cases {
        start(turn, &[("lexer", "tokens")]).await;
        let end = project.end("failed").await;
        assert!(end.mark["reason"] == "rejected" && end.text.contains(words), "{}", end.text);
        turn = project.team.lead.turn().await;
    }
    assert_eq!(project.commits(), 1);

    project.land(turn, &[], "landed").await;
    assert_eq!(project.file("lexer"), "tokens");
}

#[tokio::test]
async fn a_status_that_may_pass_is_waited_out_and_the_change_lands_once() {
    let faults = [Fault::AtTheRefs(503), Fault::AtThePack(502), Fault::AfterThePack(504)];
    let (mut project, _serving) = project_with(&faults).await;
    let (_, turn) = project.request().await;
    start(turn, &[("lexer", "tokens")]).await;
    assert_eq!(project.end("landed").await.mark["commit"], project.tip());
    assert_eq!(project.commits(), 2);
}
