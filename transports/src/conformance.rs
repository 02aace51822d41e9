//! One suite for every transport: what the runtime relies on, checked through the public traits
//! alone.
//!
//! ```
//! use taskloom_transports::{Credential, Login, conformance, local::Local};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let [ana, bot] = ["@ana:local", "@bot:local"].map(|user| Login::new(user, Credential::None));
//! conformance::check(&Local::open(folder.path())?, &ana, &bot).await?;
//! # Ok(()) }
//! ```

use std::{sync::Arc, time::Duration};

use serde_json::json;

use crate::{Account, Content, Error, Event, EventId, Login, Message, Result, RoomId, Transport};

/// More than one sync of Synapse or of the embedded transport holds.
const BACKLOG: usize = 230;

/// Runs the suite in a new direct message between two accounts, which must have no rate limit.
///
/// # Panics
///
/// If the transport breaks a promise; the message says which.
pub async fn check(transport: &dyn Transport, person: &Login, bot: &Login) -> Result<()> {
    let mut pair = Pair::meet(transport, person, bot).await?;
    pair.a_repeated_send_is_one_event().await?;
    pair.threads_edits_and_reactions_arrive().await?;
    pair.files_come_back_within_a_limit().await?;
    pair.an_old_cursor_misses_nothing(transport, bot).await?;
    pair.bot.set_lease(json!({"run": "one"})).await?;
    assert_eq!(pair.bot.lease().await?, Some(json!({"run": "one"})), "a lease is read back");
    Ok(())
}

struct Pair {
    person: Arc<dyn Account>,
    bot: Arc<dyn Account>,
    room: RoomId,
    cursor: String,
}

async fn send(account: &dyn Account, room: &RoomId, content: Content) -> Result<EventId> {
    account.send(room, &uuid::Uuid::new_v4().to_string(), &content).await
}

fn texts(events: &[Event]) -> Vec<&str> {
    events.iter().filter_map(Event::message).map(|message| message.text.as_str()).collect()
}

impl Pair {
    async fn meet(
        transport: &dyn Transport,
        person_login: &Login,
        bot_login: &Login,
    ) -> Result<Self> {
        let person = transport.connect(person_login).await?;
        let bot = transport.connect(bot_login).await?;
        let first = bot.sync(None, Duration::ZERO).await?;
        assert!(first.events.is_empty(), "a sync with no cursor has no events");
        let room = person.create_direct(&bot_login.user, false).await?;
        let early =
            send(&*person, &room, Content::Message(Message::text("before you joined"))).await?;

        let batch = bot.sync(Some(&first.cursor), Duration::from_secs(10)).await?;
        let invited = batch
            .invitations
            .iter()
            .any(|it| it.room == room && it.direct && it.from == person_login.user);
        assert!(invited, "an invitation names its sender, and says that it is direct");
        assert_eq!(bot.join(room.as_str()).await?, room, "joining gives the room's id");
        let mut pair = Self { person, bot, room, cursor: batch.cursor };
        if !batch.events.iter().any(|event| event.id == early) {
            pair.read_to(&early).await?;
        }
        Ok(pair)
    }

    async fn say(&self, message: Message) -> Result<EventId> {
        send(&*self.person, &self.room, Content::Message(message)).await
    }

    /// The bot's new events, without repeats, once `last` is among them.
    async fn read_to(&mut self, last: &EventId) -> Result<Vec<Event>> {
        let mut events: Vec<Event> = Vec::new();
        for _ in 0..50 {
            let batch = self.bot.sync(Some(&self.cursor), Duration::from_secs(1)).await?;
            self.cursor = batch.cursor;
            for event in batch.events {
                if !events.iter().any(|seen| seen.id == event.id) {
                    events.push(event);
                }
            }
            if events.iter().any(|event| event.id == *last) {
                return Ok(events);
            }
        }
        panic!("syncing never delivered {last}");
    }

