//! What must hold. It is judged by the rooms, and by what people meant, wherever those can show it.

mod approvals;
mod budgets;
mod once;
mod spending;
mod stops;
mod waking;

pub(super) use self::{
    approvals::as_a_command_runs_unasked,
    once::no_event_is_skipped,
    waking::{no_loop_sleeps_past_its_work, nothing_is_left},
};
use super::{
    Machine, TurnHistory, World,
    people::{FORGED, Place, Word},
};
use crate::{
    apply::testkit::{RunningTurn, user},
    model::Task,
    render::prompt::PromptItem,
};

pub(super) fn after_each_step(world: &World, machine: &mut Machine) {
    approvals::every_yes_is_an_approvers(world, machine);
    budgets::holders_fit_their_slots(machine);
    spending::a_turn_over_a_limit_is_interrupted(world, machine);
    waking::every_waiting_item_is_woken(machine);
    waking::no_loop_sleeps_past_its_work(machine);
}

pub(super) fn as_a_turn_begins(world: &World, machine: &mut Machine, turn: &RunningTurn) {
    as_an_agent_hears(&turn.plan.items);
    stops::a_stopped_request_sleeps(world, machine, &turn.plan.thread);
    spending::no_turn_starts_over_a_limit(world, machine, turn);
    let first_attempt = TurnHistory {
        thread: turn.plan.thread.clone(),
        began: world.chat.now,
        carried: 0,
        prompted: false,
    };
    let is_new = !machine.history.turns.contains_key(&turn.id);
    let history = machine.history.turns.entry(turn.id.clone()).or_insert(first_attempt);
    once::a_resumed_turn_holds_what_it_held(world, history, turn);
    budgets::a_turn_is_within_its_limits(world, machine, turn, is_new);
}

pub(super) fn as_an_agent_hears(items: &[PromptItem]) {
    for item in items {
        if let PromptItem::Message(said) = item {
            assert_ne!(said.sender, user("eve"), "somebody who is no user reached an agent");
            assert_ne!(said.text, FORGED, "an edit of somebody else's message counted");
        }
    }
}

/// Once the work has run out.
pub(super) fn at_rest(world: &World, machines: &[Machine]) {
    once::no_post_is_sent_twice(world);
    once::no_event_is_skipped(world);
    once::every_request_has_one_answer(world);
    approvals::every_confirmed_handoff_was_approved(world);
    budgets::no_task_is_too_deep(world);
    for machine in machines {
        waking::nothing_is_left(machine);
        let mut tasks = machine.daemon.read(|db| db.all::<Task>());
        tasks.retain(|task| task.created >= world.storm_began.1);
        budgets::no_request_overspends(world, machine, &tasks);
        spending::every_cost_is_counted_once(world, machine, &tasks);
        for task in &tasks {
            once::a_task_ends_once(world, machine, task);
            once::its_caller_hears_once(world, machine, task);
        }
    }
}

impl World {
    /// Oldest first.
    pub(super) fn words_in<'a>(
        &'a self,
        place: &'a Place,
    ) -> impl DoubleEndedIterator<Item = &'a Word> {
        self.words.iter().filter(move |word| word.place == *place)
    }
}
