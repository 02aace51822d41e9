//! Receipts, which make the repeat of a call harmless: it gets the first result.

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Error, Result,
    apply::tx::Tx,
    model::{ActorKey, Receipt},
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
    let turn = tx.actor(actor)?.state.turn.ok_or_else(Error::stopped)?;
    let id = match operation {
        Some(operation) => format!("{}/{operation}", actor.thread),
        None => format!("turn {}/{digest}", turn.id),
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
