//! The status page, and the token that guards it.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Response},
};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use taskloom::{Handle, Result};

use super::{Site, failure, refusal};

const TASKS: usize = 200;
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
    match read_state(&site.team) {
        Ok(state) => Json(state).into_response(),
        Err(error) => failure(&error),
    }
}

fn read_state(team: &Handle) -> Result<Value> {
    let mut tasks = Vec::new();
    for mut task in team.records().tasks(Some(TASKS))? {
        let link = task.thread_id.as_ref().and_then(|root| team.link(&task.room, root));
        task.summary = task.summary.map(|summary| summary.chars().take(SUMMARY_CHARS).collect());
        tasks.push(json!({"task": task, "link": link}));
    }
    Ok(json!({
        "now": jiff::Timestamp::now(),
        "status": team.status()?,
        "resources": team.capacity().list()?,
        "tasks": tasks,
    }))
}
