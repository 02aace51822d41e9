//! Adds to a post where its thread's work is. A branch is named only once it holds that work.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use crate::{
    git::worktree,
    hub::{Hub, is_in_a_turn},
    model::{Draft, Work},
    render,
};

/// What a process that ignores its cancellation takes to end, beyond `stop_grace`.
const KILL_TIME: Duration = Duration::from_secs(3);
/// A post waits no longer than this for git.
const SAVE_TIME: Duration = Duration::from_mins(2);

pub async fn name_branches(hub: &Hub, sender: &str, draft: &mut Draft) {
    let mut all = std::mem::take(&mut draft.work);
    let cut_short = all.iter().filter(|work| work.cut_short);
    join_all(cut_short.map(|work| wait_until_stopped(hub, work))).await;
    // The agents of one thread share its worktree.
    all.dedup_by(|one, other| one.worktree == other.worktree);
    let mut lines = Vec::new();
    for work in all {
        let saved = match timeout(SAVE_TIME, worktree::save(&hub.git(), &work.worktree.path)).await
        {
            Ok(Ok(None)) => continue,
            Ok(Ok(Some(branch))) => Ok(branch),
            Ok(Err(error)) => {
                tracing::warn!(%error, "work is not saved");
                Err(work.worktree.path.clone())
            }
            Err(_) => Err(work.worktree.path.clone()),
        };
        let agent = work.actor.agent.as_str();
        let other_agent = if agent == sender { None } else { Some(agent) };
        lines.push(render::task::work(other_agent, &saved));
    }
    if !lines.is_empty() {
        draft.text.push_str(&format!("\n\n{}", lines.join("\n")));
    }
}

async fn wait_until_stopped(hub: &Hub, work: &Work) {
    let mut live = hub.live.subscribe();
    let rests = live.wait_for(|live| !live.get(&work.actor).is_some_and(is_in_a_turn));
    timeout(hub.config().limits.stop_grace + KILL_TIME, rests).await.ok();
}
