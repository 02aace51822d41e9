//! `!approve`, `!deny` and reactions: which card they mean, and whether their sender may close it.

use std::time::Duration;

use taskloom_transports::{Event, EventId};

use crate::{
    Result,
    apply::{
        approvals::{cards, questions},
        routing::{message, placement::Placement},
        stop::{self, Moment},
        tx::Tx,
    },
    decide::{
        card::{Nearby, Unclear, meant},
        protection::needs_signature,
    },
    model::*,
    render::{card, command},
};

/// For this long after a card has closed, a bare `!approve` may have been meant for it.
const AMBIGUOUS: Duration = Duration::from_secs(30);

/// `!approve` or `!deny`. Where that closes no card, `responder` says why.
pub fn by_command(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    decision: Decision,
    responder: Option<&str>,
) -> Result<()> {
    let sender = &at.event.sender;
    let open = open_approvals(tx, at)?;
    let card = match meant(nearby(tx, at, &open)?, &decision) {
        Ok(card) => card,
        Err(why) => return ask_which(tx, at, why, &open, responder),
    };
    if !tx.config.may_approve(sender, &card.actor.agent) {
        if tx.config.is_user(sender) {
            at.reply(tx, &card.actor.agent, command::card_needs_approver())?;
        }
        return Ok(());
    }
    if card.closed.is_some() {
        return ask_which(tx, at, Unclear::Closed, &open, responder);
    }
    // ACP's answer to a permission request has no place for words, so they go as a message.
    if let Decision::Denied(Denial::Person(words)) = &decision
        && !words.is_empty()
        && !card.subject.is_lasting()
    {
        let mut said = Said::of(at.event, words);
        said.context = Some(card::denial_context(card.gist.as_deref()));
        tx.deliver(&card.actor, InboxItem::Message(said))?;
    }
    close(tx, card, decision, at.event, at.arrival.order)
}

/// Matrix never encrypts reactions, so they count in the clear, but they prove no device. Where
/// that is needed, one can only deny.
pub fn by_reaction(
    tx: &mut Tx<'_>,
    event: &Event,
    target: &EventId,
    key: &str,
    order: i64,
) -> Result<()> {
    let Some(card) = cards::at(tx, Some(target))? else { return Ok(()) };
    if card.closed.is_some() || tx.thread(&card.actor.thread)?.room != event.room {
        return Ok(());
    }
    let sender = &event.sender;
    // A reaction is not signed, so it can only deny where a signature is needed.
    let room_takes_reactions = !needs_signature(tx.config, &tx.room(&event.room)?);
    if let Some(options) = card.subject.options() {
        let mut keycaps = card::KEYCAPS.iter().take(options.len());
        let Some(index) = keycaps.position(|keycap| *keycap == key) else { return Ok(()) };
        if !room_takes_reactions || !tx.config.may_use(sender, &card.actor.agent) {
            return Ok(());
        }
        message::person_wrote(tx, &card.actor, sender)?;
        let said = Said::of(event, (index + 1).to_string());
        return questions::deliver(tx, &card.actor, said, Some(target), order);
    }
    let decision = match key {
        "✅" if room_takes_reactions => Decision::Approved,
        "❌" => Decision::Denied(Denial::Person(String::new())),
        _ => return Ok(()),
    };
    if !tx.config.may_approve(sender, &card.actor.agent) {
        return Ok(());
    }
    close(tx, card, decision, event, order)
}

/// A no to more money is a stop.
fn close(tx: &mut Tx<'_>, card: Card, decision: Decision, by: &Event, order: i64) -> Result<()> {
    let is_a_stop = card.subject == Subject::Budget && matches!(decision, Decision::Denied(_));
    let ActorKey { thread, agent } = card.actor.clone();
    cards::close(tx, card, decision, Some(&by.sender))?;
    if !is_a_stop {
        return Ok(());
    }
    stop::thread(tx, &tx.thread(&thread)?, Some(&by.sender), Some(&agent), Moment::of(by, order))
}

/// Those of the message's thread or, in the main timeline, of its room. The oldest first.
fn open_approvals(tx: &Tx<'_>, at: &Placement<'_>) -> Result<Vec<Card>> {
    let mut open = match &at.thread {
        Some(thread) => tx.db.open_cards_in(&thread.key)?,
        None => tx.db.open_cards()?,
    };
    open.retain(|card| is_approval_here(tx, at, card));
    Ok(open)
}

fn is_approval_here(tx: &Tx<'_>, at: &Placement<'_>, card: &Card) -> bool {
    let thread = tx.thread(&card.actor.thread);
    card.subject.is_approval() && thread.is_ok_and(|thread| thread.room == at.room.id)
}

fn nearby(tx: &Tx<'_>, at: &Placement<'_>, open: &[Card]) -> Result<Nearby> {
    let replied_to = cards::at(tx, at.message.reply_to.as_ref())?;
    let replied_to = replied_to.filter(|card| is_approval_here(tx, at, card));
    let Some(thread) = &at.thread else { return Ok(Nearby { replied_to, ..Nearby::default() }) };

    let is_by_another = |card: &Card| {
        let by = card.closed.as_ref().and_then(|closed| closed.by.as_ref());
        card.subject.is_approval() && by != Some(&at.event.sender)
    };
    let just_closed = tx.db.cards_closed_since(&thread.key, tx.now - AMBIGUOUS)?;
    // Nobody must land a change, or grant money, who meant another card.
    let is_sole_card = tx.db.open_cards_in(&thread.key)?.len() == 1;
    let could_be_meant = |card: &&Card| {
        card.precedes(at.arrival.order) && (is_sole_card || !card.subject.is_lasting())
    };
    Ok(Nearby {
        replied_to,
        oldest: open.iter().find(could_be_meant).cloned(),
        just_closed_by_another: just_closed.iter().any(is_by_another),
    })
}

fn ask_which(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    why: Unclear,
    open: &[Card],
    responder: Option<&str>,
) -> Result<()> {
    let first_asker = open.first().map(|card| card.actor.agent.as_str());
    let Some(agent) = first_asker.or(responder) else { return Ok(()) };
    let mut lines = Vec::new();
    for card in open {
        let event = tx.db.find::<Post>(&card.id)?.and_then(|post| post.event);
        let url = event.and_then(|event| tx.link(&at.room.id, &event));
        lines.push(command::card_line(&card.actor.agent, url.as_deref()));
    }
    at.reply(tx, agent, command::which_card(why, &lines))
}
