//! The supervisor and its actors: who has a process, and which turns run.

use std::collections::BTreeSet;

use serde_json::Value;
use taskloom_context_mcp::SpawnId;

use super::{Chat, Daemon};
use crate::{
    Result,
    apply::{
        Asked, FromReply, Input, NewSession, Nudge, Report, ToolCall, ToolCaller, TurnPlan,
        WarmProcess,
    },
    decide::{
        permission::Request,
        slots::{self, Use},
        turn::Ending,
    },
    model::*,
};

#[derive(Default)]
pub struct Processes {
    /// Whether the supervisor has been told to look at who waits.
    pub plan_is_due: bool,
    /// The actors that have been nudged since their last turn began.
    pub woken: BTreeSet<ActorKey>,
    pub turns: Vec<RunningTurn>,
    /// The actors with a process and no turn, the longest idle first.
    pub idle: Vec<(ActorKey, WarmProcess)>,
    /// The attempts that were cancelled, or lost in a crash.
    pub cut_short: Vec<RunningTurn>,
    /// The attempts that have been asked to end for lack of money, and have not yet.
    pub interrupted: Vec<RunId>,
    /// The answers that have reached a turn as it waited for its card.
    pub decisions: Vec<(RunningTurn, Decision)>,
    spawned: u128,
}

/// One attempt at a turn, as its actor knows it.
#[derive(Clone)]
pub struct RunningTurn {
    pub id: TurnId,
    pub plan: TurnPlan,
    pub actor: ActorKey,
    pub process: WarmProcess,
    pub prompted: bool,
    /// The card that it waits for, and the command that this asks about.
    pub card: Option<(PostId, String)>,
}

impl RunningTurn {
    pub fn caller(&self) -> ToolCaller {
        ToolCaller { actor: self.actor.clone(), spawn: self.process.spawn }
    }

    fn doing(&self) -> Use {
        if self.card.is_some() { Use::AwaitingPerson } else { Use::Working }
    }
}

impl Processes {
    pub(super) fn hear(&mut self, nudge: Nudge) {
        self.plan_is_due = true;
        match nudge {
            Nudge::Wake(actor) => {
                self.woken.insert(actor);
            }
            Nudge::Cancel(_, run) => {
                self.cut_short.extend(self.turns.extract_if(.., |turn| turn.plan.run == run));
            }
            Nudge::Interrupt(_, run) => self.interrupted.push(run),
            Nudge::CardClosed(_, card, decision) => {
                let waits = |turn: &RunningTurn| turn.card.as_ref().is_some_and(|it| it.0 == card);
                if let Some(turn) = self.turns.iter_mut().find(|turn| waits(turn)) {
                    self.decisions.push((turn.clone(), decision));
                    turn.card = None;
                }
            }
            _ => {}
        }
    }

    pub(super) fn end_all(&mut self) {
        self.cut_short.append(&mut self.turns);
        self.idle.clear();
        self.woken.clear();
    }

    fn turn(&mut self, run: &RunId) -> &mut RunningTurn {
        self.turns.iter_mut().find(|turn| turn.plan.run == *run).expect("the turn runs")
    }
}

impl Daemon {
    /// Hands out the process slots, if anything has changed. Returns the turns that have begun.
    pub fn schedule(&mut self, chat: &Chat) -> Option<Vec<RunningTurn>> {
        if !std::mem::take(&mut self.processes.plan_is_due) || !self.is_ready() {
            return None;
        }
        let mut spawned = self.agents();
        spawned.retain(|agent| !self.config.is_terminal(agent));
        let ready = self.read(|db| db.ready_actors(&spawned, 1_000));
        let is_ready = |actor: &ActorKey| ready.iter().any(|(key, _)| key == actor);
        let warm: Vec<_> = self.processes.idle.extract_if(.., |it| is_ready(&it.0)).collect();
        let mut cold = ready.clone();
        cold.retain(|(key, _)| warm.iter().all(|(actor, _)| actor != key));

        let mut uses: Vec<_> = self.processes.turns.iter().map(RunningTurn::doing).collect();
        uses.extend(warm.iter().map(|_| Use::Working));
        uses.extend(self.processes.idle.iter().map(|_| Use::Idle));
        let ranks: Vec<_> = cold.iter().map(|(_, ready)| ready.rank).collect();
        let plan = slots::plan(self.config.limits.max_live_agents, &uses, &ranks);
        self.processes.idle.drain(..plan.retire);
        self.processes.plan_is_due = plan.retire > 0;

        let mut begun = Vec::new();
        for (actor, process) in warm {
            begun.extend(self.begin_turn(chat, actor, Some(process)));
        }
        for (actor, _) in cold.drain(..plan.start) {
            begun.extend(self.begin_turn(chat, actor, None));
        }
        Some(begun)
    }

