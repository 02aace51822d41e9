//! What an agent has said and done in the running turn, within fixed bounds.

use std::sync::Arc;

use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use super::{answer::Answer, call_log::CallLog, calls::Calls, list, options, usage};
use crate::{
    decide::turn::Rejection,
    model::{Cost, Decision, Offers, PlanStep, Tab},
    render::{
        one_line,
        progress::{Activity, Step},
    },
};

#[derive(Default)]
pub struct Transcript {
    /// The session whose turn runs. Outside a turn, as when a loaded session is replayed, no text
    /// is kept.
    session: Option<String>,
    answer: Answer,
    pub(super) calls: Calls,
    /// Its plan and last remark. The rest comes from `calls`.
    pub activity: Activity,
    /// The turn's last request that was turned down, and whether the agent has said anything since.
    rejection: Option<Rejection>,
    has_spoken: bool,
    /// How many updates have come that a turn would take for its own, outside of one.
    pub(super) replayed: u64,
    pub last_output: Option<Instant>,
    /// Told when the text passes its limit.
    pub overflow: Arc<Notify>,
    pub oversized_line: bool,
    pub offers: Offers,
    pub tab: Tab,
    /// The session, once a turn has begun in this process.
    prompted: Option<String>,
    /// The last total before that, if it was below the session's old one.
    lower_total: Option<Cost>,
    pub call_log: Option<CallLog>,
    has_new_plan: bool,
    /// Told when the plan, `tab` or `call_log` has changed.
    pub news: Arc<Notify>,
}

/// What a turn has left.
pub struct Finished {
    pub text: String,
    pub images: Vec<Vec<u8>>,
    pub steps: Vec<String>,
    /// The commands that still run.
    pub background: Vec<String>,
}

impl Transcript {
    pub(super) fn begin(&mut self, session: &str) {
        self.session = Some(session.to_owned());
        self.prompted = Some(session.to_owned());
        // A replay would have ended at the old total, so this session counts afresh.
        if let Some(total) = self.lower_total.take() {
            self.tab.total = Some(total);
        }
        self.activity = Activity::default();
        self.rejection = None;
        self.last_output = Some(Instant::now());
        self.overflow = Arc::default();
    }

    pub fn finish(&mut self) -> Finished {
        self.session = None;
        let (text, images) = std::mem::take(&mut self.answer).finish();
        self.flush_log();
        Finished { text, images, steps: self.calls.steps(), background: self.calls.finish() }
    }

    /// The plan, if it has changed since this was last called.
    pub fn take_new_plan(&mut self) -> Option<Vec<PlanStep>> {
        if !std::mem::take(&mut self.has_new_plan) {
            return None;
        }
        let step = |(step, title): &(Step, String)| PlanStep {
            title: title.clone(),
            is_done: *step == Step::Done,
        };
        Some(self.activity.plan.iter().map(step).collect())
    }

    pub fn flush_log(&mut self) {
        if let Some(call_log) = &mut self.call_log {
            call_log.flush();
        }
    }

    pub(super) fn log_call(&mut self, update: &Value, in_turn: bool) {
        if let Some(call_log) = &mut self.call_log {
            call_log.update(update, in_turn);
            self.news.notify_one();
        }
    }

    pub fn is_too_long(&self) -> bool {
        self.answer.too_long
    }

    pub fn is_in_tool_call(&self) -> bool {
        self.calls.is_any_open()
    }

    pub fn current_activity(&self) -> Activity {
        Activity { tool: self.calls.current(), steps: self.calls.steps(), ..self.activity.clone() }
    }

    pub(super) fn rejected(&mut self, gist: String, decision: &Decision) {
        self.answer.forget_remarks();
        self.rejection =
            Some(Rejection { gist, decision: decision.clone(), may_have_gone_on: false });
        self.has_spoken = false;
    }

    /// The rejection that the turn ended at, if it did. Codex then says `cancelled`, and opencode
    /// just says no more.
    pub(super) fn ended_at(&self, says_cancelled: bool) -> Option<Rejection> {
        let rejection = self.rejection.clone()?;
        if says_cancelled {
            return Some(Rejection { may_have_gone_on: false, ..rejection });
        }
        if self.has_spoken { None } else { Some(rejection) }
    }

