//! What a request has left. A peer can send lower limits along with a task, never higher ones.

use std::time::Duration;

use crate::{config::Limits, model::Budget};

/// How many more tasks and handoffs it may start.
pub fn tasks_left(limits: &Limits, budget: &Budget) -> u32 {
    lower(limits.max_tasks_per_request, budget.max_tasks).saturating_sub(budget.tasks)
}

pub fn max_depth(limits: &Limits, budget: &Budget) -> u32 {
    lower(limits.max_task_depth, budget.max_depth)
}

/// The working time of a task whose caller has asked for this much.
pub fn task_time(limits: &Limits, asked: Option<Duration>) -> Duration {
    lower(limits.task_deadline, asked)
}

fn lower<T: Ord>(limit: T, asked: Option<T>) -> T {
    match asked {
        Some(asked) => asked.min(limit),
        None => limit,
    }
}
