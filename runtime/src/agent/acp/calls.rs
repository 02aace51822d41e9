//! An agent's own tool calls: those that are open, and the newest as a person would name them.

use std::collections::VecDeque;

use serde_json::Value;

use super::permission::command;
use crate::render::quotable;

const KEPT_CALLS: usize = 32;
const KEPT_CALL_BYTES: usize = 1 << 20;
const KEPT_STEPS: usize = 20;
const STEP_BYTES: usize = 150;
const FIELDS: [&str; 7] =
    ["toolCallId", "kind", "status", "title", "rawInput", "locations", "content"];
/// What is kept of an update that is over [`KEPT_CALL_BYTES`].
const SMALL_FIELDS: [&str; 3] = ["toolCallId", "kind", "status"];

#[derive(Default)]
pub struct Calls {
    /// Those of this turn that have not ended, with their fields as last updated.
    open: VecDeque<Value>,
    steps: VecDeque<Step>,
    /// The commands that earlier turns left running.
    background: Vec<Step>,
}

#[derive(Clone)]
struct Step {
    id: Value,
    name: String,
    /// Why it has not run, if it hasn't.
    held: Option<&'static str>,
}

impl Step {
    fn line(&self) -> String {
        match self.held {
            Some(why) => format!("{} ({why})", self.name),
            None => self.name.clone(),
        }
    }
}

/// Claude first calls every command "Terminal".
fn name_of(call: &Value) -> Option<String> {
    let name = command(&call["rawInput"]).or(call["title"].as_str().map(str::to_owned))?;
    Some(quotable(&name, STEP_BYTES))
}

/// Whether a call with this input is more than a thought, even if its kind is `think`, as is that
/// of Claude's subagents.
pub(super) fn starts_work(input: &Value) -> bool {
    command(input).is_some() || input["prompt"].is_string()
}

fn has_ended(update: &Value) -> bool {
    matches!(update["status"].as_str(), Some("completed" | "failed"))
}

impl Calls {
    pub fn find(&self, id: &Value) -> Option<&Value> {
        self.open.iter().find(|call| call["toolCallId"] == *id)
    }

    pub fn is_any_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Takes a `tool_call` or a `tool_call_update` that takes `size` bytes. True if it starts a
    /// call.
    pub fn update(&mut self, update: &Value, size: usize) -> bool {
        let id = &update["toolCallId"];
        let known = self.open.iter().position(|call| call["toolCallId"] == *id);
        let is_new = update["sessionUpdate"] == "tool_call" && known.is_none();
        if !is_new && known.is_none() {
            return false;
        }
        let mut call = known.and_then(|at| self.open.remove(at)).unwrap_or_default();
        let fields: &[&str] = if size > KEPT_CALL_BYTES { &SMALL_FIELDS } else { &FIELDS };
        for field in fields {
            if !update[field].is_null() {
                call[field] = update[field].clone();
            }
        }
        let is_thought = call["kind"] == "think" && !starts_work(&call["rawInput"]);
        if !is_thought && let Some(name) = name_of(&call).or_else(|| name_of(update)) {
            self.step(id, is_new).name = name;
        }
        if !has_ended(update) {
            self.open.push_back(call);
            self.open.drain(..self.open.len().saturating_sub(KEPT_CALLS));
        }
        is_new
    }

    /// The step of the call `id`. A new call gets a new one, even if its id has been used before.
    fn step(&mut self, id: &Value, is_new: bool) -> &mut Step {
        if !is_new && let Some(at) = self.steps.iter().rposition(|step| step.id == *id) {
            return &mut self.steps[at];
        }
        self.steps.push_back(Step { id: id.clone(), name: String::new(), held: None });
        self.steps.drain(..self.steps.len().saturating_sub(KEPT_STEPS));
        let last = self.steps.len() - 1;
        &mut self.steps[last]
    }

    /// Notes where the permission request for `call` stands. `held` says why the call has not run.
    pub fn asked(&mut self, call: &Value, held: Option<&'static str>) {
        let step = self.step(&call["toolCallId"], false);
        if let Some(name) = name_of(call) {
            step.name = name;
        }
        step.held = held;
    }

    pub fn steps(&self) -> Vec<String> {
        self.steps.iter().filter(|step| !step.name.is_empty()).map(Step::line).collect()
    }

    pub fn current(&self) -> Option<String> {
        name_of(self.open.back()?)
    }

    /// A command can end between turns, or in a later one.
    pub fn note_end(&mut self, update: &Value) {
        if has_ended(update) {
            self.background.retain(|step| step.id != update["toolCallId"]);
        }
    }

    /// Ends a turn, and returns the commands that still run.
    pub fn finish(&mut self) -> Vec<String> {
        for call in self.open.drain(..) {
            let id = &call["toolCallId"];
            let is_running = call["kind"] == "execute" && call["status"] == "in_progress";
            let was_held = self.steps.iter().any(|step| step.id == *id && step.held.is_some());
            if is_running && !was_held {
                let name = name_of(&call).unwrap_or_default();
                self.background.push(Step { id: id.clone(), name, held: None });
            }
        }
        self.background.drain(..self.background.len().saturating_sub(KEPT_CALLS));
        self.steps.clear();
        self.background.iter().map(|step| step.name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_is_named_by_its_command_and_says_if_that_never_ran() {
        let mut calls = Calls::default();
        let start = json!({
            "sessionUpdate": "tool_call",
            "toolCallId": "a",
            "title": "Terminal",
            "rawInput": {},
        });
        calls.update(&start, 0);
        let update = json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": "a",
            "rawInput": {"command": "make"},
        });
        calls.update(&update, 0);
        assert_eq!(calls.steps(), ["make"]);
        calls.asked(&json!({"toolCallId": "a"}), Some("rejected"));
        assert_eq!(calls.steps(), ["make (rejected)"]);
    }

    #[test]
    fn a_command_is_in_the_background_from_its_turns_end_to_its_own() {
        let mut calls = Calls::default();
        let call = json!({
            "sessionUpdate": "tool_call",
            "toolCallId": "a",
            "title": "make",
            "kind": "execute",
            "status": "in_progress",
        });
        calls.update(&call, 0);
        assert_eq!([calls.finish(), calls.finish()], [["make"]; 2]);
        calls.note_end(&json!({"toolCallId": "a", "status": "completed"}));
        assert!(calls.finish().is_empty());
    }
}
