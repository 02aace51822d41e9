//! What an agent has said and done in the running turn, within fixed bounds.

use std::{collections::VecDeque, sync::Arc};

use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use crate::{
    model::Offers,
    render::{
        one_line,
        progress::{Activity, Step},
    },
};

const TEXT_LIMIT: usize = 1 << 20;
/// Shorter text before a tool call is a remark, such as "Let me look".
const REMARK_CHARACTERS: usize = 300;
const KEPT_CALLS: usize = 32;
const KEPT_CALL_BYTES: usize = 256 << 10;
const KEPT_STEPS: usize = 20;

#[derive(Default)]
pub struct Transcript {
    /// The session whose turn runs. Outside a turn, as when a loaded session is replayed, no text is kept.
    session: Option<String>,
    text: String,
    /// The text since the last tool call.
    latest: String,
    remarks: String,
    /// The tool calls that have not ended, with their fields as last updated.
    calls: VecDeque<Value>,
    pub activity: Activity,
    pub last_output: Option<Instant>,
    /// Told when the text passes its limit.
    pub overflow: Arc<Notify>,
    pub too_long: bool,
    pub oversized_line: bool,
    pub offers: Offers,
    /// The session's cost so far, and at the start of the turn.
    cost: Option<(f64, String)>,
    cost_before: f64,
}

impl Transcript {
    pub(super) fn begin(&mut self, session: &str) {
        let (offers, cost) = (std::mem::take(&mut self.offers), self.cost.take());
        let cost_before = cost.as_ref().map_or(0.0, |cost| cost.0);
        *self = Self {
            session: Some(session.to_owned()),
            last_output: Some(Instant::now()),
            offers,
            cost,
            cost_before,
            ..Self::default()
        };
    }

    /// The turn's text, and what it cost.
    pub fn finish(&mut self) -> (String, Option<(f64, String)>) {
        (self.session, self.calls) = (None, VecDeque::new());
        let [text, latest, remarks] = [&mut self.text, &mut self.latest, &mut self.remarks].map(std::mem::take);
        let cost =
            self.cost.clone().map(|(total, currency)| (total - self.cost_before, currency)).filter(|cost| cost.0 > 0.0);
        (Some(text + latest.as_str()).filter(|text| !text.trim().is_empty()).unwrap_or(remarks), cost)
    }

    pub fn is_in_tool_call(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(super) fn call(&self, id: &Value) -> Option<&Value> {
        self.calls.iter().find(|call| call["toolCallId"] == *id)
    }

    /// Takes a `session/update` whose line had `size` bytes. True if it was text of the turn.
    pub(super) fn update(&mut self, params: &Value, size: usize) -> bool {
        let update = &params["update"];
        self.last_output = Some(Instant::now());
        let in_turn = self.session.as_ref().is_some_and(|session| params["sessionId"] == *session);
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "available_commands_update" => {
                let names = list(&update["availableCommands"]).filter_map(|command| command["name"].as_str());
                self.offers.commands = names.take(100).map(|name| one_line(name, 60)).collect();
            }
            "current_mode_update" => {
                self.offers.modes.current = update["currentModeId"].as_str().map(|id| one_line(id, 200))
            }
            "usage_update" => {
                let cost = update["cost"]["amount"]
                    .as_f64()
                    .filter(|amount| (0.0..1e12).contains(amount))
                    .zip(update["cost"]["currency"].as_str());
                self.cost = cost.map(|(amount, currency)| (amount, one_line(currency, 8))).or(self.cost.take());
            }
            _ if !in_turn => {}
            "agent_message_chunk" => {
                self.add_text(update["content"]["text"].as_str().unwrap_or_default());
                return !self.too_long;
            }
            "tool_call" | "tool_call_update" => self.tool_call(update, size),
            "plan" => {
                let step = |entry: &Value| match entry["status"].as_str() {
                    Some("completed") => Step::Done,
                    Some("in_progress") => Step::Active,
                    _ => Step::Pending,
                };
                let entries = list(&update["entries"]).take(100);
                self.activity.plan =
                    entries.map(|it| (step(it), one_line(it["content"].as_str().unwrap_or_default(), 100))).collect();
            }
            _ => {}
        }
        false
    }

