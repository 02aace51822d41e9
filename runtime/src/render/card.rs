//! Approvals and questions. What an agent supplies stands in code, where it can't pass for the
//! card's own words.

use taskloom_transports::UserId;

use super::{
    clip, counted,
    markdown::{code, fenced, plain, visible},
    one_line, quotable,
};
use crate::{
    decide::permission::{Folder, Request},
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
    let mut text = headline(agent, request);
    if let Some(Folder::Own(folder) | Folder::Chosen(folder)) = &request.folder {
        text.push_str(&format!("\n\nFolder: {}", code(&clip(folder, SHOWN_FOLDER_BYTES))));
    }
    if !request.paths.is_empty() {
        text.push_str(&format!("\n\nIn {}", path_list(&request.paths)));
    }
    let Some(detail) = detail(request) else { return (text, None) };
    let whole = visible(detail.text.trim_end());
    let shown = start_of(&whole);
    text.push_str(&format!("\n\n{}", fenced(detail.language, &shown)));
    if shown == whole {
        return (text, None);
    }
    text.push_str(&format!("\n\n{}", only_the_start(&whole)));
    (text, Some(whole))
}

fn headline(agent: &str, request: &Request) -> String {
    let verb = match (&request.command, &request.diff) {
        (Some(_), _) => "run a command",
        (None, Some(_)) => "change files",
        (None, None) => "use a tool",
    };
    let mut text = format!("🔐 **{agent} asks to {verb}**");
    let repeats_command = request.command.as_ref() == Some(&request.title);
    if !request.title.is_empty() && !repeats_command {
        text.push_str(&format!(": {}", code(&one_line(&request.title, 200))));
    }
    text
}

fn path_list(paths: &[String]) -> String {
    let shown: Vec<_> = paths.iter().take(5).map(|path| code(&clip(path, 150))).collect();
    let mut text = shown.join(", ");
    let more = paths.len() - shown.len();
    if more > 0 {
        text.push_str(&format!(" and {more} more"));
    }
    text
}

/// What stands in a card's code block.
struct Detail {
    language: &'static str,
    text: String,
}

fn detail(request: &Request) -> Option<Detail> {
    if let Some(command) = &request.command {
        let text = match &request.input {
            Some(input) => format!("{command}\n\nwith {input}"),
            None => command.clone(),
        };
        return Some(Detail { language: "", text });
    }
    if let Some(diff) = &request.diff {
        return Some(Detail { language: "diff", text: diff.clone() });
    }
    let input = request.input.clone()?;
    Some(Detail { language: "", text: input })
}

/// As much of `whole` as a card shows.
fn start_of(whole: &str) -> String {
    let lines: Vec<_> = whole.lines().take(SHOWN_LINES).collect();
    clip(&lines.join("\n"), SHOWN_BYTES)
}

fn only_the_start(whole: &str) -> String {
    let lines = counted(whole.lines().count(), "line");
    let bytes = counted(whole.len(), "byte");
    format!("⚠️ **This is only the start** ({lines}, {bytes}). The file below has all of it.")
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
    match gist {
        Some(gist) => format!("who denied your request to {gist}"),
        None => "who denied your request".to_owned(),
    }
}

pub fn handoff(agent: &str, to: &str, prompt: &str) -> String {
    let shown = fenced("", &clip(&visible(prompt), SHOWN_BYTES));
    format!("🔐 **{agent} asks to hand this thread to {to}**\n\n{shown}")
}

pub fn handoff_gist(to: &str) -> String {
    format!("hand the thread to {to}")
}

pub fn question(agent: &str, question: &str, options: &[String]) -> String {
    let mut text = format!("❓ **{agent} asks**\n\n{}\n", clip(question, 8 << 10));
    for (option, number) in options.iter().zip(1..) {
        text.push_str(&format!("\n{number}. {}", plain(&one_line(option, 200))));
    }
    text.trim_end().to_owned()
}

/// An open card: its text, and how to answer. `reactions` is false where only signed messages
/// count.
pub fn open(text: &str, subject: &Subject, reactions: bool) -> String {
    let how = match subject.options() {
        Some([]) => "Reply in this thread.",
        Some(_) => "Reply with a number or in your own words.",
        None if !subject.has_always() && reactions => {
            "React with ✅ or ❌, or reply `!approve` or `!deny` with your reason."
        }
        None if !subject.has_always() => "Reply `!approve` or `!deny` with your reason.",
        None if reactions => {
            "React with ✅ or ❌, or reply `!approve`, `!approve always` or `!deny` with your \
             reason."
        }
        None => "Reply `!approve`, `!approve always` or `!deny` with your reason.",
    };
    format!("{text}\n\n{how}")
}

pub fn closed(text: &str, subject: &Subject, decision: &Decision, by: Option<&UserId>) -> String {
    let by = by.map(|user| format!(" by {}", plain(user.as_str()))).unwrap_or_default();
    let outcome = match decision {
        Decision::Approved => format!("✅ **Approved**{by}"),
        Decision::ApprovedAlways => format!("✅ **Approved for this whole request**{by}"),
        Decision::Denied(_) => format!("❌ **Denied**{by}"),
        Decision::Answered(answer) => {
            format!("✅ **Answered**{by}: {}", plain(&one_line(answer, 200)))
        }
        Decision::TimedOut => "⌛ **Nobody answered in time**".into(),
        Decision::Withdrawn if *subject == Subject::Budget => {
            "**Closed**: the limit has been raised, or the work has ended".into()
        }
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
