//! The commands that people type in chat.

/// Each command, with its arguments and what it does. `!help` shows this.
pub const COMMANDS: [(&str, &str, &str); 13] = [
    ("stop", "", "cancel this thread's work and all its tasks (or react with 🛑)"),
    ("approve", " [always]", "allow what a card shows (or react with ✅)"),
    ("deny", "", "reject it (or react with ❌)"),
    ("status", "", "show what is running and waiting"),
    ("retry", "", "run a failed or blocked turn again"),
    ("diff", "", "post what this thread's worktree has changed"),
    ("new", "", "start a fresh session in this thread"),
    ("model", " [NAME]", "list or set the agent's model"),
    ("mode", " [NAME]", "list or set the agent's mode (approvers)"),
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
    Deny,
    Status,
    Retry,
    Diff,
    New,
    Model(String),
    Mode(String),
    Catchup(String),
    Brief(String),
    Me(String),
    Help,
    /// One of the agent's own, with its slash.
    Slash(String),
    /// What was typed, and the command that is nearest.
    Mistyped(String, &'static str),
}

fn is_filler(character: char) -> bool {
    character.is_whitespace() || ":,\u{feff}\u{200b}\u{2068}\u{2069}".contains(character)
}

/// The command in a message, which may start with any of `names`.
pub fn parse(text: &str, names: &[String]) -> Option<Command> {
    let (lead_in, rest) = text.split_once(['!', '！'])?;
    let mut names: Vec<String> = names.iter().map(|name| name.to_lowercase()).filter(|it| !it.is_empty()).collect();
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let unexplained = names.iter().fold(lead_in.to_lowercase(), |left, name| left.replace(name, " "));
    let follows_a_space = lead_in.chars().next_back().is_none_or(is_filler);
    if !follows_a_space || !unexplained.chars().all(|it| is_filler(it) || it == '@') {
        return None;
    }
    if rest.strip_prefix('/').is_some_and(|name| name.starts_with(char::is_alphanumeric)) {
        return Some(Command::Slash(rest.trim_end().to_owned()));
    }
    let (word, argument) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let (word, argument) = (word.trim_end_matches(['.', '!', ',']).to_lowercase(), argument.trim().to_owned());
    Some(match word.as_str() {
        "stop" => Command::Stop,
        "approve" => Command::Approve { always: argument.trim_end_matches('.').eq_ignore_ascii_case("always") },
        "deny" => Command::Deny,
        "status" => Command::Status,
        "retry" => Command::Retry,
        "diff" => Command::Diff,
        "new" => Command::New,
        "model" => Command::Model(argument),
        "mode" => Command::Mode(argument),
        "catchup" => Command::Catchup(argument),
        "brief" => Command::Brief(argument),
        "me" => Command::Me(argument),
        "help" => Command::Help,
        _ if word.is_empty() || word.len() > 20 || !word.chars().all(|it| it.is_ascii_alphabetic()) => return None,
        _ => {
            let distances = COMMANDS.iter().map(|(name, ..)| (strsim::damerau_levenshtein(&word, name), *name));
            let (distance, nearest) = distances.min()?;
            // "!important: the build is red" is a message.
            return (distance <= 1 || argument.is_empty()).then_some(Command::Mistyped(word, nearest));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Option<Command> {
        parse(text, &["lead".into(), "@lead:x.org".into(), "Team Lead".into()])
    }

    #[test]
    fn a_command_may_follow_a_mention_and_be_typed_on_a_phone() {
        for text in ["!stop", " !Stop. ", "lead: !stop", "@lead:x.org !STOP\r\n", "Team Lead,\u{a0}!stop now"] {
            assert_eq!(parsed(text), Some(Command::Stop), "{text}");
        }
        assert_eq!(parsed("!approve Always"), Some(Command::Approve { always: true }));
        assert_eq!(parsed("!/compact now"), Some(Command::Slash("/compact now".into())));
        assert_eq!(parsed("!stpo"), Some(Command::Mistyped("stpo".into(), "stop")));
    }

    #[test]
    fn other_exclamation_marks_are_text() {
        for text in ["don't type !stop", "lead!stop", "!important the build is red", "!!!", "![shot](a.png)", "`!stop`"]
        {
            assert_eq!(parsed(text), None, "{text}");
        }
    }
}
