//! The optional HTTP server: health, metrics, the status page and webhooks.

mod hooks;
mod metrics;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use serde_json::json;
use subtle::ConstantTimeEq;
use taskloom::{Code, Error, Handle, Result};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::task::AbortOnDropHandle;

const BODY_LIMIT: usize = 1 << 20;
const REQUEST_TIME: Duration = Duration::from_secs(30);
const OPEN_REQUESTS: usize = 64;
const PAGE_TASKS: usize = 200;
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'";

#[derive(Clone)]
struct Site {
    team: Handle,
    token: Arc<str>,
    open: Arc<Semaphore>,
}

/// Serves until it is dropped.
pub struct Server {
    /// The status page's address, with its token.
    pub page: String,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Server {
    pub async fn start(team: &Handle, listen: &str) -> Result<Self> {
        let unusable = |error| {
            Error::new(
                Code::Io,
                format!("Can't listen on {listen}: {error}."),
                "Set `http.listen` to a free address, as in 127.0.0.1:8787.",
            )
        };
        let listener = TcpListener::bind(listen).await.map_err(unusable)?;
        let site = Site {
            team: team.clone(),
            token: uuid::Uuid::new_v4().simple().to_string().into(),
            open: Arc::new(Semaphore::new(OPEN_REQUESTS)),
        };
        let page =
            format!("http://{}/?token={}", listener.local_addr().map_err(unusable)?, site.token);
        let private = Router::new()
            .route(
                "/",
                get(async || {
                    (
                        [
                            (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
                            (header::REFERRER_POLICY, "no-referrer"),
                        ],
                        Html(include_str!("page.html")),
                    )
                }),
            )
            .route("/state", get(state))
            .layer(middleware::from_fn_with_state(site.clone(), with_token));
        let router = private
            .route(
                "/page.js",
                get(async || {
                    (
                        [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")],
                        include_str!("page.js"),
                    )
                }),
            )
            .route("/healthz", get(health))
            .route("/metrics", get(metrics::scrape))
            .route("/hooks/{name}", post(hooks::deliver))
            .fallback(async || StatusCode::NOT_FOUND)
            .layer(DefaultBodyLimit::max(BODY_LIMIT))
            .layer(middleware::from_fn_with_state(site.clone(), bounded))
            .with_state(site);
        Ok(Self {
            page,
            _serving: AbortOnDropHandle::new(tokio::spawn(
                axum::serve(listener, router).into_future(),
            )),
        })
    }
}

fn refusal(status: StatusCode, code: &str, message: &str, fix: &str) -> Response {
    (status, Json(json!({"error": {"code": code, "message": message, "fix": fix}}))).into_response()
}

fn failure(error: &Error) -> Response {
    let status = match error.code {
        Code::OperationKeyConflict => StatusCode::CONFLICT,
        Code::InvalidArguments => StatusCode::BAD_REQUEST,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    refusal(status, &error.code.to_string(), &error.message, &error.fix)
}

async fn bounded(State(site): State<Site>, request: Request, next: Next) -> Response {
    let Ok(_open) = site.open.try_acquire() else {
        return refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "too_large",
            "64 requests are open, which is the limit.",
            "Try again shortly.",
        );
    };
    tokio::time::timeout(REQUEST_TIME, next.run(request))
        .await
        .unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}

async fn with_token(
    State(site): State<Site>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    request: Request,
    next: Next,
) -> Response {
    let bearer = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match query.get("token").map(String::as_str).or(bearer) {
        Some(token) if bool::from(token.as_bytes().ct_eq(site.token.as_bytes())) => {
            next.run(request).await
        }
        _ => refusal(
            StatusCode::UNAUTHORIZED,
            "token_required",
            "The status page needs its token.",
            "Open the address that `taskloom status` prints.",
        ),
    }
}

/// Unhealthy only for what stops all work: one agent's blocker is no reason for a restart.
async fn health(State(site): State<Site>) -> Response {
    match site.team.status() {
        Ok(status) => {
            let is_well =
                status.ready && status.blockers.iter().all(|blocker| blocker.agent.is_some());
            let body = Json(
                json!({"ready": status.ready, "blockers": status.blockers.iter().map(|it| it.code).collect::<Vec<_>>()}),
            );
            (if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, body)
                .into_response()
        }
        Err(error) => failure(&error),
    }
}

async fn state(State(Site { team, .. }): State<Site>) -> Response {
    let read = || {
        let tasks = team.records().tasks(Some(PAGE_TASKS))?.into_iter().map(|mut task| {
            let link = task.thread_id.as_ref().and_then(|root| team.link(&task.room, root));
            task.summary = task.summary.map(|summary| summary.chars().take(300).collect());
            json!({"task": task, "link": link})
        });
        Ok(
            json!({"now": jiff::Timestamp::now(), "status": team.status()?, "resources": team.capacity().list()?, "tasks": tasks.collect::<Vec<_>>()}),
        )
    };
    read().map_or_else(|error| failure(&error), |state| Json(state).into_response())
}
