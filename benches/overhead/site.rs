//! A Synapse with a person on it, and the bare bots that are the floors.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use taskloom::{
    synapse::{Synapse, free_port},
    transports::{
        Account, Content, Credential, Event, EventId, Login, Message, RoomId, Transport,
        matrix::{Matrix, Session},
    },
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{Result, agent::Bare, milliseconds, scratch};

const PASSWORD: &str = "benchmark";

pub struct Site {
    pub synapse: Synapse,
    matrix: Matrix,
    pub host: Session,
    pub folder: tempfile::TempDir,
}

/// An account that syncs all the time.
pub struct Client {
    pub account: Arc<dyn Account>,
    events: mpsc::UnboundedReceiver<Event>,
    _syncing: AbortOnDropHandle<Result>,
}

pub async fn post(
    account: &dyn Account,
    room: &RoomId,
    root: Option<&EventId>,
    text: &str,
) -> Result<EventId> {
    let message = Content::Message(Message::text(text).in_thread(root.cloned()));
    Ok(account.send(room, &uuid::Uuid::new_v4().to_string(), &message).await?)
}

/// What a turn asks of the server and of the agent, and nothing more.
pub async fn bare_turn(
    account: &Arc<dyn Account>,
    agent: &mut Bare,
    room: &RoomId,
    root: &EventId,
    prompt: &str,
) -> Result {
    let answer = agent.prompt(prompt).await?;
    post(&**account, room, Some(root), &answer).await?;
    Ok(())
}

impl Site {
    pub async fn start(settings: Value) -> Result<Self> {
        let folder = scratch()?;
        std::fs::write(folder.path().join("password"), PASSWORD)?;
        let synapse =
            Synapse::start(&folder.path().join("synapse"), free_port()?, settings).await?;
        let matrix = Matrix::new(synapse.server.url(), folder.path().join("clients"));
        let host = synapse.account("ana", PASSWORD).await?;
        Ok(Self { synapse, matrix, host, folder })
    }

    pub async fn register(&self, name: &str) -> Result<Session> {
        Ok(self.synapse.account(name, PASSWORD).await?)
    }

    pub async fn room(&self, members: &[&Session]) -> Result<RoomId> {
        let created = self
            .host
            .call("POST", "/_matrix/client/v3/createRoom", Some(json!({"preset": "public_chat"})))
            .await?;
        let room = created["room_id"].as_str().ok_or("no room")?;
        for member in members {
            member.join(room).await?;
        }
        Ok(room.into())
    }

    /// A config for these agents, each with the time that its program takes to start.
    pub fn config(&self, agents: &[(String, u64)]) -> Result<Value> {
        let mut config = json!({
            "matrix": {"homeserver": self.synapse.server.url()},
            "access": {"users": ["@ana:localhost"]},
        });
        for (name, delay) in agents {
            config["agents"][name] = json!({
                "user": format!("@{name}:localhost"),
                "password_file": "password",
                "command": crate::agent::command(*delay)?,
                "workdir": ".",
                "spare": u8::from(*delay > 0),
            });
        }
        Ok(config)
    }

    pub async fn client(&self, name: &str) -> Result<Client> {
        let login = Login::new(format!("@{name}:localhost"), Credential::Password(PASSWORD.into()));
        let account = self.matrix.connect(&login).await?;
        Client::start(account).await
    }

    /// A bot that answers `@NAME`. Like the daemon's agents, it can give `bare-reviewer` a task, or
    /// be given one.
    pub async fn bare_bot(&self, name: &str) -> Result<AbortOnDropHandle<Result>> {
        let client = self.client(name).await?;
        Ok(AbortOnDropHandle::new(tokio::spawn(run_bare_bot(client, name.to_owned()))))
    }
}

async fn run_bare_bot(mut client: Client, name: String) -> Result {
    let mention = format!("@{name} ");
    let mut agent = Bare::start()?;
    // The root of the task that it waits for, and that of the request behind it.
    let mut waiting = None;
    while let Some(event) = client.events.recv().await {
        let Some(message) = event.message() else { continue };
        let account = &client.account;
        let room = &event.room;
        let root = message.thread.as_ref().unwrap_or(&event.id);
        match message.text.strip_prefix(&mention) {
            Some("delegate") => {
                let task = post(&**account, room, None, "@bare-reviewer review").await?;
                waiting = Some((task, root.clone()));
                post(&**account, room, Some(root), "asked").await?;
            }
            Some("review") => bare_turn(account, &mut Bare::start()?, room, root, "review").await?,
            Some(prompt) => bare_turn(account, &mut agent, room, root, prompt).await?,
            None if name == "bare-lead" => {
                let ended = waiting.take_if(|(task, _)| message.thread.as_ref() == Some(task));
                if let Some((_, request)) = ended {
                    bare_turn(account, &mut agent, room, &request, "Result of task").await?;
                }
            }
            None => {}
        }
    }
    Ok(())
}

impl Client {
    pub async fn start(account: Arc<dyn Account>) -> Result<Self> {
        let mut cursor = account.sync(None, Duration::ZERO).await?.cursor;
        let syncing = account.clone();
        let (seen, events) = mpsc::unbounded_channel();
        let syncing = tokio::spawn(async move {
            loop {
                let batch = syncing.sync(Some(&cursor), Duration::from_secs(30)).await?;
                for event in batch.events {
                    seen.send(event)?;
                }
                cursor = batch.cursor;
            }
        });
        Ok(Self { account, events, _syncing: AbortOnDropHandle::new(syncing) })
    }

    pub async fn wait(&mut self, mut wanted: impl FnMut(&Message) -> bool) -> Result<Message> {
        loop {
            let event = tokio::time::timeout(Duration::from_secs(120), self.events.recv())
                .await?
                .ok_or("syncing ended")?;
            if let Some(message) = event.message()
                && event.sender.local_part() != "ana"
                && wanted(message)
            {
                return Ok(message.clone());
            }
        }
    }

    /// Says something, and returns how long the final answer took, with that answer.
    pub async fn ask(
        &mut self,
        room: &RoomId,
        root: Option<&EventId>,
        text: &str,
    ) -> Result<(f64, Message)> {
        // So that the server has finished with the last sample.
        tokio::time::sleep(Duration::from_millis(40)).await;
        let start = Instant::now();
        let sent = post(&*self.account, room, root, text).await?;
        let thread = root.unwrap_or(&sent);
        let is_final =
            |it: &Message| it.thread.as_ref() == Some(thread) && !it.notice && it.text != "asked";
        let answer = self.wait(is_final).await?;
        Ok((milliseconds(start), answer))
    }

    /// Starts a thread with an agent, and returns its root.
    pub async fn open(&mut self, room: &RoomId, agent: &str) -> Result<EventId> {
        let (_, answer) = self.ask(room, None, &format!("@{agent} hello")).await?;
        Ok(answer.thread.ok_or("no thread")?)
    }
}
