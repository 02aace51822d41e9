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
    host: Session,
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
    let typing = |on| {
        let (account, room) = (account.clone(), room.clone());
        drop(tokio::spawn(async move { account.typing(&room, on).await }));
    };
    typing(true);
    let answer = agent.prompt(prompt).await?;
    typing(false);
    post(&**account, room, Some(root), &answer).await.map(drop)
}

impl Site {
    pub async fn start(settings: Value) -> Result<Self> {
        let folder = scratch()?;
        std::fs::write(folder.path().join("password"), PASSWORD)?;
        let synapse =
            Synapse::start(&folder.path().join("synapse"), free_port()?, settings).await?;
        let (matrix, host) = (
            Matrix::new(synapse.server.url(), folder.path().join("clients")),
            synapse.account("ana", PASSWORD).await?,
        );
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
        let mut config = json!({"matrix": {"homeserver": self.synapse.server.url()}, "access": {"users": ["@ana:localhost"]}});
        for (name, delay) in agents {
            let (user, command) = (format!("@{name}:localhost"), crate::agent::command(*delay)?);
            config["agents"][name] = json!({"user": user, "password_file": "password", "command": command, "workdir": ".", "spare": u8::from(*delay > 0)});
        }
        Ok(config)
    }

    pub async fn client(&self, name: &str) -> Result<Client> {
        let account = self
            .matrix
            .connect(&Login::new(
                format!("@{name}:localhost"),
                Credential::Password(PASSWORD.into()),
            ))
            .await?;
        let (mut cursor, syncing, (seen, events)) = (
            account.sync(None, Duration::ZERO).await?.cursor,
            account.clone(),
            mpsc::unbounded_channel(),
        );
        let syncing = tokio::spawn(async move {
            loop {
                let batch = syncing.sync(Some(&cursor), Duration::from_secs(30)).await?;
                for event in batch.events {
                    seen.send(event)?;
                }
                cursor = batch.cursor;
            }
        });
        Ok(Client { account, events, _syncing: AbortOnDropHandle::new(syncing) })
    }

    /// A bot that answers `@NAME`. Like the daemon's agents, it can give `bare-reviewer` a task, or
    /// be given one.
    pub async fn bare_bot(&self, name: &str) -> Result<AbortOnDropHandle<Result>> {
        let (client, mention, is_lead) =
            (self.client(name).await?, format!("@{name} "), name == "bare-lead");
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            // Named whole, or the block would take its fields and leave its sync loop to be
            // dropped.
            let (mut client, mut agent, mut request) = (client, Bare::start()?, None);
            while let Some(event) = client.events.recv().await {
                let (Some(message), account, room) =
                    (event.message(), &client.account, &event.room)
                else {
                    continue;
                };
                let root = message.thread.as_ref().unwrap_or(&event.id);
                match message.text.strip_prefix(&mention) {
                    Some("delegate") => {
                        let typing = account.typing(room, true);
                        let (_, task) = tokio::join!(
                            typing,
                            post(&**account, room, None, "@bare-reviewer review")
                        );
                        request = Some((task?, root.clone()));
                        tokio::join!(
                            account.typing(room, false),
                            post(&**account, room, Some(root), "asked")
                        )
                        .1?;
                    }
                    Some("review") => {
                        bare_turn(account, &mut Bare::start()?, room, root, "review").await?
                    }
                    Some(prompt) => bare_turn(account, &mut agent, room, root, prompt).await?,
                    None => {
                        if let Some((_, request)) = request
                            .take_if(|(task, _)| is_lead && message.thread.as_ref() == Some(task))
                        {
                            bare_turn(account, &mut agent, room, &request, "Result of task")
                                .await?;
                        }
                    }
                }
            }
            Ok(())
        })))
    }
}

impl Client {
    pub async fn wait(&mut self, mut wanted: impl FnMut(&Message) -> bool) -> Result<Message> {
        loop {
            let event = tokio::time::timeout(Duration::from_secs(120), self.events.recv())
                .await?
                .ok_or("syncing ended")?;
            if let Some(message) = event
                .message()
                .filter(|message| event.sender.local_part() != "ana" && wanted(message))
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
        let answer = self
            .wait(|it| {
                it.thread.as_ref() == Some(root.unwrap_or(&sent))
                    && !it.notice
                    && it.text != "asked"
            })
            .await?;
        Ok((milliseconds(start), answer))
    }

    /// Starts a thread with an agent, and returns its root.
    pub async fn open(&mut self, room: &RoomId, agent: &str) -> Result<EventId> {
        Ok(self.ask(room, None, &format!("@{agent} hello")).await?.1.thread.ok_or("no thread")?)
    }
}
