//! Routes one event by its kind, and remembers that it has been seen.

use taskloom_transports::{Content, Event, EventId, Message, RoomId};

use crate::{
    Result,
    apply::{
        approvals::answers,
        catchup, commands, derive, identities,
        routing::{arrival::Arrival, echo, edits, message, placement::Placement},
        tx::{Cause, Tx},
    },
    decide::{protection::Lack, route::Recipient},
    model::*,
    render::{journal, notice},
};

/// Clients send an emoji with or without one of these after it.
const VARIATION_SELECTORS: [char; 2] = ['\u{fe0f}', '\u{fe0e}'];

/// An event that fails is skipped, or it would hold up its room for ever.
pub fn route(tx: &mut Tx<'_>, incoming: Incoming, arrival: Arrival<'_>) -> Result<()> {
    let event = &incoming.event;
    let is_from_team = tx.config.name_of(&event.sender).is_some();
    let origin = if is_from_team { Origin::Agent } else { Origin::Human };
    let caused_by = Some(event.id.to_string());
    let cause = Cause { caused_by, order: Some(arrival.order), ..Cause::of(origin) };
    let as_skipped = Seen::of(event, tx.now);
    let is_a_users_message = event.message().is_some() && tx.config.is_user(&event.sender);
    let routed = tx.because(cause, |tx| {
        tx.undoable(|tx| {
            let Some(seen) = by_kind(tx, incoming, is_from_team, arrival)? else { return Ok(()) };
            tx.put(&seen)?;
            // A later event of the same batch must find this one's effects, as if it had come in a
            // batch of its own.
            derive::all(tx)
        })
    });
    let Err(error) = routed else { return Ok(()) };
    if error.is_store_fault() {
        return Err(error);
    }
    tracing::error!(%error, event = %as_skipped.id, "an event is skipped");
    tx.put(&as_skipped)?;
    let Seen { id, room, root, .. } = as_skipped;
    tx.journal(Some(&room), journal::event_skipped(&id, &error))?;
    if is_a_users_message {
        let place = Place::Room(root.or(Some(id)));
        tx.post(arrival.agent, &room, place, notice::event_skipped(), None)?;
    }
    Ok(())
}

/// What to remember of the event. `None` for a kind that is ignored.
fn by_kind(
    tx: &mut Tx<'_>,
    incoming: Incoming,
    is_from_team: bool,
    arrival: Arrival<'_>,
) -> Result<Option<Seen>> {
    let Incoming { event, target: looked_up, text } = incoming;
    let looked_up = looked_up.as_ref();
    let mut seen = Seen::of(&event, tx.now);
    match &event.content {
        Content::Message(message) if is_from_team => {
            seen.thread = echo::team_message(tx, &event, message, text, arrival)?;
        }
        _ if is_from_team => return Ok(None),
        Content::Message(message) => {
            // Its sender may be an agent that has left the config.
            echo::note_sent(tx, &event)?;
            find_thread(tx, &mut seen, message, looked_up)?;
            if !message.notice && message.mark.is_none() {
                seen.woke = persons_message(tx, &event, message, &seen, arrival)?;
            }
        }
        Content::Edit { target, message } => edits::edited(tx, &event, target, message, arrival)?,
        Content::Reaction { target, key } => {
            let key = key.replace(VARIATION_SELECTORS, "");
            if key == "🛑" {
                let on = known(tx, &event.room, target, looked_up)?;
                commands::stop::by_reaction(tx, &event, target, on, arrival)?;
            } else {
                answers::by_reaction(tx, &event, target, &key, arrival.order)?;
            }
        }
        Content::Redaction { target } => edits::redacted(tx, &event, target)?,
        _ => return Ok(None),
    }
    Ok(Some(seen))
}

/// An earlier event of the room, from the store or as ingest has looked it up.
fn known(
    tx: &Tx<'_>,
    room: &RoomId,
    id: &EventId,
    looked_up: Option<&Seen>,
) -> Result<Option<Seen>> {
    let looked_up = looked_up.filter(|seen| seen.id == *id);
    let seen = tx.db.find::<Seen>(id)?.or_else(|| looked_up.cloned());
    Ok(seen.filter(|seen| seen.room == *room))
}

/// Notes in `seen` the thread that a message is in. A plain reply to a message of a thread
/// continues that thread.
fn find_thread(
    tx: &mut Tx<'_>,
    seen: &mut Seen,
    message: &Message,
    looked_up: Option<&Seen>,
) -> Result<()> {
    if let Some(root) = &message.thread {
        // A root from before the daemon's memory may be an agent's own message.
        if let Some(old) = looked_up.filter(|old| old.id == *root)
            && tx.config.name_of(&old.sender).is_some()
            && tx.db.find::<Seen>(root)?.is_none()
        {
            tx.put(old)?;
        }
        seen.thread = known(tx, &seen.room, root, None)?.and_then(|root| root.thread);
        return Ok(());
    }
    let Some(reply_to) = &message.reply_to else { return Ok(()) };
    let Some(original) = known(tx, &seen.room, reply_to, looked_up)? else { return Ok(()) };
    seen.thread = original.thread;
    seen.root = original.root;
    if seen.root.is_none() && tx.db.thread_at(&seen.room, &original.id)?.is_some() {
        seen.root = Some(original.id);
    }
    Ok(())
}

/// Carries out a command, or delivers a message. Returns the agents that it addressed.
fn persons_message(
    tx: &mut Tx<'_>,
    event: &Event,
    message: &Message,
    seen: &Seen,
    arrival: Arrival<'_>,
) -> Result<Vec<String>> {
    let at = Placement::of(tx, event, message, seen, arrival)?;
    log_if_ignored(tx, &at);
    let config = tx.config;
    let is_approver = || config.agents.keys().any(|agent| config.may_approve(&event.sender, agent));
    if !config.is_user(&event.sender) && !is_approver() {
        return Ok(Vec::new());
    }
    let recipients = at.recipients(tx)?;
    // A file's caption is never a command.
    let command = if message.attachment.is_none() { at.command(tx) } else { None };

    if let Some(lack) = identities::lack(tx, event)? {
        let mut agent = recipients.first().map(Recipient::agent);
        if command.is_some() {
            agent.get_or_insert(arrival.agent);
        }
        let draft = match lack {
            Lack::Encryption => notice::not_encrypted(),
            Lack::Signature => notice::not_signed(),
            Lack::Identity => notice::identity_changed(&event.sender, event.identity.as_deref()),
        };
        at.reply_if(tx, agent, draft)?;
    } else if let Some(command) = command {
        commands::run(tx, &at, command, &recipients)?;
    } else {
        catchup::note_here(tx, &event.room, &event.sender, event.at.into())?;
        message::deliver(tx, &at, &recipients, None)?;
    }
    Ok(recipients.iter().map(|recipient| recipient.agent().to_owned()).collect())
}

/// The room gets no word of this, so the log is where an operator learns why an agent was silent.
fn log_if_ignored(tx: &Tx<'_>, at: &Placement<'_>) {
    let sender = &at.event.sender;
    let mut addressed = at.addressed.agents.iter().map(|(agent, _)| agent).chain(&at.direct_agent);
    let Some(agent) = addressed.find(|agent| !tx.config.may_use(sender, agent)) else { return };
    let is_user = tx.config.is_user(sender);
    let key = if is_user { format!("agents.{agent}.users") } else { "access.users".into() };
    tracing::warn!(
        room = %at.room.id,
        "{sender} wrote to {agent}, and wakes nobody: they are not in `{key}`"
    );
}
