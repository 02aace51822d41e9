//! Whom a message mentions. Every client writes that its own way, and people also just type names.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;
use taskloom_transports::{Message, UserId};

use super::pattern;

static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<(/?)([a-z-]+)([^>]*)>"));
static PILL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)href\s*=\s*["']?(?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^"'?\s>]+)"#)
});

/// A pill as clients write it into a plain body: as a Markdown link (Element X), or as HTML
/// (Element Web's rich editor).
static PILL_IN_BODY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(?:\[.{0,300}?\]\(<?(?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^?>)\s]+)[^)]*\)",
        r#"|<a\s[^>]*href="(?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^"?]+)[^>]*>[^<]*</a>)"#
    ))
});
/// What FluffyChat adds to a name that two people have.
static NAMESAKE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^#[0-9]{1,4}"));

/// How a user is mentioned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    /// Whether a pill would be no more than a name, as with Markdown turned off, and no reply
    /// explains `listed`.
    has_bare_pills: bool,
    /// In lower case, without quotes and code.
    text: String,
}

impl<'a> Mentions<'a> {
    pub fn of(message: &'a Message) -> Self {
        let pills = message.html.as_deref().map(pills).unwrap_or_default();
        let has_bare_pills = message.html.is_none() && message.reply_to.is_none();
        Self {
            listed: &message.mentions,
            pills,
            has_bare_pills,
            text: prose(&message.text).to_lowercase(),
        }
    }

    /// `names` are what the user is called beside the id and its local part.
    pub fn find(&self, user: &UserId, names: &[&str]) -> Option<Mention> {
        let is_listed = self.listed.contains(user);
        let has_id = self.pills.contains(user) || self.has_word(&user.as_str().to_lowercase());
        let mut names = names.iter().copied().chain([user.local_part()]);
        if has_id || names.any(|name| self.has_name(name, is_listed)) {
            return Some(Mention::Written);
        }
        is_listed.then_some(Mention::Listed)
    }

    /// Whether it has `@room`, which calls the people there.
    pub fn calls_the_room(&self) -> bool {
        self.has_word("@room")
    }

    /// The text in which a name could be a mention, if there is any.
    pub fn text_with_names(&self) -> Option<&str> {
        let has_a_sign = self.text.contains(['@', ':', ',', '：', '，']) || !self.listed.is_empty();
        has_a_sign.then_some(&self.text)
    }

    /// The users that a client named, whether or not they are in the room.
    pub fn by_id(&self) -> impl Iterator<Item = &UserId> {
        self.listed.iter().chain(&self.pills)
    }

    fn has_name(&self, name: &str, is_listed: bool) -> bool {
        let name = name.trim().to_lowercase();
        if name.is_empty() {
            return false;
        }
        let may_be_bare_pill = is_listed && self.has_bare_pills;
        self.has_word(&format!("@{name}"))
            || self.text.contains(&format!("@[{name}]"))
            || self.starts_with(&name)
            || (may_be_bare_pill && self.text.starts_with(&format!("{name} ")))
    }

    fn starts_with(&self, name: &str) -> bool {
        let Some(rest) = self.text.trim_start().strip_prefix(name) else { return false };
        let Some(rest) = rest.strip_prefix([':', ',', '：', '，']) else { return false };
        !rest.starts_with([':', '/'])
    }

    fn has_word(&self, word: &str) -> bool {
        self.text.match_indices(word).any(|(at, _)| {
            let before = &self.text[..at];
            let after = &self.text[at + word.len()..];
            !leads_into_word(before) && !continues_word(after)
        })
    }
}

fn leads_into_word(before: &str) -> bool {
    before.ends_with(is_in_word) || before.ends_with('/')
}

fn continues_word(after: &str) -> bool {
    let rest = after.strip_prefix(['.', ':', '-', '/', '=', '+']).unwrap_or(after);
    rest.starts_with(is_in_word)
}

/// Chinese and Japanese put no space around a name, so their characters don't count.
fn is_in_word(character: char) -> bool {
    character == '_' || (character.is_alphanumeric() && character < '\u{2e80}')
}

