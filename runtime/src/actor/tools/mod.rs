//! What the context tools need of the runtime. Reads go to the store, changes through `apply`.

mod callers_files;
mod landing;
mod posting;
mod who;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use taskloom_context_mcp::{
    Binding, ChatContext, Speaker, TaskActions, ToolError,
    actions::{Action, Progress},
};
use taskloom_transports::{Account, EventId, Member, RoomId, UserId};
use tokio::sync::watch;

use super::ToolStates;
use crate::{
    Code, Error, Result, Task,
    agent::files,
    apply::{Input, ToolCall, ToolCaller},
    hub::{Hub, now},
    model::{ActorKey, Outlook, Room},
    render::{clip, one_line, tool_result},
    store::Db,
};

const LISTED_TASKS: usize = 200;
const LISTED_BYTES: usize = 1 << 20;

pub struct Host {
    pub hub: Arc<Hub>,
    pub tool_states: Arc<ToolStates>,
    names: Mutex<RoomNames>,
}

/// The rooms' names that have been read since the last commit.
struct RoomNames {
    commits: watch::Receiver<()>,
    known: HashMap<RoomId, String>,
}

impl Host {
    pub fn new(hub: Arc<Hub>, tool_states: Arc<ToolStates>) -> Self {
        let names = RoomNames { commits: hub.commits.subscribe(), known: HashMap::new() };
        Self { hub, tool_states, names: Mutex::new(names) }
    }

    async fn call(&self, caller: ToolCaller, call: ToolCall) -> Result<Value> {
        self.hub.ask(Input::ToolCall { caller, call }).await
    }

    async fn get_file(&self, binding: &Binding, id: EventId) -> Result<PathBuf> {
        let account = self.hub.account(&binding.agent)?;
        let attachment = match account.event(&binding.room, &id).await {
            Ok(event) => event.message().and_then(|message| message.attachment.clone()),
            Err(error) if error.is_temporary() => return Err(error.into()),
            Err(_) => None,
        };
        let Some(attachment) = attachment else {
            let message = format!("This room has no message {id} with a file.");
            return Err(Error::new(
                Code::FileNotFound,
                message,
                "Take the id of one that has a `file` from get_history.",
            ));
        };
        let config = self.hub.config();
        let thread = key_of(binding).thread;
        // In a task of its own, so that a file which outlasts the call is there for its repeat.
        let download =
            async move { files::download(&config, &*account, &thread, &id, &attachment).await };
        tokio::spawn(download).await.map_err(Error::internal)?
    }
}

fn key_of(binding: &Binding) -> ActorKey {
    ActorKey::new(&binding.thread.as_str().into(), &binding.agent)
}

/// The rooms that an actor may know of: no direct message but its own.
fn visible_rooms(db: Db<'_>, binding: &Binding) -> Result<Vec<Room>> {
    let is_visible = |room: &Room| {
        let is_shared = !room.direct && room.successor.is_none();
        room.id == binding.room || (is_shared && !binding.role.reads_only)
    };
    let mut rooms = db.rooms()?;
    rooms.retain(|room| room.agents.contains(&binding.agent) && is_visible(room));
    Ok(rooms)
}

/// Oldest first, with summaries that are cut short where they would pass a limit together.
fn own_tasks(db: Db<'_>, caller: &ActorKey) -> Result<Vec<Task>> {
    let tasks = db.tasks_of(caller, LISTED_TASKS)?;
    let share = LISTED_BYTES / tasks.len().max(1);
    let shorten =
        |task: Task| Task { summary: task.summary.as_deref().map(|it| clip(it, share)), ..task };
    tasks.iter().rev().map(|task| Task::read(db, task).map(shorten)).collect()
}

impl ChatContext for Host {
    fn transport(&self) -> &str {
        self.hub.transport.name()
    }

    fn account(&self, binding: &Binding) -> Result<Arc<dyn Account>, ToolError> {
        Ok(self.hub.account(&binding.agent)?)
    }

    fn room_name(&self, binding: &Binding) -> Result<String, ToolError> {
        let RoomNames { commits, known } = &mut *self.names.lock();
        if commits.borrow_and_update().has_changed() {
            known.clear();
        }
        if let Some(name) = known.get(&binding.room) {
            return Ok(name.clone());
        }
        let name = self.hub.read(|db| db.get::<Room>(&binding.room))?.title().to_owned();
        known.insert(binding.room.clone(), name.clone());
        Ok(name)
    }

