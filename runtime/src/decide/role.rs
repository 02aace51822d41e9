//! Which tools an actor gets.

use taskloom_context_mcp::Role;

use crate::{
    config::{Agent, Config},
    model::Thread,
};

/// `max_depth` is that of the thread's request.
pub fn role(
    config: &Config,
    agent: &Agent,
    thread: &Thread,
    max_depth: u32,
    is_assignee: bool,
) -> Role {
    let mut role = Role::default();
    role.is_task_assignee = is_assignee;
    role.reads_only = thread.is_catchup();
    if !role.reads_only {
        role.can_start_task_threads = agent.can_delegate != Some(false) && thread.depth < max_depth;
        role.has_capacity = !config.resources.is_empty();
    }
    role
}
