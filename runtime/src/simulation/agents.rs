//! Agents that do anything that their tools allow, at random, and fail in every way.

use serde_json::{Value, json};
use taskloom_context_mcp::actions::SendMessage;

use super::{Machine, World, promises, spending};
use crate::{
    Code,
    apply::{
        Asked, Input, Outgoing, Report, Steered, ToolCall,
        testkit::{RunningTurn, arguments},
    },
    decide::{
        trouble::Trouble,
        turn::{Ending, Rejection},
    },
    model::*,
    render::{progress::Activity, prompt::PromptItem},
};

/// The supervisor hands out slots, or one turn takes a step. Returns whether either happened.
pub(super) fn work(world: &mut World, machine: &mut Machine) -> bool {
    if world.chance(5) {
        speak_late(world, machine);
    }
    // An interrupted turn may take a few more steps.
    if !world.chance(50) && machine.daemon.wind_down(&world.chat) {
        return true;
    }
    let free = machine.daemon.processes.turns.iter().filter(|turn| turn.card.is_none());
    let chosen = world.rng.choice(free.collect::<Vec<_>>()).cloned();
    if (chosen.is_none() || world.rng.bool())
        && let Some(begun) = machine.daemon.schedule(&world.chat)
    {
        for turn in &begun {
            promises::as_a_turn_begins(world, machine, turn);
        }
        return true;
    }
    let Some(turn) = chosen else { return false };
    if turn.prompted {
        step(world, machine, &turn);
    } else if machine.daemon.prompt(&world.chat, &turn) {
        machine.history.turns.get_mut(&turn.id).unwrap().prompted = true;
    }
    true
}

fn step(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    let role = turn.plan.role;
    if role.reads_only || !world.stormy {
        return end(world, machine, turn, Ending::Finished);
    }
    match world.rng.u32(..100) {
        0..25 if role.can_start_task_threads => delegate(world, machine, turn),
        25..29 => post(world, machine, turn),
        29..46 => call_a_small_tool(world, machine, turn),
        46..58 => ask_to_run(world, machine, turn),
        58..63 => steer(world, machine, turn),
        76..84 => spending::report(world, machine, turn),
        63..66 => {
            let progress = Input::ShowProgress {
                actor: turn.actor.clone(),
                run: turn.plan.run.clone(),
                activity: Activity::default(),
            };
            machine.daemon.tell(&world.chat, progress);
        }
        66..70 => end(world, machine, turn, Ending::Crashed("It crashed.".into())),
        70..72 => end(world, machine, turn, Trouble::Passing.ending("agent", "overloaded")),
        72 => end(world, machine, turn, Trouble::Lasting.ending("agent", "unknown model")),
        73..76 => {
            let rejection = Rejection {
                gist: "run it".into(),
                decision: Decision::TimedOut,
                may_have_gone_on: world.rng.bool(),
            };
            end(world, machine, turn, Ending::Rejected(rejection));
        }
        _ => end(world, machine, turn, Ending::Finished),
    }
}

fn colleague(world: &mut World) -> &'static str {
    world.pick(&["lead", "reviewer", "reviewer", "auditor", "fixer", "auditor@dev", "reviewer@dev"])
}

fn call_a_small_tool(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    let role = turn.plan.role;
    let open_task = machine.daemon.read(|db| db.open_tasks_of(&turn.actor)).pop();
    let call = match (world.rng.u32(..20), open_task) {
        (0..7, _) if role.is_task_assignee => {
            let verdict = world.rng.bool().then_some("pass");
            ToolCall::CompleteTask(arguments(json!({"summary": "done", "verdict": verdict})))
        }
        (7..11, _) if role.can_start_task_threads => {
            ToolCall::Handoff { agent: colleague(world).into(), prompt: "yours".into() }
        }
        (11..13, _) => ToolCall::Ask { question: "which?".into(), options: Vec::new() },
        (13..16, Some(task)) => ToolCall::CancelTask(task.id),
        _ => {
            let priority = world.pick(&["pr", "pr", "release"]);
            let claim =
                json!({"resource": "build", "reason": "x", "minutes": 5, "priority": priority});
            ToolCall::ClaimCapacity(arguments(claim))
        }
    };
    machine.daemon.call(&world.chat, turn, call).unwrap();
}

fn ask_to_run(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    let command = world.pick(&["make", "make install"]);
    if machine.daemon.ask_to_run(&world.chat, turn, command) == Asked::Decided(Decision::Approved) {
        promises::as_a_command_runs_unasked(machine, turn, command);
    }
}

