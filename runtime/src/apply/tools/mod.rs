//! The calls of the tools that act. Each goes to the folder of its subject, once its caller is
//! known to be in its turn.

pub mod caller;
pub mod send_message;

use serde_json::Value;
use taskloom_context_mcp::actions::{
    ClaimCapacity, CompleteTask, Land, SendMessage, StartTasks, Tell,
};

use crate::{
    Result,
    apply::{
        approvals::asking,
        capacity::requests,
        landings::by_author,
        news,
        tasks::{complete, handoff, snapshot::CallersFiles, start},
        terminal::own_thread,
        tools::{caller::ToolCaller, send_message::Outgoing},
        turns::progress,
        tx::Tx,
    },
    model::{ClaimId, Frozen, Outlook, TaskId},
    render::{terminal, tool_result},
};

/// A call of a tool that changes something.
#[derive(Clone, Debug)]
pub enum ToolCall {
    SendMessage(SendMessage, Outgoing),
    StartTasks(StartTasks, Option<CallersFiles>),
    CompleteTask(CompleteTask),
    CancelTask(TaskId),
    Handoff {
        agent: String,
        prompt: String,
    },
    Ask {
        question: String,
        options: Vec<String>,
    },
    ClaimCapacity(ClaimCapacity),
    ReleaseCapacity(ClaimId),
    /// With the worktree's change, or why it has none that could land.
    Land(Land, Result<Frozen>),
    CancelLanding,
    Tell(Tell),
    ReportProgress(Outlook),
}

pub fn call(tx: &mut Tx<'_>, caller: &ToolCaller, call: ToolCall) -> Result<Value> {
    let actor = caller.in_its_turn(tx)?;
    let key = &actor.key;
    match call {
        ToolCall::SendMessage(call, outgoing) => send_message::send(tx, key, &call, outgoing),
        ToolCall::StartTasks(call, files) => {
            own_thread::renew_tasks_if_idle(tx, &actor)?;
            start::tasks(tx, key, &call, files)
        }
        ToolCall::CompleteTask(call) => {
            Ok(tool_result::completed(complete::complete(tx, &actor, call)?))
        }
        ToolCall::Land(call, frozen) => by_author::land(tx, key, &call, frozen),
        ToolCall::CancelLanding => by_author::cancel(tx, key),
        ToolCall::Tell(call) => news::tell(tx, key, &call),
        ToolCall::ReportProgress(outlook) => {
            progress::report(tx, key, outlook)?;
            Ok(tool_result::recorded())
        }
        ToolCall::CancelTask(task) => complete::cancel(tx, key, &task),
        ToolCall::Handoff { .. } if actor.state.run().is_none() => Err(terminal::needs_a_turn()),
        ToolCall::Handoff { agent, prompt } => handoff::ask(tx, &actor, &agent, &prompt),
        ToolCall::Ask { question, options } => {
            own_thread::post_root(tx, key)?;
            asking::question(tx, key, &question, options)
        }
        ToolCall::ClaimCapacity(call) => {
            own_thread::post_root(tx, key)?;
            requests::claim(tx, key, &call)
        }
        ToolCall::ReleaseCapacity(claim) => {
            requests::release(tx, Some(key), &claim)?;
            Ok(tool_result::released())
        }
    }
}

/// The first result, if this message has been sent. Its files may be gone by now, so this comes
/// before their checks.
pub fn sent_before(tx: &Tx<'_>, caller: &ToolCaller, call: &SendMessage) -> Result<Option<Value>> {
    let actor = caller.in_its_turn(tx)?;
    send_message::first_result(tx, &actor.key, call)
}

/// The result of a call of `land` for which git need not read the worktree.
pub fn landed_before(tx: &Tx<'_>, caller: &ToolCaller, call: &Land) -> Result<Option<Value>> {
    let actor = caller.in_its_turn(tx)?;
    by_author::known_result(tx, &actor.key, call)
}
