//! Shows a room's events in a terminal, with a number for each thread.

use std::{collections::HashMap, sync::LazyLock};

use console::style;
use regex::Regex;
use taskloom::transports::{Content, Event, EventId, Message, RoomId};
use taskloom_runtime::internal::pattern;

use super::printable;

/// One that is in no code span. A terminal can't follow it, so only its words are shown.
static LINK_TO_EVENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^([^`\n]*)\[([^\]`\n]*)\]\(https://matrix\.to/#/[^)\s]*\)"));

#[derive(Default)]
pub struct Timeline {
    /// Each thread's room and root. A thread's number is its place here, from 1.
    threads: Vec<(RoomId, EventId)>,
    /// The thread of each approval and question, whose edits say how it was answered.
    cards: HashMap<EventId, usize>,
}

impl Timeline {
    pub fn thread(&self, number: usize) -> Option<&(RoomId, EventId)> {
        self.threads.get(number.checked_sub(1)?)
    }

    pub fn number(&mut self, room: &RoomId, root: &EventId) -> usize {
        if let Some(index) = self.threads.iter().position(|(_, known)| known == root) {
            return index + 1;
        }
        self.threads.push((room.clone(), root.clone()));
        self.threads.len()
    }

    pub fn show(&mut self, event: &Event) {
        match &event.content {
            Content::Message(message) => {
                let number = self.number(&event.room, message.thread.as_ref().unwrap_or(&event.id));
                if matches!(message.kind(), Some("approval" | "question")) {
                    self.cards.insert(event.id.clone(), number);
                }
                print(number, event, message, &message.text);
            }
            Content::Edit { target, message } => {
                if let Some(number) = self.cards.remove(target) {
                    print(number, event, message, message.text.lines().last().unwrap_or_default());
                }
            }
            _ => {}
        }
    }
}

fn print(number: usize, event: &Event, message: &Message, text: &str) {
    let is_reply = message.thread.is_some() || matches!(event.content, Content::Edit { .. });
    let branch = if is_reply { " └" } else { "" };
    let label = format!("[{number}]{branch}");
    let sender = printable(event.sender.local_part());
    let lines: Vec<_> =
        text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("```")).collect();
    let mut text = lines.join("\n        ");
    if let Some(file) = &message.attachment {
        text.push_str(&format!(" (file: {})", file.name));
    }
    let mut text = printable(&text);
    // In a card, every character of a command counts.
    let is_of_landing = message.mark.as_ref().is_some_and(|mark| mark["landing_id"].is_string());
    if message.kind() != Some("approval") {
        text = text.replace("**", "");
    }
    if message.kind() != Some("approval") || is_of_landing {
        text = LINK_TO_EVENT.replace_all(&text, "$1$2").into_owned();
    }
    let text = if message.notice { style(text).dim() } else { style(text) };
    out!("{} {}: {text}", style(label).cyan(), style(sender).bold());
}
