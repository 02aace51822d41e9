//! Agents that do anything that their tools allow, at random, and fail in every way.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use taskloom_context_mcp::{SpawnId, actions::SendMessage};

use super::{ROOM, World, daemon::Daemon, promises};
use crate::{
    Code, Result,
    apply::{Asked, Calling, Outgoing, Report, TurnPlan, Warm},
    decide::{approval::Request, trouble::Trouble, turn::*},
    model::*,
    render::{progress::Activity, prompt::Delivery},
};

#[derive(Clone)]
pub struct Attempt {
    pub plan: TurnPlan,
    calling: Calling,
    turn: TurnId,
    prompted: bool,
    /// The approval that it waits for.
    pub card: Option<PostId>,
}

fn arguments<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

impl Daemon {
    /// One actor starts a turn, or one attempt takes a step.
    pub fn work(&mut self, world: &mut World) -> bool {
        if world.chance(8) && !self.history.stale.is_empty() {
            let stale = self.history.stale[world.rng.usize(..self.history.stale.len())].clone();
            self.speak_late(world, &stale);
        }
        let agents: Vec<_> = self.config.agents.keys().cloned().collect();
        let has_slot = self.is_ready()
            && self.memory.attempts.iter().filter(|it| it.card.is_none()).count() < 4;
        let ready = self.read(|db| db.ready_actors(&agents, 1)).pop().filter(|_| has_slot);
        let free: Vec<_> = (0..self.memory.attempts.len())
            .filter(|at| self.memory.attempts[*at].card.is_none())
            .collect();
        match (ready, world.rng.choice(free)) {
            (Some((actor, _)), other) if other.is_none() || world.rng.bool() => {
                self.begin(world, actor)
            }
            (_, Some(at)) => self.step(world, at),
            _ => return false,
        }
        true
    }

    fn begin(&mut self, world: &mut World, key: ActorKey) {
        let Some(plan) = self.apply(world, |cx| cx.begin_turn(&key, None)).unwrap() else { return };
        promises::a_stopped_thread_sleeps(world, self, &plan.thread);
        let turn = self.read(|db| db.get::<Actor>(&key)).state.turn.unwrap().id;
        let letters = plan.deliveries.iter().filter(|it| {
            matches!(it, Delivery::Message(_) | Delivery::Task(_) | Delivery::Result(_))
        });
        let (carried, prompted) = self.history.turns.entry(turn.clone()).or_default();
        assert!(
            std::mem::replace(carried, letters.count()) <= *carried,
            "a resumed turn holds all that it held"
        );
        assert_eq!(plan.resumed.is_some(), *prompted, "a turn is told if it was interrupted");
        let calling = Calling { actor: key, spawn: SpawnId::from_u128(world.rng.u128(..)) };
        self.memory.attempts.push(Attempt { plan, calling, turn, prompted: false, card: None });
    }

    fn step(&mut self, world: &mut World, at: usize) {
        let attempt = self.memory.attempts[at].clone();
        let (Attempt { plan, calling, turn, .. }, key) = (&attempt, &attempt.calling.actor);
        if !attempt.prompted {
            let warm = Warm {
                spawn: calling.spawn,
                session: key.id(),
                role: plan.role,
                model: None,
                mode: None,
                workdir: ".".into(),
            };
            assert!(
                self.apply(world, |cx| cx.session_ready(key, plan, &warm, Offers::default(), None))
                    .unwrap()
            );
            (self.memory.attempts[at].prompted, self.history.turns.get_mut(turn).unwrap().1) =
                (true, true);
            return;
        }
        let colleague = ["lead", "reviewer", "reviewer", "auditor", "fixer"][world.rng.usize(..5)];
        let claim = arguments(json!({"resource": "build", "reason": "a build", "minutes": 5}));
        match if world.stormy { world.rng.u32(..100) } else { 99 } {
            0..25 if plan.role.can_start_task_threads => self.delegate(world, &attempt, colleague),
            25..32 => self.post(world, &attempt).unwrap(),
            32..40 if plan.role.is_task_assignee => {
                let call = arguments(
                    json!({"summary": "done", "verdict": world.rng.bool().then_some("pass")}),
                );
                self.apply(world, |cx| cx.complete_task(calling, call)).unwrap();
            }
            40..44 if plan.role.can_start_task_threads => {
                _ = self.apply(world, |cx| cx.handoff(calling, colleague, "yours")).unwrap()
            }
            44..52 => _ = self.apply(world, |cx| cx.claim_capacity(calling, &claim)).unwrap(),
            52..54 => _ = self.apply(world, |cx| cx.ask(calling, "which?", Vec::new())).unwrap(),
            54..59 => {
                if let Asked::Card(card) = self
                    .apply(world, |cx| cx.ask_permission(key, &plan.run, &Request::default()))
                    .unwrap()
                {
                    self.memory.attempts[at].card = Some(card);
                }
            }
            59..62 => {
                if let Some(task) = self.read(|db| db.open_tasks_of(key)).pop() {
                    self.apply(world, |cx| cx.cancel_task(calling, &task.id)).unwrap();
                }
            }
            62..67 => {
                let (items, _) = self.apply(world, |cx| cx.steer(key, &plan.run)).unwrap();
                if world.rng.bool() {
                    self.apply(world, |cx| cx.unsteer(key, &items)).unwrap();
                }
            }
            67..70 => self
                .apply(world, |cx| cx.show_progress(key, &plan.run, &Activity::default()))
                .unwrap(),
            70..75 => self.end(world, at, Ending::Crashed("It crashed.".into())),
            75..77 => self.end(world, at, Trouble::Passing.ending("agent", "overloaded")),
            77 => self.end(world, at, Trouble::Lasting.ending("agent", "unknown model")),
            78..81 => {
                let rejection = Rejection {
                    gist: "run it".into(),
                    decision: Decision::TimedOut,
                    may_have_gone_on: world.rng.bool(),
                };
                self.end(world, at, Ending::Rejected(rejection));
            }
            _ => self.end(world, at, Ending::Finished),
        }
    }

