//! Puts items of an inbox into a turn, and looks up what they refer to.

use taskloom_transports::EventId;

use crate::{
    Result,
    apply::{capacity::claims, receipts, tx::Tx},
    decide::{inbox, task::Move},
    model::*,
    render::{note, prompt::PromptItem},
};

pub struct Carried {
    /// All that the turn carries.
    pub items: Vec<PromptItem>,
    /// The messages that wait for a later turn.
    pub left: Vec<EventId>,
}

/// Puts what waits into a turn that starts or is resumed.
pub fn what_waits(tx: &mut Tx<'_>, key: &ActorKey) -> Result<Carried> {
    let load = inbox::load(tx.db.inbox(key)?);
    take(tx, key, &load.taken)?;
    let places = load.taken.iter().map(|row| row.asked_at);
    if let Some(span) = places.clone().min().zip(places.max()) {
        tx.change_actor(key, |actor| (actor.asked_at, actor.heard) = span)?;
    }
    let mut items = Vec::new();
    for row in load.taken {
        match &row.item {
            InboxItem::Task(id) => {
                tx.move_task(&tx.db.get(id)?, Move::Begun)?;
            }
            InboxItem::Grant(id) => claims::take_up_offer(tx, id)?,
            // A resumed turn that hears the outcome means a new landing by the same call.
            InboxItem::Landing(id) if row.state == InboxState::Waiting => {
                receipts::forget_call_of(tx, &tx.db.get(id)?)?;
            }
            _ => {}
        }
        items.push(look_up(tx, row.item)?);
    }
    let left = load.left.iter().filter_map(|row| row.item.said());
    Ok(Carried { items, left: left.map(|said| said.event.clone()).collect() })
}

/// The actor's turn carries these rows from now on.
pub fn take(tx: &mut Tx<'_>, key: &ActorKey, rows: &[InboxRow]) -> Result<()> {
    let mut taken = 0;
    for row in rows.iter().filter(|row| row.state == InboxState::Waiting) {
        tx.put(&InboxRow { state: InboxState::Carried, ..row.clone() })?;
        taken += 1;
    }
    tx.change_actor(key, |actor| actor.delivered += taken)
}

pub fn look_up(tx: &Tx<'_>, item: InboxItem) -> Result<PromptItem> {
    let item = match item {
        InboxItem::Message(said) => PromptItem::Message(said),
        InboxItem::Slash(said) => PromptItem::Slash(said),
        InboxItem::Task(id) => PromptItem::Task(Box::new(tx.db.get(&id)?)),
        InboxItem::Result(id) => match tx.db.find(&id)? {
            Some(task) => PromptItem::Result(Box::new(task)),
            None => PromptItem::Note(note::result_forgotten(&id)),
        },
        InboxItem::Landing(id) => {
            let landing = tx.db.get(&id)?;
            PromptItem::Landing { gates: tx.judged(&landing)?, landing: Box::new(landing) }
        }
        InboxItem::Handoff { from, prompt } => PromptItem::Handoff { from, prompt },
        InboxItem::Grant(id) => about_claim(tx, &id, PromptItem::Grant)?,
        InboxItem::Yield(id) => about_claim(tx, &id, PromptItem::Yield)?,
        InboxItem::Reminder(id) => PromptItem::Reminder(Box::new(tx.db.get(&id)?)),
        InboxItem::Note(note) => PromptItem::Note(note),
        InboxItem::Catchup { since, person } => {
            PromptItem::Catchup { since, person: tx.person(&person)? }
        }
    };
    Ok(item)
}

fn about_claim(tx: &Tx<'_>, id: &ClaimId, item: fn(Claim) -> PromptItem) -> Result<PromptItem> {
    match tx.db.find::<Claim>(id)? {
        Some(claim) if claim.has_slot() => Ok(item(claim)),
        _ => Ok(PromptItem::Note(note::claim_ended(id))),
    }
}
