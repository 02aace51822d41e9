//! The status page, and the token that guards it.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Response},
};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use taskloom::{Error, Handle, RequestThread, Result, Task};

use super::{Site, failure, refusal};

const TASKS: usize = 200;
const REQUESTS: usize = 30;
const SUMMARY_CHARS: usize = 300;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; \
                      connect-src 'self'; frame-ancestors 'none'";

pub async fn with_token(
    State(site): State<Site>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    request: Request,
    next: Next,
) -> Response {
    let bearer = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let given = query.get("token").map(String::as_str).or(bearer);
    let is_right = |token: &str| bool::from(token.as_bytes().ct_eq(site.token.as_bytes()));
    if !given.is_some_and(is_right) {
        return refusal(
            StatusCode::UNAUTHORIZED,
            "token_required",
            "The status page needs its token.",
            "Open the address that `taskloom status` prints.",
        );
    }
    next.run(request).await
}

pub async fn html() -> impl IntoResponse {
    let headers =
        [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    (headers, Html(include_str!("page.html")))
}

pub async fn script() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], include_str!("page.js"))
}

pub async fn state(State(site): State<Site>) -> Response {
    reply(move || read_state(&site.team)).await
}

pub async fn log(State(site): State<Site>, Path(id): Path<String>) -> Response {
    reply(move || Ok(json!({"entries": site.team.records().log(&id)?}))).await
}

/// A log can have megabytes, so it is not read on one of the runtime's threads.
async fn reply(read: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    let read = tokio::task::spawn_blocking(read).await;
    match read.map_err(|error| Error::io("reading the store", error)).flatten() {
        Ok(body) => ([(header::CACHE_CONTROL, "no-store")], Json(body)).into_response(),
        Err(error) => failure(&error),
    }
}

fn read_state(team: &Handle) -> Result<Value> {
    let records = team.records();
    let now = jiff::Timestamp::now();
    let mut tasks = Vec::new();
    for mut task in records.tasks(Some(TASKS))? {
        let link = task.thread_id.as_ref().and_then(|root| team.link(&task.room, root));
        shorten(&mut task);
        tasks.push(json!({"task": task, "link": link}));
    }
    let mut requests = records.requests(REQUESTS)?;
    let mut links = BTreeMap::new();
    for request in &mut requests {
        prepare(team, &mut request.thread, &mut links);
    }
    let usage = records.usage(now)?;
    let cost = usage.iter().filter_map(|usage| usage.cost.get("USD")).fold(0.0, |sum, it| sum + it);
    Ok(json!({
        "now": now,
        "status": team.status()?,
        "today": {"cost": cost, "limit": team.config().limits.max_cost_per_day},
        "resources": team.capacity().list()?,
        "landings": records.landings(Some(0))?,
        "requests": requests,
        "links": links,
        "tasks": tasks,
    }))
}

/// Shortens the tasks in a tree of threads, and collects the threads' links by their keys.
fn prepare(team: &Handle, thread: &mut RequestThread, links: &mut BTreeMap<String, String>) {
    let link = thread.thread_id.as_ref().and_then(|root| team.link(&thread.room, root));
    links.extend(link.map(|link| (thread.key.clone(), link)));
    thread.tasks.iter_mut().for_each(shorten);
    for below in &mut thread.threads {
        prepare(team, below, links);
    }
}

fn shorten(task: &mut Task) {
    if let Some(summary) = &mut task.summary {
        *summary = summary.chars().take(SUMMARY_CHARS).collect();
    }
}
