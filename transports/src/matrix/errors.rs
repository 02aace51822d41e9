//! Sorts the homeserver's and the SDK's failures by what the caller should do.

use std::time::Duration;

use matrix_sdk::{
    HttpError,
    encryption::OlmError,
    ruma::api::error::{ErrorKind, RetryAfter},
};

use crate::Error;

/// For a 429 that names no time: one message at Synapse's default rate.
const DEFAULT_PAUSE: Duration = Duration::from_secs(5);

pub fn from_status(status: u16, message: String, retry_after: Option<Duration>) -> Error {
    match status {
        401 => Error::Login(message),
        404 => Error::NotFound(message),
        413 => Error::TooLarge(message),
        429 => Error::RateLimited(retry_after.unwrap_or(DEFAULT_PAUSE)),
        400..=407 | 409..=499 => Error::Refused(message),
        _ => Error::Unreachable(message),
    }
}

/// An error with its causes: reqwest keeps "connection refused" and certificate faults there.
fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub fn from_network(error: reqwest::Error) -> Error {
    Error::Unreachable(with_causes(&error.without_url()))
}

pub fn from_http(error: &HttpError) -> Error {
    let Some(api) = error.as_client_api_error() else {
        return match error {
            HttpError::Cached(inner) => from_http(inner),
            HttpError::IntoHttp(_) => Error::Refused(error.to_string()),
            _ => Error::Unreachable(with_causes(error)),
        };
    };
    let retry_after = match error.client_api_error_kind() {
        Some(ErrorKind::LimitExceeded(limit)) => match limit.retry_after {
            Some(RetryAfter::Delay(delay)) => Some(delay),
            _ => None,
        },
        // With no Matrix error in it, the reply is a proxy's, and says nothing about the request.
        None if api.status_code != 413 && api.status_code != 429 => {
            return Error::Unreachable(format!(
                "the homeserver's address answered {}",
                api.status_code
            ));
        }
        _ => None,
    };
    from_status(api.status_code.as_u16(), api.to_string(), retry_after)
}

/// A 403 for an event is about the sender's power in the room, which can change. Other refusals are
/// about the event.
pub fn from_send(error: matrix_sdk::Error) -> Error {
    let is_forbidden = error.as_client_api_error().is_some_and(|api| api.status_code == 403);
    match from_sdk(error) {
        Error::Refused(why) if is_forbidden => Error::Forbidden(why),
        error => error,
    }
}

/// The SDK's types for these are private, so they are known by their names. Nothing that a server
/// sends can cause one.
const DAMAGE: [&str; 5] = ["DatabaseCorrupt", "NotADatabase", "Decode(", "Pickle(", "Unpickl"];
/// These mean damage only while nothing but the store is read.
const DAMAGE_AT_OPENING: [&str; 7] = [
    "Json(",
    "Serialization(",
    "InvalidData",
    "MissingVersion",
    "InvalidVersion",
    "AccountUnset",
    "MismatchedAccount",
];

fn from_store(error: &dyn std::error::Error, damage: &[&str]) -> Error {
    // What stands in quotes is data, and no type's name.
    let details = format!("{error:?}");
    let names = details.split('"').next().unwrap_or_default();
    if damage.iter().any(|name| names.contains(name)) {
        return Error::DeviceLost(error.to_string());
    }
    Error::Storage(error.to_string())
}

/// A failure to open a device's store.
pub fn from_opening(error: &dyn std::error::Error) -> Error {
    from_store(error, &[&DAMAGE[..], &DAMAGE_AT_OPENING].concat())
}

pub fn from_sdk(error: matrix_sdk::Error) -> Error {
    use matrix_sdk::Error as Sdk;
    match &error {
        Sdk::Http(http) => from_http(http),
        Sdk::Io(_) | Sdk::StateStore(_) | Sdk::CryptoStoreError(_) | Sdk::EventCacheStore(_) => {
            from_store(&error, &DAMAGE)
        }
        Sdk::OlmError(olm) if matches!(**olm, OlmError::Store(_)) => from_store(&error, &DAMAGE),
        Sdk::Media(_) => Error::TooLarge(error.to_string()),
        Sdk::WrongRoomState(_) | Sdk::Identifier(_) | Sdk::SerdeJson(_) => {
            Error::Refused(error.to_string())
        }
        _ => Error::Unreachable(error.to_string()),
    }
}
