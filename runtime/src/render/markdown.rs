//! Markdown to the HTML that Matrix clients show, and other people's text into Markdown as text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html::push_html};

const SCHEMES: [&str; 4] = ["https://", "http://", "mailto:", "matrix:"];

/// Raw HTML stays text, a line break stays one, and an image becomes a link, so that nothing is
/// fetched unasked.
pub fn html(markdown: &str) -> String {
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let mut open_links = Vec::new();
    let safe = events.flat_map(|event| safe_events(event, &mut open_links));
    let mut html = String::new();
    push_html(&mut html, safe);
    without_lone_paragraph(html.trim_end()).to_owned()
}

/// What stands in place of `event`. `open_links` says for each open link whether it was kept.
fn safe_events<'a>(event: Event<'a>, open_links: &mut Vec<bool>) -> Vec<Event<'a>> {
    match event {
        Event::InlineHtml(text) => vec![Event::Text(text)],
        Event::Html(line) => vec![Event::Text(line.trim_end().to_owned().into()), Event::HardBreak],
        Event::Start(Tag::HtmlBlock) => vec![Event::Start(Tag::Paragraph)],
        Event::End(TagEnd::HtmlBlock) => vec![Event::End(TagEnd::Paragraph)],
        Event::SoftBreak => vec![Event::HardBreak],
        Event::Start(
            Tag::Link { link_type, dest_url, title, id }
            | Tag::Image { link_type, dest_url, title, id },
        ) => {
            let is_kept = SCHEMES.iter().any(|scheme| dest_url.starts_with(scheme));
            open_links.push(is_kept);
            if !is_kept {
                return Vec::new();
            }
            vec![Event::Start(Tag::Link { link_type, dest_url, title, id })]
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            let was_kept = open_links.pop().unwrap_or(false);
            if was_kept { vec![Event::End(TagEnd::Link)] } else { Vec::new() }
        }
        event => vec![event],
    }
}

/// A single paragraph needs no tags around it.
fn without_lone_paragraph(html: &str) -> &str {
    let inner = html.strip_prefix("<p>").and_then(|rest| rest.strip_suffix("</p>"));
    match inner {
        Some(inner) if !inner.contains("<p>") => inner,
        _ => html,
    }
}

/// A run of backticks that is longer than any in `text`.
fn fence_for(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}

/// Spells out the characters that could hide or reorder what stands around them.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.replace("\r\n", "\n").chars() {
        if can_hide(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn can_hide(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{61c}'
            | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}'
            | '\u{feff}'
            | '\u{e0000}'..='\u{e007f}'
    );
    is_invisible || (character.is_control() && character != '\n' && character != '\t')
}

/// One line as code.
pub fn code(text: &str) -> String {
    let text = visible(text).replace('\n', " ");
    let fence = fence_for(&text, 1);
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A code block that `text` can't close.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = fence_for(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A line in which nothing is markup.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\`*[]~".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// A link, or its label alone where the transport has none.
pub fn link(label: &str, url: Option<&str>) -> String {
    match url {
        Some(url) => format!("[{label}]({url})"),
        None => label.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_and_odd_links_stay_text() {
        assert_eq!(html("**a** Vec<T>\nb"), "<strong>a</strong> Vec&lt;T&gt;<br />\nb");
        assert_eq!(
            html("[a](javascript:x) ![b](https://x.org/b)"),
            "a <a href=\"https://x.org/b\">b</a>"
        );
        assert!(!html("<script>\nalert(1)\n</script>").contains("<script"));
    }

    #[test]
    fn text_cannot_leave_its_fence() {
        assert_eq!(html(&fenced("", "a\n```\n**b**")), "<pre><code>a\n```\n**b**\n</code></pre>");
        assert_eq!(html(&code("`a` **b**\u{202e}")), "<code>`a` **b**\\u{202e}</code>");
    }
}
