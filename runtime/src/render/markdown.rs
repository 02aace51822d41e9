//! Markdown to the HTML that Matrix clients show, and other people's text into Markdown as text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html::push_html};

const SCHEMES: [&str; 4] = ["https://", "http://", "mailto:", "matrix:"];

/// Raw HTML stays text, a line break stays one, and an image becomes a link, so that nothing is
/// fetched unasked.
pub fn html(markdown: &str) -> String {
    let mut links = Vec::new();
    let mut html = String::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let safe = events.flat_map(|event| match event {
        Event::InlineHtml(text) => vec![Event::Text(text)],
        Event::Html(line) => vec![Event::Text(line.trim_end().to_owned().into()), Event::HardBreak],
        Event::Start(Tag::HtmlBlock) => vec![Event::Start(Tag::Paragraph)],
        Event::End(TagEnd::HtmlBlock) => vec![Event::End(TagEnd::Paragraph)],
        Event::SoftBreak => vec![Event::HardBreak],
        Event::Start(
            Tag::Link { link_type, dest_url, title, id }
            | Tag::Image { link_type, dest_url, title, id },
        ) => {
            let opens = SCHEMES.iter().any(|scheme| dest_url.starts_with(scheme));
            links.push(opens);
            Vec::from_iter(opens.then_some(Event::Start(Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            })))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Vec::from_iter((links.pop() == Some(true)).then_some(Event::End(TagEnd::Link)))
        }
        event => vec![event],
    });
    push_html(&mut html, safe);
    let html = html.trim_end();
    let one_paragraph = html
        .strip_prefix("<p>")
        .and_then(|it| it.strip_suffix("</p>"))
        .filter(|it| !it.contains("<p>"));
    one_paragraph.unwrap_or(html).to_owned()
}

/// A run of backticks that is longer than any in `text`.
fn fence_for(text: &str, shortest: usize) -> String {
    "`".repeat(text.split(|it| it != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(shortest))
}

/// Spells out the characters that could hide or reorder what stands around them.
pub fn visible(text: &str) -> String {
    let hides = |it: char| {
        let invisible = matches!(it, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
        invisible || (it.is_control() && it != '\n' && it != '\t')
    };
    text.replace("\r\n", "\n")
        .chars()
        .map(|it| if hides(it) { it.escape_unicode().to_string() } else { it.into() })
        .collect()
}

/// One line as code.
pub fn code(text: &str) -> String {
    let text = visible(text).replace('\n', " ");
    let (fence, pad) =
        (fence_for(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A code block that `text` can't close.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = fence_for(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A line in which nothing is markup.
pub fn plain(text: &str) -> String {
    let escape = |it: char| ["\\`*[]~".contains(it).then_some('\\'), Some(it)];
    text.chars().flat_map(escape).flatten().collect()
}

/// A link, or its label alone where the transport has none.
pub fn link(label: &str, url: Option<&str>) -> String {
    url.map_or_else(|| label.to_owned(), |url| format!("[{label}]({url})"))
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
