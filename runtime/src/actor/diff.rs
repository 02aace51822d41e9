//! Answers `!diff`.

use std::sync::Arc;

use crate::{
    Result,
    agent::files::refuse_credentials,
    apply::Input,
    git::worktree::Locked,
    hub::Hub,
    model::{Actor, ActorKey, Draft, File},
    render::{markdown::fenced, notice},
};

/// A longer patch reads better as a file.
const INLINE_BYTES: usize = 6_000;

pub async fn post(hub: Arc<Hub>, key: ActorKey) {
    let draft = draft(&hub, &key).await.unwrap_or_else(|error| notice::failure(&error));
    hub.report(Input::Say { actor: key, draft: Box::new(draft) }).await.ok();
}

async fn draft(hub: &Hub, key: &ActorKey) -> Result<Draft> {
    let actor = hub.read(|db| db.get::<Actor>(key))?;
    let worktree = match &actor.state.worktree {
        Some(worktree) => Locked::open(&hub.git(), &worktree.path).await?,
        None => None,
    };
    let Some(worktree) = worktree else {
        return Ok(Draft::notice(
            "diff",
            "This thread's worktree has been removed. It had no unsaved work.",
        ));
    };
    let (summary, patch) = worktree.diff().await?;
    refuse_credentials("The diff", &patch)?;
    let branch = worktree.record().branch;
    if patch.is_empty() {
        return Ok(Draft::notice("diff", format!("`{branch}`: nothing has changed")));
    }
    let headline = format!("`{branch}`: {}", summary.trim());
    if patch.len() <= INLINE_BYTES {
        return Ok(Draft::notice("diff", format!("{headline}\n\n{}", fenced("diff", &patch))));
    }
    let file = File::Text { name: "changes.patch".into(), text: patch + "\n" };
    Ok(Draft { file: Some(file), ..Draft::notice("diff", headline) })
}
