//! The commands that people type in chat.

use super::mention::{is_space, without_leading};
use crate::config::Preset;

/// Each command, with its arguments and what it does. `!help` shows this.
pub const COMMANDS: [(&str, &str, &str); 17] = [
    ("stop", "", "cancel this thread's work and all its tasks (or react with 🛑)"),
    ("approve", " [always]", "allow what a card shows (or react with ✅)"),
    ("deny", " [WORDS]", "reject it, and tell the agent why (or react with ❌)"),
    ("status", "", "show what is running and waiting"),
    ("retry", "", "run a failed or blocked turn again"),
    ("diff", "", "post what this thread's worktree has changed"),
    ("land", " [TITLE]", "have that reviewed, checked and added to the room's branch"),
    ("new", "", "start a fresh session in this thread"),
    ("model", " [NAME]", "list or set the agent's model"),
    ("mode", " [NAME]", "list or set the agent's mode (approvers)"),
    ("set", " [NAME VALUE]", "list or set the agent's session options"),
    ("usage", "", "show what this request, or all of yours, have cost"),
    ("log", "", "post what the agents were told and ran in this thread"),
    ("catchup", " [SINCE]", "get a private summary of this room, as in `!catchup 2d`"),
    ("brief", " HH:MM|off", "get that summary every day"),
    ("me", " LANGUAGE TIME_ZONE", "set your language and zone, as in `!me fr-CA America/Toronto`"),
    ("help", "", "show this list"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Stop,
    Approve {
        always: bool,
    },
    /// With the words for the agent, if there are any.
    Deny(String),
    Status,
    Retry,
    Diff,
    /// With its title, and perhaps a body in further lines.
    Land(String),
    New,
    Model(String),
    Mode(String),
    Set(String),
    Usage,
    Log,
    Catchup(String),
    Brief(String),
    Me(String),
    Help,
    /// One of the agent's own, with its slash.
    Slash(String),
    /// What was typed, and the command that is nearest.
    Mistyped(String, &'static str),
}

/// Whether one of an agent's own commands changes its login or its permissions, for every thread
/// and with no approval.
pub fn is_barred(known: Option<Preset>, name: &str) -> bool {
    let of_agent = match known {
        Some(Preset::Claude) => {
            "auto-mode-setup config fewer-permission-prompts remote-control update-config"
        }
        Some(Preset::Gemini) => "extensions",
        _ => "",
    };
    is_among(name, "login logout") || is_among(name, of_agent)
}

/// Whether `!help` leaves one out: it is barred, is the agent's plumbing, or means nothing in a
/// chat.
pub fn is_internal(known: Option<Preset>, name: &str) -> bool {
    let of_agent = match known {
        Some(Preset::Claude) => {
            "agents autocompact batch color debug deep-research doctor fast focus goal heapdump \
             insights list-agents loop mcp model output-style plugin-authoring reload-plugins \
             reload-skills rename run-skill-generator team-onboarding workflow-authoring \
             workflow-launch-exec"
        }
        Some(Preset::Codex) => "goal mcp plan rename skills status",
        Some(Preset::Gemini) => "about init memory restore",
        Some(Preset::Opencode) => "customize-opencode",
        None => "",
    };
    name.starts_with(['_', '$']) || is_among(name, of_agent) || is_barred(known, name)
}

/// A command's name can go on with a subcommand.
fn is_among(name: &str, names: &str) -> bool {
    let first = name.split_whitespace().next().unwrap_or_default();
    names.split_whitespace().any(|it| it.eq_ignore_ascii_case(first))
}

/// The command in a message, which may start with mentions of any of `names`.
pub fn parse(text: &str, names: &[String]) -> Option<Command> {
    // A Markdown editor may escape the mark, and a phone puts a space after it.
    let unescaped = without_leading(text, names).trim_start_matches('\\');
    let after_mark = unescaped.strip_prefix(['!', '！'])?;
    let typed = after_mark.trim_start_matches(is_space);
    if is_slash(typed) {
        return Some(Command::Slash(typed.trim_end().to_owned()));
    }
    let (word, argument) = typed.split_once(is_space).unwrap_or((typed, ""));
    let word = word.trim_end_matches(['.', '!', ',', ':']).to_lowercase();
    let argument = argument.trim();
    if let Some(command) = named(&word, argument) {
        return Some(command);
    }
    // "! wow" is a message.
    if after_mark.starts_with(is_space) {
        return None;
    }
    mistyped(word, argument)
}

fn is_slash(typed: &str) -> bool {
    typed.strip_prefix('/').is_some_and(|name| name.starts_with(char::is_alphanumeric))
}

fn named(word: &str, argument: &str) -> Option<Command> {
    let command = match word {
        "stop" => Command::Stop,
        "approve" => {
            let always = argument.trim_end_matches('.').eq_ignore_ascii_case("always");
            Command::Approve { always }
        }
        "deny" => Command::Deny(argument.to_owned()),
        "status" => Command::Status,
        "retry" => Command::Retry,
        "diff" => Command::Diff,
        "land" => Command::Land(argument.to_owned()),
        "new" => Command::New,
        "model" => Command::Model(argument.to_owned()),
        "mode" => Command::Mode(argument.to_owned()),
        "set" => Command::Set(argument.to_owned()),
        "usage" => Command::Usage,
        "log" => Command::Log,
        "catchup" => Command::Catchup(argument.to_owned()),
        "brief" => Command::Brief(argument.to_owned()),
        "me" => Command::Me(argument.to_owned()),
        "help" => Command::Help,
        _ => return None,
    };
    Some(command)
}

/// A word that names no command, if it was likely meant as one.
fn mistyped(word: String, argument: &str) -> Option<Command> {
    let is_alphabetic = word.chars().all(|it| it.is_ascii_alphabetic());
    if word.is_empty() || word.len() > 20 || !is_alphabetic {
        return None;
    }
    let distances =
        COMMANDS.iter().map(|(name, ..)| (strsim::damerau_levenshtein(&word, name), *name));
    let (distance, nearest) = distances.min()?;
    // "!important: the build is red" is a message.
    if distance > 1 && !argument.is_empty() {
        return None;
    }
    Some(Command::Mistyped(word, nearest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Option<Command> {
        parse(text, &["lead".into(), "@lead:x.org".into(), "Team Lead".into()])
    }

    #[test]
    fn a_command_may_follow_a_mention_and_be_typed_on_a_phone() {
        for text in [
            "!stop",
            " !Stop. ",
            "lead: !stop",
            "@lead:x.org !STOP\r\n",
            "Team Lead,\u{a0}!stop now",
        ] {
            assert_eq!(parsed(text), Some(Command::Stop), "{text}");
        }
        assert_eq!(parsed("! Deny: too slow"), Some(Command::Deny("too slow".into())));
        assert_eq!(parsed("!approve Always"), Some(Command::Approve { always: true }));
        assert_eq!(parsed("!/compact now"), Some(Command::Slash("/compact now".into())));
        assert_eq!(parsed("!stpo"), Some(Command::Mistyped("stpo".into(), "stop")));
    }

    #[test]
    fn other_exclamation_marks_are_text() {
        for text in [
            "don't type !stop",
            "lead!stop",
            "!important the build is red",
            "!!!",
            "![shot](a.png)",
            "`!stop`",
            "! wow",
            "@[Bob] !stop",
            "[Bob](https://matrix.to/#/@bob:x.org) !stop",
        ] {
            assert_eq!(parsed(text), None, "{text}");
        }
    }
}
