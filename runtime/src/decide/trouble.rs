//! Whether an agent's error is its model's passing trouble, a missing login, or a failure of the
//! work.
//!
//! An agent's own type for an error counts first. The words here are for those that have none, and
//! are the phrases of the models' APIs: a word like "quota" alone also stands in a full disk's
//! error, and in file names.

use std::sync::LazyLock;

use regex::Regex;

use super::{pattern, turn::Ending};
use crate::{Code, Error};

static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i)(?:^|internal error: |"#,
        r#"\b(?:api ?error|http(?: error|/[0-9.]+)?|status(?:[ _]?code)?|error code)[":= ]+)"#,
        r"([45][0-9]{2})(?:$|[^0-9A-Za-z_.]|\.(?:$|\s))"
    ))
});
static PASSING: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = [
        r"(^|: )(overloaded|rate[ _-]?limit(ed)?)\W*$",
        r"\b(overloaded|rate_limit|server|api)_error\b",
        r"rate[ _-]?limit[ _](exceeded|reached|hit)\b",
        r"\b(exceed\w*|reached|hit) .{0,40}\b(rate|usage|spend\w*)[ -]limit",
        r"\b(is|are|was|been|being) rate[ -]?limited",
        concat!(
            r"\b(model|engine|servers?|service|api|provider) ",
            r"(is |are )?(currently |temporarily )?overloaded"
        ),
        r"too many requests",
        r"too many tokens.{0,30}\b(today|try|wait|per (minute|hour|day))",
        r"resource_exhausted|resource has been exhausted",
        r"insufficient_quota|out of quota",
        r"exceeded your (current )?quota|\bquota (exceeded|exhausted)",
        r"usage[ _]limit[ _](reached|exceeded)|hit your .{0,20}limit|credit balance",
        r"\b(at|your) capacity|no capacity available|high demand",
        r"internal server error|bad gateway",
        r"service (is )?(temporarily )?unavailable|gateway time-?out",
        r"server had an error|internal error encountered",
        r"cannot connect to api|stream disconnected",
    ];
    pattern(&format!("(?i){}", phrases.join("|")))
});
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = [
        r"authentication[ _](error|required)",
        r"(invalid|incorrect|missing|expired) (x-)?api[ _-]?key",
        r"api[ _-]?key (is )?(not valid|invalid|missing|expired)",
        r"(oauth|access|refresh) token .{0,20}(expired|revoked)",
        r"401 unauthorized|not logged in|run /login",
    ];
    pattern(&format!("(?i){}", phrases.join("|")))
});
static OF_THE_MACHINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)disk quota|\bEDQUOT\b|\bENOSPC\b"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// The model is overloaded, failing, rate-limited or out of quota.
    Passing,
    Login,
    /// Trying again would not help.
    Lasting,
}

impl Trouble {
    /// By the HTTP status of a model's reply. `None` for a number that is none.
    pub fn of_status(status: i64) -> Option<Self> {
        match status {
            401 => Some(Self::Login),
            402 | 408 | 429 | 500..=599 => Some(Self::Passing),
            400..=499 => Some(Self::Lasting),
            _ => None,
        }
    }

    pub fn of_status_in(message: &str) -> Option<Self> {
        let found = STATUS.captures(message)?;
        let status = found[1].parse().ok()?;
        Self::of_status(status)
    }

    pub fn of_words(message: &str) -> Self {
        if OF_THE_MACHINE.is_match(message) {
            return Self::Lasting;
        }
        // Gemini's API answers a bad key with 400.
        if LOGIN.is_match(message) {
            return Self::Login;
        }
        if PASSING.is_match(message) {
            return Self::Passing;
        }
        Self::of_status_in(message).unwrap_or(Self::Lasting)
    }

    /// How it ends a turn of `agent`.
    pub fn ending(self, agent: &str, message: &str) -> Ending {
        match self {
            Self::Passing => {
                let message = format!(
                    "The model of {agent} is overloaded, failing or out of quota: {message}"
                );
                let fix = "Wait, or raise the model's quota.";
                Ending::Blocked(Error::new(Code::AgentRateLimited, message, fix))
            }
            Self::Login => {
                let message = format!("{agent} is not logged in to its model: {message}");
                let fix = "Log in with the agent's own program as the daemon's user, or give it \
                           its key with `pass_env`.";
                Ending::Blocked(Error::new(Code::AgentAuthRequired, message, fix))
            }
            Self::Lasting => {
                let message = format!("{agent} answered with an error: {message}");
                let fix = "Correct the cause, then type `!retry`.";
                Ending::Failed(Error::new(Code::AgentError, message, fix))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_are(trouble: Trouble, messages: &[&str]) {
        for message in messages {
            assert_eq!(Trouble::of_words(message), trouble, "{message}");
        }
    }

    #[test]
    fn the_phrases_of_a_busy_or_broken_model_are_passing_trouble() {
        let messages = [
            "429 rate limit exceeded",
            "Internal error: Overloaded",
            "insufficient_quota",
            "You've hit your usage limit",
            "API error 503: Service Unavailable",
            "API Error: 529",
            "request failed with status code 502.",
            "Too many tokens today, try again later",
            "Internal error: The server had an error while processing your request.",
            "This request would exceed the rate limit for your organization.",
            "Quota exceeded for metric generate_requests",
        ];
        all_are(Trouble::Passing, &messages);
    }

    #[test]
    fn an_ordinary_error_that_holds_such_a_word_is_none() {
        let messages = [
            "Disk quota exceeded (os error 122)",
            "syntax error at line 429",
            "src/main.rs:503:12: expected `;`",
            "can't open src/rate_limit.rs",
            "ENOENT: /srv/quota/report.csv",
            "call of overloaded 'max(int, long)' is ambiguous",
            "Internal error: Invalid value: 'tool'.",
            "400 invalid request: the prompt has too many tokens",
            "4290 files are too many",
        ];
        all_are(Trouble::Lasting, &messages);
    }

    #[test]
    fn a_login_that_has_run_out_is_known_without_its_code() {
        all_are(
            Trouble::Login,
            &["401 authentication_error: no longer valid", "Incorrect API key provided: x"],
        );
    }
}
