//! The journal as a stream.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Handle;
use crate::{Error, JournalEvent, JournalPage, Records, Result};

impl Handle {
    /// The journal's rows after a cursor, or from the oldest, and then each new one. It ends with
    /// the shutdown, or when the last `Handle` is dropped, once it has given the stored rows.
    ///
    /// Keep the [`cursor`](JournalEvent::cursor) of the last row to go on from there another time.
    /// If the rows after it have expired by then, the stream starts at the oldest that is left, and
    /// `seq` shows the gap.
    pub fn follow(
        &self,
        after: Option<String>,
    ) -> impl Stream<Item = Result<JournalEvent>> + Send + use<> {
        let follower = Follower {
            records: self.records(),
            new_rows: self.hub.journal.subscribe(),
            team_ended: self.running.ended.clone(),
            after,
        };
        let pages = stream::try_unfold(follower, async |mut follower| {
            let Some(events) = follower.next_page().await? else { return Ok(None) };
            let rows = stream::iter(events).map(Ok);
            Ok::<_, Error>(Some((rows, follower)))
        });
        pages.try_flatten()
    }
}

/// It holds no hub, so that a stream keeps neither the writer nor the accounts alive.
struct Follower {
    records: Records,
    new_rows: watch::Receiver<()>,
    team_ended: CancellationToken,
    after: Option<String>,
}

impl Follower {
    /// Waits for rows. `None` once the team has ended and all were read.
    async fn next_page(&mut self) -> Result<Option<Vec<JournalEvent>>> {
        loop {
            match self.records.events(self.after.as_deref())? {
                JournalPage::CursorTooOld { resume_cursor } => self.after = Some(resume_cursor),
                JournalPage::Ok { events, next_cursor, .. } if !events.is_empty() => {
                    self.after = Some(next_cursor);
                    return Ok(Some(events));
                }
                JournalPage::Ok { .. } => {
                    let woken = self.team_ended.run_until_cancelled(self.new_rows.changed()).await;
                    if !matches!(woken, Some(Ok(()))) {
                        return Ok(None);
                    }
                }
            }
        }
    }
}
