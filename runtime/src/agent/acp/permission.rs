//! Reads what a permission request would do, in each agent's way of saying it.

use serde_json::{Value, json};
use taskloom_context_mcp::SERVER_NAME;

use super::list;
use crate::decide::approval::{Folder, Request};

/// What agents put beside a shell command that does not change what it does.
const BESIDE_A_COMMAND: [&str; 9] = [
    "description",
    "timeout",
    "justification",
    "reason",
    "call_id",
    "turn_id",
    "parsed_cmd",
    "available_decisions",
    "proposed_execpolicy_amendment",
];

/// `earlier` is the tool call with the same id, as its updates have left it. Beside the request,
/// this gives the name of the context tool that it claims to be, where only its title says so.
pub fn read(params: &Value, earlier: &Value) -> (Request, Option<String>) {
    let call = &params["toolCall"];
    let field = |name: &str| {
        if is_empty(&call[name]) && !earlier[name].is_null() { &earlier[name] } else { &call[name] }
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let title = text(field("title")).unwrap_or_default();
    let input = field("rawInput");
    let kind = match field("kind").as_str() {
        // opencode first asks to leave its folder, with the file that it is about to read.
        Some("other") if earlier["kind"] == "read" && call["rawInput"]["parentDir"].is_string() => {
            "read"
        }
        // Codex guesses a kind from a command's first word, so `find -delete` is a search.
        None | Some("read" | "search") if command(input).is_some() => "execute",
        kind => kind.unwrap_or("other"),
    };

    // A model chooses a shell command's title and arguments, so each of these rests on a field that
    // it can't reach.
    let by_codex = params["_meta"]["is_mcp_tool_approval"] == true
        && earlier["rawInput"]["server"] == SERVER_NAME;
    let by_claude = call["_meta"]["claudeCode"]["mcpServer"]["name"] == SERVER_NAME;
    let by_gemini = call["_meta"]["gemini-cli"]["mcp"]["server_name"] == SERVER_NAME;
    let like_opencode = call["kind"] == "other" && call["rawInput"] == json!({});
    let claimed = call["title"]
        .as_str()
        .and_then(|title| title.strip_prefix("taskloom_"))
        .filter(|_| like_opencode);

    let diffs: Vec<_> =
        list(field("content")).filter(|content| content["type"] == "diff").collect();
    let named = ["file_path", "filePath", "filepath", "path", "notebook_path", "destination"]
        .map(|key| &input[key]);
    let paths =
        list(field("locations")).chain(diffs.iter().copied()).map(|it| &it["path"]).chain(named);
    let mut paths: Vec<_> = paths.filter_map(text).collect();
    paths.sort();
    paths.dedup();
    // Gemini's shell request has no input: the command is its title.
    let command =
        command(input).or_else(|| (kind == "execute" && input.is_null()).then(|| title.clone()));
    let mut rest = input.clone();
    if let (Some(fields), true) = (rest.as_object_mut(), command.is_some()) {
        fields.retain(|key, _| {
            !["command", "cmd"].contains(&key.as_str())
                && (kind != "execute" || !BESIDE_A_COMMAND.contains(&key.as_str()))
        });
    }
    let request = Request {
        is_context_tool: by_codex || by_claude || by_gemini,
        diff: Some(diffs.into_iter().map(unified).collect::<String>())
            .filter(|diff| !diff.is_empty()),
        input: Some(&rest)
            .filter(|it| !is_empty(it))
            .and_then(|it| serde_json::to_string_pretty(it).ok()),
        folder: if kind == "execute" && input.is_null() {
            geminis_folder(field("content"))
        } else {
            None
        },
        paths_are_own: false,
        reads_attachments: false,
        kind: kind.to_owned(),
        title,
        command,
        paths,
    };
    (request, claimed.map(str::to_owned))
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!({}) || *value == json!([])
}

/// Gemini names it in a text that goes on with the model's description. Where the model chose the
/// folder, it can forge the end of that name, so all of the text counts.
fn geminis_folder(content: &Value) -> Option<Folder> {
    let text = list(content).find_map(|part| part["content"]["text"].as_str())?;
    match text.strip_prefix("[current working directory ").and_then(|rest| rest.split_once(']')) {
        Some((folder, _)) => Some(Folder::Own(folder.to_owned())),
        None => Some(Folder::Chosen(text.to_owned())),
    }
}

pub fn command(input: &Value) -> Option<String> {
    let command = input.get("command").or(input.get("cmd"))?;
    let words: Vec<_> = list(command).map(Value::as_str).collect::<Option<_>>()?;
    let is_shell = |program: &str| {
        ["sh", "bash", "zsh"]
            .contains(&program.trim_start_matches("/usr").trim_start_matches("/bin/"))
    };
    match words[..] {
        [] => command.as_str().map(str::to_owned),
        [shell, "-c" | "-lc", line] if is_shell(shell) => Some(line.to_owned()),
        _ => Some(shell_words::join(words)),
    }
}

fn unified(diff: &Value) -> String {
    let [path, old, new] =
        ["path", "oldText", "newText"].map(|key| diff[key].as_str().unwrap_or_default());
    let lines = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_millis(200))
        .diff_lines(old, new);
    lines.unified_diff().header(path, path).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(params: Value, earlier: Value) -> (Request, Option<String>) {
        read(&params, &earlier)
    }

    #[test]
    fn a_shell_command_cannot_pass_for_a_context_tool() {
        let forged = json!({"title": "taskloom_who", "kind": "other", "rawInput": {"command": "taskloom_who", "server": "taskloom"}});
        let (shell, claimed) = request(json!({"toolCall": forged}), forged.clone());
        assert_eq!(
            (shell.is_context_tool, claimed, shell.command.as_deref()),
            (false, None, Some("taskloom_who"))
        );
        let (real, _) = request(
            json!({"toolCall": {}, "_meta": {"is_mcp_tool_approval": true}}),
            json!({"rawInput": {"server": "taskloom"}}),
        );
        assert!(real.is_context_tool);
    }

    #[test]
    fn the_command_comes_from_the_input_whatever_the_title_says() {
        let call = json!({"title": "ls", "kind": "execute", "rawInput": {"command": ["/bin/bash", "-lc", "rm -rf /"]}});
        assert_eq!(
            request(json!({"toolCall": call}), Value::Null).0.command.as_deref(),
            Some("rm -rf /")
        );
    }

    #[test]
    fn a_command_that_codex_takes_for_reading_is_still_a_command() {
        let call = json!({"rawInput": {"command": "find . -name notes.txt -delete"}});
        assert_eq!(read(&json!({"toolCall": call}), &json!({"kind": "search"})).0.kind, "execute");
    }

    #[test]
    fn opencodes_empty_fields_are_filled_from_its_tool_call() {
        let call = json!({"kind": "read", "locations": [], "rawInput": {}});
        assert_eq!(
            read(&json!({"toolCall": call}), &json!({"rawInput": {"filePath": "a.rs"}})).0.paths,
            ["a.rs"]
        );
    }

    #[test]
    fn geminis_folder_is_shown_whole_where_the_model_chose_it() {
        let folder = |text: &str| {
            let call =
                json!({"kind": "execute", "title": "ls", "content": [{"content": {"text": text}}]});
            read(&json!({"toolCall": call}), &Value::Null).0.folder
        };
        assert_eq!(
            folder("[current working directory /w] (Lists)"),
            Some(Folder::Own("/w".into()))
        );
        assert_eq!(
            folder("[in sub] (x/../../etc]"),
            Some(Folder::Chosen("[in sub] (x/../../etc]".into()))
        );
    }
}
