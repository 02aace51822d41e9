//! No turn starts over a limit in money, and no cost is counted twice or lost.

use crate::{
    apply::testkit::RunningTurn,
    model::*,
    simulation::{
        Charge, MAX_COST_PER_DAY, MAX_COST_PER_REQUEST, Machine, World,
        people::{Meaning, Place},
    },
};

/// Every amount is a multiple of a quarter, so sums are exact.
fn charged(machine: &Machine, counts: impl Fn(&Charge) -> bool) -> f64 {
    machine.history.charges.iter().filter(|it| counts(it)).map(|it| it.dollars).sum()
}

fn has_spent_the_day(world: &World, machine: &Machine) -> bool {
    charged(machine, |it| it.at.day() == world.chat.now.day()) >= MAX_COST_PER_DAY
}

pub fn no_turn_starts_over_a_limit(world: &World, machine: &Machine, turn: &RunningTurn) {
    assert!(!has_spent_the_day(world, machine), "a turn starts over the day's limit");
    let request: Thread = machine.daemon.read(|db| db.get(&turn.plan.thread.request));
    let Spending { granted, .. } = request.spending;
    // A direct message holds many requests.
    let spent = match request.kind {
        ThreadKind::Direct => request.spending.cost().unwrap_or_default(),
        _ => charged(machine, |it| it.request.key == request.key),
    };
    assert!(spent < MAX_COST_PER_REQUEST + granted, "a turn starts over its request's limit");

    let place = Place::of_thread(&request);
    let mut yeses = world.words_in(&place).filter(|word| word.person == "ana");
    let has_a_yes = yeses.any(|word| matches!(word.meaning, Meaning::Approval { .. }));
    assert!(granted == 0.0 || has_a_yes, "a request has more money than any approver allowed");
}

pub fn a_turn_over_a_limit_is_interrupted(world: &World, machine: &Machine) {
    let processes = &machine.daemon.processes;
    for turn in processes.turns.iter().filter(|it| !processes.interrupted.contains(&it.plan.run)) {
        no_turn_starts_over_a_limit(world, machine, turn);
    }
}

pub fn every_cost_is_counted_once(world: &World, machine: &Machine, tasks: &[Task]) {
    let usage = machine.daemon.read(|db| db.all::<Usage>());
    let counted: f64 = usage.iter().filter_map(|usage| usage.tally().cost).sum();
    assert_eq!(counted, charged(machine, |_| true), "the days' costs");
    for task in tasks {
        let charged = charged(machine, |it| it.task.as_ref() == Some(&task.id));
        assert_eq!(task.cost.unwrap_or_default(), charged, "the cost of {}", task.id);
    }
    for Charge { at, request, .. } in &machine.history.charges {
        if *at >= world.storm_began.1 && request.kind != ThreadKind::Direct {
            let counted = machine.daemon.read(|db| db.get::<Thread>(&request.key)).spending.cost();
            let charged = charged(machine, |it| it.request.key == request.key);
            assert_eq!(counted, Some(charged), "the cost of the request {}", request.key);
        }
    }
}