fn steer(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    let steer = Input::Steer { actor: turn.actor.clone(), run: turn.plan.run.clone() };
    let Steered { rows, items } = machine.daemon.ask(&world.chat, steer);
    promises::as_an_agent_hears(&items);
    if world.rng.bool() {
        machine.daemon.tell(&world.chat, Input::Unsteer { actor: turn.actor.clone(), rows });
    }
}

/// The same turn makes the same call, as a model does when its turn runs again.
fn delegate(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    let agent = colleague(world);
    let notify = world.pick(&["caller", "caller", "all", "none"]);
    let name = format!("{} {agent} {notify}", turn.id);
    let task = json!({"agent": agent, "prompt": name, "needs_verdict": notify == "all"});
    let tasks = vec![task; if notify == "all" { 2 } else { 1 }];
    let call = ToolCall::StartTasks(arguments(json!({"tasks": tasks, "notify": notify})), None);
    let result = machine.daemon.call(&world.chat, turn, call).unwrap();
    if result["results"][0]["status"] == "started" || machine.history.calls.contains_key(&name) {
        expect_first_result(machine, name, result);
    }
}

fn message_of(turn: &RunningTurn) -> ToolCall {
    let Thread { room, root, .. } = &turn.plan.thread;
    let call: SendMessage = arguments(json!({"room": room, "text": turn.id, "thread_id": root}));
    ToolCall::SendMessage(call, Outgoing { room: room.clone(), files: Vec::new() })
}

fn post(world: &World, machine: &mut Machine, turn: &RunningTurn) {
    let result = machine.daemon.call(&world.chat, turn, message_of(turn)).unwrap();
    expect_first_result(machine, format!("{} {:?}", turn.id, turn.plan.thread.root), result);
}

fn expect_first_result(machine: &mut Machine, call: String, mut result: Value) {
    let replayed = result.as_object_mut().unwrap().remove("replayed").is_some();
    if let Some(first) = machine.history.calls.insert(call, result.clone()) {
        assert!(replayed && first == result, "a repeated call returns its first result");
    }
}

fn end(world: &mut World, machine: &mut Machine, turn: &RunningTurn, ending: Ending) {
    let state = |machine: &Machine| machine.daemon.read(|db| db.get::<Actor>(&turn.actor)).state;
    // Codex says nothing as it breaks off, and the turn that follows then answers the message.
    let breaks_off = matches!(&ending, Ending::Rejected(it) if !it.may_have_gone_on);
    let text = if breaks_off && state(machine).handoff.is_none() { "" } else { "text" };
    let went_well = matches!(ending, Ending::Finished);
    let mut report = Report { text: text.into(), ..ending.into() };
    spending::add_to(&mut report, world, machine, turn);
    machine.daemon.end_turn(&world.chat, turn, report);
    machine.daemon.processes.cut_short.push(turn.clone());
    if state(machine).turn.is_some() {
        return;
    }
    if let Some(task) = &turn.plan.task
        && went_well
        && !machine.daemon.read(|db| db.get::<Task>(&task.id)).is_open()
    {
        machine.history.finished.insert(task.id.clone());
    }
    for item in &turn.plan.items {
        if let PromptItem::Result(task) = item {
            *machine.history.heard.entry(task.id.clone()).or_default() += 1;
        }
    }
}

/// An attempt that is over calls a tool and reports an end. Neither may have an effect.
fn speak_late(world: &mut World, machine: &mut Machine) {
    let Some(stale) = world.rng.choice(&machine.daemon.processes.cut_short).cloned() else {
        return;
    };
    spending::repeat(world, machine, &stale);
    let daemon = &mut machine.daemon;
    let effects = |db: crate::store::Db<'_>| Ok((db.journal_end()?, db.outbox_depth()?));
    let before = daemon.read(effects);
    let has_new_turn = daemon.processes.turns.iter().any(|it| it.process == stale.process);
    if !has_new_turn {
        let refusal = daemon.call(&world.chat, &stale, message_of(&stale)).unwrap_err();
        assert_eq!(refusal.code, Code::Stopped);
    }
    let report = Box::new(Report { text: "late".into(), ..Ending::Finished.into() });
    daemon.tell(&world.chat, Input::EndTurn { actor: stale.actor, run: stale.plan.run, report });
    assert_eq!(daemon.read(effects), before, "a stale report changes nothing");
}
