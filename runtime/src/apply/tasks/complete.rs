//! The tools that end a task: `complete_task` for its assignee, and `cancel_task` for its caller.

use serde_json::{Value, json};
use taskloom_context_mcp::actions::{CompleteTask, Completion};

use crate::{
    Result,
    apply::{awaited, tasks::end, turns::effects, tx::Tx},
    decide::task::{Move, lacks_verdict},
    model::*,
    render::{effect, refusal, tool_result::Completed},
};

/// Records the outcome. The task ends with it when the turn does.
pub fn complete(tx: &mut Tx<'_>, actor: &Actor, call: CompleteTask) -> Result<Completed> {
    let Some(task) = tx.work_of(&actor.key)?.filter(|task| task.recorded.is_none()) else {
        return Ok(Completed::AlreadyRecorded);
    };
    if !task.begun {
        return Ok(Completed::NotBegun);
    }
    if awaited::by(tx, actor)?.tasks {
        return Ok(Completed::OpenTasks);
    }
    if actor.state.handoff.is_some() {
        return Ok(Completed::HandedOff);
    }
    let status = match call.status {
        None | Some(Completion::Complete) => TaskStatus::Complete,
        Some(Completion::Partial) => TaskStatus::Partial,
        Some(Completion::Failed) => TaskStatus::Failed,
    };
    let outcome = Outcome::new(status, None, call.summary).with_verdict(call.verdict);
    if lacks_verdict(&task, &outcome) {
        return Ok(Completed::VerdictNeeded);
    }
    tx.move_task(&task, Move::Recorded(outcome))?;
    effects::note(tx, &actor.key, effect::completed())?;
    Ok(Completed::Recorded)
}

/// Returns the task as it then stands.
pub fn cancel(tx: &mut Tx<'_>, caller: &ActorKey, id: &TaskId) -> Result<Value> {
    let task = tx.db.find::<Task>(id)?;
    let Some(task) = task.filter(|task| task.calling_actor() == Some(caller)) else {
        return Err(refusal::not_your_task(id));
    };
    if task.gate.is_some() {
        return Err(refusal::is_a_gates_task(id));
    }
    effects::note(tx, caller, effect::cancelled(id))?;
    end::task(tx, id, Outcome::cancelled(Reason::CallerCancelled))?;
    Ok(json!(crate::Task::read(tx.db, &tx.db.get(id)?)?))
}
