//! The words of `tell`.

use serde_json::{Value, json};

use super::{one_line, prompt::untrusted};
use crate::{
    Code,
    model::{Draft, Kind, Mark, Told},
};

pub fn post(recipients: &[String], text: &str) -> Draft {
    Draft::new(Mark::of(Kind::Message), format!("📣 For {}:\n\n{text}", recipients.join(", ")))
}

pub fn sent(recipients: &[String]) -> Value {
    json!({"status": "sent", "recipients": recipients})
}

/// `live` are those who could be told.
pub fn no_recipient(address: &str, live: &[String]) -> Value {
    let message = format!(
        "`{}` reaches no agent of this daemon that reads news in this room. Choose from `live`.",
        one_line(address, 100)
    );
    json!({"status": "refused", "reason": Code::NoRecipient, "message": message, "live": live})
}

/// For a prompt.
pub fn heard(news: &Told) -> String {
    format!("News that {} left for you at {}:\n{}", news.from, news.at, untrusted(&news.text))
}
