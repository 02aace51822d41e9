//! What the context tools need of the runtime. Reads go to the store, changes through `apply`.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use taskloom_context_mcp::{
    Binding, ChatContext, Speaker, TaskActions, ToolError,
    actions::{Action, SendMessage, StartTasks},
};
use taskloom_transports::{Account, Member, RoomId, UserId};

use super::Desks;
use crate::{
    Code, Error, Result,
    agent::{files, worktree},
    apply::{Calling, Outgoing},
    decide::slots::Use,
    handle,
    hub::{Hub, locked},
    model::*,
    render::one_line,
    store::Db,
};

/// How long a call waits for its event. It is posted all the same if that takes longer.
const POST_TIME: Duration = Duration::from_secs(10);
const LISTED_TASKS: usize = 200;

pub struct Host {
    pub hub: Arc<Hub>,
    pub desks: Arc<Desks>,
}

fn key_of(binding: &Binding) -> ActorKey {
    ActorKey::new(&binding.thread.as_str().into(), &binding.agent)
}

/// The rooms that an actor may know of: no direct message but its own.
fn visible_rooms(db: Db<'_>, binding: &Binding) -> Result<Vec<Room>> {
    let is_visible =
        |room: &Room| room.id == binding.room || (!room.direct && room.successor.is_none() && !binding.role.reads_only);
    Ok(db.rooms()?.into_iter().filter(|room| room.agents.contains(&binding.agent) && is_visible(room)).collect())
}

impl ChatContext for Host {
    fn transport(&self) -> &str {
        self.hub.transport.name()
    }

    fn account(&self, binding: &Binding) -> Result<Arc<dyn Account>, ToolError> {
        Ok(self.hub.account(&binding.agent)?)
    }

    fn room_name(&self, binding: &Binding) -> Result<String, ToolError> {
        Ok(self.hub.read(|db| db.get::<Room>(&binding.room))?.title().to_owned())
    }

    fn rooms(&self, binding: &Binding) -> Result<Vec<(RoomId, String)>, ToolError> {
        Ok(self
            .hub
            .read(|db| visible_rooms(db, binding))?
            .iter()
            .map(|room| (room.id.clone(), room.title().to_owned()))
            .collect())
    }

    fn members(&self, binding: &Binding) -> Result<Vec<Member>, ToolError> {
        Ok(self.hub.read(|db| db.members(&binding.room))?)
    }

    fn speaker(&self, user: &UserId) -> Speaker {
        let config = self.hub.config();
        let person = if config.is_user(user) { Speaker::Allowed } else { Speaker::Untrusted };
        config.name_of(user).map_or(person, |name| Speaker::Agent(name.to_owned()))
    }
}

#[async_trait]
impl TaskActions for Host {
    async fn act(&self, binding: &Binding, action: Action) -> Result<Value, ToolError> {
        let (hub, key) = (&self.hub, key_of(binding));
        let calling = Calling { actor: key.clone(), spawn: binding.spawn };
        Ok(match action {
            Action::SendMessage(call) => self.send_message(binding, calling, call).await?,
            Action::StartTaskThreads(call) => self.start_tasks(calling, call).await?,
            Action::CompleteTask(call) => hub.apply(move |cx| cx.complete_task(&calling, call)).await?,
            Action::Handoff { agent, prompt } => hub.apply(move |cx| cx.handoff(&calling, &agent, &prompt)).await?,
            Action::Ask { question, options } => {
                hub.apply(move |cx| cx.ask(&calling, &question, options.unwrap_or_default())).await?
            }
            Action::ClaimCapacity(call) => hub.apply(move |cx| cx.claim_capacity(&calling, &call)).await?,
            Action::ReleaseCapacity { claim_id } => {
                hub.apply(move |cx| cx.release_capacity(Some(&calling), &claim_id.trim().into())).await?;
                json!({"status": "released"})
            }
            Action::CancelTask { task_id } => {
                let (id, cancelled) = (TaskId::from(task_id.trim()), TaskId::from(task_id.trim()));
                hub.apply(move |cx| cx.cancel_task(&calling, &cancelled)).await?;
                json!(hub.read(|db| handle::Task::read(db, &db.get(&id)?))?)
            }
            Action::GetTasks {} => {
                let read = |db: Db<'_>| {
                    db.tasks_of(&key, LISTED_TASKS)?.iter().rev().map(|task| handle::Task::read(db, task)).collect()
                };
                json!({"tasks": hub.read::<Vec<_>>(read)?})
            }
            Action::GetEvents { after, limit } => {
                json!(hub.read(|db| db.journal(
                    after.as_deref(),
                    limit.map(|it| it as usize),
                    Some((&binding.room, &key))
                ))?)
            }
            Action::ReportProgress { text, percent } => {
                let report = Some((one_line(&text, 300), percent.map(|percent| percent as u8)));
                locked(&self.desks).entry(binding.spawn).and_modify(|desk| desk.report = report);
                json!({"status": "recorded"})
            }
            Action::Who { role } => {
                json!({"agents": hub.read(|db| self.who(db, binding, role.as_deref().filter(|it| !it.is_empty())))?})
            }
        })
    }
}

