//! What an agent asks of people: a permission, a field of a form, or a question of its own.

use serde_json::Value;

use crate::{
    Result,
    apply::{approvals::cards, turns::effects, tx::Tx},
    decide::permission::Request,
    model::*,
    render::{card, effect, log, refusal, tool_result},
};

/// What became of a request for a person's decision.
#[derive(Debug, PartialEq)]
pub enum Asked {
    Card(PostId),
    Decided(Decision),
}

const NOBODY_TO_ASK: Asked = Asked::Decided(Decision::Denied(Denial::NobodyToAsk));

pub fn permission(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    run: &RunId,
    request: &Request,
) -> Result<Asked> {
    if tx.running(key, run)?.is_none() {
        return Ok(Asked::Decided(Decision::Withdrawn));
    }
    let action = request.action(&key.agent);
    if tx.request_of(&key.thread)?.always.contains(&action) {
        let entry = log::approval(&card::gist(request), &Decision::ApprovedAlways, None);
        tx.log(key, LogKind::Approval, &entry)?;
        return Ok(Asked::Decided(Decision::Approved));
    }
    let (text, whole) = card::permission(&key.agent, request);
    let gist = Some(card::gist(request));
    let Some(card) = cards::open(tx, key, Subject::Permission(action), text, gist)? else {
        let denied = Decision::Denied(Denial::NobodyToAsk);
        tx.log(key, LogKind::Approval, &log::approval(&card::gist(request), &denied, None))?;
        return Ok(NOBODY_TO_ASK);
    };
    if let Some(text) = whole {
        tx.say_as(key, Draft::of_file(File::Text { name: "request.txt".into(), text }))?;
    }
    Ok(Asked::Card(card))
}

pub fn elicitation(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    run: &RunId,
    question: &str,
    options: Vec<String>,
) -> Result<Asked> {
    if tx.running(key, run)?.is_none() {
        return Ok(Asked::Decided(Decision::Withdrawn));
    }
    let text = card::question(&key.agent, question, &options);
    let card = cards::open(tx, key, Subject::Elicitation(options), text, None)?;
    Ok(card.map_or(NOBODY_TO_ASK, Asked::Card))
}

/// The tool `ask`. A question that is open already is not asked again.
pub fn question(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    question: &str,
    options: Vec<String>,
) -> Result<Value> {
    let text = card::question(&key.agent, question, &options);
    let open = tx.db.open_cards_in(&key.thread)?;
    if open.iter().any(|card| card.actor == *key && card.text == text) {
        return Ok(tool_result::asked());
    }
    if cards::open(tx, key, Subject::Question(options), text, None)?.is_none() {
        return Err(refusal::too_many_cards());
    }
    effects::note(tx, key, effect::asked(question))?;
    Ok(tool_result::asked())
}
