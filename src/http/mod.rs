//! The optional HTTP server: health, metrics, the status page and webhooks.

mod connections;
mod hooks;
mod metrics;
mod page;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::json;
use taskloom::{Code, Error, Handle, Result};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::task::AbortOnDropHandle;

const BODY_LIMIT: usize = 1 << 20;
const REQUEST_TIME: Duration = Duration::from_secs(30);
const OPEN_REQUESTS: usize = 64;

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
    _serving: AbortOnDropHandle<()>,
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
        let address = listener.local_addr().map_err(unusable)?;
        let page = format!("http://{address}/?token={}", site.token);
        let serving = tokio::spawn(connections::accept(listener, routes(site)));
        Ok(Self { page, _serving: AbortOnDropHandle::new(serving) })
    }
}

fn routes(site: Site) -> Router {
    let private = Router::new()
        .route("/", get(page::html))
        .route("/state", get(page::state))
        .route("/log/{id}", get(page::log))
        .layer(middleware::from_fn_with_state(site.clone(), page::with_token));
    private
        .route("/page.js", get(page::script))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .route("/hooks/{name}", post(hooks::deliver))
        .fallback(async || StatusCode::NOT_FOUND)
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .layer(middleware::from_fn_with_state(site.clone(), bounded))
        .with_state(site)
}

fn refusal(status: StatusCode, code: &str, message: &str, fix: &str) -> Response {
    (status, Json(json!({"error": {"code": code, "message": message, "fix": fix}}))).into_response()
}

fn failure(error: &Error) -> Response {
    let status = match error.code {
        Code::OperationKeyConflict => StatusCode::CONFLICT,
        Code::BadSignature => StatusCode::UNAUTHORIZED,
        Code::InvalidArguments => StatusCode::BAD_REQUEST,
        Code::ThreadNotFound => StatusCode::NOT_FOUND,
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

/// Unhealthy only for what stops all work: one agent's blocker is no reason for a restart.
async fn health(State(site): State<Site>) -> Response {
    let status = match site.team.status() {
        Ok(status) => status,
        Err(error) => return failure(&error),
    };
    let is_well = status.ready && status.blockers.iter().all(|blocker| blocker.agent.is_some());
    let code = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let blockers: Vec<_> = status.blockers.iter().map(|blocker| blocker.code).collect();
    let body = json!({"ready": status.ready, "draining": status.draining, "blockers": blockers});
    (code, Json(body)).into_response()
}
