//! Opens and closes cards. A card closes once, so one answer counts.

use std::mem::take;

use taskloom_transports::{EventId, UserId};

use crate::{
    Result,
    apply::tx::{Nudge, Tx},
    decide::{
        card::people_to_ask, landing::Move, protection::needs_signature, spending::granted_more,
    },
    model::*,
    render::{card, journal, log, note, notice},
};

const MAX_OPEN: usize = 50;

/// `None` if nobody here could approve it, or if the thread has too many. A lasting card always
/// opens, and has no timeout.
pub fn open(
    tx: &mut Tx<'_>,
    actor: &ActorKey,
    subject: Subject,
    text: String,
    gist: Option<String>,
) -> Result<Option<PostId>> {
    let thread = tx.thread(&actor.thread)?;
    let members = tx.db.members(&thread.room)?;
    let people = people_to_ask(tx.config, &actor.agent, &subject, &thread, members);
    let is_lasting = subject.is_lasting();
    if people.is_empty() && is_lasting {
        tx.say_as(actor, notice::approver_awaited())?;
    } else if people.is_empty() && subject.is_approval() {
        tx.say_as(actor, notice::no_approver(&actor.agent))?;
        return Ok(None);
    }
    if !is_lasting && tx.db.open_cards_in(&thread.key)?.len() >= MAX_OPEN {
        return Ok(None);
    }
    let draft = open_draft(tx, &thread, &subject, &text)?;
    let id = tx.say_as(actor, draft.mentioning(people))?;

    let card = Card { id, actor: actor.clone(), subject, text, gist, shown: None, closed: None };
    tx.put(&card)?;
    if !is_lasting {
        let timeout = tx.now + tx.config.limits.approval_timeout;
        tx.set_timer(Due::Card(card.id.clone()), timeout, Some(&thread.room))?;
    }
    tx.journal(Some(&thread.room), journal::card_opened(&card))?;
    Ok(Some(card.id))
}

/// Has an open card show this text.
pub fn reword(tx: &mut Tx<'_>, card: Card, text: String) -> Result<()> {
    if card.text == text {
        return Ok(());
    }
    let draft = open_draft(tx, &tx.thread(&card.actor.thread)?, &card.subject, &text)?;
    tx.edit(&card.id, draft)?;
    tx.put(&Card { text, ..card })
}

fn open_draft(tx: &Tx<'_>, thread: &Thread, subject: &Subject, text: &str) -> Result<Draft> {
    let takes_reactions = !needs_signature(tx.config, &tx.room(&thread.room)?);
    Ok(Draft::new(subject.mark(), card::open(text, subject, takes_reactions)))
}

/// Its post has come back in the timeline, at this place among the routed events.
pub fn shown(tx: &mut Tx<'_>, id: &PostId, order: i64) -> Result<()> {
    match tx.db.find::<Card>(id)? {
        Some(card) if card.shown.is_none() => tx.put(&Card { shown: Some(order), ..card }),
        _ => Ok(()),
    }
}

/// The card that this event is, open or not.
pub fn at(tx: &Tx<'_>, event: Option<&EventId>) -> Result<Option<Card>> {
    let Some(event) = event else { return Ok(None) };
    let Some(post) = tx.db.post_of(event)? else { return Ok(None) };
    tx.db.find(&post.id)
}

/// Closes those of an actor's cards whose work has ended. A landing closes its own.
pub fn withdraw(tx: &mut Tx<'_>, actor: &ActorKey, which: impl Fn(&Subject) -> bool) -> Result<()> {
    for card in tx.db.open_cards_in(&actor.thread)? {
        if card.actor == *actor && card.subject.landing().is_none() && which(&card.subject) {
            close(tx, card, Decision::Withdrawn, None)?;
        }
    }
    Ok(())
}

