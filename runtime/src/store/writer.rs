//! The one writer. It commits whatever has queued up together, so one sync of the disk serves many
//! changes, and it tells nobody of a change before that.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use super::{Db, FILE, open, recent::Recent};
use crate::{Error, Result};

const QUEUE: usize = 256;

/// Runs in the transaction, and returns what to do once the commit has succeeded or failed.
type Job = Box<dyn FnOnce(Result<Db<'_>>) -> Box<dyn FnOnce(Result<()>)> + Send>;

/// A handle to the writer's thread, which ends when this is dropped.
pub struct Writer {
    jobs: mpsc::Sender<Job>,
}

/// Runs `job` so that all of its writes stay, or none. They nest: a name means the innermost
/// savepoint that has it.
pub(super) fn savepoint<T>(connection: &Connection, job: impl FnOnce() -> Result<T>) -> Result<T> {
    let run = |sql| connection.prepare_cached(sql).and_then(|mut statement| statement.execute([]));
    run("SAVEPOINT input")?;
    let result = catch_unwind(AssertUnwindSafe(job));
    let result = result.unwrap_or_else(|_| Err(Error::internal("A change to the store panicked.")));
    if result.is_err() && connection.is_autocommit() {
        return result; // SQLite has rolled everything back, as it can on a full disk
    }
    if result.is_err() {
        run("ROLLBACK TO input")?;
    }
    run("RELEASE input")?;
    result
}

impl Writer {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let connection = open::open_for_writing(&data_dir.join(FILE))?;
        let (jobs, mut queue) = mpsc::channel(QUEUE);
        let thread = std::thread::Builder::new().name("taskloom-store".into()).spawn(move || {
            let mut store = Store { connection, recent: Recent::default(), version: 0 };
            let mut batch = Vec::new();
            while queue.blocking_recv_many(&mut batch, QUEUE) > 0 {
                store.commit(batch.drain(..));
            }
        });
        thread.map_err(|error| Error::io("starting the store's thread", error))?;
        Ok(Self { jobs })
    }

    /// Runs `job`, and after the commit gives its result to `then`. That happens even if the caller
    /// has stopped waiting, so that no committed change goes unannounced.
    pub async fn write<T: 'static, R: Send + 'static>(
        &self,
        job: impl FnOnce(Db<'_>) -> Result<T> + Send + 'static,
        then: impl FnOnce(Result<T>) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let (reply, replied) = oneshot::channel();
        let job: Job = Box::new(move |db| {
            let result = db.and_then(|db| db.run(job));
            Box::new(move |committed| {
                // The job's own error comes before the commit's.
                let stored = result.and_then(|value| committed.map(|()| value));
                reply.send(then(stored)).ok();
            })
        });
        self.jobs.send(job).await.map_err(|_| Error::shutting_down())?;
        replied.await.map_err(|_| Error::shutting_down())?
    }
}

/// What the writer's thread has.
struct Store {
    connection: Connection,
    recent: Recent,
    /// It changes when another program has written the file.
    version: i64,
}

impl Store {
    fn begin(&mut self) -> Result<()> {
        self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let mut asking = self.connection.prepare_cached("PRAGMA data_version")?;
        let version = asking.query_row([], |row| row.get(0))?;
        self.recent.forget(|_| version != self.version);
        self.version = version;
        Ok(())
    }

    fn commit(&mut self, jobs: impl Iterator<Item = Job>) {
        let mut open = self.begin();
        let Self { connection, recent, .. } = &*self;
        let mut waiting = Vec::new();
        for job in jobs {
            waiting.push(job(open.clone().map(|()| Db::new(connection, recent))));
            if open.is_ok() && connection.is_autocommit() {
                open = Err(batch_undone());
            }
        }
        let committed = open.and_then(|()| Ok(connection.execute_batch("COMMIT")?));
        if !connection.is_autocommit() {
            connection.execute_batch("ROLLBACK").ok();
        }
        recent.forget(|_| committed.is_err());
        recent.forget_if_many();
        for then in waiting {
            then(committed.clone());
        }
    }
}

fn batch_undone() -> Error {
    let cause = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_IOERR);
    let message = "a write failed, and undid its batch".to_owned();
    rusqlite::Error::SqliteFailure(cause, Some(message)).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Actor, ActorKey, ActorState};

    #[tokio::test]
    async fn it_remembers_neither_a_batch_that_was_undone_nor_a_row_that_somebody_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let writer = Writer::open(folder.path()).unwrap();
        let key = || ActorKey::new(&"thread".into(), "lead");
        let actor =
            move |busy| Actor { key: key(), state: ActorState { busy, ..ActorState::default() } };
        let is_busy = || writer.write(move |db| Ok(db.get::<Actor>(&key())?.state.busy), |it| it);
        writer.write(move |db| db.put(&actor(false)), |it| it).await.unwrap();

        // A deferred constraint lets the input pass, and fails its commit.
        let doomed = move |db: Db<'_>| {
            let table =
                "CREATE TABLE t (a UNIQUE, b REFERENCES t (a) DEFERRABLE INITIALLY DEFERRED)";
            db.execute(table, [])?;
            db.execute("INSERT INTO t VALUES (1, 2)", [])?;
            db.put(&actor(true))
        };
        assert!(writer.write(doomed, |it| it).await.is_err());
        assert_eq!(is_busy().await, Ok(false));

        let other = Writer::open(folder.path()).unwrap();
        other.write(move |db| db.put(&actor(true)), |it| it).await.unwrap();
        assert_eq!(is_busy().await, Ok(true));
    }
}
