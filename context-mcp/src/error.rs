//! What a model is told when a call fails.

use serde::{Deserialize, Serialize};

/// A failed tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct ToolError {
    /// A stable name for the cause.
    pub code: String,
    /// What went wrong.
    pub message: String,
    /// What to do about it.
    pub fix: String,
}

impl ToolError {
    /// An error with all three parts.
    pub fn new(
        code: impl Into<String>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { code: code.into(), message: message.into(), fix: fix.into() }
    }

    /// `invalid_arguments`.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(
            "invalid_arguments",
            message,
            "Correct the arguments as the tool's schema says, and call again.",
        )
    }

    pub(crate) fn too_large(what: &str, limit: &str) -> Self {
        Self::new(
            "too_large",
            format!("{what} is over the limit of {limit}."),
            "Send less, or split it up.",
        )
    }
}

impl From<taskloom_transports::Error> for ToolError {
    fn from(error: taskloom_transports::Error) -> Self {
        let message = error.to_string();
        if error.is_temporary() {
            return Self::new("homeserver_unreachable", message, "Try again in a little while.");
        }
        Self::new("server_refused", message, "Check the arguments, or go on without this.")
    }
}
