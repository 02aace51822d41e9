//! Collects the log's entries, and writes them in batches. Adding one never waits.

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Result,
    decide::credentials::masked_in_place,
    hub::Hub,
    model::{LogEntry, Logged},
    store::{Batch, LogFile},
};

/// Between two batches, so that a flood costs few commits.
const PAUSE: Duration = Duration::from_millis(25);
/// With no new entry, old ones are forgotten this often.
const SWEEP: Duration = Duration::from_hours(6);
/// Past this, the disk does not keep up, and the oldest entries that wait are dropped.
const WAITING_BYTES: usize = 16 << 20;

pub struct Log {
    data_dir: PathBuf,
    waiting: Mutex<Waiting>,
    news: Notify,
    /// Opened at the first write, and again after one has failed.
    file: Mutex<Option<LogFile>>,
}

#[derive(Default)]
struct Waiting {
    batch: Batch,
    bytes: usize,
    last_stamp: Timestamp,
}

fn size(entry: &LogEntry) -> usize {
    entry.text.len() + size_of::<LogEntry>()
}

impl Log {
    pub fn new(data_dir: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            data_dir,
            waiting: Mutex::default(),
            news: Notify::new(),
            file: Mutex::default(),
        })
    }

    /// The time of a new entry. No two are the same, so it is also that entry's key.
    pub fn stamp(&self) -> Timestamp {
        let now = Timestamp::now();
        let last = &mut self.waiting.lock().last_stamp;
        let next = *last + Duration::from_micros(1);
        // After a clock has been set back, entries would otherwise stay in the future.
        let was_set_back = next > now + Duration::from_secs(1);
        *last = if was_set_back { now } else { now.max(next) };
        *last
    }

    pub fn add(&self, logged: Logged) {
        self.put(self.stamp(), logged);
    }

    /// Adds the entry of this stamp, or replaces it.
    pub fn put(&self, at: Timestamp, Logged { actor, turn, kind, text }: Logged) {
        let turn = turn.map(|turn| turn.to_string()).unwrap_or_default();
        let entry = LogEntry { at, agent: actor.agent, turn, kind, text };
        let mut waiting = self.waiting.lock();
        waiting.bytes += size(&entry);
        if let Some((_, replaced)) = waiting.batch.insert(at, (actor.thread, entry)) {
            waiting.bytes -= size(&replaced);
        }
        while waiting.bytes > WAITING_BYTES
            && let Some((_, (_, dropped))) = waiting.batch.pop_first()
        {
            waiting.bytes -= size(&dropped);
        }
        self.news.notify_one();
    }

    /// Returns once all that was added before is in the file.
    pub async fn flush(self: &Arc<Self>) -> Result<()> {
        let log = self.clone();
        tokio::task::spawn_blocking(move || log.write()).await.map_err(crate::Error::internal)?
    }

    fn write(&self) -> Result<()> {
        let mut kept = self.file.lock();
        let mut batch = {
            let mut waiting = self.waiting.lock();
            waiting.bytes = 0;
            std::mem::take(&mut waiting.batch)
        };
        for (_, entry) in batch.values_mut() {
            entry.text = masked_in_place(&entry.text);
        }
        let mut file = match kept.take() {
            Some(file) => file,
            None => LogFile::open(&self.data_dir)?,
        };
        file.write(&batch, Timestamp::now())?;
        *kept = Some(file);
        Ok(())
    }
}

/// Work goes on without a log that can't be written.
pub async fn run(hub: Arc<Hub>) {
    let mut was_failing = false;
    loop {
        let written = hub.log.flush().await;
        if let Err(error) = &written
            && !was_failing
        {
            tracing::warn!(%error, "entries of the log are lost");
        }
        was_failing = written.is_err();
        tokio::time::sleep(PAUSE).await;
        tokio::time::timeout(SWEEP, hub.log.news.notified()).await.ok();
    }
}
