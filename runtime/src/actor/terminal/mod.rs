//! People's own sessions. Each call names its session, and the store says where that stands.

mod connected;
mod turns;

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskloom_context_mcp::{Binding, Role, SpawnId, Tool, ToolError, terminal::turn_tools};
use tokio::time::timeout;

pub use self::connected::Connected;
use super::Services;
use crate::{
    Result,
    apply::Input,
    config::Config,
    decide::{budget::max_depth, role::role},
    model::{Room, Seat, Task, Thread, ThreadKey},
    render::terminal,
    store::Db,
};

/// How long a call waits for a daemon that is still reading what it has missed.
const READY_TIME: Duration = Duration::from_secs(3);

/// One run of `taskloom mcp`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TerminalSession {
    /// It stays the same through the daemon's restarts.
    pub id: SpawnId,
    /// An agent with `terminal`.
    pub agent: String,
    /// The room of its own thread, if that is not its agent's first.
    pub room: Option<String>,
    /// Its working folder, with no link in its path.
    pub folder: PathBuf,
}

pub struct Terminals {
    services: Arc<Services>,
    turn_tools: [Tool; 2],
}

impl Terminals {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        let turn_tools = turn_tools(Arc::new(turns::Fetched::new(services.hub.clone())));
        Self { services, turn_tools }
    }

    /// Gives the session its agent, until the result is dropped.
    pub async fn connect(&self, session: TerminalSession) -> Result<Connected> {
        Connected::open(&self.services, session).await
    }

    /// A tool's result.
    pub async fn call(
        &self,
        session: &TerminalSession,
        name: &str,
        arguments: Value,
    ) -> Result<Value, ToolError> {
        let hub = &self.services.hub;
        timeout(READY_TIME, hub.until(|health| health.ready)).await.ok();
        if let Some(tool) = self.turn_tools.iter().find(|tool| tool.name() == name) {
            // These two are in no thread.
            let mut binding = Binding::new(&session.agent, "", "".into(), Role::default());
            binding.spawn = session.id;
            return tool.run(Arc::new(binding), arguments).await;
        }

        let thread = self.thread_of(session).await?;
        let binding = hub.read(|db| binding(db, &hub.config(), session, &thread))?;
        let mut tools = self.services.tools.iter();
        let Some(tool) = tools.find(|tool| tool.name() == name && tool.serves(&binding)) else {
            let message = format!("You have no tool `{name}` in this thread.");
            let fix = "Some tools need a turn with a task, or a setting in the team's config.";
            return Err(ToolError::new("unknown_tool", message, fix));
        };
        let mut result = tool.run(Arc::new(binding), arguments).await?;
        if let Some(Value::String(delivery)) = result.get_mut("delivery")
            && delivery.contains("End your turn")
        {
            *delivery = format!("{delivery} {}", terminal::HOW_TO_WAIT);
        }
        Ok(result)
    }

    fn seat(&self, session: &TerminalSession) -> Result<Seat> {
        let seat = self.services.hub.read(|db| db.seat_of(&session.agent, session.id))?;
        seat.ok_or_else(terminal::not_connected)
    }

    /// That of its turn, or else its own.
    async fn thread_of(&self, session: &TerminalSession) -> Result<ThreadKey> {
        let hub = &self.services.hub;
        let seat = self.seat(session)?;
        if let Some(turn) = seat.turn {
            if !hub.read(|db| db.still_runs(&turn))? {
                return Err(terminal::turn_is_over());
            }
            return Ok(turn.actor.thread);
        }
        let room = hub.read(|db| own_room(db, &hub.config(), session))?.id;
        if let Some(own) = seat.own_thread
            && hub.read(|db| db.find::<Thread>(&own))?.is_some_and(|thread| thread.room == room)
        {
            return Ok(own);
        }
        let agent = session.agent.clone();
        hub.apply(Input::OwnThread { agent, session: session.id, room }).await?;
        self.seat(session)?.own_thread.ok_or_else(terminal::not_connected)
    }
}

fn own_room(db: Db<'_>, config: &Config, session: &TerminalSession) -> Result<Room> {
    let agent = &session.agent;
    let first = config.agents.get(agent).and_then(|settings| settings.rooms.first());
    let name = session.room.as_ref().or(first).ok_or_else(|| terminal::no_room(agent, None))?;
    let room = db.room_named(name.trim())?.filter(|room| room.agents.contains(agent));
    room.ok_or_else(|| terminal::no_room(agent, Some(name)))
}

fn binding(
    db: Db<'_>,
    config: &Config,
    session: &TerminalSession,
    key: &ThreadKey,
) -> Result<Binding> {
    let name = &session.agent;
    let (thread, room) = db.place_of(key)?;
    let agent = room.settings(config, name).ok_or_else(|| terminal::not_a_terminal(name))?;
    let task = thread.task.as_ref().map(|id| db.get::<Task>(id)).transpose()?;
    let is_assignee = task.and_then(|task| task.worker()).is_some_and(|it| it.agent == *name);
    let max_depth = max_depth(&config.limits, &db.get::<Thread>(&thread.request)?.budget);
    let role = role(config, &agent, &room, &thread, max_depth, is_assignee);
    let mut binding = Binding::new(name, key.as_str(), thread.room, role);
    binding.spawn = session.id;
    binding.requester = thread.requester;
    Ok(binding)
}