    fn rooms(&self, binding: &Binding) -> Result<Vec<(RoomId, String)>, ToolError> {
        let rooms = self.hub.read(|db| visible_rooms(db, binding))?;
        Ok(rooms.iter().map(|room| (room.id.clone(), room.title().to_owned())).collect())
    }

    fn members(&self, binding: &Binding) -> Result<Vec<Member>, ToolError> {
        Ok(self.hub.read(|db| db.members(&binding.room))?)
    }

    fn speaker(&self, user: &UserId) -> Speaker {
        let config = self.hub.config();
        if let Some(name) = config.name_of(user) {
            return Speaker::Agent(name.to_owned());
        }
        if config.is_user(user) { Speaker::Allowed } else { Speaker::Untrusted }
    }
}

#[async_trait]
impl TaskActions for Host {
    async fn report(&self, binding: &Binding, progress: Progress) -> Result<Value, ToolError> {
        let blockers = progress.blockers.iter().flatten().map(|blocker| one_line(blocker, 200));
        let outlook = Outlook {
            text: one_line(&progress.text, 300),
            percent: progress.percent.map(|percent| percent as u8),
            blockers: blockers.filter(|blocker| !blocker.is_empty()).collect(),
            minutes_left: progress.minutes_left.map(|minutes| minutes.ceil() as u32),
            at: now(),
        };
        if let Some(tool_state) = self.tool_states.lock().get_mut(&binding.spawn) {
            tool_state.report = Some(outlook.clone());
        }
        let caller = ToolCaller { actor: key_of(binding), spawn: binding.spawn };
        Ok(self.call(caller, ToolCall::ReportProgress(outlook)).await?)
    }

    async fn act(&self, binding: &Binding, action: Action) -> Result<Value, ToolError> {
        let hub = &self.hub;
        let key = key_of(binding);
        let caller = ToolCaller { actor: key.clone(), spawn: binding.spawn };
        Ok(match action {
            Action::SendMessage(call) => self.send_message(binding, caller, call).await?,
            Action::StartTaskThreads(call) => self.start_tasks(caller, call).await?,
            Action::CompleteTask(call) => self.complete_task(caller, call).await?,
            Action::Land(call) => self.land(caller, call).await?,
            Action::CancelLanding {} => self.cancel_landing(caller).await?,
            Action::Handoff { agent, prompt } => {
                self.call(caller, ToolCall::Handoff { agent, prompt }).await?
            }
            Action::Ask { question, options } => {
                let options = options.unwrap_or_default();
                self.call(caller, ToolCall::Ask { question, options }).await?
            }
            Action::ClaimCapacity(call) => self.call(caller, ToolCall::ClaimCapacity(call)).await?,
            Action::ReleaseCapacity { claim_id } => {
                self.call(caller, ToolCall::ReleaseCapacity(claim_id.trim().into())).await?
            }
            Action::CancelTask { task_id } => {
                self.call(caller, ToolCall::CancelTask(task_id.trim().into())).await?
            }
            Action::GetTasks {} => {
                let tasks = hub.read(|db| own_tasks(db, &key))?;
                json!({"tasks": tasks})
            }
            Action::GetEvents { after, limit } => {
                let limit = limit.map(|limit| limit as usize);
                let reader = Some((&binding.room, &key));
                let page = hub.read(|db| db.journal(after.as_deref(), limit, reader))?;
                json!(page)
            }
            Action::Tell(call) => self.call(caller, ToolCall::Tell(call)).await?,
            Action::PlanCapacity { resource, minutes } => {
                tool_result::planned(hub.ask(Input::PlanClaim { resource, minutes }).await?)
            }
            Action::Who { role } => {
                let role = role.as_deref().filter(|role| !role.is_empty());
                let agents = hub.read(|db| who::who(hub, db, binding, role))?;
                json!({"agents": agents})
            }
            Action::GetFile { message_id } => {
                let path = self.get_file(binding, message_id).await?;
                json!({"path": path.to_string_lossy()})
            }
            other => {
                let message = format!("{other:?} is served, and nothing carries it out.");
                return Err(Error::internal(message).into());
            }
        })
    }
}
