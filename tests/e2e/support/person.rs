//! Somebody in a room, on any transport.

use std::{
    io::{Read, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use taskloom::transports::{Account, Content, Event, EventId, Message, RoomId};

use super::{Value, json, until};

pub struct Person {
    pub account: Arc<dyn Account>,
    pub room: RoomId,
    cursor: Mutex<Option<String>>,
    /// The embedded transport wakes for writes of its own process alone, so one is caused through
    /// this control socket.
    pub doorbell: Option<std::path::PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub event: Event,
    pub id: EventId,
    pub text: String,
    pub mark: Value,
}

impl Person {
    pub async fn join(account: Arc<dyn Account>, room: &str) -> Self {
        let person = Self {
            room: account.join(room).await.unwrap(),
            account,
            cursor: Mutex::default(),
            doorbell: None,
        };
        person.sync().await;
        person
    }

    /// Exchanges keys, as a client does all the time.
    pub async fn sync(&self) {
        let cursor = self.cursor.lock().unwrap().clone();
        if let Ok(batch) = self.account.sync(cursor.as_deref(), Duration::ZERO).await {
            *self.cursor.lock().unwrap() = Some(batch.cursor);
        }
    }

    pub async fn send(&self, content: Content) -> EventId {
        self.sync().await;
        let event = self
            .account
            .send(&self.room, &uuid::Uuid::new_v4().to_string(), &content)
            .await
            .unwrap();
        self.ring_doorbell().ok();
        event
    }

    /// Fails while no daemon runs.
    fn ring_doorbell(&self) -> std::io::Result<()> {
        let Some(file) = &self.doorbell else { return Ok(()) };
        let socket = std::fs::read_to_string(file)?;
        let mut daemon = std::os::unix::net::UnixStream::connect(socket)?;
        let post = json!({
            "user": "@bell:local",
            "room": "#bell:local",
            "message": {"text": "ring"},
        });
        writeln!(daemon, "{}", json!({"post": post}))?;
        daemon.read_exact(&mut [0])
    }

    pub async fn say(&self, text: &str) -> EventId {
        self.send(Content::Message(Message::text(text))).await
    }

    pub async fn reply(&self, root: &EventId, text: &str) -> EventId {
        self.send(Content::Message(Message::text(text).in_thread(root.clone()))).await
    }

    pub async fn react(&self, target: &EventId, key: &str) {
        self.send(Content::Reaction { target: target.clone(), key: key.into() }).await;
    }

    pub async fn attach(&self, root: &EventId, name: &str, data: &[u8]) {
        let mut message = Message::text(name).in_thread(root.clone());
        message.attachment =
            Some(self.account.upload(&self.room, name, "text/plain", data.into()).await.unwrap());
        self.send(Content::Message(message)).await;
    }

    pub async fn download(&self, post: &Post) -> Vec<u8> {
        self.account
            .download(post.event.message().unwrap().attachment.as_ref().unwrap(), u64::MAX)
            .await
            .unwrap()
    }

    /// The agents' posts of one kind, or the notices with one code, oldest first and as last
    /// edited.
    pub async fn posts(&self, kind: &str) -> Vec<Post> {
        self.sync().await;
        let page = self.account.history(&self.room, None, None, 1000).await.unwrap_or_default();
        let post = |event: Event| {
            let message = event.message()?;
            let mark =
                message.mark.clone().filter(|mark| mark["kind"] == kind || mark["code"] == kind)?;
            Some(Post { id: event.id.clone(), text: message.text.clone(), mark, event })
        };
        page.events.into_iter().rev().filter_map(post).collect()
    }

    /// The `count`th such post, once it is there.
    pub async fn sees(&self, kind: &str, count: usize) -> Post {
        until(&format!("{kind} number {count}"), async || {
            self.posts(kind).await.into_iter().nth(count - 1)
        })
        .await
    }
}
