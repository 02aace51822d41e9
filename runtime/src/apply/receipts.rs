//! Receipts, which make the repeat of a call harmless: it gets the first result.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use taskloom_transports::EventId;

use crate::{
    Result,
    apply::tx::Tx,
    model::{ActorKey, Landing, Receipt, Starter},
    render::refusal,
};

/// What tells a repeat from a new call.
pub struct Key {
    pub id: String,
    /// Of the call's arguments.
    pub digest: String,
}

/// The arguments come from a struct, so the order of their keys is fixed.
pub fn digest(arguments: &impl Serialize) -> String {
    hex::encode(Sha256::digest(json!(arguments).to_string()))
}

/// Without an `operation` id, a tool's call is a repeat only within its turn.
pub fn key_of_call(
    tx: &Tx<'_>,
    actor: &ActorKey,
    tool: &str,
    arguments: &impl Serialize,
    operation: Option<&str>,
) -> Result<Key> {
    let digest = digest(&(tool, &actor.agent, arguments));
    let turn = tx.actor(actor)?.state.turn.filter(|turn| turn.run.is_some());
    let id = match (operation, turn) {
        (Some(operation), _) => format!("{}/{operation}", actor.thread),
        (None, Some(turn)) => format!("turn {}/{digest}", turn.id),
        // A terminal session asks for the same review again, of files that have changed.
        (None, None) => tx.new_id(),
    };
    Ok(Key { id, digest })
}

/// The first result, if this call is a repeat.
pub fn replay(tx: &Tx<'_>, key: &Key) -> Result<Option<Value>> {
    let Some(mut receipt) = tx.db.find::<Receipt>(&key.id)? else { return Ok(None) };
    if receipt.arguments != key.digest {
        return Err(refusal::operation_key_conflict());
    }
    receipt.result["replayed"] = true.into();
    Ok(Some(receipt.result))
}

pub fn keep(tx: &mut Tx<'_>, key: Key, result: &Value) -> Result<()> {
    tx.put(&Receipt { id: key.id, arguments: key.digest, result: result.clone(), at: tx.now })
}

/// The call that started a landing counts as a new one from now on, unless it had an operation id.
pub fn forget_call_of(tx: &mut Tx<'_>, landing: &Landing) -> Result<()> {
    let Starter::Author(Some(id)) = &landing.starter else { return Ok(()) };
    let Some(receipt) = tx.db.find::<Receipt>(id)? else { return Ok(()) };
    tx.remove(&receipt)
}

/// Whether what `id` stands for has not happened within `time`. If so, it counts as happening now.
pub fn is_first_in(tx: &mut Tx<'_>, id: String, time: Duration) -> Result<bool> {
    if tx.db.find::<Receipt>(&id)?.is_some_and(|last| tx.now.since(last.at) < time) {
        return Ok(false);
    }
    tx.put(&Receipt { id, arguments: String::new(), result: ().into(), at: tx.now })?;
    Ok(true)
}

fn id_of_answer(event: &EventId, agent: &str) -> String {
    format!("answered {event} {agent}")
}

/// Notes that the room shows an answer to a message that has not been routed yet.
pub fn note_answered(tx: &mut Tx<'_>, event: &EventId, agent: &str) -> Result<()> {
    keep(tx, Key { id: id_of_answer(event, agent), digest: String::new() }, &Value::Null)
}

pub fn is_answered(tx: &Tx<'_>, event: &EventId, agent: &str) -> Result<bool> {
    Ok(tx.db.find::<Receipt>(&id_of_answer(event, agent))?.is_some())
}
