//! A transport of the host's own: one room, in memory. It passes the conformance suite, and then
//! carries a team.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::Value;
use taskloom::{
    Agent, Assignment, Builder, Helpers,
    transports::{
        Account, Attachment, Batch, Content, Credential, Error, Event, EventId, Invitation, Login,
        Member, Page, Replies, Result, Room, RoomId, Transport, UserId, async_trait, conformance,
    },
};
use tokio::sync::watch;

const ROOM: &str = "!lobby";

#[derive(Default)]
struct State {
    /// An event's id is the id of its send, so a repeat is easy to see.
    events: Vec<Event>,
    members: Vec<UserId>,
    invitations: HashMap<UserId, Invitation>,
    leases: HashMap<UserId, Value>,
}

#[derive(Default)]
struct Lobby(watch::Sender<State>);

struct Seat(watch::Sender<State>, UserId);

#[async_trait]
impl Transport for Lobby {
    fn name(&self) -> &str {
        "lobby"
    }

    fn is_in_process(&self) -> bool {
        true
    }

    async fn connect(&self, login: &Login) -> Result<Arc<dyn Account>> {
        Ok(Arc::new(Seat(self.0.clone(), login.user.clone())))
    }
}

impl State {
    /// The messages as their senders last left them, newest first.
    fn messages(&self) -> Vec<Event> {
        let mut messages: Vec<Event> = Vec::new();
        for event in &self.events {
            let is_own = |it: &Event, id: &EventId| it.id == *id && it.sender == event.sender;
            match &event.content {
                Content::Message(_) => messages.insert(0, event.clone()),
                Content::Redaction { target } => messages.retain(|it| !is_own(it, target)),
                Content::Edit { target, message: edit } => {
                    if let Some(Content::Message(message)) =
                        messages.iter_mut().find(|it| is_own(it, target)).map(|it| &mut it.content)
                    {
                        message.text = edit.text.clone();
                    }
                }
                _ => {}
            }
        }
        messages
    }
}

fn is_in(event: &Event, thread: &EventId) -> bool {
    event.message().is_some_and(|message| message.thread.as_ref() == Some(thread))
}

#[async_trait]
impl Account for Seat {
    async fn sync(&self, cursor: Option<&str>, wait: Duration) -> Result<Batch> {
        let from = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(usize::MAX);
        tokio::time::timeout(wait, self.0.subscribe().wait_for(|state| state.events.len() > from))
            .await
            .ok();
        let (state, mut batch) = (self.0.borrow(), Batch::default());
        batch.events = state.events.iter().skip(from).cloned().collect();
        batch.invitations = state.invitations.get(&self.1).cloned().into_iter().collect();
        batch.cursor = state.events.len().to_string();
        if state.members.contains(&self.1) {
            let members = state.members.iter().map(|id| Member::new(id.clone(), true));
            (batch.joined, batch.rooms) =
                (vec![ROOM.into()], vec![Room::new(ROOM.into(), members.collect())]);
        }
        Ok(batch)
    }

    async fn send(&self, room: &RoomId, id: &str, content: &Content) -> Result<EventId> {
        let event = Event::new(
            id.into(),
            room.clone(),
            self.1.clone(),
            jiff::Timestamp::now(),
            content.clone(),
        );
        self.0.send_modify(|state| {
            if state.events.iter().all(|earlier| earlier.id != event.id) {
                state.events.push(event);
            }
        });
        Ok(id.into())
    }

    async fn history(
        &self,
        _: &RoomId,
        thread: Option<&EventId>,
        from: Option<&str>,
        limit: u32,
    ) -> Result<Page> {
        let messages = self
            .0
            .borrow()
            .messages()
            .into_iter()
            .filter(|it| thread.is_none_or(|thread| is_in(it, thread)));
        let mut older = messages.skip_while(|it| from.is_some_and(|from| it.id.as_str() != from));
        Ok(Page::new(
            older.by_ref().take(limit as usize).collect(),
            older.next().map(|it| it.id.to_string()),
        ))
    }

    async fn event(&self, _: &RoomId, id: &EventId) -> Result<Event> {
        let messages = self.0.borrow().messages();
        let mut event = messages
            .iter()
            .find(|it| it.id == *id)
            .cloned()
            .ok_or_else(|| Error::NotFound(id.to_string()))?;
        let replies: Vec<_> = messages.iter().filter(|it| is_in(it, id)).collect();
        event.replies = replies.first().map(|newest| Replies::new(replies.len() as u64, newest.at));
        Ok(event)
    }

    async fn join(&self, _: &str) -> Result<RoomId> {
        self.0.send_modify(|state| {
            state.invitations.remove(&self.1);
            state.members.extend(Some(self.1.clone()).filter(|user| !state.members.contains(user)));
        });
        Ok(ROOM.into())
    }

    async fn create_direct(&self, user: &UserId, _encrypted: bool) -> Result<RoomId> {
        let invitation = Invitation::new(ROOM.into(), self.1.clone(), true);
        self.0.send_modify(|state| drop(state.invitations.insert(user.clone(), invitation)));
        self.join(ROOM).await
    }

    async fn upload(
        &self,
        _: &RoomId,
        name: &str,
        mime: &str,
        data: Vec<u8>,
    ) -> Result<Attachment> {
        Ok(Attachment::new(name, mime, Some(data.len() as u64), data.into()))
    }

    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Vec<u8>> {
        let data: Vec<u8> = serde_json::from_value(attachment.source.clone()).unwrap_or_default();
        if data.len() as u64 > limit {
            Err(Error::TooLarge(attachment.name.clone()))
        } else {
            Ok(data)
        }
    }

    async fn lease(&self) -> Result<Option<Value>> {
        Ok(self.0.borrow().leases.get(&self.1).cloned())
    }

    async fn set_lease(&self, lease: Value) -> Result<()> {
        self.0.send_modify(|state| drop(state.leases.insert(self.1.clone(), lease)));
        Ok(())
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    Helpers::new().run();
    let data = tempfile::tempdir()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let [person, bot] =
            ["@person:lobby", "@bot:lobby"].map(|user| Login::new(user, Credential::None));
        conformance::check(&Lobby::default(), &person, &bot).await?;

        let shout = Agent::run(["tr", "a-z", "A-Z"]).in_room(ROOM);
        let team = Builder::new(data.path())
            .transport(Lobby::default())
            .agent("shout", shout)
            .start()
            .await?;
        let task = team.assign(Assignment::new("shout", "it conforms", ROOM)).await?;
        let summary = team.wait(&task.task_id).await?.summary.unwrap_or_default();
        team.shutdown().await;
        println!("{summary}");
        assert_eq!(summary, "IT CONFORMS");
        Ok(())
    })
}
