//! The embedded transport: rooms, threads and files in one SQLite file, with no server.
//!
//! Anybody in the process can be any user, and joining an alias creates its room. A send is on disk
//! when it returns.

mod tables;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    Account, Attachment, Batch, Content, Error, Event, EventId, Login, Page, Result, RoomId,
    Transport, UserId,
};

const FILE: &str = "chat.db";
const QUEUE: usize = 256;

type Write = Box<dyn FnOnce(&mut Connection) + Send>;

/// The embedded transport. Clones share their rooms.
#[derive(Clone)]
pub struct Local {
    file: Arc<Path>,
    /// The queue of the writer's thread, which ends with the last clone.
    writer: mpsc::Sender<Write>,
    reader: Arc<Mutex<Connection>>,
    changed: watch::Sender<()>,
}

impl std::fmt::Debug for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Local").field("file", &self.file).finish_non_exhaustive()
    }
}

impl Local {
    /// Opens the rooms stored in `folder`, which is made if need be.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        std::fs::create_dir_all(&folder)?;
        let file: Arc<Path> = std::path::absolute(folder)?.join(FILE).into();
        let mut db = tables::open(&file)?;
        let (writer, mut queue) = mpsc::channel::<Write>(QUEUE);
        let reader = Arc::new(Mutex::new(tables::open(&file)?));
        std::thread::Builder::new().name("taskloom-chat".into()).spawn(move || {
            while let Some(write) = queue.blocking_recv() {
                write(&mut db);
            }
        })?;
        Ok(Self { file, writer, reader, changed: watch::Sender::new(()) })
    }

    /// Invites `user` to a room.
    pub async fn invite(&self, room: &RoomId, from: &UserId, user: &UserId) -> Result<()> {
        let room = room.clone();
        let from = from.clone();
        let user = user.clone();
        self.write(move |db| tables::invite(db, &room, &from, &user, false)).await
    }

    /// Removes `user` from a room.
    pub async fn remove(&self, room: &RoomId, user: &UserId) -> Result<()> {
        let room = room.clone();
        let user = user.clone();
        self.write(move |db| tables::remove(db, &room, &user)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let changed = self.changed.clone();
        let commit = move |db: &mut Connection| {
            // A transaction that reads first could not wait for another process that writes the
            // same file.
            let transaction =
                db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let value = job(&transaction)?;
            transaction.commit()?;
            changed.send_replace(());
            Ok(value)
        };
        let (reply, replied) = oneshot::channel();
        let write: Write = Box::new(move |db| {
            reply.send(commit(db)).ok();
        });
        // Either way, a writer that is gone shows as a missing reply.
        self.writer.send(write).await.ok();
        let Ok(outcome) = replied.await else {
            return Err(Error::Storage("the embedded transport's writer has ended".into()));
        };
        outcome
    }

    /// Reads go by index and, in WAL mode, wait for no writer, so they need no thread of their own.
    fn read<T>(&self, job: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut db = self.reader.lock();
        let snapshot = db.transaction()?;
        job(&snapshot)
    }
}

#[async_trait]
impl Transport for Local {
    fn name(&self) -> &str {
        "local"
    }

    fn is_in_process(&self) -> bool {
        true
    }

    async fn connect(&self, login: &Login) -> Result<Arc<dyn Account>> {
        Ok(Arc::new(LocalAccount {
            chat: self.clone(),
            user: login.user.clone(),
            described: Mutex::new(None),
        }))
    }

    async fn backup(&self, folder: &Path) -> Result<()> {
        let file = self.file.clone();
        let copy = folder.join(FILE);
        // On a connection of its own, so that no reader waits for it.
        let job = move || {
            let mut db = tables::open(&file)?;
            let snapshot = db.transaction()?;
            snapshot.query_row("SELECT count(*) FROM rooms", [], |_| Ok(()))?;
            snapshot.backup(rusqlite::MAIN_DB, copy, None)?;
            Ok(())
        };
        tokio::task::spawn_blocking(job).await.map_err(|error| Error::Storage(error.to_string()))?
    }
}

struct LocalAccount {
    chat: Local,
    user: UserId,
    /// The version of the rooms' state that the last batch described.
    described: Mutex<Option<i64>>,
}

impl LocalAccount {
    /// The next batch, and whether it has any news.
    fn batch_after(&self, after: Option<i64>) -> Result<(Batch, bool)> {
        let mut described = self.described.lock();
        let (batch, version) =
            self.chat.read(|db| tables::batch(db, &self.user, after, *described))?;
        let has_news = *described != Some(version) || !batch.events.is_empty();
        *described = Some(version);
        Ok((batch, has_news))
    }
}

#[async_trait]
impl Account for LocalAccount {
    async fn sync(&self, cursor: Option<&str>, wait: Duration) -> Result<Batch> {
        let mut after = cursor.map(tables::position).transpose()?;
        let mut changed = self.chat.changed.subscribe();
        let deadline = tokio::time::Instant::now() + wait;
        loop {
            let (batch, has_news) = self.batch_after(after)?;
            if has_news || after.is_none() {
                return Ok(batch);
            }
            let timed_out = tokio::time::timeout_at(deadline, changed.changed()).await.is_err();
            if timed_out {
                return Ok(batch);
            }
            after = Some(tables::position(&batch.cursor)?);
        }
    }

    async fn send(&self, room: &RoomId, id: &str, content: &Content) -> Result<EventId> {
        let room = room.clone();
        let user = self.user.clone();
        let id = id.to_owned();
        let content = content.clone();
        self.chat.write(move |db| tables::send(db, &room, &user, &id, &content)).await
    }

    async fn history(
        &self,
        room: &RoomId,
        thread: Option<&EventId>,
        from: Option<&str>,
        limit: u32,
    ) -> Result<Page> {
        let before = from.map(tables::position).transpose()?;
        self.chat.read(|db| tables::history(db, room, &self.user, thread, before, limit))
    }

    async fn event(&self, room: &RoomId, id: &EventId) -> Result<Event> {
        self.chat.read(|db| tables::event(db, room, &self.user, id))
    }

    async fn join(&self, room: &str) -> Result<RoomId> {
        let room = room.to_owned();
        let user = self.user.clone();
        self.chat.write(move |db| tables::join(db, &room, &user)).await
    }

    async fn create_direct(&self, user: &UserId, _encrypted: bool) -> Result<RoomId> {
        let from = self.user.clone();
        let user = user.clone();
        self.chat.write(move |db| tables::create_direct(db, &from, &user)).await
    }

    async fn upload(
        &self,
        _room: &RoomId,
        name: &str,
        mime: &str,
        data: Vec<u8>,
    ) -> Result<Attachment> {
        let size = Some(data.len() as u64);
        let id = self.chat.write(move |db| tables::put_file(db, &data)).await?;
        Ok(Attachment { name: name.to_owned(), mime: mime.to_owned(), size, source: id.into() })
    }

    async fn download(&self, attachment: &Attachment, limit: u64) -> Result<Vec<u8>> {
        self.chat.read(|db| tables::file(db, attachment.source.as_str().unwrap_or_default(), limit))
    }

    async fn lease(&self) -> Result<Option<Value>> {
        self.chat.read(|db| tables::lease(db, &self.user))
    }

    async fn set_lease(&self, lease: Value) -> Result<()> {
        let user = self.user.clone();
        self.chat.write(move |db| tables::set_lease(db, &user, &lease)).await
    }
}
