//! Budgets, depth and slots hold.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    apply::testkit::RunningTurn,
    model::*,
    simulation::{
        MAX_DEPTH, MAX_TASKS, MAX_TURNS_PER_DAY, MAX_TURNS_PER_HOUR, Machine, World,
        people::{Meaning, Place},
    },
};

/// Turns are counted a minute at a time.
const NEARLY_AN_HOUR: Duration = Duration::from_mins(59);

/// A reload that takes a slot away throws no holder out.
pub fn holders_fit_their_slots(machine: &mut Machine) {
    let claims = machine.daemon.read(|db| db.claims_on("build"));
    let holders = claims.iter().filter(|claim| claim.has_slot()).count();
    let slots = machine.daemon.config.resources["build"].slots;
    assert!(holders <= slots.max(machine.history.holders), "{holders} hold {slots} slots");
    machine.history.holders = holders;
}

pub fn a_turn_is_within_its_limits(
    world: &World,
    machine: &Machine,
    turn: &RunningTurn,
    is_new: bool,
) {
    let thread = &turn.plan.thread;
    if thread.depth >= machine.daemon.config.limits.max_task_depth {
        assert!(!turn.plan.role.can_start_task_threads, "an agent may nest tasks too deep");
    }
    if !is_new {
        return;
    }
    let now = world.chat.now;
    let turns = || machine.history.turns.values();

    let place = Place::of_thread(thread);
    let retries = world.words_in(&place).filter(|word| word.meaning == Meaning::Retry).count();
    let this_hour =
        turns().filter(|it| it.thread.key == thread.key && now.since(it.began) < NEARLY_AN_HOUR);
    let allowed = MAX_TURNS_PER_HOUR as usize * (1 + retries);
    assert!(this_hour.count() <= allowed, "a thread has too many turns in an hour");

    if thread.requester.is_some() {
        let today = turns()
            .filter(|it| it.thread.requester == thread.requester && it.began.day() == now.day());
        assert!(today.count() <= MAX_TURNS_PER_DAY as usize, "a person has too many turns");
    }
}

pub fn no_task_is_too_deep(world: &World) {
    for post in world.chat.posts() {
        assert!(post.mark.depth <= Some(MAX_DEPTH), "the task {} is too deep", post.id);
    }
}

/// A request gets its budget anew for each message to its agent, or as a peer's task.
pub fn no_request_overspends(world: &World, machine: &Machine, tasks: &[Task]) {
    let mut spent = BTreeMap::<ThreadKey, usize>::new();
    for caller in tasks.iter().filter_map(Task::calling_actor) {
        let thread: Thread = machine.daemon.read(|db| db.get(&caller.thread));
        *spent.entry(thread.request).or_default() += 1;
    }
    for (request, spent) in spent {
        let place = Place::of_thread(&machine.daemon.read(|db| db.get(&request)));
        let messages =
            world.words_in(&place).filter(|it| matches!(it.meaning, Meaning::Request(_)));
        let budgets = messages.count().max(1);
        assert!(spent <= MAX_TASKS as usize * budgets, "{place:?} started {spent} tasks");
    }
}
