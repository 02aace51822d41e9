//! Adds messages to a turn that runs.

use crate::{
    Result,
    apply::{turns::carry, tx::Tx},
    decide::inbox,
    model::*,
    render::prompt::PromptItem,
};

/// What has been moved into a running turn.
#[derive(Debug, Default)]
pub struct Steered {
    /// The ids of the inbox rows.
    pub rows: Vec<String>,
    pub items: Vec<PromptItem>,
}

/// Moves the messages that wait into the running turn.
pub fn steer(tx: &mut Tx<'_>, key: &ActorKey, run: &RunId) -> Result<Steered> {
    let mut steered = Steered::default();
    if tx.running(key, run)?.is_none() {
        return Ok(steered);
    }
    let rows = inbox::steerable(tx.db.inbox(key)?);
    carry::take(tx, key, &rows)?;
    for row in rows {
        steered.rows.push(row.id);
        steered.items.push(carry::look_up(tx, row.item)?);
    }
    Ok(steered)
}

/// Moves back the rows that the agent has turned down.
pub fn unsteer(tx: &mut Tx<'_>, key: &ActorKey, rows: &[String]) -> Result<()> {
    for id in rows {
        let Some(row) = tx.db.find::<InboxRow>(id)? else { continue };
        if row.state == InboxState::Carried {
            tx.put(&InboxRow { state: InboxState::Waiting, ..row })?;
            tx.change_actor(key, |actor| actor.delivered = actor.delivered.saturating_sub(1))?;
        }
    }
    Ok(())
}
