//! One account's calls, on matrix-sdk.

use std::{path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use async_trait::async_trait;
use matrix_sdk::{
    Client, Room as SdkRoom,
    room::{IncludeRelations, MessagesOptions, RelationsOptions},
    ruma::{
        self,
        api::client::room::create_room::v3::{Request as CreateRoom, RoomPreset},
        events::{
            InitialStateEvent, relation::RelationType, room::encryption::RoomEncryptionEventContent,
        },
    },
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Session, crypto, errors, escape, events, identity, login::Store, media, sync};
use crate::{
    Account, Attachment, Batch, Content, Error, Event, EventId, Page, Result, RoomId, UserId,
};

pub struct MatrixAccount {
    pub client: Client,
    pub session: Session,
    pub memory: Mutex<sync::Memory>,
    /// Whether a sync has begun and not ended.
    pub syncing: AtomicBool,
    store: Store,
    key_file: PathBuf,
}

fn event_id(id: &EventId) -> Result<ruma::OwnedEventId> {
    ruma::EventId::parse(id.as_str()).map_err(|_| Error::NotFound(format!("`{id}` is no event id")))
}

impl MatrixAccount {
    pub fn new(client: Client, session: Session, store: Store, key_file: PathBuf) -> Self {
        Self {
            client,
            session,
            memory: Mutex::default(),
            syncing: AtomicBool::new(false),
            store,
            key_file,
        }
    }

    pub fn room(&self, id: &RoomId) -> Result<SdkRoom> {
        let room = ruma::RoomId::parse(id.as_str()).ok().and_then(|id| self.client.get_room(&id));
        room.ok_or_else(|| Error::Refused(format!("{} is not in the room {id}", self.session.user)))
    }

    fn lease_path(&self) -> String {
        format!(
            "/_matrix/client/v3/user/{}/account_data/dev.taskloom.lease",
            escape(self.session.user.as_str())
        )
    }
}

#[async_trait]
impl Account for MatrixAccount {
    async fn sync(&self, cursor: Option<&str>, wait: Duration) -> Result<Batch> {
        self.store.check()?;
        self.store.note(sync::next(self, cursor, wait).await)
    }

    async fn send(&self, room: &RoomId, id: &str, content: &Content) -> Result<EventId> {
        let room = self.room(room)?;
        let (kind, content) = match content {
            Content::Message(message) => ("m.room.message", events::content(message)),
            Content::Edit { target, message } => ("m.room.message", events::edit(target, message)),
            Content::Reaction { target, key } => ("m.reaction", events::reaction(target, key)),
            Content::Redaction { target } => {
                let sent = room.redact(&event_id(target)?, None, Some(id.into())).await;
                let sent = sent.map_err(|error| errors::from_http(&error))?;
                return Ok(sent.event_id.as_str().into());
            }
            Content::Undecryptable { .. } => {
                return Err(Error::Refused("there is nothing to send".into()));
            }
        };
        // The SDK encrypts for an encrypted room, or fails: it never falls back to the clear.
        let sent = room.send_raw(kind, content).with_transaction_id(id.into()).await;
        let sent = self.store.note(sent.map_err(errors::from_send))?;
        Ok(sent.response.event_id.as_str().into())
    }

    async fn history(
        &self,
        id: &RoomId,
        thread: Option<&EventId>,
        from: Option<&str>,
        limit: u32,
    ) -> Result<Page> {
        let room = self.room(id)?;
        let (chunk, older) = match thread {
            Some(root) => {
                let options = RelationsOptions {
                    from: from.map(str::to_owned),
                    limit: Some(limit.into()),
                    include_relations: IncludeRelations::RelationsOfType(RelationType::Thread),
                    ..RelationsOptions::default()
                };
                let page =
                    room.relations(event_id(root)?, options).await.map_err(errors::from_sdk)?;
                (page.chunk, page.next_batch_token)
            }
            None => {
                let mut options = MessagesOptions::backward().from(from);
                options.limit = limit.into();
                let page = room.messages(options).await.map_err(errors::from_sdk)?;
                (page.chunk, page.end)
            }
        };
        Ok(Page {
            events: chunk.iter().filter_map(|event| events::current(id, event)).collect(),
            older,
        })
    }

    async fn event(&self, room: &RoomId, id: &EventId) -> Result<Event> {
        let source =
            self.room(room)?.event(&event_id(id)?, None).await.map_err(errors::from_sdk)?;
        let event = events::current(room, &source);
        let event = event.ok_or_else(|| Error::NotFound(format!("{id} is no message")))?;
        identity::add(&self.client, &source, event).await
    }

    async fn join(&self, room: &str) -> Result<RoomId> {
        let target = ruma::RoomOrAliasId::parse(room)
            .map_err(|_| Error::NotFound(format!("`{room}` is no room")))?;
        let joined =
            self.client.join_room_by_id_or_alias(&target, &[]).await.map_err(errors::from_sdk)?;
        Ok(joined.room_id().as_str().into())
    }

    async fn create_direct(&self, user: &UserId, encrypted: bool) -> Result<RoomId> {
        let user = ruma::UserId::parse(user.as_str())
            .map_err(|error| Error::Refused(error.to_string()))?;
        let mut request = CreateRoom::new();
        request.invite = vec![user];
        request.is_direct = true;
        request.preset = Some(RoomPreset::TrustedPrivateChat);
        if encrypted {
            let encryption = RoomEncryptionEventContent::with_recommended_defaults();
            request.initial_state =
                vec![InitialStateEvent::with_empty_state_key(encryption).to_raw_any()];
        }
        let room = self.client.create_room(request).await.map_err(errors::from_sdk)?;
        Ok(room.room_id().as_str().into())
    }

    async fn upload(
        &self,
        room: &RoomId,
        name: &str,
        mime: &str,
        data: Vec<u8>,
    ) -> Result<Attachment> {
        let size = Some(data.len() as u64);
        let source = media::upload(&self.room(room)?, mime, data).await?;
        Ok(Attachment { name: name.to_owned(), mime: mime.to_owned(), size, source })
    }

    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Vec<u8>> {
        media::download(&self.session, &attachment.source, limit).await
    }

    async fn lease(&self) -> Result<Option<Value>> {
        match self.session.call("GET", &self.lease_path(), None).await {
            Err(Error::NotFound(_)) => Ok(None),
            lease => lease.map(Some),
        }
    }

    async fn set_lease(&self, lease: Value) -> Result<()> {
        self.session.call("PUT", &self.lease_path(), Some(lease)).await?;
        Ok(())
    }

    async fn typing(&self, room: &RoomId, on: bool) -> Result<()> {
        let room = escape(room.as_str());
        let user = escape(self.session.user.as_str());
        let path = format!("/_matrix/client/v3/rooms/{room}/typing/{user}");
        let body =
            if on { json!({"typing": true, "timeout": 30_000}) } else { json!({"typing": false}) };
        self.session.call("PUT", &path, Some(body)).await?;
        Ok(())
    }

    async fn identity(&self, user: &UserId) -> Result<Option<String>> {
        identity::of_user(&self.client, user).await
    }

    async fn prepare(&self) -> Result<()> {
        crypto::prepare(&self.client, &self.session, &self.key_file).await
    }
}
