//! Approvals and questions. What an agent supplies stands in code, where it can't pass for the
//! card's own words.

use taskloom_transports::UserId;

use super::{
    clip, counted,
    markdown::{code, fenced, plain, visible},
    one_line, quotable,
};
use crate::{
    decide::approval::{Folder, Request},
    model::{Decision, Subject},
};

/// An edit carries a card three times over, and must still fit one event.
const SHOWN_BYTES: usize = 2_500;
const SHOWN_LINES: usize = 40;
const SHOWN_FOLDER_BYTES: usize = 600;
/// A row of the journal has 500 characters.
const GIST_BYTES: usize = 250;
pub const KEYCAPS: [&str; 10] = [
    "1\u{20e3}",
    "2\u{20e3}",
    "3\u{20e3}",
    "4\u{20e3}",
    "5\u{20e3}",
    "6\u{20e3}",
    "7\u{20e3}",
    "8\u{20e3}",
    "9\u{20e3}",
    "🔟",
];

/// The card's text and, where that can't show it all, the whole request for a file.
pub fn permission(agent: &str, request: &Request) -> (String, Option<String>) {
    let (verb, language, detail) = match (&request.command, &request.diff) {
        (Some(command), _) => (
            "run a command",
            "",
            Some(
                request
                    .input
                    .as_ref()
                    .map_or(command.clone(), |rest| format!("{command}\n\nwith {rest}")),
            ),
        ),
        (None, Some(diff)) => ("change files", "diff", Some(diff.clone())),
        (None, None) => ("use a tool", "", request.input.clone()),
    };
    let mut text = format!("🔐 **{agent} asks to {verb}**");
    if request.command.as_ref() != Some(&request.title) && !request.title.is_empty() {
        text.push_str(&format!(": {}", code(&one_line(&request.title, 200))));
    }
    if let Some(Folder::Own(folder) | Folder::Chosen(folder)) = &request.folder {
        text.push_str(&format!("\n\nFolder: {}", code(&clip(folder, SHOWN_FOLDER_BYTES))));
    }
    if !request.paths.is_empty() {
        let shown: Vec<_> =
            request.paths.iter().take(5).map(|path| code(&clip(path, 150))).collect();
        let more = request.paths.len() - shown.len();
        text.push_str(&format!(
            "\n\nIn {}{}",
            shown.join(", "),
            if more > 0 { format!(" and {more} more") } else { String::new() }
        ));
    }
    let Some(whole) = detail.map(|detail| visible(detail.trim_end())) else { return (text, None) };
    let shown = clip(&whole.lines().take(SHOWN_LINES).collect::<Vec<_>>().join("\n"), SHOWN_BYTES);
    text.push_str(&format!("\n\n{}", fenced(language, &shown)));
    if shown == whole {
        return (text, None);
    }
    let size =
        format!("{}, {}", counted(whole.lines().count(), "line"), counted(whole.len(), "byte"));
    (
        format!("{text}\n\n⚠️ **This is only the start** ({size}). The file below has all of it."),
        Some(whole),
    )
}

/// A request in one line, to follow "asks to". An agent's title for a command may be no more than
/// "Terminal".
pub fn gist(request: &Request) -> String {
    let paths = request.paths.join(" ");
    let (verb, object) = match &request.command {
        Some(command) => ("run", command),
        None if request.is_about_files() => (request.kind.as_str(), &paths),
        None if paths.is_empty() => ("use", &request.title),
        None => ("use a tool on", &paths),
    };
    format!("{verb} {}", code(&quotable(object, GIST_BYTES)))
}

/// Where the words of a `!deny` stand, for the agent.
pub fn denial_context(gist: Option<&str>) -> String {
    format!("who denied your request{}", gist.map(|gist| format!(" to {gist}")).unwrap_or_default())
}

pub fn handoff(agent: &str, to: &str, prompt: &str) -> String {
    format!(
        "🔐 **{agent} asks to hand this thread to {to}**\n\n{}",
        fenced("", &clip(&visible(prompt), SHOWN_BYTES))
    )
}

pub fn question(agent: &str, question: &str, options: &[String]) -> String {
    let options = options
        .iter()
        .zip(1..)
        .map(|(option, number)| format!("\n{number}. {}", plain(&one_line(option, 200))));
    format!("❓ **{agent} asks**\n\n{}\n{}", clip(question, 8 << 10), options.collect::<String>())
        .trim_end()
        .to_owned()
}

/// An open card: its text, and how to answer. `reactions` is false where only signed messages
/// count.
pub fn open(text: &str, subject: &Subject, reactions: bool) -> String {
    let how = match (subject.options(), reactions) {
        (Some([]), _) => "Reply in this thread.",
        (Some(_), _) => "Reply with a number or in your own words.",
        (None, true) => {
            "React with ✅ or ❌, or reply `!approve`, `!approve always` or `!deny` with your reason."
        }
        (None, false) => "Reply `!approve`, `!approve always` or `!deny` with your reason.",
    };
    format!("{text}\n\n{how}")
}

pub fn closed(text: &str, decision: &Decision, by: Option<&UserId>) -> String {
    let by = by.map(|user| format!(" by {}", plain(user.as_str()))).unwrap_or_default();
    let outcome = match decision {
        Decision::Approved => format!("✅ **Approved**{by}"),
        Decision::ApprovedAlways => format!("✅ **Approved for this whole request**{by}"),
        Decision::Denied(_) => format!("❌ **Denied**{by}"),
        Decision::Answered(answer) => {
            format!("✅ **Answered**{by}: {}", plain(&one_line(answer, 200)))
        }
        Decision::TimedOut => "⌛ **Nobody answered in time**".into(),
        Decision::Withdrawn => "**Closed**: the work that asked has ended".into(),
    };
    format!("{text}\n\n{outcome}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gist_reads_as_words_for_every_kind_of_request() {
        let of = |kind: &str, paths: &[&str]| {
            let paths = paths.iter().map(|path| path.to_string()).collect();
            gist(&Request {
                kind: kind.into(),
                title: "webfetch".into(),
                paths,
                ..Request::default()
            })
        };
        assert_eq!(of("edit", &["a.rs"]), "edit `a.rs`");
        assert_eq!(of("other", &["/srv"]), "use a tool on `/srv`");
        assert_eq!(of("fetch", &[]), "use `webfetch`");
    }
}