    async fn a_repeated_send_is_one_event(&mut self) -> Result<()> {
        let mut message = Message::text("once");
        message.mark = Some(json!({"v": 1, "kind": "answer"}));
        let id = uuid::Uuid::new_v4().to_string();
        let content = Content::Message(message);
        let first = self.bot.send(&self.room, &id, &content).await?;
        assert_eq!(
            self.bot.send(&self.room, &id, &content).await?,
            first,
            "the same id gives the same event"
        );
        let end = self.say(Message::text("end")).await?;
        let events = self.read_to(&end).await?;
        assert_eq!(texts(&events), ["once", "end"], "an account sees its own send, once");
        assert_eq!(events[0].content, content, "a mark comes back whole");
        Ok(())
    }

    async fn threads_edits_and_reactions_arrive(&mut self) -> Result<()> {
        let root = self.say(Message::text("topic")).await?;
        let reply = self.say(Message::text("frist").in_thread(root.clone())).await?;
        let withdrawn = self.say(Message::text("oops").in_thread(root.clone())).await?;
        self.say(Message::text("second").in_thread(root.clone())).await?;
        let edit = |text| Content::Edit { target: reply.clone(), message: Message::text(text) };
        let changes = [
            edit("first"),
            Content::Reaction { target: root.clone(), key: "🛑".into() },
            Content::Redaction { target: withdrawn },
        ];
        for change in changes {
            let id = send(&*self.person, &self.room, change.clone()).await?;
            assert_eq!(
                self.read_to(&id).await?.pop().map(|event| event.content),
                Some(change),
                "a change arrives"
            );
        }
        let forged = send(&*self.bot, &self.room, edit("forged")).await?;
        self.read_to(&forged).await?;

        let mut replies = Vec::new();
        let mut from = None;
        for _ in 0..10 {
            let page = self.bot.history(&self.room, Some(&root), from.as_deref(), 1).await?;
            replies.extend(page.events);
            from = page.older;
            if from.is_none() {
                break;
            }
        }
        assert_eq!(
            texts(&replies),
            ["second", "first"],
            "history is newest first, as its senders last left it"
        );
        let replies = self.bot.event(&self.room, &root).await?.replies;
        assert_eq!(replies.map(|replies| replies.count), Some(2), "a root counts its replies");
        let missing = self.bot.event(&self.room, &"$missing".into()).await;
        assert!(matches!(missing, Err(Error::NotFound(_))), "an unknown event is not found");
        Ok(())
    }

    async fn files_come_back_within_a_limit(&mut self) -> Result<()> {
        let mut message = Message::text("log.txt");
        message.attachment =
            Some(self.person.upload(&self.room, "log.txt", "text/plain", b"12345".into()).await?);
        let id = self.say(message).await?;
        let event = self.read_to(&id).await?.pop();
        let message = event.as_ref().and_then(Event::message);
        let Some(file) = message.and_then(|message| message.attachment.as_ref()) else {
            panic!("a message keeps its attachment");
        };
        assert_eq!(self.bot.download(file, 5).await?, b"12345", "a file comes back whole");
        assert!(
            matches!(self.bot.download(file, 4).await, Err(Error::TooLarge(_))),
            "a download keeps its limit"
        );
        Ok(())
    }

    async fn an_old_cursor_misses_nothing(
        &mut self,
        transport: &dyn Transport,
        bot: &Login,
    ) -> Result<()> {
        let start = self.cursor.clone();
        let expected: Vec<_> = (0..BACKLOG).map(|n| format!("note {n}")).collect();
        let mut last = EventId::from("");
        for text in &expected {
            last = self.say(Message::text(text)).await?;
        }
        assert_eq!(
            texts(&self.read_to(&last).await?),
            expected,
            "a long backlog comes whole, in order"
        );
        self.bot = transport.connect(bot).await?;
        self.cursor = start;
        assert_eq!(
            texts(&self.read_to(&last).await?),
            expected,
            "a cursor works again after a restart"
        );
        Ok(())
    }
}
