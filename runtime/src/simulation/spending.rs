//! What the agents' models charge, and the ways in which a daemon hears of that.

use super::{Charge, Machine, PRICE, World};
use crate::{
    apply::{Input, Report, testkit::RunningTurn},
    model::*,
};

/// The session's running total grows, or starts anew, and is reported in the turn.
pub(super) fn report(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    let earlier = tab_of(machine, turn).clone();
    spend(world, machine, turn);
    let tab = tab_of(machine, turn).clone();
    let cost = |tab| Input::Cost { actor: turn.actor.clone(), spawn: turn.process.spawn, tab };
    machine.daemon.tell(&world.chat, cost(tab.clone()));
    // A report can come twice, or be overtaken.
    if world.chance(30) {
        machine.daemon.tell(&world.chat, cost(tab));
        machine.daemon.tell(&world.chat, cost(earlier));
    }
}

/// Adds what an agent reports as its attempt ends.
pub(super) fn add_to(
    report: &mut Report,
    world: &mut World,
    machine: &mut Machine,
    turn: &RunningTurn,
) {
    if world.chance(40) {
        report.tokens = Some(Tokens { input: 1_000_000, ..Tokens::default() });
        if turn.process.program == 0 {
            spend(world, machine, turn);
        } else {
            charge(world, machine, turn, PRICE);
        }
    }
    report.tab = Some((turn.process.spawn, tab_of(machine, turn).clone()));
}

/// The last report of an attempt that is over comes again.
pub(super) fn repeat(world: &World, machine: &mut Machine, stale: &RunningTurn) {
    let tab = tab_of(machine, stale).clone();
    let cost = Input::Cost { actor: stale.actor.clone(), spawn: stale.process.spawn, tab };
    machine.daemon.tell(&world.chat, cost);
}

fn spend(world: &mut World, machine: &mut Machine, turn: &RunningTurn) {
    if turn.process.program != 0 {
        return;
    }
    let dollars = world.pick(&[0.25, 0.5, 1.5]);
    let last = tab_of(machine, turn).total.as_ref().map_or(0.0, |(last, _)| *last);
    let starts_anew = dollars < last && world.chance(10);
    let total = if starts_anew { dollars } else { last + dollars };
    tab_of(machine, turn).add((total, DOLLARS.into()));
    charge(world, machine, turn, dollars);
}

/// A new process that has loaded a session goes on from that one's total.
fn tab_of<'a>(machine: &'a mut Machine, turn: &RunningTurn) -> &'a mut Tab {
    let total = turn.plan.session.as_ref().and(turn.plan.session_cost.clone());
    machine.history.tabs.entry(turn.process.spawn).or_insert(Tab { total, spent: 0.0 })
}

fn charge(world: &World, machine: &mut Machine, turn: &RunningTurn, dollars: f64) {
    let request = machine.daemon.read(|db| db.get(&turn.plan.thread.request));
    let task = turn.plan.task.as_ref().filter(|task| task.begun).map(|task| task.id.clone());
    machine.history.charges.push(Charge { at: world.chat.now, request, task, dollars });
}
