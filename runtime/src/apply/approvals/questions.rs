//! Delivers a person's message, which answers the question that is open, if one is.

use taskloom_transports::EventId;

use crate::{
    Result,
    apply::{approvals::cards, tx::Tx},
    decide::answer,
    model::*,
    render::note,
};

/// `target` is the event that it replies or reacts to. `order` is its own place among the routed
/// events: it can't answer a card that was shown after it.
pub fn deliver(
    tx: &mut Tx<'_>,
    actor: &ActorKey,
    mut said: Said,
    target: Option<&EventId>,
    order: i64,
) -> Result<()> {
    let Some(card) = question_meant(tx, actor, target, order)? else {
        return tx.deliver(actor, InboxItem::Message(said));
    };
    let options = card.subject.options().unwrap_or_default();
    let numbered = answer::by_number(&said.text, options);
    let chosen = numbered.or_else(|| answer::by_name(&said.text, options));
    let answer = chosen.unwrap_or(&said.text).clone();
    // A form takes a file nowhere, and where it has options, nothing else.
    let fits_the_form = said.attachment.is_none() && (chosen.is_some() || options.is_empty());
    let turn_takes_it = card.subject.dies_with_turn() && fits_the_form;

    if let Some(option) = numbered {
        said.text = note::numbered_answer(&said.text, option);
    }
    said.context = Some(note::IN_ANSWER.into());
    said.reply_to = None;
    cards::close(tx, card, Decision::Answered(answer), Some(&said.sender))?;
    if !turn_takes_it {
        return tx.deliver(actor, InboxItem::Message(said));
    }
    // The turn carries it from now on, so that it is there again if the turn is interrupted.
    tx.deliver_as(actor, InboxItem::Message(said), InboxState::Carried)?;
    tx.change_actor(actor, |actor| actor.delivered += 1)
}

/// The open question that `target` is, or else the actor's oldest.
fn question_meant(
    tx: &Tx<'_>,
    actor: &ActorKey,
    target: Option<&EventId>,
    order: i64,
) -> Result<Option<Card>> {
    let could_be_meant = |card: &Card| {
        card.actor == *actor
            && card.closed.is_none()
            && card.precedes(order)
            && !card.subject.is_approval()
    };
    if let Some(card) = cards::at(tx, target)?.filter(could_be_meant) {
        return Ok(Some(card));
    }
    Ok(tx.db.open_cards_in(&actor.thread)?.into_iter().find(could_be_meant))
}
