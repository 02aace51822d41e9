//! Reads what a permission request would do, in each agent's way of saying it.

use serde_json::{Value, json};
use taskloom_context_mcp::SERVER_NAME;

use super::list;
use crate::decide::permission::{Folder, Request};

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
const PATH_KEYS: [&str; 6] =
    ["file_path", "filePath", "filepath", "path", "notebook_path", "destination"];

/// `earlier` is the tool call with the same id, as its updates have left it. Beside the request,
/// this gives the name of the context tool that it claims to be, where only its title says so.
pub fn read(params: &Value, earlier: &Value) -> (Request, Option<String>) {
    let call = &params["toolCall"];
    let field = |name: &str| {
        if is_empty(&call[name]) && !earlier[name].is_null() { &earlier[name] } else { &call[name] }
    };
    let title = field("title").as_str().unwrap_or_default().to_owned();
    let input = field("rawInput");
    let content = field("content");
    let mut command = command(input);
    let kind = match field("kind").as_str() {
        // opencode first asks to leave its folder, with the file that it is about to read.
        Some("other") if earlier["kind"] == "read" && call["rawInput"]["parentDir"].is_string() => {
            "read"
        }
        // Codex guesses a kind from a command's first word, so `find -delete` is a search.
        None | Some("read" | "search") if command.is_some() => "execute",
        kind => kind.unwrap_or("other"),
    };
    let mut folder = None;
    // Gemini's shell request has no input: the command is its title.
    if kind == "execute" && input.is_null() {
        command = Some(title.clone());
        folder = geminis_folder(content);
    }
    let diffs: Vec<_> = list(content).filter(|part| part["type"] == "diff").collect();
    let diff: String = diffs.iter().copied().map(unified).collect();
    let request = Request {
        is_context_tool: is_context_tool(params, earlier),
        diff: if diff.is_empty() { None } else { Some(diff) },
        input: shown_input(input, kind, command.is_some()),
        paths: paths(field("locations"), &diffs, input),
        paths_are_own: false,
        reads_attachments: false,
        kind: kind.to_owned(),
        title,
        command,
        folder,
    };
    (request, claimed_tool(call).map(str::to_owned))
}

/// A model chooses a shell command's title and arguments, so each of these rests on a field that it
/// can't reach.
fn is_context_tool(params: &Value, earlier: &Value) -> bool {
    let call = &params["toolCall"];
    let by_codex = params["_meta"]["is_mcp_tool_approval"] == true
        && earlier["rawInput"]["server"] == SERVER_NAME;
    let by_claude = call["_meta"]["claudeCode"]["mcpServer"]["name"] == SERVER_NAME;
    let by_gemini = call["_meta"]["gemini-cli"]["mcp"]["server_name"] == SERVER_NAME;
    by_codex || by_claude || by_gemini
}

/// opencode names a context tool by title alone. That counts only with a kind and an input that a
/// model can't give to a shell command.
fn claimed_tool(call: &Value) -> Option<&str> {
    let is_like_opencode = call["kind"] == "other" && call["rawInput"] == json!({});
    if !is_like_opencode {
        return None;
    }
    call["title"].as_str()?.strip_prefix("taskloom_")
}

/// Every path that the call names, once.
pub fn paths(locations: &Value, diffs: &[&Value], input: &Value) -> Vec<String> {
    let mut named = Vec::new();
    named.extend(list(locations).map(|location| &location["path"]));
    named.extend(diffs.iter().map(|diff| &diff["path"]));
    named.extend(PATH_KEYS.map(|key| &input[key]));
    let mut paths: Vec<_> =
        named.into_iter().filter_map(Value::as_str).map(str::to_owned).collect();
    paths.sort();
    paths.dedup();
    paths
}

/// What is left of the input beside its command, if anything is.
fn shown_input(input: &Value, kind: &str, has_command: bool) -> Option<String> {
    let mut rest = input.clone();
    if has_command && let Some(fields) = rest.as_object_mut() {
        fields.retain(|key, _| {
            let is_the_command = key == "command" || key == "cmd";
            let changes_nothing = kind == "execute" && BESIDE_A_COMMAND.contains(&key.as_str());
            !is_the_command && !changes_nothing
        });
    }
    if is_empty(&rest) {
        return None;
    }
    serde_json::to_string_pretty(&rest).ok()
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
        let input = json!({"command": "taskloom_who", "server": "taskloom"});
        let forged = json!({"title": "taskloom_who", "kind": "other", "rawInput": input});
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
        let input = json!({"command": ["/bin/bash", "-lc", "rm -rf /"]});
        let call = json!({"title": "ls", "kind": "execute", "rawInput": input});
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
