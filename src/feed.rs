//! The events that a person's account gets, for the terminal's chat.

use std::{sync::Arc, time::Duration};

use taskloom::{
    Result,
    transports::{Account, Event},
};

const HISTORY: u32 = 60;

pub struct Feed {
    account: Arc<dyn Account>,
    cursor: String,
}

impl Feed {
    /// Joins `room`. With its recent history.
    pub async fn open(account: Arc<dyn Account>, room: &str) -> Result<(Self, Vec<Event>)> {
        let room = account.join(room).await?;
        let cursor = account.sync(None, Duration::ZERO).await?.cursor;
        let mut history = account.history(&room, None, None, HISTORY).await?.events;
        history.reverse();
        Ok((Self { account, cursor }, history))
    }

    /// The next batch, which may be empty.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        let batch = self.account.sync(Some(&self.cursor), Duration::from_secs(60)).await?;
        // A catch-up comes in a direct message.
        for invitation in &batch.invitations {
            self.account.join(invitation.room.as_str()).await?;
        }
        self.cursor = batch.cursor;
        Ok(batch.events)
    }
}
