//! Whom a message mentions. Every client writes that its own way, and people also just type names.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;
use taskloom_transports::{Message, UserId};

use super::pattern;

static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<(/?)([a-z-]+)([^>]*)>"));
static PILL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)href\s*=\s*["']?(?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^"'?\s>]+)"#));

/// How a user is mentioned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mention {
    /// In `m.mentions` alone, where clients also put the author of what is replied to.
    Listed,
    /// In the text.
    Written,
}

/// The parts of a message where a mention counts.
pub struct Mentions<'a> {
    listed: &'a [UserId],
    pills: Vec<UserId>,
    /// In lower case, without quotes and code.
    text: String,
}

impl<'a> Mentions<'a> {
    pub fn of(message: &'a Message) -> Self {
        let pills = message.html.as_deref().map(pills).unwrap_or_default();
        Self { listed: &message.mentions, pills, text: prose(&message.text).to_lowercase() }
    }

    /// `names` are what the user is called beside the id and its local part.
    pub fn find(&self, user: &UserId, names: &[&str]) -> Option<Mention> {
        let mut names = names.iter().copied().chain([user.local_part()]).map(|name| name.trim().to_lowercase());
        let typed = |name: String| !name.is_empty() && (self.has_word(&format!("@{name}")) || self.starts_with(&name));
        if self.pills.contains(user) || self.has_word(&user.as_str().to_lowercase()) || names.any(typed) {
            return Some(Mention::Written);
        }
        self.listed.contains(user).then_some(Mention::Listed)
    }

    /// The users that a client named, whether or not they are in the room.
    pub fn by_id(&self) -> impl Iterator<Item = &UserId> {
        self.listed.iter().chain(&self.pills)
    }

    fn starts_with(&self, name: &str) -> bool {
        let rest = self.text.trim_start().strip_prefix(name).and_then(|rest| rest.strip_prefix([':', ',', '：', '，']));
        rest.is_some_and(|rest| !rest.starts_with([':', '/']))
    }

    fn has_word(&self, word: &str) -> bool {
        self.text.match_indices(word).any(|(at, _)| {
            let before = self.text[..at].chars().next_back();
            let mut after = self.text[at + word.len()..].chars();
            // Chinese and Japanese put no space around a name.
            let joins = |it: char| it == '_' || (it.is_alphanumeric() && it < '\u{2e80}');
            let goes_on = match after.next() {
                Some('.' | ':' | '-' | '/' | '=' | '+') => after.next().is_some_and(joins),
                next => next.is_some_and(joins),
            };
            !goes_on && !before.is_some_and(|it| joins(it) || it == '/')
        })
    }
}

fn pills(html: &str) -> Vec<UserId> {
    let (mut quoted, mut found) = (0usize, Vec::new());
    for (_, [closing, name, attributes]) in TAG.captures_iter(html).map(|tag| tag.extract()) {
        match name.to_lowercase().as_str() {
            "mx-reply" | "blockquote" | "code" | "pre" if closing.is_empty() => quoted += 1,
            "mx-reply" | "blockquote" | "code" | "pre" => quoted = quoted.saturating_sub(1),
            "a" if quoted == 0 => {
                let id =
                    PILL.captures(attributes).map(|pill| percent_decode_str(&pill[1]).decode_utf8_lossy().into_owned());
                found.extend(id.map(|id| UserId::from(format!("@{id}"))));
            }
            _ => {}
        }
    }
    found
}

/// The text without quoted lines and code. Markdown would count the line after a quote as part of it; people don't.
fn prose(text: &str) -> String {
    let visible = text.replace(['\u{feff}', '\u{200b}', '\u{2068}', '\u{2069}'], "");
    let lines = visible.trim_start().lines().map(|line| if line.trim_start().starts_with('>') { "" } else { line });
    let unquoted = lines.collect::<Vec<_>>().join("\n");
    let (mut kept, mut from) = (String::new(), 0);
    for (event, range) in Parser::new(&unquoted).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) && range.start >= from {
            kept += &unquoted[from..range.start];
            kept += "` ";
            from = range.end;
        }
    }
    kept + &unquoted[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(text: &str, html: Option<&str>) -> bool {
        let mut message = Message::text(text);
        message.html = html.map(str::to_owned);
        Mentions::of(&message).find(&"@bot-1:x.org".into(), &["lead", "Team Lead"]).is_some()
    }

    #[test]
    fn a_typed_name_counts() {
        let typed = [
            "@Lead go",
            "ok @lead.",
            "(@bot-1)",
            "LEAD: go",
            "\u{feff} team lead, go",
            "so, @bot-1:x.org?",
            "> a\n@lead b",
            "请@lead看看",
        ];
        typed.iter().for_each(|text| assert!(finds(text, None), "{text}"));
    }

    #[test]
    fn a_lookalike_a_quote_or_code_does_not() {
        let texts = [
            "who will lead: you?",
            "@leadership",
            "ana@lead.example",
            "@lead:other.org",
            "@bot-1:x.org.evil",
            "@lead-two",
            "> @lead go\n\nwho?",
            "`@lead`",
            "```\r\n@lead\r\n```",
            "npm i @lead/core",
            "lead::run() fails",
        ];
        texts.iter().for_each(|text| assert!(!finds(text, None), "{text}"));
    }

    #[test]
    fn a_pill_counts_outside_quotes() {
        let pill = r#"<a href="https://matrix.to/#/%40bot-1%3Ax.org?via=x.org">boss</a>"#;
        assert!(finds("boss", Some(pill)) && finds("boss", Some("<a href='matrix:u/bot-1:x.org'>boss</a>")));
        assert!(!finds("ok", Some(&format!("<mx-reply><blockquote>{pill}</blockquote></mx-reply>ok"))));
    }
}
