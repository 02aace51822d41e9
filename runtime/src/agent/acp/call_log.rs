//! Makes one entry of the log of each of an agent's tool calls, however many updates it has.

use std::{collections::VecDeque, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    calls::starts_work,
    list,
    permission::{command, paths},
};
use crate::{
    log::Log,
    model::{ActorKey, LogKind, Logged, TurnId},
    render::log::Ends,
};

/// An update of a call that is further back than this is not logged.
const KEPT_CALLS: usize = 64;
/// At each end of a command, of other input, and of output.
const KEPT_BYTES: usize = 2 << 10;
const KEPT_PATHS: usize = 50;
/// Where agents put a command's output in `rawOutput`.
const OUTPUT_KEYS: [&str; 5] =
    ["output", "formatted_output", "aggregated_output", "stdout", "stderr"];

pub struct CallLog {
    log: Arc<Log>,
    actor: ActorKey,
    /// The turn that runs, or ran last.
    pub turn: Option<TurnId>,
    calls: VecDeque<Call>,
}

#[derive(Default)]
struct Call {
    id: String,
    at: Timestamp,
    turn: Option<TurnId>,
    is_thought: bool,
    starts_work: bool,
    title: String,
    command: Option<String>,
    paths: Vec<String>,
    input: Option<String>,
    status: String,
    output: Option<Ends>,
    /// Whether `output` came in pieces, which nothing else then replaces.
    is_streamed: bool,
    has_news: bool,
}

fn ends(text: &str) -> String {
    Ends::of(text, KEPT_BYTES).text()
}

impl CallLog {
    pub fn new(log: Arc<Log>, actor: ActorKey) -> Self {
        Self { log, actor, turn: None, calls: VecDeque::new() }
    }

    /// Takes a `tool_call`, a `tool_call_update`, or the call of a permission request. Outside a
    /// turn, only a known call counts: a loaded session is replayed there.
    pub(super) fn update(&mut self, update: &Value, in_turn: bool) {
        let id = ends(&update["toolCallId"].to_string());
        let known = self.calls.iter().rposition(|call| call.id == id);
        match known.filter(|at| !self.calls[*at].is_replaced_by(update, self.turn.as_ref())) {
            Some(at) => self.calls[at].update(update),
            None if in_turn => {
                let mut call =
                    Call { id, at: self.log.stamp(), turn: self.turn.clone(), ..Call::default() };
                call.update(update);
                self.make_room();
                self.calls.push_back(call);
            }
            None => {}
        }
    }

    /// Logs the calls that have changed.
    pub fn flush(&mut self) {
        for call in &mut self.calls {
            call.write(&self.log, &self.actor);
        }
    }

    fn make_room(&mut self) {
        if self.calls.len() < KEPT_CALLS {
            return;
        }
        let oldest = self.calls.iter().position(Call::has_ended).unwrap_or(0);
        if let Some(mut call) = self.calls.remove(oldest) {
            call.write(&self.log, &self.actor);
        }
    }
}

impl Drop for CallLog {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Call {
    fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), "completed" | "failed")
    }

    /// An agent may use an id again, and must not rewrite what it has run by that. A command can
    /// still grow, as its model writes it.
    fn is_replaced_by(&self, update: &Value, turn: Option<&TurnId>) -> bool {
        let is_over = self.has_ended() || self.turn.as_ref() != turn;
        let commands = self.command.as_ref().zip(command(&update["rawInput"]));
        let is_another = commands.is_some_and(|(old, new)| !ends(&new).starts_with(old));
        is_another || (is_over && update["sessionUpdate"] != "tool_call_update")
    }

    fn update(&mut self, update: &Value) {
        self.has_news = true;
        self.is_thought |= update["kind"] == "think";
        if let Some(title) = update["title"].as_str().filter(|title| !title.is_empty()) {
            self.title = ends(title);
        }
        if let Some(status) = update["status"].as_str() {
            self.status = ends(status);
        }
        let input = &update["rawInput"];
        self.starts_work |= starts_work(input);
        if let Some(command) = command(input) {
            self.command = Some(ends(&command));
        } else if input.as_object().is_some_and(|fields| !fields.is_empty()) {
            self.input = Some(ends(&input.to_string()));
        }
        let diffs: Vec<_> = list(&update["content"]).filter(|it| it["type"] == "diff").collect();
        let named = paths(&update["locations"], &diffs, input);
        if !named.is_empty() {
            self.paths = named.iter().take(KEPT_PATHS).map(|path| ends(path)).collect();
        }
        self.take_output(update);
    }

    fn take_output(&mut self, update: &Value) {
        // Codex sends a command's output in pieces.
        let meta = &update["_meta"];
        let piece = meta["terminal_output_delta"]["data"].as_str();
        if let Some(piece) = piece.or(meta["terminal_output"]["data"].as_str()) {
            self.output.take_if(|_| !self.is_streamed);
            self.output.get_or_insert_with(|| Ends::of("", KEPT_BYTES)).push(piece);
            self.is_streamed = true;
        }
        if !self.is_streamed
            && let Some(whole) = whole_output(update)
        {
            self.output = Some(Ends::of(&whole, KEPT_BYTES));
        }
    }

    fn write(&mut self, log: &Log, actor: &ActorKey) {
        let has_news = std::mem::take(&mut self.has_news);
        if !has_news || (self.is_thought && !self.starts_work) {
            return;
        }
        let turn = self.turn.clone();
        log.put(
            self.at,
            Logged { actor: actor.clone(), turn, kind: LogKind::Tool, text: self.text() },
        );
    }

    fn text(&self) -> String {
        let status = if self.status.is_empty() { "pending" } else { &self.status };
        let name = match &self.command {
            Some(command) => format!("$ {command}"),
            None => self.title.clone(),
        };
        let mut lines = vec![format!("{name} ({status})")];
        lines.extend(self.paths.iter().cloned());
        if self.command.is_none() && self.paths.is_empty() {
            lines.extend(self.input.clone());
        }
        lines.extend(self.output.as_ref().map(|output| output.text().trim_end().to_owned()));
        lines.join("\n")
    }
}

/// Each update that has any replaces the output before.
fn whole_output(update: &Value) -> Option<String> {
    let raw = &update["rawOutput"];
    let content = list(&update["content"]).map(|part| &part["content"]["text"]);
    let mut texts: Vec<_> = content.filter_map(Value::as_str).collect();
    if texts.is_empty() {
        texts.extend(raw.as_str());
        texts.extend(OUTPUT_KEYS.iter().filter_map(|key| raw[key].as_str()));
        // The result of an MCP tool.
        texts.extend(list(&raw["result"]["content"]).filter_map(|part| part["text"].as_str()));
    }
    texts.dedup();
    (!texts.is_empty()).then(|| texts.join("\n"))
}
