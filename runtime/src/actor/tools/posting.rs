//! The tools that post: they check what needs I/O, commit, and then wait a while for their events'
//! ids.

use std::time::Duration;

use serde_json::{Value, json};
use taskloom_context_mcp::{
    Binding,
    actions::{SendMessage, StartTasks},
};

use super::{Host, callers_files, visible_rooms};
use crate::{
    Code, Error, Result,
    agent::files,
    apply::{Input, Outgoing, ToolCall, ToolCaller},
    model::*,
    store::Db,
};

/// How long a call waits for its event. It is posted all the same if that takes longer.
const POST_TIME: Duration = Duration::from_secs(10);

impl Host {
    fn cwd(&self, caller: &ToolCaller) -> Result<std::path::PathBuf> {
        self.tool_states
            .lock()
            .get(&caller.spawn)
            .map(|tool_state| tool_state.cwd.clone())
            .ok_or_else(Error::stopped)
    }

    /// Reads until `read` says that it is complete, for a while, and only while the agent's account
    /// is online.
    async fn when_posted<T>(
        &self,
        agent: &str,
        read: impl Fn(Db<'_>) -> Result<(T, bool)>,
    ) -> Result<T> {
        let (mut commits, deadline) =
            (self.hub.commits.subscribe(), tokio::time::Instant::now() + POST_TIME);
        loop {
            let (value, complete) = self.hub.read(&read)?;
            tokio::select! {
                biased;
                () = std::future::ready(()), if complete => return Ok(value),
                () = self.hub.until(|health| !health.links.get(agent).is_some_and(|link| link.online)) => return Ok(value),
                () = tokio::time::sleep_until(deadline) => return Ok(value),
                _ = commits.changed() => {}
            }
        }
    }

    pub(super) async fn send_message(
        &self,
        binding: &Binding,
        caller: ToolCaller,
        mut call: SendMessage,
    ) -> Result<Value> {
        call.thread_id = call.thread_id.filter(|root| !root.as_str().is_empty());
        let earlier = Input::SentBefore { caller: caller.clone(), call: call.clone() };
        let sent: Value = match self.hub.ask(earlier).await? {
            Some(replayed) => replayed,
            None => {
                let outgoing = self.check_message(binding, &caller, &call).await?;
                self.call(caller, ToolCall::SendMessage(call.clone(), outgoing)).await?
            }
        };
        let ids: Vec<PostId> = serde_json::from_value(sent["posts"].clone()).unwrap_or_default();
        let read = |db: Db<'_>| {
            let posts: Vec<_> = ids.iter().map(|id| db.get::<Post>(id)).collect::<Result<_>>()?;
            let complete = posts.iter().all(|post| post.state != PostState::Pending);
            Ok((posts, complete))
        };
        let posts = self.when_posted(&binding.agent, read).await?;
        if let Some(PostState::Failed(error)) =
            posts.iter().map(|post| &post.state).find(|state| matches!(state, PostState::Failed(_)))
        {
            return Err(error.clone());
        }
        let mut result = match posts.first().and_then(|post| post.event.as_ref()) {
            Some(event) => json!({"event_id": event}),
            None => {
                json!({"status": "queued", "delivery": "It will be posted when the server takes it. Don't send it again."})
            }
        };
        for (key, value) in
            [("thread_id", json!(call.thread_id)), ("replayed", sent["replayed"].clone())]
        {
            if !value.is_null() {
                result[key] = value;
            }
        }
        Ok(result)
    }

    async fn check_message(
        &self,
        binding: &Binding,
        caller: &ToolCaller,
        call: &SendMessage,
    ) -> Result<Outgoing> {
        let room = self
            .hub
            .read(|db| visible_rooms(db, binding))?
            .into_iter()
            .find(|room| room.names().any(|it| it == call.room.trim()));
        let unknown = || {
            Error::new(
                Code::RoomNotFound,
                format!("You are in no room {}.", call.room),
                "Take an id from get_rooms.",
            )
        };
        let room = room.ok_or_else(unknown)?.id;
        if let Some(root) = &call.thread_id
            && self.hub.read(|db| db.thread_at(&room, root))?.is_none()
        {
            let found = self.hub.account(&binding.agent)?.event(&room, root).await;
            if found.map_or_else(
                |error| !error.is_temporary(),
                |event| event.message().is_none_or(|it| it.thread.is_some()),
            ) {
                let fix = "Name a thread's first message, or leave `thread_id` out.";
                return Err(Error::new(
                    Code::ThreadNotFound,
                    format!("No thread in that room starts at {root}."),
                    fix,
                ));
            }
        }
        let (config, cwd, names) =
            (self.hub.config(), self.cwd(caller)?, call.files.clone().unwrap_or_default());
        let take = move || names.iter().map(|name| files::take(&config, &cwd, name)).collect();
        Ok(Outgoing {
            room,
            files: tokio::task::spawn_blocking::<_, Result<_>>(take)
                .await
                .map_err(Error::internal)??,
        })
    }

    pub(super) async fn start_tasks(&self, caller: ToolCaller, call: StartTasks) -> Result<Value> {
        let (agent, cwd) = (caller.actor.agent.clone(), self.cwd(&caller)?);
        let files = callers_files::of(&self.hub, &caller.actor, &cwd).await?;
        let result = self.call(caller, ToolCall::StartTasks(call, files)).await?;
        let read = |db: Db<'_>| {
            let (mut result, mut complete) = (result.clone(), true);
            for entry in result["results"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter(|entry| entry["status"] == "started")
            {
                let task: Task = db.get(&entry["task_id"].as_str().unwrap_or_default().into())?;
                match db.get::<Thread>(&task.thread)?.root {
                    Some(root) => entry["thread_id"] = json!(root),
                    None => complete = false,
                }
            }
            Ok((result, complete))
        };
        self.when_posted(&agent, read).await
    }
}