    fn begin_turn(
        &mut self,
        chat: &Chat,
        actor: ActorKey,
        warm: Option<WarmProcess>,
    ) -> Option<RunningTurn> {
        let begin = Input::BeginTurn { actor: actor.clone(), warm: warm.clone() };
        let Some(plan): Option<Box<TurnPlan>> = self.ask(chat, begin) else {
            self.processes.idle.extend(warm.map(|process| (actor, process)));
            self.processes.plan_is_due = true;
            return None;
        };
        self.processes.woken.remove(&actor);
        let process = match warm {
            Some(process) if plan.stays_warm => process,
            _ => self.spawn(&plan),
        };
        let id = self.read(|db| db.get::<Actor>(&actor)).state.turn.unwrap().id;
        let prompted = plan.stays_warm;
        let turn = RunningTurn { id, plan: *plan, actor, process, prompted, card: None };
        self.processes.turns.push(turn.clone());
        Some(turn)
    }

    fn spawn(&mut self, plan: &TurnPlan) -> WarmProcess {
        self.processes.spawned += 1;
        let new_session = format!("session-{}", self.processes.spawned);
        WarmProcess {
            spawn: SpawnId::from_u128(self.processes.spawned),
            program: plan.program,
            session: plan.session.clone().unwrap_or(new_session),
            role: plan.role,
            model: plan.model.clone(),
            mode: plan.mode.clone(),
            workdir: plan.workdir.clone(),
        }
    }

    /// A new process has its session, and gets its prompt unless the store says no.
    pub fn prompt(&mut self, chat: &Chat, turn: &RunningTurn) -> bool {
        let choices = |names: [&str; 2]| Choices {
            current: Some(names[0].into()),
            all: names.map(|name| (name.to_owned(), name.to_uppercase())).into(),
        };
        let option = |id: &str, values| SessionOption {
            id: id.into(),
            name: id.into(),
            is_mode: id.ends_with("mode"),
            is_boolean: false,
            choices: choices(values),
        };
        let offers = Offers {
            models: choices(["small", "large"]),
            modes: choices(["ask", "plan"]),
            commands: vec!["compact".into()],
            options: vec![option("effort", ["low", "high"]), option("team_mode", ["pair", "solo"])],
        };
        let session = Box::new(NewSession {
            planned: turn.plan.session.clone(),
            process: turn.process.clone(),
            offers,
            worktree: turn
                .plan
                .role
                .can_land
                .then(|| Worktree { path: "tree".into(), branch: "work".into() }),
        });
        let run = turn.plan.run.clone();
        if !self.ask::<bool>(chat, Input::SessionReady { actor: turn.actor.clone(), run, session })
        {
            self.end_turn(chat, turn, Ending::Interrupted.into());
            return false;
        }
        self.processes.turn(&turn.plan.run).prompted = true;
        true
    }

    pub fn call(&mut self, chat: &Chat, turn: &RunningTurn, call: ToolCall) -> Result<Value> {
        Value::from_reply(self.apply(chat, Input::ToolCall { caller: turn.caller(), call })?)
    }

    pub fn ask_to_run(&mut self, chat: &Chat, turn: &RunningTurn, command: &str) -> Asked {
        let request = Box::new(Request {
            kind: "execute".into(),
            command: Some(command.into()),
            ..Request::default()
        });
        let ask = Input::AskPermission {
            actor: turn.actor.clone(),
            run: turn.plan.run.clone(),
            request,
            steps: Vec::new(),
        };
        let asked = self.ask(chat, ask);
        if let Asked::Card(card) = &asked {
            self.processes.turn(&turn.plan.run).card = Some((card.clone(), command.into()));
            self.processes.plan_is_due = true;
        }
        asked
    }

    /// One attempt that has been interrupted ends. Returns whether there was one.
    pub fn wind_down(&mut self, chat: &Chat) -> bool {
        let Some(run) = self.processes.interrupted.pop() else { return false };
        if let Some(turn) = self.processes.turns.iter().find(|it| it.plan.run == run).cloned() {
            self.end_turn(chat, &turn, Ending::Interrupted.into());
            self.processes.cut_short.push(turn);
        }
        true
    }

    /// The process stays, unless the attempt has gone wrong.
    pub fn end_turn(&mut self, chat: &Chat, turn: &RunningTurn, report: Report) {
        self.processes.turns.retain(|it| it.plan.run != turn.plan.run);
        if matches!(report.ending, Ending::Finished | Ending::Rejected(_) | Ending::Limit) {
            self.processes.idle.push((turn.actor.clone(), turn.process.clone()));
        }
        self.processes.plan_is_due = true;
        let run = turn.plan.run.clone();
        self.tell(chat, Input::EndTurn { actor: turn.actor.clone(), run, report: report.into() });
    }
}
