//! What an agent does in a test. Of several turns that it has running, this is the oldest.

use serde_json::{Value, json};
use taskloom_transports::EventId;

use super::{RunningTurn, Team, arguments};
use crate::{
    Result,
    apply::{Asked, Input, Report, ToolCall, host_standing},
    decide::{host::Standing, turn::Ending},
    model::{Actor, DOLLARS, Decision, LandingId, Post, Tab, TaskId},
    render::prompt::{Preface, PromptItem, prompt},
};

pub struct Agent<'a> {
    team: &'a mut Team,
    name: &'a str,
}

impl<'a> Agent<'a> {
    pub(super) fn new(team: &'a mut Team, name: &'a str) -> Self {
        Self { team, name }
    }

    fn running(&self) -> Option<&RunningTurn> {
        self.team.daemon.processes.turns.iter().find(|turn| turn.actor.agent == self.name)
    }

    pub fn turn(&self) -> RunningTurn {
        self.running().cloned().unwrap_or_else(|| panic!("{} has no turn", self.name))
    }

    /// What its turn was prompted with, but for the instructions and the thread before it.
    pub fn prompt(&self) -> String {
        let plan = self.turn().plan;
        let preface =
            Preface { news: &plan.news, resumed: plan.resumed.as_deref(), ..Preface::default() };
        prompt(&preface, &plan.items, &self.team.daemon.config.agents[self.name])
    }

    pub fn calls(&mut self, call: ToolCall) -> Result<Value> {
        let turn = self.turn();
        let result = self.team.daemon.call(&self.team.chat, &turn, call);
        self.team.reacts();
        result
    }

    /// Calls `start_task_threads` with these arguments, and returns its whole result.
    pub fn starts_tasks(&mut self, call: Value) -> Value {
        self.calls(ToolCall::StartTasks(arguments(call), None)).unwrap()
    }

    /// Why this task is refused.
    pub fn is_refused(&mut self, agent: &str, prompt: &str) -> String {
        let result = self.starts_tasks(json!({"tasks": [{"agent": agent, "prompt": prompt}]}));
        result["results"][0]["reason"].as_str().expect("the task is refused").to_owned()
    }

    /// Gives a task, and ends its turn to wait. If it has no turn, Ana first asks it for one.
    pub fn assigns(&mut self, agent: &str, prompt: &str) -> TaskId {
        if self.running().is_none() {
            self.team.person("ana").says(&format!("@{} get this done", self.name));
        }
        let result = self.starts_tasks(json!({"tasks": [{"agent": agent, "prompt": prompt}]}));
        let task = result["results"][0]["task_id"].as_str().expect("the task starts").into();
        self.answers("");
        task
    }

    /// Records its task's summary, and ends its turn.
    pub fn completes(&mut self, task: &TaskId, summary: &str) {
        assert_eq!(self.turn().plan.task.map(|it| it.id).as_ref(), Some(task));
        let result = self.calls(ToolCall::CompleteTask(arguments(json!({"summary": summary}))));
        assert_eq!(result.unwrap()["status"], "recorded");
        self.answers("");
    }

    /// Calls `land` for a change of this name, and returns the whole result.
    pub fn asks_to_land(&mut self, change: &str) -> Value {
        let frozen = Ok(self.team.branch.freeze(change));
        self.calls(ToolCall::Land(arguments(json!({"title": change})), frozen)).unwrap()
    }

    /// The same, and ends its turn to wait.
    pub fn lands(&mut self, change: &str) -> LandingId {
        let result = self.asks_to_land(change);
        self.answers("Landing it.");
        result["landing_id"].as_str().expect("the landing starts").into()
    }

    /// Gives its task this verdict, and ends its turn.
    pub fn judges(&mut self, verdict: &str) {
        let call = json!({"summary": format!("I say {verdict}."), "verdict": verdict});
        assert_eq!(
            self.calls(ToolCall::CompleteTask(arguments(call))).unwrap()["status"],
            "recorded"
        );
        self.answers("");
    }

    /// Returns the card, unless no person needs to be asked.
    pub fn asks_to_run(&mut self, command: &str) -> Result<EventId, Decision> {
        let turn = self.turn();
        let asked = self.team.daemon.ask_to_run(&self.team.chat, &turn, command);
        self.team.reacts();
        match asked {
            Asked::Card(card) => {
                Ok(self.team.daemon.read(|db| db.get::<Post>(&card)).event.unwrap())
            }
            Asked::Decided(decision) => Err(decision),
        }
    }

    /// Connects to a host that is not listed.
    pub fn connects_to(&mut self, host: &str) -> Standing {
        let actor = self.turn().actor;
        let ask = Input::AskHost { actor: actor.clone(), host: host.into() };
        self.team.daemon.tell(&self.team.chat, ask);
        self.team.reacts();
        self.team.daemon.read(|db| host_standing(db, &actor, host))
    }

    /// Reports that its process has cost so many dollars by now.
    pub fn has_spent(&mut self, dollars: f64) {
        let turn = self.turn();
        let tab = Tab { total: Some((dollars, DOLLARS.into())), spent: dollars };
        let cost = Input::Cost { actor: turn.actor, spawn: turn.process.spawn, tab };
        self.team.daemon.tell(&self.team.chat, cost);
        self.team.reacts();
    }

    pub fn answers(&mut self, text: &str) {
        self.reports(Report { text: text.into(), ..Ending::Finished.into() });
    }

    pub fn crashes(&mut self) {
        self.reports(Ending::Crashed("Its process ended.".into()).into());
    }

    pub fn reports(&mut self, report: Report) {
        let turn = self.turn();
        self.team.daemon.end_turn(&self.team.chat, &turn, report);
        if self.team.daemon.read(|db| db.get::<Actor>(&turn.actor)).state.turn.is_none() {
            self.team.finished.push(turn);
        }
        self.team.reacts();
    }

    /// The answers that its cards have got while it waited for them.
    pub fn decisions(&self) -> Vec<Decision> {
        let all = self.team.daemon.processes.decisions.iter();
        all.filter(|(turn, _)| turn.actor.agent == self.name).map(|it| it.1.clone()).collect()
    }

    /// The summaries of the results that its finished turns have carried.
    pub fn results_heard(&self) -> Vec<String> {
        let turns = self.team.finished.iter().filter(|turn| turn.actor.agent == self.name);
        let summary = |item: &PromptItem| match item {
            PromptItem::Result(task) => Some(task.outcome.clone()?.summary.unwrap_or_default()),
            _ => None,
        };
        turns.flat_map(|turn| &turn.plan.items).filter_map(summary).collect()
    }
}
