//! A draft of any length, as drafts that each fit one event.

use std::mem::take;

use super::split::{EVENT_BUDGET, MAX_PARTS, split};
use crate::model::{Draft, File, Mark};

/// The most of a peer's text that stands in the mark itself, as JSON. The outbox uploads a longer
/// one.
pub const MARK_TEXT_BYTES: usize = 8_000;
/// A user id has at most 255 bytes. The line that names a branch is no longer.
const MENTION_BYTES: usize = 260;

/// The first part, and the later ones. A text that needs too many goes as its start and a file.
pub fn parts(mut draft: Draft) -> (Draft, Vec<Draft>) {
    let peer_text = draft.mark.text.take();
    let budget = text_budget(&draft, peer_text.as_deref());
    let later_mark = Mark { answers: None, results: None, landings: None, ..draft.mark.clone() };
    let later_part =
        |number, text| Draft::new(Mark { part: Some(number), ..later_mark.clone() }, text);

    let whole = take(&mut draft.text);
    let texts = split(&whole, budget);
    let is_too_long = texts.len() > MAX_PARTS;
    let mut texts = texts.into_iter();
    draft.text = texts.next().unwrap_or_default();
    draft.mark.text = peer_text;
    if is_too_long {
        let mut last = later_part(2, "The whole text is in this file.".to_owned());
        last.file = Some(File::Text { name: format!("{}.md", draft.mark.kind), text: whole });
        return (draft, vec![last]);
    }
    let later = (2..).zip(texts).map(|(number, text)| later_part(number, text)).collect();
    (draft, later)
}

/// What an event has left for text, beside the draft's mark and mentions.
fn text_budget(draft: &Draft, peer_text: Option<&str>) -> usize {
    let mut beside = draft.mark.to_json().to_string().len();
    if let Some(text) = peer_text {
        beside += serde_json::json!(text).to_string().len().min(MARK_TEXT_BYTES);
    }
    beside += (draft.mentions.len() + draft.work.len()) * MENTION_BYTES;
    EVENT_BUDGET.saturating_sub(beside).max(EVENT_BUDGET / 4)
}
