//! What an agent says in one turn, within fixed bounds.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

const TEXT_LIMIT: usize = 1 << 20;
/// Shorter text before a tool call is a remark, such as "Let me look".
const REMARK_CHARACTERS: usize = 300;
/// As many as `send_message` takes, and together no more than one file may have.
const MAX_IMAGES: usize = 10;
const IMAGE_BYTES: usize = 50 << 20;

#[derive(Default)]
pub struct Answer {
    text: String,
    /// The text since the last tool call.
    latest: String,
    remarks: String,
    /// The `messageId` of the last chunk.
    message: Option<String>,
    images: Vec<Vec<u8>>,
    lost_images: usize,
    pub too_long: bool,
}

impl Answer {
    /// Takes an `agent_message_chunk`. True if it said anything.
    pub fn add(&mut self, chunk: &Value) -> bool {
        // Gemini sends a model call's text again when it has to repeat the call.
        if chunk["_meta"]["reset"] == true {
            self.latest.clear();
        }
        let content = &chunk["content"];
        let message = chunk["messageId"].as_str();
        if message != self.message.as_deref() {
            self.message = message.map(str::to_owned);
            self.end_paragraph();
        }
        if content["type"] == "image" {
            self.add_image(content["data"].as_str().unwrap_or_default());
            return true;
        }
        let text = content["text"].as_str().or(content["resource"]["text"].as_str());
        let text = text.or(content["uri"].as_str()).unwrap_or_default();
        self.add_text(text);
        !text.trim().is_empty()
    }

    fn end_paragraph(&mut self) {
        self.latest.truncate(self.latest.trim_end().len());
        if !self.latest.is_empty() {
            self.add_text("\n\n");
        }
    }

    fn add_text(&mut self, chunk: &str) {
        let room = TEXT_LIMIT.saturating_sub(self.text.len() + self.latest.len());
        if !self.too_long {
            self.latest.push_str(&chunk[..chunk.floor_char_boundary(room)]);
        }
        self.too_long |= chunk.len() > room;
    }

    fn add_image(&mut self, base64: &str) {
        let room = IMAGE_BYTES - self.images.iter().map(Vec::len).sum::<usize>();
        match BASE64_STANDARD.decode(base64.trim()) {
            Ok(data) if (1..=room).contains(&data.len()) && self.images.len() < MAX_IMAGES => {
                self.images.push(data)
            }
            _ => self.lost_images += 1,
        }
    }

    /// A tool call starts. Returns the text before it, if that was a remark.
    pub fn pause(&mut self) -> Option<String> {
        let latest = std::mem::take(&mut self.latest);
        if latest.trim().is_empty() {
            return None;
        }
        let is_remark = latest.trim().chars().count() < REMARK_CHARACTERS;
        let kept = if is_remark { &mut self.remarks } else { &mut self.text };
        if kept.len() + latest.len() < TEXT_LIMIT {
            kept.extend([latest.trim_end(), "\n\n"]);
        }
        is_remark.then(|| latest.trim().to_owned())
    }

    /// What an agent said that it would do is no answer, once that has been rejected.
    pub fn forget_remarks(&mut self) {
        self.pause();
        self.remarks.clear();
    }

    /// Its text and its images.
    pub fn finish(self) -> (String, Vec<Vec<u8>>) {
        let mut text = self.text + self.latest.as_str();
        if text.trim().is_empty() {
            text = self.remarks;
        }
        if self.lost_images > 0 {
            text.push_str(&format!(
                "\n\n(Images left out, as unreadable or past 10 and 50 MiB: {}.)",
                self.lost_images
            ));
        }
        (text, self.images)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `|` stands for a tool call, and `ID:` starts a chunk of that message.
    fn text_of(chunks: &[&str]) -> String {
        let mut answer = Answer::default();
        for chunk in chunks {
            let (id, text) = match chunk.split_once(':') {
                Some((id, text)) => (Some(id), text),
                None => (None, *chunk),
            };
            if text == "|" {
                answer.pause();
            } else {
                answer.add(&json!({"messageId": id, "content": {"type": "text", "text": text}}));
            }
        }
        answer.finish().0.trim().to_owned()
    }

    #[test]
    fn a_remark_before_a_tool_call_is_no_answer_unless_it_is_all() {
        let long = "x".repeat(REMARK_CHARACTERS);
        assert_eq!(text_of(&["Let me ", "look.", "|", "Fine."]), "Fine.");
        assert_eq!(text_of(&["Let me look.", "|"]), "Let me look.");
        assert_eq!(text_of(&[&long, "|", "Fine."]), format!("{long}\n\nFine."));
    }

    #[test]
    fn separate_messages_are_separate_paragraphs() {
        assert_eq!(
            text_of(&["a:I have re", "a:ad it.\n", "b:It is fine."]),
            "I have read it.\n\nIt is fine."
        );
    }

    #[test]
    fn text_past_the_limit_is_dropped() {
        assert_eq!(text_of(&[&"é".repeat(TEXT_LIMIT), "more"]).len(), TEXT_LIMIT);
    }
}
