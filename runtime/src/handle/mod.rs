//! The one way in for embedders, HTTP and the command line.

mod capacity;
mod hooks;
mod journal;
mod landing;
mod loops;
mod reload;
mod schedules;
mod shutdown;
mod start;
mod status;
mod upkeep;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use taskloom_transports::{Account, Content, Credential, EventId, Login, Message, RoomId, UserId};

pub use self::{
    capacity::{Capacity, Claim, Figures, Hold, Resource},
    hooks::Delivered,
    schedules::ScheduleStatus,
    start::Parts,
    status::{AgentStatus, Blocker, Metric, Status, ThreadState, ThreadStatus},
    upkeep::Collected,
};
use crate::{
    Assignment, Code, Error, Records, Result, Task,
    actor::Terminals,
    apply::{Assigned, Input},
    config::Config,
    given_files,
    hub::Hub,
};

/// A running team. Clones share it; when the last is dropped, it ends as in a crash, which loses
/// nothing, and the streams of [`follow`](Self::follow) end.
#[derive(Clone)]
pub struct Handle {
    hub: Arc<Hub>,
    running: Arc<start::Running>,
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").field("data_dir", &self.config().data_dir).finish_non_exhaustive()
    }
}

impl Handle {
    /// The config in use, with its paths absolute.
    pub fn config(&self) -> Arc<Config> {
        self.hub.config()
    }

    /// Requests, tasks, landings, logs, the journal and usage.
    pub fn records(&self) -> Records {
        Records(self.hub.readers.clone())
    }

    /// Returns once every agent has caught up or has a blocker.
    pub async fn ready(&self) {
        self.hub.until(|health| health.ready).await;
    }

    /// Starts a task, and returns once it is stored.
    pub async fn assign(&self, mut assignment: Assignment) -> Result<Task> {
        self.ready().await;
        if let Some(folder) = &assignment.from {
            let room = self.hub.read(|db| db.room_named(assignment.room.trim()))?;
            let wanted = assignment.agent.trim();
            let files = given_files::read(&self.hub, folder, room.as_ref(), wanted).await;
            assignment.files = Some(Box::new(files));
        }
        let Assigned { task: id, replayed } = self.hub.ask(Input::Assign(assignment)).await?;
        let task = self.records().task(id.as_str())?;
        Ok(Task { replayed, ..task })
    }

    /// Returns a task once it has ended.
    pub async fn wait(&self, task_id: &str) -> Result<Task> {
        self.wait_until(|| self.records().task(task_id), |task| task.status.has_ended()).await
    }

    /// Reads a record again with each row of the journal, until it is done.
    async fn wait_until<T>(
        &self,
        read: impl Fn() -> Result<T>,
        is_done: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let mut journal = self.hub.journal.subscribe();
        loop {
            let record = read()?;
            if is_done(&record) {
                return Ok(record);
            }
            if self.hub.stopping.run_until_cancelled(journal.changed()).await.is_none() {
                return Err(Error::shutting_down());
            }
        }
    }

    /// As `!stop` in the task's thread.
    pub async fn stop(&self, task_id: &str) -> Result<Task> {
        self.hub.apply(Input::StopTask(task_id.trim().into())).await?;
        self.records().task(task_id)
    }

    /// Pins `identity` as the key that signs this user's devices, in place of the one that was
    /// first seen. It matters with `access.signed_devices`.
    pub async fn trust(&self, user: impl Into<UserId>, identity: &str) -> Result<()> {
        let user = user.into();
        let identity = identity.split_whitespace().collect::<String>();
        let config = self.config();
        let counts = |agent: &String| config.may_approve(&user, agent);
        let fix = "Copy the command from the notice `identity_changed`.";
        if !config.is_user(&user) && !config.agents.keys().any(counts) {
            let message = format!("{user} is neither a user nor an approver.");
            return Err(Error::new(Code::InvalidArguments, message, fix));
        }
        if !BASE64_STANDARD_NO_PAD.decode(&identity).is_ok_and(|key| key.len() == 32) {
            let message = format!("`{identity}` is no key: one has 43 characters of base64.");
            return Err(Error::new(Code::InvalidArguments, message, fix));
        }
        self.hub.apply(Input::Trust { user, identity }).await?;
        Ok(())
    }

    /// A person's account on a transport that needs no credentials, such as the embedded one.
    pub async fn person(&self, user: impl Into<UserId>) -> Result<Arc<dyn Account>> {
        let user = user.into();
        if !self.hub.transport.is_in_process() || self.config().name_of(&user).is_some() {
            let message = format!(
                "Nobody can write as {user} from here: that works for people on the embedded \
                 transport alone."
            );
            return Err(Error::new(
                Code::InvalidArguments,
                message,
                "Use a Matrix client, or another name.",
            ));
        }
        Ok(self.hub.transport.connect(&Login::new(user, Credential::None)).await?)
    }

    /// Posts as a person, who joins the room if need be. See [`person`](Self::person).
    pub async fn post(
        &self,
        user: impl Into<UserId>,
        room: &str,
        message: Message,
    ) -> Result<EventId> {
        self.ready().await;
        let account = self.person(user).await?;
        let room = account.join(room).await?;
        let transaction = uuid::Uuid::new_v4().to_string();
        Ok(account.send(&room, &transaction, &Content::Message(message)).await?)
    }

    /// What `taskloom mcp` talks to. It is no part of the API.
    #[doc(hidden)]
    pub fn terminals(&self) -> &Terminals {
        &self.running.terminals
    }

    /// A link that opens an event in a person's client.
    pub fn link(&self, room: &RoomId, event: &EventId) -> Option<String> {
        self.hub.transport.link(room, event)
    }
}
