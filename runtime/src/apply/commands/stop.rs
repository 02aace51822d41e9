//! `!stop` and 🛑: which thread they mean, and whether their sender may stop it.

use taskloom_transports::{Event, EventId, Message};

use crate::{
    Result,
    apply::{
        commands::{responder, status},
        presence,
        routing::{arrival::Arrival, placement::Placement},
        stop::{self, Moment},
        tx::Tx,
    },
    model::*,
    render::command,
};

pub fn by_command(tx: &mut Tx<'_>, at: &Placement<'_>, responder: Option<&str>) -> Result<()> {
    if at.is_in_main_timeline() {
        return senders_request(tx, at, responder);
    }
    its_thread(tx, at, responder)
}

/// `on` is the event `target`, if that is known.
pub fn by_reaction(
    tx: &mut Tx<'_>,
    event: &Event,
    target: &EventId,
    on: Option<Seen>,
    arrival: Arrival<'_>,
) -> Result<()> {
    if !tx.config.is_user(&event.sender) {
        return Ok(());
    }
    let mut on = on.unwrap_or_else(|| Seen { id: target.clone(), ..Seen::of(event, tx.now) });
    let no_words = Message::default();
    let mut at = Placement::of(tx, event, &no_words, &on, arrival)?;
    // A direct message's main timeline is one thread, but for the roots that stand in it.
    let is_a_root = at.direct_agent.is_none() || tx.db.thread_at(&event.room, target)?.is_some();
    if is_a_root && on.root.is_none() {
        on.root = Some(target.clone());
        at = Placement::of(tx, event, &no_words, &on, arrival)?;
    }
    let responder = responder::of(tx, &at)?;
    its_thread(tx, &at, responder.as_deref())
}

fn its_thread(tx: &mut Tx<'_>, at: &Placement<'_>, responder: Option<&str>) -> Result<()> {
    // The root may be a request that is not decrypted yet, which this stop must cover too.
    let root_waits = match &at.root {
        Some(root) => tx.db.find::<Deferred>(root)?.is_some(),
        None => false,
    };
    if at.thread.is_none() && !root_waits {
        return Ok(());
    }
    let sender = &at.event.sender;
    let thread = at.open_thread(tx, None)?;
    let actors = tx.db.actors_in(&thread.key)?;
    let may_use_one = actors.iter().any(|actor| tx.config.may_use(sender, &actor.key.agent));
    if !actors.is_empty() && !may_use_one {
        return Ok(());
    }
    stop::thread(tx, &thread, Some(sender), responder, Moment::of(at.event, at.arrival.order))
}

/// Stops the sender's open request in the room, if they have just one.
fn senders_request(tx: &mut Tx<'_>, at: &Placement<'_>, responder: Option<&str>) -> Result<()> {
    let sender = &at.event.sender;
    let mut requests = status::open_requests(tx, &at.room.id)?;
    requests.retain(|request| request.requester.as_ref() == Some(sender));
    // A stop that is decrypted late means none that was asked after it.
    requests.retain(|request| request.written.is_none_or(|(first, _)| first < at.arrival.order));
    match requests.as_slice() {
        [] => at.reply_if(tx, responder, command::which_request(&[])),
        [request] => {
            let current = presence::current_agent(tx, request)?;
            let when = Moment::of(at.event, at.arrival.order);
            stop::thread(tx, request, Some(sender), current.as_deref().or(responder), when)
        }
        // No other daemon knows these requests, so this one answers in any case.
        several => {
            let draft = command::which_request(&status::request_lines(tx, several)?);
            at.reply(tx, responder.unwrap_or(at.arrival.agent), draft)
        }
    }
}