    fn add_text(&mut self, chunk: &str) {
        let room = TEXT_LIMIT.saturating_sub(self.text.len() + self.latest.len());
        if !self.too_long {
            self.latest.push_str(&chunk[..chunk.floor_char_boundary(room)]);
        }
        if chunk.len() > room {
            self.too_long = true;
            self.overflow.notify_one();
        }
    }

    fn tool_call(&mut self, update: &Value, size: usize) {
        let known = self.calls.iter().position(|call| call["toolCallId"] == update["toolCallId"]);
        let is_new = update["sessionUpdate"] == "tool_call";
        if is_new && known.is_none() {
            self.close_remark();
            self.activity.steps.extend(update["title"].as_str().map(|title| one_line(title, 150)));
            self.activity.steps.drain(..self.activity.steps.len().saturating_sub(KEPT_STEPS));
        }
        let mut call = known.and_then(|at| self.calls.remove(at)).unwrap_or_default();
        if !matches!(update["status"].as_str(), Some("completed" | "failed")) && (is_new || known.is_some()) {
            let fields = ["toolCallId", "kind", "title", "rawInput", "locations", "content"];
            for field in fields.into_iter().take(if size > KEPT_CALL_BYTES { 2 } else { fields.len() }) {
                if let Some(value) = update.get(field).filter(|value| !value.is_null()) {
                    call[field] = value.clone();
                }
            }
            self.calls.push_back(call);
            self.calls.drain(..self.calls.len().saturating_sub(KEPT_CALLS));
        }
        self.activity.tool =
            self.calls.back().and_then(|call| call["title"].as_str()).map(|title| one_line(title, 150));
    }

    fn close_remark(&mut self) {
        let latest = std::mem::take(&mut self.latest);
        let is_remark = latest.trim().chars().nth(REMARK_CHARACTERS - 1).is_none();
        if is_remark && !latest.trim().is_empty() {
            self.activity.remark = Some(latest.trim().to_owned());
        }
        let kept = if is_remark { &mut self.remarks } else { &mut self.text };
        if !latest.trim().is_empty() && kept.len() + latest.len() < TEXT_LIMIT {
            kept.extend([latest.trim_end(), "\n\n"]);
        }
    }
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `|` stands for a tool call.
    fn text_of(transcript: &mut Transcript, chunks: &[&str]) -> String {
        for chunk in chunks {
            let update = match *chunk {
                "|" => {
                    json!({"sessionUpdate": "tool_call", "toolCallId": "call", "title": "Read", "status": "completed"})
                }
                text => json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
            };
            transcript.update(&json!({"sessionId": "s", "update": update}), 100);
        }
        transcript.finish().0.trim().to_owned()
    }

    fn in_turn(chunks: &[&str]) -> String {
        let mut transcript = Transcript::default();
        transcript.begin("s");
        text_of(&mut transcript, chunks)
    }

    #[test]
    fn a_remark_before_a_tool_call_is_no_answer_unless_it_is_all() {
        let long = "x".repeat(REMARK_CHARACTERS);
        assert_eq!(in_turn(&["Let me ", "look.", "|", "Fine."]), "Fine.");
        assert_eq!(in_turn(&["Let me look.", "|"]), "Let me look.");
        assert_eq!(in_turn(&[&long, "|", "Fine."]), format!("{long}\n\nFine."));
    }

    #[test]
    fn text_outside_a_turn_or_past_the_limit_is_dropped() {
        assert_eq!(text_of(&mut Transcript::default(), &["replayed"]), "");
        assert_eq!(in_turn(&[&"é".repeat(TEXT_LIMIT), "more"]).len(), TEXT_LIMIT);
    }
}
