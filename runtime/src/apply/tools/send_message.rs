//! The tool `send_message`.

use serde_json::Value;
use taskloom_context_mcp::actions::SendMessage;
use taskloom_transports::RoomId;

use crate::{
    Result,
    apply::{crossing, guard::Halt, receipts, turns::effects, tx::Tx},
    model::*,
    render::{effect, journal, tool_result},
};

/// A message whose room, thread and files have been checked as far as that needs I/O.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub room: RoomId,
    pub files: Vec<File>,
}

pub fn send(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    call: &SendMessage,
    outgoing: Outgoing,
) -> Result<Value> {
    let receipt = receipt_key(tx, key, call)?;
    if let Some(first) = receipts::replay(tx, &receipt)? {
        return Ok(first);
    }
    let Outgoing { room, files } = outgoing;
    crossing::check(tx, &tx.thread(&key.thread)?, &room, false).map_err(Halt::into_error)?;

    let mut drafts = Vec::new();
    if !call.text.trim().is_empty() {
        drafts.push(Draft::new(Mark::of(Kind::Message), &call.text));
    }
    drafts.extend(files.into_iter().map(Draft::of_file));
    let place = place_of(tx, &room, call)?;
    let mut posts = Vec::new();
    for draft in drafts {
        posts.push(tx.post(&key.agent, &room, place.clone(), draft, None)?);
    }

    effects::note(tx, key, effect::sent(&room, &call.text))?;
    tx.journal(Some(&room), journal::message_sent(&key.agent, posts.first()))?;
    let result = tool_result::sent(&posts);
    receipts::keep(tx, receipt, &result)?;
    Ok(result)
}

pub fn first_result(tx: &Tx<'_>, key: &ActorKey, call: &SendMessage) -> Result<Option<Value>> {
    receipts::replay(tx, &receipt_key(tx, key, call)?)
}

fn receipt_key(tx: &Tx<'_>, key: &ActorKey, call: &SendMessage) -> Result<receipts::Key> {
    receipts::key_of_call(tx, key, "send_message", call, call.operation_id.as_deref())
}

fn place_of(tx: &Tx<'_>, room: &RoomId, call: &SendMessage) -> Result<Place> {
    if let Some(root) = &call.thread_id
        && let Some(thread) = tx.db.thread_at(room, root)?
    {
        return Ok(Place::Thread(thread.key));
    }
    Ok(Place::Room(call.thread_id.clone()))
}
