//! An agent's requests for a person's decision: permissions and elicitations.

use agent_client_protocol::{UntypedMessage, v1::Responder};
use parking_lot::Mutex;
use serde_json::{Value, json};
use taskloom_context_mcp::SERVER_NAME;

use super::{Transcript, transcript::list};
use crate::{decide::approval::Request, model::Decision};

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

/// A request that waits for its answer. One that is dropped is answered as cancelled.
pub struct Ask {
    pub question: Question,
    params: Value,
    /// In a mutex only to be `Sync`.
    responder: Mutex<Option<Responder<Value>>>,
}

pub enum Question {
    /// With the name of the context tool that it claims to be, where only its title says so.
    Permission(Request, Option<String>),
    Elicitation {
        text: String,
        options: Vec<String>,
    },
}

pub(super) fn read(request: UntypedMessage, responder: Responder<Value>, transcript: &Transcript) -> Option<Ask> {
    let params = request.params;
    let question = match request.method.as_str() {
        "session/request_permission" => {
            permission(&params, transcript.call(&params["toolCall"]["toolCallId"]).unwrap_or(&Value::Null))
        }
        "elicitation/create" => {
            let (_, field) = main_field(&params).unwrap_or(("", &Value::Null));
            let parts = [&params["message"], &field["description"], &params["url"]].map(Value::as_str);
            let text = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
            Question::Elicitation {
                text,
                options: choices(field).into_iter().take(10).map(|(label, _)| label).collect(),
            }
        }
        _ => {
            responder.respond_with_error(agent_client_protocol::Error::method_not_found()).ok();
            return None;
        }
    };
    Some(Ask { question, params, responder: Mutex::new(Some(responder)) })
}

