//! Pages of messages from pages of events.
//!
//! A transport's page also holds edits, reactions and progress, so one of ours can end inside one
//! of its. A cursor is therefore the last message given, and the transport's token for the page
//! that holds it.

use std::time::Duration;

use jiff::Timestamp;
use taskloom_transports::{Account, Error, Event, EventId, RoomId};
use tokio::time::Instant;

use crate::ToolError;

const MAX_PAGES: usize = 50;
const SCAN_TIME: Duration = Duration::from_secs(15);
/// At least the largest first page, so that a cursor's message is on the page that its token
/// starts.
const LATER_PAGE: u32 = 201;

pub struct Scan<'a> {
    pub account: &'a dyn Account,
    pub room: &'a RoomId,
    pub thread: Option<&'a EventId>,
    pub before: Option<&'a str>,
    pub limit: usize,
    /// Nothing at or before this time is looked at.
    pub after: Option<Timestamp>,
}

#[derive(Default)]
pub struct Found {
    /// Newest first.
    pub events: Vec<Event>,
    pub next_before: Option<String>,
    /// The time of the oldest event that was looked at.
    pub reached: Option<Timestamp>,
}

/// A caller's `before`.
#[derive(Default)]
struct Cursor<'a> {
    /// The last message that was given.
    last: Option<&'a str>,
    token: Option<&'a str>,
}

impl<'a> Cursor<'a> {
    fn parse(before: Option<&'a str>) -> Result<Self, ToolError> {
        let Some(before) = before else { return Ok(Self::default()) };
        let (last, token) = before.split_once('|').ok_or_else(bad_cursor)?;
        let unless_empty = |part: &'a str| if part.is_empty() { None } else { Some(part) };
        Ok(Self { last: unless_empty(last), token: unless_empty(token) })
    }
}

fn bad_cursor() -> ToolError {
    ToolError::new("invalid_cursor", "`before` is no cursor.", "Pass a page's `next_before`.")
}

pub fn is_shown(event: &Event) -> bool {
    event.message().is_some_and(|message| message.kind() != Some("progress"))
}

impl Scan<'_> {
    /// Up to `limit` messages that are `wanted`. A long search ends early, with a cursor to go on
    /// from.
    pub async fn run(self, wanted: impl Fn(&Event) -> bool) -> Result<Found, ToolError> {
        let cursor = Cursor::parse(self.before)?;
        let mut skip_to = cursor.last;
        let mut from = cursor.token.map(str::to_owned);
        let mut found = Found::default();
        let mut resume = String::new();
        let started = Instant::now();
        for number in 0..MAX_PAGES {
            let is_first = number == 0;
            let size =
                if is_first && skip_to.is_none() { self.limit as u32 + 1 } else { LATER_PAGE };
            let page = self.account.history(self.room, self.thread, from.as_deref(), size).await;
            if is_first && from.is_some() && matches!(page, Err(Error::Refused(_))) {
                return Err(bad_cursor());
            }
            let page = page?;
            let known = skip_to
                .and_then(|last| page.events.iter().position(|event| event.id.as_str() == last));
            // With no token, the cursor's page was the newest one, and new events have pushed its
            // message further on.
            let misses_message = skip_to.is_some() && known.is_none();
            if misses_message && is_first && cursor.token.is_none() && page.older.is_some() {
                from = page.older;
                continue;
            }
            // If it was withdrawn meanwhile, nothing is skipped: a repeat is better than a hole.
            skip_to = None;
            for event in page.events.into_iter().skip(known.map_or(0, |at| at + 1)) {
                if self.after.is_some_and(|after| event.at <= after) {
                    return Ok(found);
                }
                if is_shown(&event) && wanted(&event) {
                    if found.events.len() == self.limit {
                        return Ok(Found { next_before: Some(resume), ..found });
                    }
                    resume = format!("{}|{}", event.id, from.as_deref().unwrap_or_default());
                    found.events.push(event.clone());
                }
                found.reached = Some(event.at);
            }
            from = page.older;
            if from.is_none() || started.elapsed() > SCAN_TIME {
                break;
            }
        }
        Ok(Found { next_before: from.map(|token| format!("|{token}")), ..found })
    }
}
