//! The tool `tell`. News waits for an agent in a room, not in an inbox, so it wakes nobody.

use serde_json::Value;
use taskloom_context_mcp::actions::Tell;
use taskloom_transports::RoomId;

use crate::{
    Result,
    apply::{receipts, turns::effects, tx::Tx},
    decide::address::{Address, Asker, check_accepts, has_name, has_role},
    model::*,
    render::{self, clip, effect, journal},
};

/// Of what waits for one agent, the newest that fits both. The room has all of it.
const MAX_WAITING: usize = 50;
const WAITING_BYTES: usize = 128 << 10;
const NEWS_BYTES: usize = 32 << 10;

fn key(agent: &str, room: &RoomId) -> String {
    format!("news {agent} {room}")
}

pub fn tell(tx: &mut Tx<'_>, teller: &ActorKey, call: &Tell) -> Result<Value> {
    let receipt = receipts::key_of_call(tx, teller, "tell", call, call.operation_id.as_deref())?;
    if let Some(first) = receipts::replay(tx, &receipt)? {
        return Ok(first);
    }
    let thread = tx.thread(&teller.thread)?;
    let room = tx.room(&thread.room)?;
    let asker = Asker { agent: Some(&teller.agent), thread: Some(&thread) };
    let recipients = reached_by(tx, &room, &asker, &call.agent);
    if recipients.is_empty() {
        let others = reached_by(tx, &room, &asker, "all");
        return Ok(render::news::no_recipient(&call.agent, &others));
    }

    let news = Told { from: teller.agent.clone(), at: tx.now, text: clip(&call.text, NEWS_BYTES) };
    for agent in &recipients {
        leave(tx, &key(agent, &room.id), news.clone())?;
    }
    let post = tx.say_as(teller, render::news::post(&recipients, &call.text))?;
    tx.journal(Some(&room.id), journal::message_sent(&teller.agent, Some(&post)))?;
    effects::note(tx, teller, effect::told(&recipients, &call.text))?;
    let result = render::news::sent(&recipients);
    receipts::keep(tx, receipt, &result)?;
    Ok(result)
}

/// The teller is one only by its own name, for its other threads. A person's own session hears only
/// from those who could give it work.
fn reached_by(tx: &Tx<'_>, room: &Room, teller: &Asker<'_>, address: &str) -> Vec<String> {
    let Address { target, room: None, .. } = Address::parse(address) else { return Vec::new() };
    let mut found = Vec::new();
    for (name, agent) in &tx.config.agents {
        let is_of_group = target.eq_ignore_ascii_case("all") || has_role(tx.config, name, target);
        let is_meant =
            has_name(tx.config, name, target) || (is_of_group && teller.agent != Some(name));
        let listens = agent.terminal.is_none() || check_accepts(tx.config, name, teller).is_ok();
        if is_meant && listens && agent.has_a_model() && room.agents.contains(name) {
            found.push(name.clone());
        }
    }
    found
}

fn leave(tx: &mut Tx<'_>, key: &str, news: Told) -> Result<()> {
    let mut waiting: Vec<Told> = tx.db.stored(key)?.unwrap_or_default();
    waiting.push(news);
    let bytes = |all: &[Told]| all.iter().map(|it| it.text.len()).sum::<usize>();
    while waiting.len() > MAX_WAITING || bytes(&waiting) > WAITING_BYTES {
        waiting.remove(0);
    }
    tx.db.store(key, &waiting)
}

/// What waits for a new turn of `agent` in this thread. Nobody whispers to a gate or to the review
/// of a pull request, and a catch-up is no work in the room.
pub fn take(tx: &mut Tx<'_>, agent: &str, thread: &Thread) -> Result<Vec<Told>> {
    if thread.gate.is_some() || thread.is_review || thread.is_catchup() {
        return Ok(Vec::new());
    }
    let key = key(agent, &thread.room);
    let waiting: Vec<Told> = tx.db.stored(&key)?.unwrap_or_default();
    if !waiting.is_empty() {
        tx.db.store(&key, &Vec::<Told>::new())?;
    }
    Ok(waiting)
}
