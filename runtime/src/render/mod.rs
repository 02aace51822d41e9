//! All the words that taskloom shows to people and models. Pure: values go in, text comes out.

pub mod card;
pub mod command;
pub mod effect;
pub mod forge;
pub mod host;
pub mod journal;
pub mod landing;
pub mod log;
pub mod markdown;
pub mod news;
pub mod note;
pub mod notice;
pub mod parts;
pub mod progress;
pub mod prompt;
pub mod refusal;
pub mod review;
#[cfg(test)]
mod snapshots;
pub mod spending;
pub mod split;
pub mod status;
pub mod stop;
pub mod summary;
pub mod task;
pub mod terminal;
pub mod tool_result;

use std::time::Duration;

use crate::decide::credentials::masked;

/// The first words of a request or a task, as many as a phone shows in a line or two.
pub const TITLE_BYTES: usize = 60;

/// At most `limit` bytes of `text`, with an ellipsis if that is not all.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)])
}

/// Text as one short line.
pub fn one_line(text: &str, limit: usize) -> String {
    let start = clip(text, limit * 4);
    let words: Vec<_> = start.split_whitespace().collect();
    clip(&words.join(" "), limit)
}

/// A command as one short line, for a place where it is kept or passed on.
pub fn quotable(command: &str, limit: usize) -> String {
    one_line(&masked(command), limit)
}

/// A duration to the second.
pub fn span(duration: Duration) -> String {
    humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string()
}

/// `1 task`, `2 tasks`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
