//! Tasks that no agent gave: from a script, a schedule or a hook.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;
use taskloom_context_mcp::actions::{MAX_TEXT_BYTES, check_operation_id};

use crate::{
    Result,
    apply::{
        presence,
        receipts::{self, digest},
        tasks::{
            open,
            snapshot::{self, CallersFiles},
        },
        tx::Tx,
    },
    config::Schedule,
    decide::address::{Address, Asker, resolve},
    model::*,
    render::refusal,
};

/// A task from outside the chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    /// One of this daemon's agents, by name or role.
    pub agent: String,
    /// What it should do.
    pub prompt: String,
    /// The room for the task's thread, by alias or id.
    pub room: String,
    /// Untrusted text that goes with the prompt.
    pub payload: Option<String>,
    /// A key that makes a repeat return the first task.
    pub operation_id: Option<String>,
    /// What the task names as its caller.
    pub caller: String,
    /// Whether the task fails unless its assignee gives a verdict.
    #[serde(default)]
    pub needs_verdict: bool,
    /// The people whom its result mentions if it fails or asks for changes. By default that is
    /// nobody where the caller is `script`, and otherwise the approvers in the room.
    #[serde(default)]
    pub mention: Option<Vec<String>>,
    /// A folder whose files the task starts from, uncommitted ones included. It must be in the
    /// assignee's repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<PathBuf>,
    /// Those files, once they have been read.
    #[serde(skip)]
    pub(crate) files: Option<Box<CallersFiles>>,
}

impl Assignment {
    /// A task for `agent` in `room`.
    pub fn new(
        agent: impl Into<String>,
        prompt: impl Into<String>,
        room: impl Into<String>,
    ) -> Self {
        Self {
            agent: agent.into(),
            prompt: prompt.into(),
            room: room.into(),
            payload: None,
            operation_id: None,
            caller: SCRIPT.into(),
            needs_verdict: false,
            mention: None,
            from: None,
            files: None,
        }
    }

    pub(crate) fn of_schedule(schedule: &Schedule) -> Self {
        let Schedule { agent, prompt, room, mention, .. } = schedule.clone();
        Self { caller: "schedule".into(), mention, ..Self::new(agent, prompt, room) }
    }

    /// The same, with a key of 8 to 128 of `A-Za-z0-9_.:-` that makes a repeat harmless.
    pub fn once(self, operation_id: impl Into<Option<String>>) -> Self {
        Self { operation_id: operation_id.into(), ..self }
    }

    /// The same, as a task that fails unless its assignee gives a verdict.
    pub fn needing_verdict(self) -> Self {
        Self { needs_verdict: true, ..self }
    }

    /// The same, starting from the files in `folder`.
    pub fn starting_from(self, folder: impl Into<PathBuf>) -> Self {
        Self { from: Some(folder.into()), ..self }
    }

    fn receipt_key(&self) -> Option<receipts::Key> {
        let id = format!("{}/{}", self.caller, self.operation_id.as_ref()?);
        Some(receipts::Key { id, digest: self.digest() })
    }

    /// What a repeat must have in common with the first call. Stored receipts hold it, so its form
    /// stays.
    fn digest(&self) -> String {
        let mut arguments =
            vec![json!(self.agent), json!(self.prompt), json!(self.room), json!(self.payload)];
        if self.needs_verdict {
            arguments.push(json!("needs_verdict"));
        }
        if let Some(folder) = &self.from {
            arguments.push(json!({"from": folder.to_string_lossy()}));
        }
        digest(&arguments)
    }
}

/// The task of an assignment.
#[derive(Debug)]
pub struct Assigned {
    pub task: TaskId,
    /// Whether an earlier call had started it.
    pub replayed: bool,
}

pub fn assign(tx: &mut Tx<'_>, assignment: &Assignment) -> Result<Assigned> {
    check(assignment)?;
    let receipt = assignment.receipt_key();
    if let Some(receipt) = &receipt
        && let Some(first) = receipts::replay(tx, receipt)?
    {
        let task = first["task_id"].as_str().unwrap_or_default().into();
        return Ok(Assigned { task, replayed: true });
    }
    let room = room_of(tx, assignment)?;
    let assignee = Assignee::Agent(agent_of(tx, assignment, &room)?);

    let key = tx.new_thread_key(&room.id, assignee.name())?;
    let mut thread = Thread::new(key, room.id, ThreadKind::InRoom, tx.now);
    thread.depth = 1;
    let caller = Caller::Outside(assignment.caller.clone());
    let mut task = Task::new(tx.short_id("task"), &thread, caller, assignee, tx.now);
    task.time_left = tx.config.limits.task_deadline;
    task.brief.prompt = assignment.prompt.clone();
    task.brief.payload = assignment.payload.clone();
    task.brief.needs_verdict = assignment.needs_verdict;
    if let Some(files) = &assignment.files {
        task.brief.snapshot = Some(snapshot::for_assignment(tx, &task, files)?);
    }
    if let Some(people) = &assignment.mention {
        let people = people.iter().take(MAX_MENTIONED);
        task.mention = Some(people.map(|person| person.as_str().into()).collect());
    }
    thread.task = Some(task.id.clone());
    tx.put(&thread)?;

    open::admit(tx, &task)?;
    if let Some(receipt) = receipt {
        receipts::keep(tx, receipt, &json!({"task_id": task.id}))?;
    }
    open::post(tx, &task)?;
    Ok(Assigned { task: task.id, replayed: false })
}

fn check(assignment: &Assignment) -> Result<()> {
    if let Err(error) = check_operation_id(assignment.operation_id.as_deref()) {
        return Err(refusal::invalid(&error.message));
    }
    if assignment.prompt.trim().is_empty() {
        return Err(refusal::empty_prompt());
    }
    if assignment.prompt.len() > MAX_TEXT_BYTES {
        return Err(refusal::prompt_too_large());
    }
    Ok(())
}

fn room_of(tx: &Tx<'_>, assignment: &Assignment) -> Result<Room> {
    if let Some(room) = tx.db.room_named(assignment.room.trim())?
        && !room.agents.is_empty()
    {
        return Ok(room);
    }
    let mut rooms = tx.db.rooms()?;
    rooms.retain(|room| !room.direct && !room.agents.is_empty());
    let known: Vec<_> = rooms.iter().filter_map(|room| room.names().next()).collect();
    Err(refusal::no_agent_in_room(&assignment.room, &known))
}

fn agent_of(tx: &Tx<'_>, assignment: &Assignment, room: &Room) -> Result<String> {
    let wanted = &assignment.agent;
    let live = presence::own_candidates(tx, &room.id)?;
    let asker = Asker { agent: None, thread: None };
    if let Some(agent) = resolve(tx.config, &Address::of(wanted.trim()), &live, &asker).pop() {
        return Ok(agent);
    }
    // An agent that can't log in just now still gets its task, which waits for it.
    if room.agents.contains(wanted) && tx.config.agents.contains_key(wanted) {
        return Ok(wanted.clone());
    }
    Err(refusal::no_such_agent(&assignment.room, wanted, &presence::names(&live)))
}
