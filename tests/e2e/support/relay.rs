//! Passes HTTP on to a server, git's too. It can lose a reply, and give one of its own.

use std::sync::{Arc, Mutex};

use axum::{
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};

#[derive(Default)]
pub struct Relay {
    pub url: String,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub is_down: bool,
    /// A POST whose path ends so is carried out, its reply is lost, and then all is down.
    pub cut_after: Option<&'static str>,
    /// A request whose path ends so gets this status and body, and is not passed on.
    pub own_replies: Vec<(&'static str, StatusCode, String)>,
    /// As `GET /path`.
    pub seen: Vec<String>,
}

impl Relay {
    pub async fn to(server: &str) -> Arc<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let relay = Arc::new(Self { url, ..Self::default() });
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let (shared, server) = (relay.clone(), server.to_owned());
        let pass_on = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
            headers.remove("transfer-encoding");
            let request = http.request(method.clone(), format!("{server}{uri}"));
            shared
                .answer(format!("{method} {}", uri.path()), request.headers(headers).body(body))
                .await
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(pass_on)).into_future());
        relay
    }

    async fn answer(&self, line: String, request: reqwest::RequestBuilder) -> Response {
        let is_cut = {
            let mut state = self.state.lock().unwrap();
            if state.is_down {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            let own = state.own_replies.iter().find(|(end, ..)| line.ends_with(end));
            if let Some((_, status, body)) = own {
                return (*status, body.clone()).into_response();
            }
            let is_it = |end: &mut &str| line.starts_with("POST") && line.ends_with(*end);
            state.is_down = state.cut_after.take_if(is_it).is_some();
            state.seen.push(line);
            state.is_down
        };
        match request.send().await {
            Ok(reply) if !is_cut => {
                let (status, mut headers) = (reply.status(), reply.headers().clone());
                headers.remove("transfer-encoding");
                (status, headers, reply.bytes().await.unwrap_or_default()).into_response()
            }
            _ => StatusCode::BAD_GATEWAY.into_response(),
        }
    }

    /// How many requests it has passed on that start and end so.
    pub fn count(&self, start: &str, end: &str) -> usize {
        let state = self.state.lock().unwrap();
        state.seen.iter().filter(|line| line.starts_with(start) && line.ends_with(end)).count()
    }
}
