//! Passes on a process's plan, its cost and its tool calls as they come, in a turn or between turns.

use std::time::Duration;

use taskloom_context_mcp::SpawnId;
use tokio_util::task::AbortOnDropHandle;

use super::Live;
use crate::{
    agent::acp::{CallLog, Connection},
    apply::Input,
    model::Tab,
};

/// Most agents report their cost just before their turn ends. The turn's own report then comes
/// first, so that no limit interrupts a turn that is done.
const PAUSE: Duration = Duration::from_millis(250);

pub(super) fn start(actor: &Live, acp: &Connection, spawn: SpawnId) -> AbortOnDropHandle<()> {
    let hub = actor.services.hub.clone();
    let key = actor.key.clone();
    let transcript = acp.shared_transcript();
    transcript.lock().call_log = Some(CallLog::new(hub.log.clone(), key.clone()));
    let news = transcript.lock().news.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut reported = Tab::default();
        loop {
            news.notified().await;
            let tab = transcript.lock().tab.clone();
            let new_plan = transcript.lock().take_new_plan();
            if let Some(plan) = new_plan {
                hub.apply(Input::KeepPlan { actor: key.clone(), spawn, plan }).await.ok();
            }
            tokio::time::sleep(PAUSE).await;
            transcript.lock().flush_log();
            if tab != reported {
                reported = tab.clone();
                hub.report(Input::Cost { actor: key.clone(), spawn, tab }).await.ok();
            }
        }
    }))
}
