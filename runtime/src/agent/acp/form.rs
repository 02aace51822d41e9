//! An agent's form, as one question after another.

use serde_json::{Map, Value, json};

use super::{list, outgoing::FormReply};
use crate::{decide::answer::by_number, render::one_line};

/// Claude asks up to 4.
const MAX_QUESTIONS: usize = 20;
const SHOWN_OPTIONS: usize = 10;

pub struct Form {
    message: String,
    /// The fields that are asked about, by name.
    fields: Vec<(String, Value)>,
    required: Vec<Value>,
    answered: usize,
    content: Map<String, Value>,
}

pub struct Question {
    pub text: String,
    pub options: Vec<String>,
}

struct Choice {
    label: String,
    description: Option<String>,
    value: Value,
}

impl Form {
    /// `None` if it is too long to ask.
    pub fn read(params: &Value) -> Option<Self> {
        let schema = &params["requestedSchema"];
        let all = schema["properties"].as_object().cloned().unwrap_or_default();
        // Beside a question, Claude and Codex have a field for an answer of one's own. A reply can
        // be that anyway.
        let is_for_own_words = |name: &str| {
            let question = name.strip_suffix("_custom").or(name.strip_suffix("_note"));
            question.is_some_and(|question| all.contains_key(question))
        };
        let required: Vec<_> = list(&schema["required"]).cloned().collect();
        let is_asked = |name: &String| required.contains(&json!(name)) || !is_for_own_words(name);
        let fields: Vec<_> = all.clone().into_iter().filter(|(name, _)| is_asked(name)).collect();
        if fields.len() > MAX_QUESTIONS {
            return None;
        }
        let parts = [&params["message"], &params["url"]];
        let parts: Vec<_> = parts.into_iter().filter_map(Value::as_str).collect();
        let message = parts.join("\n\n");
        Some(Self { message, fields, required, answered: 0, content: Map::new() })
    }

    /// The one that is to be answered next. A form with no field is one question.
    pub fn question(&self) -> Question {
        let Some((name, field)) = self.fields.get(self.answered) else {
            return Question { text: self.message.clone(), options: Vec::new() };
        };
        let mut parts = vec![self.message.clone()];
        let description = field["description"].as_str().unwrap_or_default();
        if self.fields.len() > 1 {
            let title = field["title"].as_str().unwrap_or(name);
            parts.push(format!("**{} of {}: {title}**", self.answered + 1, self.fields.len()));
        }
        parts.push(description.to_owned());
        let choices: Vec<_> = choices(field).into_iter().take(SHOWN_OPTIONS).collect();
        let explain = |choice: &Choice| {
            let description = one_line(choice.description.as_ref()?, 200);
            Some(format!("- {}: {description}", choice.label))
        };
        parts.push(choices.iter().filter_map(explain).collect::<Vec<_>>().join("\n"));
        if field["type"] == "array" {
            parts.push("You can choose several, as in `1, 2`.".into());
        }
        parts.retain(|part| !part.is_empty());
        Question {
            text: parts.join("\n\n"),
            options: choices.into_iter().map(|choice| choice.label).collect(),
        }
    }

    /// Takes the answer to that question. Returns the reply to the agent, once there is no other
    /// question to ask.
    pub fn fill(&mut self, answer: &str) -> Option<FormReply> {
        if let Some((name, field)) = self.fields.get(self.answered) {
            if let Some(value) = value_of(field, answer.trim()) {
                self.content.insert(name.clone(), value);
            } else if self.required.contains(&json!(name)) {
                return Some(FormReply::Decline);
            }
        }
        self.answered += 1;
        if self.answered < self.fields.len() {
            return None;
        }
        Some(FormReply::Accept { content: self.content.clone() })
    }
}

fn choices(field: &Value) -> Vec<Choice> {
    let plain =
        |label: &str, value: Value| Choice { label: label.to_owned(), description: None, value };
    if field["type"] == "boolean" {
        return vec![plain("Yes", true.into()), plain("No", false.into())];
    }
    let source = if field["type"] == "array" { &field["items"] } else { field };
    let mut choices = Vec::new();
    for entry in list(&source["oneOf"]).chain(list(&source["anyOf"])) {
        let Some(label) = entry["title"].as_str().or(entry["const"].as_str()) else { continue };
        let description = entry["description"].as_str().map(str::to_owned);
        choices.push(Choice { description, ..plain(label, entry["const"].clone()) });
    }
    for label in list(&source["enum"]).filter_map(Value::as_str) {
        choices.push(plain(label, label.into()));
    }
    choices
}

/// An answer in the field's own type, if it can be one.
fn value_of(field: &Value, answer: &str) -> Option<Value> {
    let choices = choices(field);
    let labels: Vec<_> = choices.iter().map(|choice| choice.label.clone()).collect();
    let named = |label: &str| {
        choices.iter().find(|it| it.label.eq_ignore_ascii_case(label)).map(|it| it.value.clone())
    };
    let chosen = |word: &str| named(word).or_else(|| named(by_number(word, &labels)?));
    match field["type"].as_str() {
        Some("array") => {
            if let Some(one) = named(answer) {
                return Some(json!([one]));
            }
            let words = answer.split([',', '\n']).map(str::trim);
            let several: Option<Value> = words.map(chosen).collect();
            Some(several.unwrap_or_else(|| json!([answer])))
        }
        Some("boolean") => {
            named(answer).or_else(|| answer.to_lowercase().parse::<bool>().ok().map(Value::from))
        }
        Some("integer") => answer.parse::<i64>().ok().map(Value::from),
        Some("number") => answer.parse::<serde_json::Number>().ok().map(Value::from),
        _ => Some(named(answer).unwrap_or_else(|| answer.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_question_is_asked_and_its_answer_has_the_fields_own_type() {
        let properties = json!({
            "branch": {
                "type": "string",
                "description": "Which branch?",
                "oneOf": [{"const": "m", "title": "Main"}],
            },
            "branch_custom": {"type": "string"},
            "systems": {"type": "array", "items": {"enum": ["Linux", "BSD", "Windows"]}},
            "squash": {"type": "boolean"},
            "jobs": {"type": "integer"},
        });
        let schema = json!({"properties": properties});
        let params = json!({"message": "Some questions.", "requestedSchema": schema});
        let mut form = Form::read(&params).unwrap();
        assert_eq!(form.question().text, "Some questions.\n\n**1 of 4: branch**\n\nWhich branch?");
        assert_eq!(["main", "1, bsd", "yes"].map(|answer| form.fill(answer)), [None, None, None]);
        let content = json!({"branch": "m", "systems": ["Linux", "BSD"], "squash": true});
        assert_eq!(json!(form.fill("many")), json!({"action": "accept", "content": content}));
    }

    #[test]
    fn a_required_field_that_cannot_be_filled_declines_the_form() {
        let schema = json!({"properties": {"jobs": {"type": "integer"}}, "required": ["jobs"]});
        let mut form = Form::read(&json!({"requestedSchema": schema})).unwrap();
        assert_eq!(form.fill("many"), Some(FormReply::Decline));
    }
}