    /// Takes a `session/update` that takes `size` bytes. True if it was text of the turn.
    pub(super) fn update(&mut self, params: &Value, size: usize) -> bool {
        let update = &params["update"];
        self.last_output = Some(Instant::now());
        self.calls.note_end(update);
        let in_turn = self.session.as_ref().is_some_and(|session| params["sessionId"] == *session);
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        if matches!(kind, "tool_call" | "tool_call_update") {
            self.log_call(update, in_turn);
        }
        match kind {
            "config_option_update" => self.take_options(&update["configOptions"]),
            "available_commands_update" => {
                let names = list(&update["availableCommands"])
                    .filter_map(|command| command["name"].as_str());
                self.offers.commands = names.take(100).map(|name| one_line(name, 60)).collect();
            }
            "current_mode_update" => {
                self.offers.modes.current =
                    update["currentModeId"].as_str().map(|id| one_line(id, 200))
            }
            "usage_update" => self.add_cost(&params["sessionId"], &update["cost"]),
            _ if !in_turn => self.replayed += 1,
            "agent_message_chunk" => {
                self.has_spoken |= self.answer.add(update);
                if self.answer.too_long {
                    self.overflow.notify_one();
                }
                return !self.answer.too_long;
            }
            "tool_call" | "tool_call_update" => self.update_call(update, size),
            "plan" => {
                self.activity.plan = list(&update["entries"]).take(100).map(plan_entry).collect();
                self.has_new_plan = true;
                self.news.notify_one();
            }
            _ => {}
        }
        false
    }

    fn update_call(&mut self, update: &Value, size: usize) {
        let starts_a_call = self.calls.update(update, size);
        if !starts_a_call {
            return;
        }
        if let Some(rejection) = &mut self.rejection {
            rejection.may_have_gone_on = true;
        }
        if let Some(remark) = self.answer.pause() {
            self.activity.remark = Some(remark);
        }
    }

    /// Each list that an agent sends is the whole.
    pub(super) fn take_options(&mut self, listed: &Value) {
        if listed.is_array() {
            self.offers.options = options::read(listed);
        }
    }

    fn add_cost(&mut self, session: &Value, cost: &Value) {
        let Some(total) = usage::total(cost) else { return };
        match &self.prompted {
            Some(own) if session != own => return,
            // A session that is loaded may replay its old totals.
            None if self.tab.is_above(total.0) => {
                self.lower_total = Some(total);
                return;
            }
            _ => self.lower_total = None,
        }
        self.tab.add(total);
        self.news.notify_one();
    }
}

fn plan_entry(entry: &Value) -> (Step, String) {
    let step = match entry["status"].as_str() {
        Some("completed") => Step::Done,
        Some("in_progress") => Step::Active,
        _ => Step::Pending,
    };
    (step, one_line(entry["content"].as_str().unwrap_or_default(), 100))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hear(transcript: &mut Transcript, update: Value) {
        transcript.update(&json!({"sessionId": "s", "update": update}), 100);
    }

    #[test]
    fn text_outside_a_turn_is_dropped() {
        let mut transcript = Transcript::default();
        hear(
            &mut transcript,
            json!({"sessionUpdate": "agent_message_chunk", "content": {"text": "replayed"}}),
        );
        transcript.begin("s");
        assert_eq!(transcript.finish().text, "");
    }

    #[test]
    fn only_words_show_that_a_turn_went_on_after_a_rejection() {
        let mut transcript = Transcript::default();
        transcript.begin("s");
        transcript.rejected("run it".into(), &Decision::TimedOut);
        hear(
            &mut transcript,
            json!({"sessionUpdate": "tool_call", "toolCallId": "of the same step"}),
        );
        assert!(transcript.ended_at(false).is_some());
        hear(
            &mut transcript,
            json!({"sessionUpdate": "agent_message_chunk", "content": {"text": "I can't."}}),
        );
        assert!(transcript.ended_at(false).is_none() && transcript.ended_at(true).is_some());
    }

    fn total(amount: f64) -> Value {
        json!({"sessionUpdate": "usage_update", "cost": {"amount": amount, "currency": "USD"}})
    }

    #[test]
    fn a_loaded_session_may_replay_its_totals_or_count_afresh() {
        for (replayed, spent) in [(&[1.0, 2.0, 2.5][..], 1.0), (&[0.0], 3.0), (&[], 1.0)] {
            let tab = Tab { total: Some((2.0, "USD".into())), spent: 0.0 };
            let mut transcript = Transcript { tab, ..Transcript::default() };
            for amount in replayed {
                hear(&mut transcript, total(*amount));
            }
            transcript.begin("s");
            transcript.update(&json!({"sessionId": "another", "update": total(0.25)}), 100);
            hear(&mut transcript, total(3.0));
            assert_eq!(transcript.tab.spent, spent);
        }
    }

    #[test]
    fn a_thought_is_no_step_and_a_subagent_is_one() {
        let mut transcript = Transcript::default();
        transcript.begin("s");
        for (title, input) in [("A doubt", json!({})), ("Explore", json!({"prompt": "Look"}))] {
            let mut call = json!({"sessionUpdate": "tool_call", "kind": "think", "title": title});
            call["toolCallId"] = title.into();
            call["rawInput"] = input;
            hear(&mut transcript, call);
        }
        assert_eq!(transcript.finish().steps, ["Explore"]);
    }
}
