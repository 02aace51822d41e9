//! The tools that post: they check what needs I/O, commit, and then wait a while for their events'
//! ids.

use std::{path::PathBuf, time::Duration};

use serde_json::{Value, json};
use taskloom_context_mcp::{
    Binding,
    actions::{SendMessage, StartTasks},
};
use taskloom_transports::{EventId, RoomId};
use tokio::time::{Instant, sleep_until};

use super::{Host, callers_files, landing::in_time, visible_rooms};
use crate::{
    Code, Error, Result,
    agent::files,
    apply::{CallersFiles, Input, Outgoing, ToolCall, ToolCaller},
    given_files,
    model::{File, Post, PostId, PostState, Task, Thread},
    store::Db,
};

/// How long a call waits for its event. It is posted all the same if that takes longer.
const POST_TIME: Duration = Duration::from_secs(10);
/// A call is cut off after 25 s.
const CALL_TIME: Duration = Duration::from_secs(23);

impl Host {
    fn cwd(&self, caller: &ToolCaller) -> Result<PathBuf> {
        match self.tool_states.lock().get(&caller.spawn) {
            Some(tool_state) => Ok(tool_state.cwd.clone()),
            None => Err(Error::stopped()),
        }
    }

    /// Reads until `read` says that it is complete, for a while, and only while the agent's account
    /// is online.
    async fn when_posted<T>(
        &self,
        agent: &str,
        call_began: Instant,
        read: impl Fn(Db<'_>) -> Result<(T, bool)>,
    ) -> Result<T> {
        let mut commits = self.hub.commits.subscribe();
        let deadline = (Instant::now() + POST_TIME).min(call_began + CALL_TIME);
        loop {
            let (value, complete) = self.hub.read(&read)?;
            if complete {
                return Ok(value);
            }
            tokio::select! {
                biased;
                () = self.hub.until(|health| !health.is_online(agent)) => return Ok(value),
                () = sleep_until(deadline) => return Ok(value),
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
        let began = Instant::now();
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
        let posts = self.when_posted(&binding.agent, began, read).await?;
        for post in &posts {
            if let PostState::Failed(error) = &post.state {
                return Err(error.clone());
            }
        }
        let mut result = match posts.first().and_then(|post| post.event.as_ref()) {
            Some(event) => json!({"event_id": event}),
            None => json!({
                "status": "queued",
                "delivery": "It will be posted when the server takes it. Don't send it again.",
            }),
        };
        if let Some(root) = &call.thread_id {
            result["thread_id"] = json!(root);
        }
        if !sent["replayed"].is_null() {
            result["replayed"] = sent["replayed"].clone();
        }
        Ok(result)
    }

    async fn check_message(
        &self,
        binding: &Binding,
        caller: &ToolCaller,
        call: &SendMessage,
    ) -> Result<Outgoing> {
        let room = self.find_room(binding, &call.room)?;
        if let Some(root) = &call.thread_id {
            self.check_thread(binding, &room, root).await?;
        }
        let files = self.take_files(caller, call.files.clone().unwrap_or_default()).await?;
        Ok(Outgoing { room, files })
    }

    fn find_room(&self, binding: &Binding, name: &str) -> Result<RoomId> {
        for room in self.hub.read(|db| visible_rooms(db, binding))? {
            if room.names().any(|it| it == name.trim()) {
                return Ok(room.id);
            }
        }
        let message = format!("You are in no room {name}.");
        Err(Error::new(Code::RoomNotFound, message, "Take an id from get_rooms."))
    }

    async fn check_thread(&self, binding: &Binding, room: &RoomId, root: &EventId) -> Result<()> {
        if self.hub.read(|db| db.thread_at(room, root))?.is_some() {
            return Ok(());
        }
        let account = self.hub.account(&binding.agent)?;
        let may_be_a_root = match account.event(room, root).await {
            Ok(event) => event.message().is_some_and(|message| message.thread.is_none()),
            // An outage must not keep the post out of the outbox.
            Err(error) => error.is_temporary(),
        };
        if may_be_a_root {
            return Ok(());
        }
        let message = format!("No thread in that room starts at {root}.");
        let fix = "Name a thread's first message, or leave `thread_id` out.";
        Err(Error::new(Code::ThreadNotFound, message, fix))
    }

    async fn take_files(&self, caller: &ToolCaller, names: Vec<String>) -> Result<Vec<File>> {
        let config = self.hub.config();
        let cwd = self.cwd(caller)?;
        let take = move || names.iter().map(|name| files::take(&config, &cwd, name)).collect();
        tokio::task::spawn_blocking(take).await.map_err(Error::internal)?
    }

    pub(super) async fn start_tasks(&self, caller: ToolCaller, call: StartTasks) -> Result<Value> {
        let agent = caller.actor.agent.clone();
        let began = Instant::now();
        let files = if self.hub.config().is_terminal(&agent) {
            Some(in_time(self.sessions_files(&caller, &call)).await?)
        } else {
            callers_files::of(&self.hub, &caller.actor).await?
        };
        let result = self.call(caller, ToolCall::StartTasks(call, files)).await?;
        self.when_posted(&agent, began, |db| with_thread_ids(db, result.clone())).await
    }

    async fn sessions_files(&self, caller: &ToolCaller, call: &StartTasks) -> Result<CallersFiles> {
        let (_, room) = self.hub.read(|db| db.place_of(&caller.actor.thread))?;
        let first = call.tasks.first().map_or("", |task| &task.agent);
        given_files::of_session(&self.hub, &self.cwd(caller)?, &room, first).await
    }
}

/// Adds each started task's thread to the result, and says whether all of them are posted.
fn with_thread_ids(db: Db<'_>, mut result: Value) -> Result<(Value, bool)> {
    let Some(entries) = result["results"].as_array_mut() else { return Ok((result, true)) };
    let mut complete = true;
    for entry in entries {
        if entry["status"] != "started" {
            continue;
        }
        let id = entry["task_id"].as_str().unwrap_or_default();
        let task: Task = db.get(&id.into())?;
        match db.get::<Thread>(&task.thread)?.root {
            Some(root) => entry["thread_id"] = json!(root),
            None => complete = false,
        }
    }
    Ok((result, complete))
}