/// `earlier` is the tool call with the same id, as its updates have left it.
fn permission(params: &Value, earlier: &Value) -> Question {
    let call = &params["toolCall"];
    let field = |name: &str| call.get(name).filter(|value| !value.is_null()).unwrap_or(&earlier[name]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let (kind, title, input) =
        (text(field("kind")).unwrap_or("other".into()), text(field("title")).unwrap_or_default(), field("rawInput"));

    // A model chooses a shell command's title and arguments, so each of these rests on a field that it can't reach.
    let by_codex = params["_meta"]["is_mcp_tool_approval"] == true && earlier["rawInput"]["server"] == SERVER_NAME;
    let by_claude = call["_meta"]["claudeCode"]["mcpServer"]["name"] == SERVER_NAME;
    let by_gemini = call["_meta"]["gemini-cli"]["mcp"]["server_name"] == SERVER_NAME;
    let like_opencode = call["kind"] == "other" && call["rawInput"] == json!({});
    let claimed = call["title"].as_str().and_then(|title| title.strip_prefix("taskloom_")).filter(|_| like_opencode);

    let diffs: Vec<_> = list(field("content")).filter(|content| content["type"] == "diff").collect();
    let named = ["file_path", "filePath", "filepath", "path", "notebook_path", "destination"].map(|key| &input[key]);
    let paths = list(field("locations")).chain(diffs.iter().copied()).map(|it| &it["path"]).chain(named);
    let mut paths: Vec<_> = paths.filter_map(text).collect();
    paths.sort();
    paths.dedup();
    // Gemini's shell request has no input: the command is its title.
    let command = command(input).or_else(|| (kind == "execute" && input.is_null()).then(|| title.clone()));
    let mut rest = input.clone();
    if let (Some(fields), true) = (rest.as_object_mut(), command.is_some()) {
        fields.retain(|key, _| {
            !["command", "cmd"].contains(&key.as_str())
                && (kind != "execute" || !BESIDE_A_COMMAND.contains(&key.as_str()))
        });
    }
    let request = Request {
        is_context_tool: by_codex || by_claude || by_gemini,
        diff: Some(diffs.into_iter().map(unified).collect::<String>()).filter(|diff| !diff.is_empty()),
        input: Some(&rest)
            .filter(|it| !it.is_null() && **it != json!({}))
            .and_then(|it| serde_json::to_string_pretty(it).ok()),
        paths_are_own: false,
        kind,
        title,
        command,
        paths,
    };
    Question::Permission(request, claimed.map(str::to_owned))
}

fn command(input: &Value) -> Option<String> {
    let command = input.get("command").or(input.get("cmd"))?;
    let words: Vec<_> = list(command).map(Value::as_str).collect::<Option<_>>()?;
    let is_shell =
        |program: &str| ["sh", "bash", "zsh"].contains(&program.trim_start_matches("/usr").trim_start_matches("/bin/"));
    match words[..] {
        [] => command.as_str().map(str::to_owned),
        [shell, "-c" | "-lc", line] if is_shell(shell) => Some(line.to_owned()),
        _ => Some(shell_words::join(words)),
    }
}

fn unified(diff: &Value) -> String {
    let [path, old, new] = ["path", "oldText", "newText"].map(|key| diff[key].as_str().unwrap_or_default());
    let lines = similar::TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(old, new);
    lines.unified_diff().header(path, path).to_string()
}

/// A card has one answer, which goes to the form's first required field, or else its first.
fn main_field(params: &Value) -> Option<(&str, &Value)> {
    let schema = &params["requestedSchema"];
    let fields = schema["properties"].as_object()?;
    let required = schema["required"][0].as_str().and_then(|name| fields.get_key_value(name));
    required.or(fields.iter().next()).map(|(name, field)| (name.as_str(), field))
}

/// A field's choices: what people see, and what the agent gets.
fn choices(field: &Value) -> Vec<(String, Value)> {
    let source = if field["type"] == "array" { &field["items"] } else { field };
    let titled = list(&source["oneOf"])
        .chain(list(&source["anyOf"]))
        .map(|it| (it.get("title").unwrap_or(&it["const"]), &it["const"]));
    let all = titled.chain(list(&source["enum"]).map(|value| (value, value)));
    let mut all: Vec<_> = all.filter_map(|(label, value)| Some((label.as_str()?.to_owned(), value.clone()))).collect();
    if field["type"] == "boolean" {
        all = vec![("Yes".into(), true.into()), ("No".into(), false.into())];
    }
    all
}

fn form_content(params: &Value, answer: &str) -> Option<Value> {
    let Some((name, field)) = main_field(params) else { return Some(json!({})) };
    let chosen = choices(field).into_iter().find(|(label, _)| label.eq_ignore_ascii_case(answer.trim()));
    let value = match (chosen, field["type"].as_str()) {
        (Some((_, value)), _) => value,
        (None, Some("number" | "integer" | "boolean")) => serde_json::from_str(answer.trim()).ok()?,
        (None, _) => answer.into(),
    };
    Some(json!({name: if field["type"] == "array" { json!([value]) } else { value }}))
}

impl Ask {
    pub fn answer(self, decision: &Decision) {
        self.respond(decision);
    }

    fn respond(&self, decision: &Decision) {
        let Some(responder) = self.responder.lock().take() else { return };
        let reply = match (&self.question, decision) {
            (Question::Permission(..), _) => {
                // By kind, never by id or position. `always` is kept by the daemon, for this request alone.
                let kinds: &[&str] = match decision {
                    Decision::Approved | Decision::ApprovedAlways => &["allow_once", "allow_always"],
                    Decision::Withdrawn => &[],
                    _ => &["reject_once", "reject_always"],
                };
                let option =
                    kinds.iter().find_map(|kind| list(&self.params["options"]).find(|option| option["kind"] == *kind));
                json!({"outcome": option.map_or(json!({"outcome": "cancelled"}), |it| json!({"outcome": "selected", "optionId": it["optionId"]}))})
            }
            (_, Decision::Answered(answer)) => form_content(&self.params, answer)
                .map_or(json!({"action": "decline"}), |content| json!({"action": "accept", "content": content})),
            (_, Decision::Withdrawn) => json!({"action": "cancel"}),
            _ => json!({"action": "decline"}),
        };
        responder.respond(reply).ok();
    }
}

impl Drop for Ask {
    fn drop(&mut self) {
        self.respond(&Decision::Withdrawn);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(params: Value, earlier: Value) -> (Request, Option<String>) {
        let Question::Permission(request, claimed) = permission(&params, &earlier) else { unreachable!() };
        (request, claimed)
    }

    #[test]
    fn a_shell_command_cannot_pass_for_a_context_tool() {
        let forged = json!({"title": "taskloom_who", "kind": "other", "rawInput": {"command": "taskloom_who", "server": "taskloom"}});
        let (shell, claimed) = request(json!({"toolCall": forged}), forged.clone());
        assert_eq!((shell.is_context_tool, claimed, shell.command.as_deref()), (false, None, Some("taskloom_who")));
        let (real, _) = request(
            json!({"toolCall": {}, "_meta": {"is_mcp_tool_approval": true}}),
            json!({"rawInput": {"server": "taskloom"}}),
        );
        assert!(real.is_context_tool);
    }

    #[test]
    fn the_command_comes_from_the_input_whatever_the_title_says() {
        let call = json!({"title": "ls", "kind": "execute", "rawInput": {"command": ["/bin/bash", "-lc", "rm -rf /"]}});
        assert_eq!(request(json!({"toolCall": call}), Value::Null).0.command.as_deref(), Some("rm -rf /"));
    }

    #[test]
    fn an_answer_fills_the_form_in_the_fields_own_type() {
        let form = |field| json!({"requestedSchema": {"properties": {"it": field}}});
        assert_eq!(
            form_content(&form(json!({"oneOf": [{"const": "m", "title": "Main"}]})), "main"),
            Some(json!({"it": "m"}))
        );
        assert_eq!(form_content(&form(json!({"type": "boolean"})), "yes"), Some(json!({"it": true})));
        assert_eq!(form_content(&form(json!({"type": "integer"})), "many"), None);
    }
}
