//! `events`. It reads the store itself, so it works while the daemon is down, and follows it
//! through a restart.

use std::time::Duration;

use taskloom::{Config, JournalEvent, JournalPage, Records, Result};

use super::{Format, print_json, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// Start after this cursor, not at the oldest row
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
    /// Go on printing rows as they come
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

/// JSON is one page or, with `--follow`, a page a line.
pub async fn run(
    config: &Config,
    Arguments { mut after, follow, format }: Arguments,
) -> Result<()> {
    let records = Records::open(config)?;
    loop {
        let page = records.events(after.as_deref())?;
        let is_empty = matches!(&page, JournalPage::Ok { events, .. } if events.is_empty());
        if format.json && !(follow && is_empty) {
            print_json(&page);
        }
        if format.json && !follow {
            return Ok(());
        }
        let (cursor, has_more) = match page {
            JournalPage::CursorTooOld { resume_cursor, .. } => {
                eprintln!(
                    "cursor_too_old: rows after that cursor are gone; going on from the oldest \
                     that is left"
                );
                (resume_cursor, true)
            }
            JournalPage::Ok { events, next_cursor, has_more, .. } => {
                if !format.json {
                    events.iter().for_each(print_row);
                }
                (next_cursor, has_more)
            }
        };
        if !has_more {
            if !follow {
                eprintln!("next cursor: {cursor}");
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        after = Some(cursor);
    }
}

fn print_row(event: &JournalEvent) {
    let JournalEvent { seq, at, origin, kind, .. } = event;
    let summary = printable(&event.summary);
    let subject = printable(&event.subject);
    out!("{seq:>6} {at:.0} {origin:6} {kind:17} {summary}  {subject}");
}
