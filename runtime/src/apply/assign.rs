//! Tasks that no agent gave: from a script, a schedule or a hook.

use serde::{Deserialize, Serialize};
use serde_json::json;
use taskloom_context_mcp::actions::{MAX_TEXT_BYTES, check_operation_id};

use super::{Cx, tool_call::digest};
use crate::{
    Code, Error, Result,
    decide::address::{Address, Asker, resolve},
    model::*,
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
}

impl Assignment {
    /// A task for `agent` in `room`.
    pub fn new(
        agent: impl Into<String>,
        prompt: impl Into<String>,
        room: impl Into<String>,
    ) -> Self {
        let (agent, prompt, room) = (agent.into(), prompt.into(), room.into());
        Self {
            agent,
            prompt,
            room,
            payload: None,
            operation_id: None,
            caller: SCRIPT.into(),
            needs_verdict: false,
            mention: None,
        }
    }

    /// The same, with a key of 8 to 128 of `A-Za-z0-9_.:-` that makes a repeat harmless.
    pub fn once(self, operation_id: impl Into<Option<String>>) -> Self {
        Self { operation_id: operation_id.into(), ..self }
    }

    /// The same, as a task that fails unless its assignee gives a verdict.
    pub fn needing_verdict(self) -> Self {
        Self { needs_verdict: true, ..self }
    }

    /// What a repeat must have in common with the first call. Stored receipts hold it, so its form
    /// stays.
    fn digest(&self) -> String {
        let mut arguments =
            vec![json!(self.agent), json!(self.prompt), json!(self.room), json!(self.payload)];
        if self.needs_verdict {
            arguments.push(json!("needs_verdict"));
        }
        digest(&arguments)
    }
}

impl Cx<'_> {
    /// Returns the task, and whether an earlier call had started it.
    pub fn assign(&mut self, assignment: &Assignment) -> Result<(TaskId, bool)> {
        let Assignment { agent, prompt, room, payload, operation_id, caller, .. } = assignment;
        let invalid = |message: &str| {
            Error::new(Code::InvalidArguments, message, "Correct it, and try again.")
        };
        check_operation_id(operation_id.as_deref()).map_err(|error| invalid(&error.message))?;
        if prompt.trim().is_empty() {
            return Err(invalid("The prompt is empty."));
        }
        if prompt.len() > MAX_TEXT_BYTES {
            return Err(Error::new(
                Code::TooLarge,
                "The prompt is over the limit of 256 KiB.",
                "Put it in a file.",
            ));
        }
        let receipt =
            operation_id.as_ref().map(|id| (format!("{caller}/{id}"), assignment.digest()));
        if let Some(first) =
            receipt.as_ref().map(|receipt| self.replay(receipt)).transpose()?.flatten()
        {
            return Ok((first["task_id"].as_str().unwrap_or_default().into(), true));
        }
        let Some(room) = self.db.room_named(room.trim())?.filter(|room| !room.agents.is_empty())
        else {
            let known: Vec<_> = self
                .db
                .rooms()?
                .iter()
                .filter(|it| !it.direct && !it.agents.is_empty())
                .filter_map(|it| it.names().next().map(str::to_owned))
                .collect();
            return Err(Error::new(
                Code::RoomNotFound,
                format!("No agent is in {room}."),
                format!("Name one of: {}.", known.join(", ")),
            ));
        };
        let mut live = self.candidates(&room.id)?;
        live.retain(|it| self.config.agents.contains_key(&it.name));
        let address = Address { all: false, target: agent.trim(), room: None };
        // An agent that can't log in just now still gets its task, which waits for it.
        let absent =
            || room.agents.get(agent).filter(|it| self.config.agents.contains_key(*it)).cloned();
        let Some(agent) =
            resolve(self.config, &address, &live, &Asker { agent: None, thread: None })
                .pop()
                .or_else(absent)
        else {
            let names: Vec<_> = live.iter().map(|it| it.name.as_str()).collect();
            let message =
                format!("No agent of this daemon in {} answers to `{agent}`.", assignment.room);
            return Err(Error::new(
                Code::NoRecipient,
                message,
                format!("Name one of: {}.", names.join(", ")),
            ));
        };
        self.doing = (
            if caller == SCRIPT { Origin::Human } else { Origin::System },
            operation_id.clone(),
            None,
        );
        let mut thread = Thread {
            depth: 1,
            ..Thread::new(self.new_id(), room.id, ThreadKind::InRoom, self.now)
        };
        let mut task = Task::new(
            self.short_id("task"),
            &thread,
            Caller::Outside(caller.clone()),
            Assignee::Agent(agent),
            self.now,
        );
        task.brief = Brief { prompt: prompt.clone(), payload: payload.clone(), ..Brief::default() };
        task.brief.needs_verdict = assignment.needs_verdict;
        if let Some(people) = &assignment.mention {
            task.mention = Some(
                people.iter().take(MAX_MENTIONED).map(|person| person.as_str().into()).collect(),
            );
        }
        (task.time_left, thread.task) = (self.config.limits.task_deadline, Some(task.id.clone()));
        self.db.put(&thread)?;
        self.admit(&task)?;
        if let Some(receipt) = receipt {
            self.keep(receipt, &json!({"task_id": task.id}))?;
        }
        let id = task.id.clone();
        self.open_task(task).map(|()| (id, false))
    }
}

/// The task of an assignment.
#[derive(Debug)]
pub struct Assigned {
    pub task: TaskId,
    /// Whether an earlier call had started it.
    pub replayed: bool,
}
