//! The tool `start_task_threads`. Each task of a call starts or is refused on its own.

use serde_json::Value;
use taskloom_context_mcp::actions::{MAX_TEXT_BYTES, NewTask, Notify, StartTasks};
use taskloom_transports::RoomId;

use crate::{
    Code, Result,
    apply::{
        budgets,
        guard::{Guarded, Halt, refuse},
        presence, receipts,
        tasks::{
            assignees, deadline, open,
            snapshot::{self, CallersFiles},
        },
        terminal::own_thread,
        turns::effects,
        tx::Tx,
    },
    decide::address::{Asker, check_accepts},
    model::*,
    render::{self, effect, refusal, tool_result},
};

/// What the tasks of one call share.
struct Call<'a> {
    caller: &'a ActorKey,
    notify: Notify,
    files: Option<CallersFiles>,
    /// The first that has started.
    first: Option<TaskId>,
}

pub fn tasks(
    tx: &mut Tx<'_>,
    caller: &ActorKey,
    arguments: &StartTasks,
    files: Option<CallersFiles>,
) -> Result<Value> {
    let operation = arguments.operation_id.as_deref();
    let receipt = receipts::key_of_call(tx, caller, "start_task_threads", arguments, operation)?;
    if let Some(result) = receipts::replay(tx, &receipt)? {
        return Ok(result);
    }

    let mut call =
        Call { caller, notify: arguments.notify.unwrap_or_default(), files, first: None };
    let mut entries = Vec::new();
    for new in &arguments.tasks {
        let found = match assignees::find(tx, caller, new, arguments.queue == Some(true)) {
            Ok(found) => found,
            Err(halt) => {
                entries.push(refused(tx, caller, &new.agent, halt)?);
                continue;
            }
        };
        for assignee in found.assignees {
            let entry = match start(tx, &mut call, new, &found.room, &assignee) {
                Ok(task) => tool_result::task_started(&task, note_for_caller(tx, &task)),
                Err(halt) => refused(tx, caller, assignee.name(), halt)?,
            };
            entries.push(entry);
        }
    }

    let any_started = call.first.is_some();
    let result = tool_result::tasks(entries, call.notify, any_started);
    if any_started {
        receipts::keep(tx, receipt, &result)?;
    }
    Ok(result)
}

fn start(
    tx: &mut Tx<'_>,
    call: &mut Call<'_>,
    new: &NewTask,
    room: &RoomId,
    assignee: &Assignee,
) -> Guarded<Task> {
    let caller = call.caller;
    let parent = tx.thread(&caller.thread)?;
    check(tx, caller, &parent, new, assignee)?;

    let mut thread = match assignees::followed(tx, caller, new) {
        Ok(Some(earlier)) => tx.thread(&earlier.thread)?,
        // Somebody's pull request gets nothing that was made for the team's own files.
        Ok(None) | Err(Halt::Refusal(_)) if parent.is_review || parent.is_from_fork => {
            parent.child(tx.new_id(), room.clone(), tx.now)
        }
        Ok(None) | Err(Halt::Refusal(_)) => {
            parent.child(tx.new_thread_key(room, assignee.name())?, room.clone(), tx.now)
        }
        Err(fault) => return Err(fault),
    };
    let id = tx.short_id("task");
    let mut task = Task::new(id, &thread, Caller::Actor(caller.clone()), assignee.clone(), tx.now);
    task.brief.needs_verdict = new.needs_verdict == Some(true);
    if let Some(files) = &call.files {
        task.brief.snapshot = snapshot::for_task(tx, &task, files)?;
    }
    if parent.is_review {
        snapshot::require_for_review(tx, &task, &parent)?;
        thread.is_review |= task.brief.snapshot.is_some();
    }
    own_thread::post_root(tx, caller)?;
    budgets::spend_task(tx, caller)?;

    thread.task = Some(task.id.clone());
    thread.speaker = parent.speaker;
    thread.touched = tx.now;
    tx.put(&thread)?;

    task.parent = parent.task;
    task.asked_at = tx.actor(caller)?.state.asked_at;
    task.notify = call.notify;
    task.call = call.first.get_or_insert_with(|| task.id.clone()).clone();
    task.time_left = deadline::of_minutes(tx, new.deadline_minutes);
    task.brief.prompt = new.prompt.clone();
    task.brief.outcome = new.outcome.clone().filter(|outcome| !outcome.is_empty());

    effects::note(tx, caller, effect::started(&task))?;
    open::admit(tx, &task)?;
    open::post(tx, &task)?;
    Ok(task)
}

fn check(
    tx: &Tx<'_>,
    caller: &ActorKey,
    thread: &Thread,
    new: &NewTask,
    assignee: &Assignee,
) -> Guarded<()> {
    if new.prompt.len() + new.outcome.as_ref().map_or(0, String::len) > MAX_TEXT_BYTES {
        return refuse(refusal::prompt_too_large());
    }
    if tx.actor(caller)?.state.handoff.is_some() {
        return refuse(refusal::handed_on());
    }
    let asker = Asker { agent: Some(&caller.agent), thread: Some(thread) };
    check_accepts(tx.config, assignee.name(), &asker).map_err(Halt::Refusal)
}

/// What a caller would otherwise get wrong about a task's verdict.
fn note_for_caller(tx: &Tx<'_>, task: &Task) -> Option<String> {
    if task.brief.snapshot.is_none() && tx.config.is_terminal(task.caller.name()) {
        return Some(render::terminal::NO_FILES.into());
    }
    let assignee = tx.settings(&task.worker()?).ok()??;
    render::task::note_for_caller(&assignee, task.brief.snapshot.as_ref())
}

/// A refusal's entry in the result. A fault fails the whole call.
fn refused(tx: &mut Tx<'_>, caller: &ActorKey, agent: &str, halt: Halt) -> Result<Value> {
    let refusal = halt.into_refusal()?;
    if refusal.code == Code::NotConfined {
        tx.say_as(caller, render::notice::failure(&refusal))?;
    }
    let mut live = None;
    if refusal.code == Code::NoRecipient {
        live = Some(presence::colleagues(tx, caller)?);
    }
    Ok(tool_result::task_refused(agent, &refusal, live))
}
