//! How the person at the terminal reads and writes the rooms.

use std::sync::Arc;

use taskloom::{
    Config, Error, Result,
    transports::{Account, Content, Event, EventId, Message},
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    control::{Connection, Request, ask},
    feed::Feed,
};

pub enum Person {
    /// This user of the embedded transport, through the daemon that has it.
    Embedded(String),
    /// With an account on a homeserver.
    #[cfg_attr(not(feature = "matrix"), expect(dead_code))]
    LoggedIn(String, Arc<dyn Account>),
}

/// A room's recent history, and then each batch of events.
pub enum Events {
    OfDaemon(Connection),
    /// A sync must go on while a line is sent, so it has a task of its own.
    OfAccount {
        batches: mpsc::Receiver<Result<Vec<Event>>>,
        _syncing: AbortOnDropHandle<()>,
    },
}

impl Person {
    pub fn id(&self) -> &str {
        let (Self::Embedded(user) | Self::LoggedIn(user, _)) = self;
        user
    }

    pub async fn watch(&self, config: &Config, room: &str) -> Result<Events> {
        let Self::LoggedIn(_, account) = self else {
            let request = Request::Watch { user: self.id().to_owned(), room: room.to_owned() };
            return Ok(Events::OfDaemon(Connection::open(config, &request).await?));
        };
        let (mut feed, history) = Feed::open(account.clone(), room).await?;
        let (sender, batches) = mpsc::channel(1);
        let syncing = tokio::spawn(async move {
            let mut batch = Ok(history);
            while sender.send(batch).await.is_ok() {
                batch = feed.next().await;
            }
        });
        Ok(Events::OfAccount { batches, _syncing: AbortOnDropHandle::new(syncing) })
    }

    pub async fn post(&self, config: &Config, room: &str, message: Message) -> Result<EventId> {
        let Self::LoggedIn(_, account) = self else {
            let (user, room) = (self.id().to_owned(), room.to_owned());
            return ask(config, Request::Post { user, room, message: Box::new(message) }).await;
        };
        let room = account.join(room).await?;
        let transaction = uuid::Uuid::new_v4().to_string();
        Ok(account.send(&room, &transaction, &Content::Message(message)).await?)
    }
}

impl Events {
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        match self {
            Self::OfDaemon(connection) => connection.reply().await,
            Self::OfAccount { batches, .. } => {
                batches.recv().await.unwrap_or_else(|| Err(Error::io("syncing", "it has ended")))
            }
        }
    }
}
