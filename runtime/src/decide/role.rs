//! Which tools an actor gets.

use taskloom_context_mcp::Role;

use crate::{
    config::{Agent, Config, Workspace},
    model::{Room, Thread},
};

/// `max_depth` is that of the thread's request.
pub fn role(
    config: &Config,
    agent: &Agent,
    room: &Room,
    thread: &Thread,
    max_depth: u32,
    is_assignee: bool,
) -> Role {
    let mut role = Role::default();
    role.is_task_assignee = is_assignee;
    role.reads_only = thread.is_catchup();
    role.has_capacity = !role.reads_only && !config.resources.is_empty();
    if !role.reads_only && thread.gate.is_none() {
        role.can_start_task_threads = agent.may_delegate() && thread.depth < max_depth;
        role.can_land = agent.workspace == Workspace::Worktree && room.land(config).is_some();
    }
    role
}