    /// The same turn makes the same call, as a model does when its turn runs again.
    fn delegate(&mut self, world: &mut World, attempt: &Attempt, agent: &str) {
        let notify = ["caller", "caller", "all", "none"][world.rng.usize(..4)];
        let name = format!("{} {agent} {notify}", attempt.turn);
        let tasks = vec![
            json!({"agent": agent, "prompt": name, "needs_verdict": notify == "all"});
            if notify == "all" { 2 } else { 1 }
        ];
        let call = arguments(json!({"tasks": tasks, "notify": notify}));
        let result = self.apply(world, |cx| cx.start_tasks(&attempt.calling, &call, None)).unwrap();
        if result["results"][0]["status"] == "started" || self.history.calls.contains_key(&name) {
            self.expect_first_result(name, result);
        }
    }

    fn post(&mut self, world: &World, attempt: &Attempt) -> Result<()> {
        let call: SendMessage = arguments(
            json!({"room": ROOM, "text": attempt.turn, "thread_id": attempt.plan.thread.root}),
        );
        let outgoing = Outgoing { room: ROOM.into(), files: Vec::new() };
        let result = self.apply(world, |cx| cx.send_message(&attempt.calling, &call, outgoing))?;
        self.expect_first_result(format!("{} {:?}", call.text, call.thread_id), result);
        Ok(())
    }

    fn expect_first_result(&mut self, call: String, mut result: Value) {
        let replayed = result.as_object_mut().unwrap().remove("replayed").is_some();
        match self.history.calls.get(&call) {
            Some(first) => {
                assert!(replayed && *first == result, "a repeated call returns its first result")
            }
            None => drop(self.history.calls.insert(call, result)),
        }
    }

    fn end(&mut self, world: &mut World, at: usize, ending: Ending) {
        let attempt = self.memory.attempts.remove(at);
        let key = &attempt.calling.actor;
        // Codex says nothing as it breaks off, and the message is then answered by the turn that
        // follows.
        let goes_on = |it: &Rejection| {
            !it.may_have_gone_on && self.read(|db| db.get::<Actor>(key)).state.handoff.is_none()
        };
        let text = if matches!(&ending, Ending::Rejected(it) if goes_on(it)) { "" } else { "text" };
        self.apply(world, |cx| {
            cx.end_turn(key, &attempt.plan.run, Report { text: text.into(), ..ending.into() })
        })
        .unwrap();
        if self.read(|db| db.get::<Actor>(key)).state.turn.is_none() {
            for delivery in &attempt.plan.deliveries {
                if let Delivery::Result(task) = delivery {
                    *self.history.heard.entry(task.id.clone()).or_default() += 1;
                }
            }
        }
        self.history.stale.push(attempt);
    }

    /// A process that was stopped, replaced or is done calls a tool and reports an end. Neither may
    /// have an effect.
    fn speak_late(&mut self, world: &World, stale: &Attempt) {
        let before = self.read(|db| Ok((db.journal_end()?, db.outbox_depth()?)));
        assert_eq!(self.post(world, stale).unwrap_err().code, Code::Stopped);
        let report = Report { text: "late".into(), ..Ending::Finished.into() };
        self.apply(world, |cx| cx.end_turn(&stale.calling.actor, &stale.plan.run, report)).unwrap();
        assert_eq!(
            self.read(|db| Ok((db.journal_end()?, db.outbox_depth()?))),
            before,
            "a stale report changes nothing"
        );
    }
}
