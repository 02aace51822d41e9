//! Which permission requests need a person.

use sha2::{Digest, Sha256};

use crate::config::{Agent, Permissions, Preset};

const FILE_KINDS: [&str; 5] = ["read", "edit", "delete", "move", "search"];
const LOOKING_OPTIONS: [&str; 12] = [
    "--",
    "-p",
    "-s",
    "-n",
    "--stat",
    "--shortstat",
    "--name-only",
    "--name-status",
    "--oneline",
    "--short",
    "--cached",
    "--staged",
];

/// What an agent asks to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// An ACP tool kind.
    pub kind: String,
    pub title: String,
    pub command: Option<String>,
    /// Where the command would run, if its input does not say so.
    pub folder: Option<Folder>,
    pub paths: Vec<String>,
    pub diff: Option<String>,
    /// The tool's arguments, beside the command.
    pub input: Option<String>,
    /// Whether the agent's program vouches that it is a call of a context tool.
    pub is_context_tool: bool,
    /// Whether every path is among the actor's own files.
    pub paths_are_own: bool,
    /// Whether all it does is read files that its thread was sent.
    pub reads_attachments: bool,
}

/// Where a command would run.
#[derive(Clone, Debug, PartialEq)]
pub enum Folder {
    /// In the agent's own, which is this.
    Own(String),
    /// In one that the model chose, as the agent words it.
    Chosen(String),
}

/// What happens to a permission request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ruling {
    /// It is allowed, once.
    Allow,
    /// It is rejected.
    Reject,
    /// An approver decides.
    Ask,
}

impl Request {
    /// Whether its kind says what it does to the files that it names.
    pub fn is_about_files(&self) -> bool {
        FILE_KINDS.contains(&self.kind.as_str()) && !self.paths.is_empty()
    }

    /// What `always` remembers: the same command, the same kind of change to the same files, or
    /// else the same call.
    pub fn action(&self, agent: &str) -> String {
        let what = match (&self.command, &self.folder) {
            (Some(command), Some(Folder::Chosen(folder))) => serde_json::json!([command, folder]),
            (Some(command), _) => serde_json::json!([command, self.paths, self.input]),
            (None, _) if self.is_about_files() => serde_json::json!(self.paths),
            (None, _) => serde_json::json!([self.title, self.input, self.diff]),
        };
        let action = serde_json::json!([agent, self.kind, what]);
        let digest = Sha256::digest(action.to_string());
        hex::encode(&digest[..16])
    }
}

pub fn rule(agent: &Agent, reads_only: bool, request: &Request) -> Ruling {
    if request.is_context_tool {
        return Ruling::Allow;
    }
    if reads_only {
        return Ruling::Reject;
    }
    if request.reads_attachments || only_looks(agent, request) {
        return Ruling::Allow;
    }
    if agent.allow.iter().any(|rule| covers(rule, request)) {
        return Ruling::Allow;
    }
    match agent.permissions {
        Permissions::Allow => Ruling::Allow,
        Permissions::Deny => Ruling::Reject,
        Permissions::Ask => Ruling::Ask,
    }
}

/// Claude and Gemini are made to ask about every command, since their own settings could allow any.
/// A reviewer must still be able to read its change, as it can with Codex.
fn only_looks(agent: &Agent, request: &Request) -> bool {
    let asks_about_all = matches!(agent.preset, Some(Preset::Claude | Preset::Gemini));
    let is_here = !matches!(request.folder, Some(Folder::Chosen(_))) && request.input.is_none();
    if !asks_about_all || !is_here || request.kind != "execute" {
        return false;
    }
    let words = request.command.as_deref().and_then(simple_words).unwrap_or_default();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let ["git", "status" | "diff" | "log" | "show", arguments @ ..] = &words[..] else {
        return false;
    };
    arguments.iter().all(|argument| is_harmless_to_git(argument))
}

/// Other options write files or run programs, and a path outside the repository has `git diff`
/// read any file.
fn is_harmless_to_git(argument: &str) -> bool {
    if let Some(option) = argument.strip_prefix('-') {
        let is_count = option.trim_start_matches(['U', 'n']).parse::<u32>().is_ok();
        return is_count || LOOKING_OPTIONS.contains(&argument);
    }
    let is_absolute = argument.starts_with(['/', '~']);
    let is_glob = argument.contains(['*', '?', '[']);
    let goes_up = argument.split('/').any(|part| part == "..");
    !is_absolute && !is_glob && !goes_up
}

fn covers(rule: &str, request: &Request) -> bool {
    if let Some(start) = rule.strip_prefix("execute:") {
        return request.kind == "execute" && command_starts_with(request, start);
    }
    if rule != request.kind {
        return false;
    }
    if !FILE_KINDS.contains(&rule) {
        return true;
    }
    let is_simple =
        request.command.as_deref().is_none_or(|command| simple_words(command).is_some());
    !request.paths.is_empty() && request.paths_are_own && is_simple
}

fn command_starts_with(request: &Request, start: &str) -> bool {
    let Some(words) = request.command.as_deref().and_then(simple_words) else { return false };
    let Some(start) = simple_words(start) else { return false };
    words.starts_with(&start)
}

/// The words of a command that has nothing in it that a shell would act on, even inside quotes.
fn simple_words(command: &str) -> Option<Vec<String>> {
    let special = |it: char| "|&;<>()$`\\{}!#".contains(it) || (it.is_control() && it != '\t');
    let command = command.trim();
    if command.contains(special) {
        return None;
    }
    shell_words::split(command).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, request: Request) -> bool {
        let agent = Agent { allow: vec![rule.into()], ..Agent::default() };
        super::rule(&agent, false, &request) == Ruling::Allow
    }

    #[test]
    fn a_command_rule_covers_simple_commands_alone() {
        let run = |command: &str| Request {
            kind: "execute".into(),
            command: Some(command.into()),
            ..Request::default()
        };
        assert!(allows("execute:cargo test", run("cargo  test -p 'my crate'\n")));
        for command in [
            "cargo testify",
            "cargo test; rm x",
            "cargo test\nrm x",
            "cargo test `id`",
            "X=1 cargo test",
            "cargo test >x",
        ] {
            assert!(!allows("execute:cargo test", run(command)), "{command}");
        }
    }

    #[test]
    fn a_preset_that_asks_about_every_command_may_still_look_at_its_change() {
        let ruling = |command: &str| {
            let request = Request {
                kind: "execute".into(),
                command: Some(command.into()),
                ..Request::default()
            };
            rule(&Agent::preset(Preset::Claude), false, &request)
        };
        for command in
            ["git status", "git diff 1a2b 3c4d -- src/lib.rs", "git log --oneline -5 main..HEAD"]
        {
            assert_eq!(ruling(command), Ruling::Allow, "{command}");
        }
        for command in [
            "git diff --output=x",
            "git diff ../a /etc/b",
            "git -c a=b diff",
            "git diff *",
            "git push",
        ] {
            assert_eq!(ruling(command), Ruling::Ask, "{command}");
        }
    }

    #[test]
    fn a_file_rule_needs_every_path_named_and_own() {
        let edit = |paths: &[&str], paths_are_own| Request {
            kind: "edit".into(),
            paths: paths.iter().map(|it| it.to_string()).collect(),
            paths_are_own,
            ..Request::default()
        };
        assert!(allows("edit", edit(&["a.rs"], true)));
        assert!(!allows("edit", edit(&[], true)) && !allows("edit", edit(&["/etc/x"], false)));
        assert!(!allows("read", edit(&["a.rs"], true)));
    }
}
