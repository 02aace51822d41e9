//! `drain`: waits for the daemon to stop, and says what that waits for.

use std::time::Duration;

use taskloom::{Config, Result, Status, ThreadState, ThreadStatus};

use super::{printable, status};
use crate::control::{Connection, Request};

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub async fn run(config: &Config) -> Result<()> {
    let mut connection = Connection::open(config, &Request::Drain).await?;
    connection.reply::<()>().await?;
    tokio::select! {
        _closed = connection.reply::<()>() => {}
        never = narrate(config) => never,
    }
    out!("The daemon has stopped.");
    Ok(())
}

async fn narrate(config: &Config) {
    let mut said = String::new();
    loop {
        if let Ok((status, _)) = status::read(config).await {
            let awaited = awaited(&status);
            if awaited != said {
                eprint!("{}", printable(&awaited));
                said = awaited;
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn awaited(status: &Status) -> String {
    let turns: Vec<_> = status.threads.iter().filter(|thread| thread.in_turn).map(line).collect();
    if !turns.is_empty() {
        let advice =
            "`!stop` in its thread ends one. SIGTERM interrupts all, until the next start.";
        return format!("Waiting for these turns to end:\n{}{advice}\n", turns.concat());
    }
    if status.outbox > 0 {
        return "Waiting up to 30 s for the last posts to be sent.\n".into();
    }
    String::new()
}

fn line(thread: &ThreadStatus) -> String {
    let doing = match thread.state {
        ThreadState::Waiting => "waits for the answer to a card",
        _ => "works",
    };
    format!("  {} {doing} in {}\n", thread.agent, status::place(thread))
}