pub fn close(
    tx: &mut Tx<'_>,
    mut card: Card,
    mut decision: Decision,
    by: Option<&UserId>,
) -> Result<()> {
    if card.closed.is_some() {
        return Ok(());
    }
    if !card.subject.has_always() && decision == Decision::ApprovedAlways {
        decision = Decision::Approved;
    }
    let text = card::closed(&take(&mut card.text), &card.subject, &decision, by);
    tx.drop_post(&card.id)?;
    tx.edit(&card.id, Draft::new(card.subject.mark(), text))?;
    card.closed = Some(Closed { at: tx.now, by: by.cloned() });
    tx.put(&card)?;
    tx.clear_timer(&Due::Card(card.id.clone()))?;
    let room = tx.thread(&card.actor.thread)?.room;
    tx.journal(Some(&room), journal::card_closed(&card, &decision, by))?;
    if let Some(gist) = &card.gist {
        tx.log(&card.actor, LogKind::Approval, &log::approval(gist, &decision, by))?;
    }
    carry_out(tx, card, decision)
}

fn carry_to_landing(
    tx: &mut Tx<'_>,
    id: &LandingId,
    decision: &Decision,
    by: UserId,
) -> Result<()> {
    let change = match decision {
        Decision::Approved => Move::Approved(by),
        Decision::Denied(Denial::Person(words)) => {
            Move::CalledOff(LandingOutcome::of(LandingStatus::Denied).saying(words))
        }
        _ => return Ok(()),
    };
    tx.move_landing(id, change)?;
    Ok(())
}

/// The connections that wait read it from the store.
fn carry_to_host(tx: &mut Tx<'_>, key: &ActorKey, host: String, decision: &Decision) -> Result<()> {
    let is_yes = match decision {
        Decision::Approved => true,
        Decision::Denied(_) => false,
        Decision::TimedOut => {
            return tx.change_actor(key, |actor| _ = actor.hosts.unanswered.insert(host));
        }
        _ => return Ok(()),
    };
    let request = tx.thread(&key.thread)?.request;
    tx.change_thread(&request, |request| {
        request.hosts.retain(|it| it.agent != key.agent || it.host != host);
        request.hosts.push(HostAnswer { agent: key.agent.clone(), host, is_yes });
    })
}

/// Gives the decision to what waits for it: the actor's next turn, its handoff, its landing, its
/// request, its connections, or its process.
fn carry_out(tx: &mut Tx<'_>, card: Card, decision: Decision) -> Result<()> {
    let actor = card.actor;
    match (card.subject, &decision) {
        (Subject::Landing(id), _) => match card.closed.and_then(|closed| closed.by) {
            Some(by) => carry_to_landing(tx, &id, &decision, by),
            None => Ok(()),
        },
        (Subject::Budget, Decision::Approved) => {
            let limits = &tx.config.limits;
            tx.change_thread(&actor.thread, |it| it.spending = granted_more(limits, &it.spending))
        }
        (Subject::Host(host), _) => carry_to_host(tx, &actor, host, &decision),
        (Subject::Question(_), Decision::TimedOut) => {
            tx.deliver(&actor, InboxItem::Note(note::NO_ANSWER.into()))
        }
        (Subject::Handoff, Decision::Approved | Decision::ApprovedAlways) => {
            tx.change_actor(&actor, |actor| {
                if let Some(handoff) = &mut actor.handoff {
                    handoff.approved = true;
                }
            })
        }
        (Subject::Handoff, Decision::Denied(_) | Decision::TimedOut) => {
            tx.change_actor(&actor, |actor| actor.handoff = None)?;
            tx.deliver(&actor, InboxItem::Note(note::handoff_rejected(&decision)))
        }
        (subject, _) => {
            if let Subject::Permission(action) = subject
                && decision == Decision::ApprovedAlways
            {
                let request = tx.thread(&actor.thread)?.request;
                tx.change_thread(&request, |request| request.always.push(action))?;
            }
            tx.nudge(Nudge::CardClosed(actor, card.id, decision));
            Ok(())
        }
    }
}
