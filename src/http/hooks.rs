//! Webhooks, signed as GitHub signs them. Each delivery starts one ordinary task.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use taskloom::Assignment;

use super::{Site, failure, refusal};

fn is_signed(secret: &str, body: &[u8], signature: Option<&str>) -> bool {
    let given = signature.and_then(|it| hex::decode(it.trim().strip_prefix("sha256=")?).ok());
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok();
    mac.zip(given).is_some_and(|(mac, given)| mac.chain_update(body).verify_slice(&given).is_ok())
}

pub async fn deliver(
    State(site): State<Site>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let (config, header) =
        (site.team.config(), |name: &str| headers.get(name).and_then(|value| value.to_str().ok()));
    let Some(hook) = config.hooks.get(&name) else {
        return refusal(
            StatusCode::NOT_FOUND,
            "hook_not_found",
            "There is no such hook.",
            "Use the name of a [hooks.NAME] table.",
        );
    };
    let body = match body {
        Ok(body) => body,
        Err(rejection) if rejection.status() != StatusCode::PAYLOAD_TOO_LARGE => {
            return rejection.into_response();
        }
        Err(rejection) => {
            return refusal(
                rejection.status(),
                "too_large",
                "The body is over the limit of 1 MiB.",
                "Send less.",
            );
        }
    };
    if !hook
        .secret(&name)
        .ok()
        .flatten()
        .is_some_and(|secret| is_signed(&secret, &body, header("x-hub-signature-256")))
    {
        return refusal(
            StatusCode::UNAUTHORIZED,
            "bad_signature",
            "X-Hub-Signature-256 is missing or wrong.",
            "Sign the body with the hook's secret.",
        );
    }
    let (event, payload) = (
        header("x-github-event").unwrap_or_default(),
        serde_json::from_slice::<Value>(&body).unwrap_or_default(),
    );
    let with_action = format!("{event}.{}", payload["action"].as_str().unwrap_or_default());
    // GitHub sends `ping` when a hook is made, to see that it answers.
    if !hook
        .events
        .as_ref()
        .map_or(event != "ping", |wanted| wanted.iter().any(|it| it == event || *it == with_action))
    {
        return Json(json!({"status": "ignored"})).into_response();
    }
    // A digest fits the form of an operation id, whatever the sender's ids look like.
    let delivery =
        hex::encode(Sha256::digest(header("x-github-delivery").map_or(&body[..], str::as_bytes)));
    let mut assignment = Assignment::new(&hook.agent, &hook.prompt, &hook.room).once(delivery);
    (assignment.payload, assignment.caller) =
        (Some(String::from_utf8_lossy(&body).into_owned()), format!("hook {name}"));
    assignment.mention = hook.mention.clone();
    match site.team.assign(assignment).await {
        Ok(task) => (
            StatusCode::ACCEPTED,
            Json(json!({"status": "started", "task_id": task.task_id, "replayed": task.replayed})),
        )
            .into_response(),
        Err(error) => failure(&error),
    }
}
