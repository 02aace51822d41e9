//! Cuts text that is too long for one event.

use super::markdown;

/// An event may have 65,536 bytes. Encryption takes a third more than its content, and ids and
/// signatures some more.
pub const EVENT_BUDGET: usize = 44_000;
pub const MAX_PARTS: usize = 5;

fn json_size(text: &str) -> usize {
    serde_json::json!(text).to_string().len()
}

fn event_size(text: &str) -> usize {
    json_size(text) + json_size(&markdown::html(text))
}

/// The opening line of the code block that is open at the end of `text`, and the line that closes
/// it.
fn open_fence(text: &str) -> Option<(&str, String)> {
    let mut open: Option<(&str, &str)> = None;
    for line in text.lines() {
        let content = line.trim();
        let Some(mark) = content.chars().next().filter(|it| matches!(it, '`' | '~')) else {
            continue;
        };
        let (fence, info) =
            content.split_at(content.len() - content.trim_start_matches(mark).len());
        match open {
            None if fence.len() >= 3 && !info.contains('`') && line.len() < 200 => {
                open = Some((line, fence))
            }
            Some((_, opening)) if info.is_empty() && fence.starts_with(opening) => open = None,
            _ => {}
        }
    }
    open.map(|(line, fence)| {
        (line, format!("{}{fence}", &line[..line.len() - line.trim_start().len()]))
    })
}

/// Parts that each fit `budget` as text and HTML together. They end at line ends where there are
/// any, and a code block that is cut is closed and opened again. It gives up after one part more
/// than [`MAX_PARTS`].
pub fn split(text: &str, budget: usize) -> Vec<String> {
    // No character grows to more than this, in both forms together.
    if text.len() * 40 < budget {
        return vec![text.to_owned()];
    }
    let (mut parts, mut rest, mut reopening) = (Vec::new(), text, String::new());
    while !rest.is_empty() && parts.len() <= MAX_PARTS {
        let mut length = rest.len().min(budget / 2);
        loop {
            let mut end = rest.floor_char_boundary(length).max(rest.ceil_char_boundary(1));
            if end < rest.len() {
                end = rest[..end].rfind('\n').filter(|at| *at > 0).map_or(end, |at| at + 1);
            }
            let body = format!("{reopening}{}", &rest[..end]);
            let open = open_fence(&body).filter(|_| end < rest.len());
            let lines = body.strip_suffix('\n').unwrap_or(&body);
            let part = open
                .as_ref()
                .map_or_else(|| lines.to_owned(), |(_, closing)| format!("{lines}\n{closing}"));
            let size = event_size(&part);
            if size <= budget || length <= 4 {
                reopening = open.map(|(opening, _)| format!("{opening}\n")).unwrap_or_default();
                parts.push(part);
                rest = &rest[end..];
                break;
            }
            length = end * budget / size * 19 / 20;
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn parts_fit_keep_their_fences_and_lose_no_line(lines in prop::collection::vec("[a<&\"é🦀 ]{0,30}x", 1..60)) {
            let parts = split(&format!("```rust\n{}\n```\nThe end.", lines.join("\n")), 2000);
            prop_assume!(parts.len() <= MAX_PARTS);
            prop_assert!(parts.iter().all(|part| event_size(part) <= 2000 && open_fence(part).is_none()));
            let kept: Vec<_> = parts.iter().flat_map(|part| part.lines()).filter(|line| line.ends_with('x')).collect();
            prop_assert_eq!(kept, lines);
        }
    }

    #[test]
    fn one_endless_line_is_cut_between_characters() {
        let text = "🦀".repeat(600);
        assert_eq!(split(&text, 2000).concat(), text);
    }
}