impl Host {
    fn cwd(&self, calling: &Calling) -> Result<std::path::PathBuf> {
        locked(&self.desks).get(&calling.spawn).map(|desk| desk.cwd.clone()).ok_or_else(Error::stopped)
    }

    /// Reads until `read` says that it is complete, for a while, and only while the agent's account is online.
    async fn when_posted<T>(&self, agent: &str, read: impl Fn(Db<'_>) -> Result<(T, bool)>) -> Result<T> {
        let (mut commits, deadline) = (self.hub.commits.subscribe(), tokio::time::Instant::now() + POST_TIME);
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

    async fn send_message(&self, binding: &Binding, calling: Calling, mut call: SendMessage) -> Result<Value> {
        call.thread_id = call.thread_id.filter(|root| !root.as_str().is_empty());
        let (asking, asked) = (calling.clone(), call.clone());
        let sent = match self.hub.apply(move |cx| cx.send_message(&asking, &asked, None)).await? {
            Some(replayed) => replayed,
            None => {
                let (outgoing, call) = (self.check_message(binding, &calling, &call).await?, call.clone());
                self.hub.apply(move |cx| cx.send_message(&calling, &call, Some(outgoing))).await?.unwrap_or_default()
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
        for (key, value) in [("thread_id", json!(call.thread_id)), ("replayed", sent["replayed"].clone())] {
            if !value.is_null() {
                result[key] = value;
            }
        }
        Ok(result)
    }

    async fn check_message(&self, binding: &Binding, calling: &Calling, call: &SendMessage) -> Result<Outgoing> {
        let room = self
            .hub
            .read(|db| visible_rooms(db, binding))?
            .into_iter()
            .find(|room| room.names().any(|it| it == call.room.trim()));
        let unknown = || {
            Error::new(Code::RoomNotFound, format!("You are in no room {}.", call.room), "Take an id from get_rooms.")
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
                return Err(Error::new(Code::ThreadNotFound, format!("No thread in that room starts at {root}."), fix));
            }
        }
        let (config, cwd, names) = (self.hub.config(), self.cwd(calling)?, call.files.clone().unwrap_or_default());
        let take = move || names.iter().map(|name| files::take(&config, &cwd, name)).collect();
        Ok(Outgoing { room, files: tokio::task::spawn_blocking::<_, Result<_>>(take).await.map_err(Error::internal)?? })
    }

    async fn start_tasks(&self, calling: Calling, call: StartTasks) -> Result<Value> {
        let (agent, cwd) = (calling.actor.agent.clone(), self.cwd(&calling)?);
        let snapshot = worktree::snapshot_for_assignees(&self.hub.config(), &cwd).await?;
        let result = self.hub.apply(move |cx| cx.start_tasks(&calling, &call, snapshot)).await?;
        let read = |db: Db<'_>| {
            let (mut result, mut complete) = (result.clone(), true);
            for entry in
                result["results"].as_array_mut().into_iter().flatten().filter(|entry| entry["status"] == "started")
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

    fn who(&self, db: Db<'_>, binding: &Binding, role: Option<&str>) -> Result<Vec<Value>> {
        let (config, rooms, busy, mut agents) =
            (self.hub.config(), visible_rooms(db, binding)?, db.busy_actors()?, Vec::new());
        for name in config
            .team()
            .filter(|name| role.is_none_or(|role| config.roles_of(name).iter().any(|it| it.eq_ignore_ascii_case(role))))
        {
            let Some(user) = config.user_of(name) else { continue };
            let mut addresses = Vec::new();
            for room in &rooms {
                let alias = room
                    .names()
                    .find_map(|it| it.strip_prefix('#')?.split(':').next())
                    .map(|alias| format!("@{alias}"));
                if let Some(suffix) = if room.id == binding.room { Some(String::new()) } else { alias }
                    && db.has_joined(&room.id, &user)?
                {
                    addresses.extend(
                        [name].into_iter().chain(config.roles_of(name)).map(|target| format!("{target}{suffix}")),
                    );
                }
            }
            let waits = busy
                .iter()
                .any(|it| it.key.agent == *name && it.state.blocked.as_ref().is_some_and(|it| it.error.is_some()));
            let works = self
                .hub
                .live
                .borrow()
                .iter()
                .any(|(key, doing)| key.agent == *name && matches!(doing, Use::Working | Use::AwaitingPerson));
            let state = match self.hub.health.borrow().links.get(name) {
                None => "remote",
                Some(link) if link.blocker.is_some() || waits => "blocked",
                Some(_) if works => "working",
                Some(_) => "idle",
            };
            let last_seen =
                db.setting(&format!("last seen {name}"))?.and_then(|it| it.parse().ok()).map(|at| Time(at).timestamp());
            let mut agent = json!({
                "name": name, "user": user, "description": config.description_of(name), "roles": config.roles_of(name),
                "addresses": addresses, "state": state, "open_tasks": db.load_of(name)?, "last_seen": last_seen,
            });
            agent.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            agents.push(agent);
        }
        Ok(agents)
    }
}
