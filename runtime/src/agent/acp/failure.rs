//! Reads the ways in which agents report their model's error.

use serde_json::Value;

use super::list;
use crate::{
    decide::{credentials::masked, trouble::Trouble, turn::Ending},
    render::clip,
};

const AUTH_REQUIRED: i64 = -32000;
const MESSAGE_BYTES: usize = 2_000;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A provider's error can quote the key that it refuses.
fn ending(trouble: Trouble, agent: &str, message: &str) -> Ending {
    trouble.ending(agent, &clip(masked(message).trim(), MESSAGE_BYTES))
}

/// A JSON-RPC error.
pub fn of_error(agent: &str, error: &Value) -> Ending {
    let data = &error["data"];
    let detail =
        if data.is_string() || data.is_null() { text(data).to_owned() } else { data.to_string() };
    let message = text(&error["message"]);
    let whole = format!("{message} {detail}");
    let by_words = || match Trouble::of_words(message) {
        Trouble::Lasting if data.get("errorName").is_none() => Trouble::of_words(&detail),
        trouble => trouble,
    };
    let trouble = match (error["code"].as_i64(), text(&data["errorKind"])) {
        // Claude's kinds.
        (_, "rate_limit" | "overloaded" | "server_error" | "billing_error") => Trouble::Passing,
        (_, "authentication_failed" | "cloud_credential_error") => Trouble::Login,
        (_, "invalid_request" | "model_not_found" | "max_output_tokens") => Trouble::Lasting,
        // The code is also JSON-RPC's first for any error of a server.
        (Some(AUTH_REQUIRED), _) if by_words() == Trouble::Passing => Trouble::Passing,
        (Some(AUTH_REQUIRED), _) => Trouble::Login,
        _ if by_words() == Trouble::Login => Trouble::Login,
        // Gemini's code is the HTTP status.
        (code, _) => code.and_then(Trouble::of_status).unwrap_or_else(by_words),
    };
    ending(trouble, agent, &whole)
}

/// The `sessionFailure` in the reply to a prompt, whose stop reason says nothing of it.
pub fn in_reply(agent: &str, reply: &Value) -> Option<Ending> {
    let failure =
        reply.pointer("/_meta/jetbrains/air/sessionFailure").filter(|it| it.is_object())?;
    if failure["severity"] == "warning" {
        return None;
    }
    let title = text(&failure["title"]);
    let offers = |action: &str| list(&failure["actions"]).any(|it| it == action);
    // A 400 offers `retry` as well, so that alone proves nothing.
    let trouble = match text(&failure["category"]) {
        "access" => Trouble::Login,
        "limit" if offers("new_session") && !offers("retry") => Trouble::Lasting,
        "limit" => Trouble::Passing,
        "connection" => Trouble::of_status_in(title).unwrap_or(Trouble::Passing),
        "service" if offers("new_session") => Trouble::Passing,
        "service" if title.contains("invalid_request_error") => Trouble::Lasting,
        "service" => Trouble::of_words(title),
        _ => Trouble::Lasting,
    };
    Some(ending(trouble, agent, &format!("{title} {}", text(&failure["details"]))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Code;

    fn code(ending: Ending) -> Code {
        let (Ending::Failed(error) | Ending::Blocked(error)) = ending else { panic!("{ending:?}") };
        error.code
    }

    #[test]
    fn codex_failures_are_sorted_by_their_type() {
        for (category, actions, title, expected) in [
            (
                "service",
                vec!["retry"],
                r#"{"type": "invalid_request_error", "message": "rate limit hit"}"#,
                Code::AgentError,
            ),
            ("limit", vec!["new_session"], "Codex ran out of room", Code::AgentError),
            (
                "connection",
                vec!["retry", "new_session"],
                "unexpected status 403 Forbidden",
                Code::AgentError,
            ),
            (
                "connection",
                vec!["retry", "new_session"],
                "error sending request",
                Code::AgentRateLimited,
            ),
            (
                "service",
                vec!["retry", "new_session"],
                "Something went wrong",
                Code::AgentRateLimited,
            ),
            ("limit", vec![], "Upgrade your plan", Code::AgentRateLimited),
            ("access", vec!["login"], "Sign in", Code::AgentAuthRequired),
            ("a later one", vec!["retry"], "Anything", Code::AgentError),
        ] {
            let failure = json!({
                "category": category,
                "actions": actions,
                "title": title,
                "severity": "error",
            });
            let meta = json!({"jetbrains": {"air": {"sessionFailure": failure}}});
            let reply = json!({"stopReason": "end_turn", "_meta": meta});
            assert_eq!(code(in_reply("lead", &reply).unwrap()), expected, "{title}");
        }
    }

    #[test]
    fn an_errors_type_counts_before_its_words() {
        for (error, expected) in [
            (
                json!({"code": -32603, "message": "Oh", "data": {"errorKind": "server_error"}}),
                Code::AgentRateLimited,
            ),
            (
                json!({
                    "code": -32603,
                    "message": "Overloaded",
                    "data": {"errorKind": "invalid_request"},
                }),
                Code::AgentError,
            ),
            (json!({"code": 500, "message": "fetch failed"}), Code::AgentRateLimited),
            (json!({"code": 400, "message": "Too many requests in one batch"}), Code::AgentError),
            (json!({"code": 400, "message": "API key not valid."}), Code::AgentAuthRequired),
            (
                json!({"code": -32603, "message": "Internal error", "data": "429 slow down"}),
                Code::AgentRateLimited,
            ),
        ] {
            assert_eq!(code(of_error("lead", &error)), expected, "{error}");
        }
    }
}
