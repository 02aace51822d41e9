//! `status`.

use taskloom::{Config, Result, Status};

use super::{print_json, printable};
use crate::control::{Request, ask};

pub async fn run(config: &Config, json: bool) -> Result<()> {
    let (status, page): (Status, Option<String>) = ask(config, Request::Status).await?;
    if json {
        let mut status = serde_json::json!(status);
        if let Some(page) = page {
            status["page"] = page.into();
        }
        print_json(&status);
        return Ok(());
    }
    let state = if status.ready { "ready" } else { "starting" };
    out!("{state}, with {} posts waiting", status.outbox);
    for agent in &status.agents {
        out!("\n{} ({}): {} live", agent.name, agent.user, agent.live);
        for thread in status.threads.iter().filter(|thread| thread.agent == agent.name) {
            let place =
                thread.thread_id.as_ref().map_or(thread.room.as_str(), |root| root.as_str());
            out!(
                "  {:8} {place}  received {}, delivered {}, answered {}",
                thread.state,
                thread.received,
                thread.delivered,
                thread.answered
            );
        }
    }
    for blocker in &status.blockers {
        out!("\n{}: {}\n  fix: {}", blocker.code, printable(&blocker.message), blocker.fix);
    }
    if let Some(page) = page {
        out!("\nStatus page: {page}");
    }
    Ok(())
}