pub fn is_space(character: char) -> bool {
    character.is_whitespace() || "\u{feff}\u{200b}\u{2068}\u{2069}".contains(character)
}

/// What people and clients put after a mention.
fn is_filler(character: char) -> bool {
    is_space(character) || ":,：，".contains(character)
}

/// `text` after the mentions that it starts with, in any client's spelling. `names` are the ids and
/// names that count.
pub fn without_leading<'t>(text: &'t str, names: &[String]) -> &'t str {
    let mut rest = text.trim_start_matches(is_filler);
    while let Some(after) = after_pill(rest, names).or_else(|| after_name(rest, names)) {
        rest = after.trim_start_matches(is_filler);
    }
    rest
}

fn after_pill<'t>(text: &'t str, names: &[String]) -> Option<&'t str> {
    let (whole, [id]) = PILL_IN_BODY.captures(text)?.extract();
    if !names.contains(&user_in_link(id).to_string()) {
        return None;
    }
    Some(&text[whole.len()..])
}

/// The longest name wins, since one can start with another.
fn after_name<'t>(text: &'t str, names: &[String]) -> Option<&'t str> {
    let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
    let spellings =
        names.flat_map(|name| [name.to_owned(), format!("@{name}"), format!("@[{name}]")]);
    spellings.filter_map(|spelling| after_spelling(text, &spelling)).min_by_key(|rest| rest.len())
}

fn after_spelling<'t>(text: &'t str, spelling: &str) -> Option<&'t str> {
    let (start, mut rest) = text.split_at_checked(spelling.len())?;
    if start.to_lowercase() != spelling.to_lowercase() {
        return None;
    }
    if let Some(number) = NAMESAKE_NUMBER.find(rest) {
        rest = &rest[number.end()..];
    }
    let stands_apart = rest.starts_with(is_filler);
    let is_before_command = spelling.starts_with('@') && rest.starts_with('!');
    if stands_apart || is_before_command { Some(rest) } else { None }
}

fn user_in_link(encoded: &str) -> UserId {
    format!("@{}", percent_decode_str(encoded).decode_utf8_lossy()).into()
}

fn pills(html: &str) -> Vec<UserId> {
    let mut quoted = 0usize;
    let mut found = Vec::new();
    for tag in TAG.captures_iter(html) {
        let (_, [closing, name, attributes]) = tag.extract();
        match name.to_lowercase().as_str() {
            "mx-reply" | "blockquote" | "code" | "pre" if closing.is_empty() => quoted += 1,
            "mx-reply" | "blockquote" | "code" | "pre" => quoted = quoted.saturating_sub(1),
            "a" if quoted == 0 => {
                if let Some(pill) = PILL.captures(attributes) {
                    found.push(user_in_link(&pill[1]));
                }
            }
            _ => {}
        }
    }
    found
}

/// The text without quoted lines and code.
fn prose(text: &str) -> String {
    let visible = text.replace(['\u{feff}', '\u{200b}', '\u{2068}', '\u{2069}'], "");
    without_code(&without_quotes(visible.trim_start()))
}

/// Markdown would count the line after a quote as part of it; people don't.
fn without_quotes(text: &str) -> String {
    let lines = text.lines().map(|line| if line.trim_start().starts_with('>') { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}

fn without_code(text: &str) -> String {
    let mut kept = String::new();
    let mut from = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        let is_code = matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
        if is_code && range.start >= from {
            kept += &text[from..range.start];
            kept += "` ";
            from = range.end;
        }
    }
    kept + &text[from..]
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
        for text in typed {
            assert!(finds(text, None), "{text}");
        }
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
        for text in texts {
            assert!(!finds(text, None), "{text}");
        }
    }

    #[test]
    fn a_pill_counts_outside_quotes() {
        let pill = r#"<a href="https://matrix.to/#/%40bot-1%3Ax.org?via=x.org">boss</a>"#;
        assert!(finds("boss", Some(pill)));
        assert!(finds("boss", Some("<a href='matrix:u/bot-1:x.org'>boss</a>")));
        let quoted = format!("<mx-reply><blockquote>{pill}</blockquote></mx-reply>ok");
        assert!(!finds("ok", Some(&quoted)));
    }
}
