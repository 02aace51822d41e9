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

pub fn is_shown(event: &Event) -> bool {
    event.message().is_some_and(|message| message.kind() != Some("progress"))
}

impl Scan<'_> {
    /// Up to `limit` messages that are `wanted`. A long search ends early, with a cursor to go on
    /// from.
    pub async fn run(self, wanted: impl Fn(&Event) -> bool) -> Result<Found, ToolError> {
        let bad_cursor = || {
            ToolError::new(
                "invalid_cursor",
                "`before` is no cursor.",
                "Pass a page's `next_before`.",
            )
        };
        let (last, token) =
            self.before.map_or(Some(("", "")), |it| it.split_once('|')).ok_or_else(bad_cursor)?;
        let mut skip_to = Some(last).filter(|id| !id.is_empty());
        let mut from = Some(token.to_owned()).filter(|token| !token.is_empty());
        let (mut found, mut resume, started) = (Found::default(), String::new(), Instant::now());
        for number in 0..MAX_PAGES {
            let size =
                if number == 0 && skip_to.is_none() { self.limit as u32 + 1 } else { LATER_PAGE };
            let page =
                match self.account.history(self.room, self.thread, from.as_deref(), size).await {
                    Err(Error::Refused(_)) if number == 0 && from.is_some() => {
                        return Err(bad_cursor());
                    }
                    page => page?,
                };
            let known = skip_to
                .and_then(|last| page.events.iter().position(|event| event.id.as_str() == last));
            // With no token, the cursor's page was the newest one, and new events have pushed its
            // message further on.
            if known.is_none()
                && skip_to.is_some()
                && token.is_empty()
                && number == 0
                && page.older.is_some()
            {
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
