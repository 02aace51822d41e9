//! Puts a person's message in the inboxes of the agents that it is for.

use std::time::Duration;

use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::UserId;

use crate::{
    Result,
    apply::{
        approvals::questions,
        awaited, budgets, presence, receipts,
        routing::placement::Placement,
        spending::request::busy_actors,
        tx::{Stale, Tx},
    },
    decide::{addressed::team_names, mention::without_leading, route::Recipient},
    model::*,
    render::{TITLE_BYTES, journal, landing::notice::title_from, note, notice, one_line, refusal},
};

const MAX_WAITING: usize = 1_000;
/// Its turn notes the exact time, so a busy thread is spared a write for less than this.
const STALE_TOUCH: Duration = Duration::from_mins(1);

/// Delivers a message, or with `slash` one of an agent's own commands.
pub fn deliver(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    recipients: &[Recipient],
    slash: Option<&str>,
) -> Result<()> {
    // The thread has turned to another daemon's agent.
    if at.addressed.peers && recipients.is_empty() && at.current_agent(tx)?.is_some() {
        let thread = at.open_thread(tx, None)?;
        tx.put(&Thread { agent: None, ..thread })?;
    }
    for recipient in recipients {
        if !tx.config.may_use(&at.event.sender, recipient.agent()) {
            continue;
        }
        if at.is_too_old(tx) {
            let draft = notice::too_old(tx.config.limits.max_backlog_age);
            return at.reply(tx, recipient.agent(), draft);
        }
        deliver_to(tx, at, recipient, slash)?;
    }
    Ok(())
}

/// A person's word lifts a stop, and gives the request a new budget.
pub fn person_wrote(tx: &mut Tx<'_>, actor: &ActorKey, person: &UserId) -> Result<()> {
    let mut thread = tx.thread(&actor.thread)?;
    thread.requester.get_or_insert_with(|| person.clone());
    thread.speaker = Some(person.clone());
    thread.agent = Some(actor.agent.clone());
    thread.stopped = false;
    let (first, last) = thread.written.unwrap_or((tx.order(), 0));
    thread.written = Some((first.min(tx.order()), last.max(tx.order())));
    thread.paused &= budgets::hour_is_used_up(tx, &thread);
    if tx.now.since(thread.touched) > STALE_TOUCH {
        thread.touched = tx.now;
    }
    tx.put(&thread)?;
    budgets::renew_tasks(tx, &thread)?;
    for mut actor in tx.db.actors_in(&thread.key)? {
        if actor.state.barred {
            actor.state.barred = false;
            tx.put(&actor)?;
        }
    }
    Ok(())
}

fn deliver_to(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    recipient: &Recipient,
    slash: Option<&str>,
) -> Result<()> {
    let agent = recipient.agent();
    let here = at.open_thread(tx, Some(agent))?;
    let mut actor = ActorKey::new(&here.key, agent);
    let mut said = Said::of(at.event, slash.unwrap_or(&at.message.text));
    said.attachment = at.message.attachment.clone();
    said.reply_to = at.message.reply_to.clone();
    said.context = said.reply_to.as_ref().map(note::in_reply_to);
    if let Recipient::Caller(_) = recipient
        && let Some(task) = tx.task_of(&here)?
        && let Some(caller) = task.calling_actor()
    {
        actor = caller.clone();
        said.context = Some(note::in_task_thread(&task.id));
    }

    let own = tx.thread(&actor.thread)?;
    let is_covered_by_a_stop = at.arrival.order < own.stopped_at.max(here.stopped_at);
    if is_covered_by_a_stop {
        return Ok(());
    }
    if let Some(draft) = obstacle(tx, at, &own, &said)? {
        if !presence::is_occupied(tx, agent) {
            tx.say(agent, &here, draft)?;
        }
        return Ok(());
    }

    person_wrote(tx, &actor, &at.event.sender)?;
    name_request(tx, &actor, at)?;
    if at.arrival.missed && receipts::is_answered(tx, &at.event.id, agent)? {
        return Ok(());
    }
    tx.journal(Some(&at.event.room), journal::message_received(at.event, agent))?;
    if slash.is_some() {
        tx.deliver(&actor, InboxItem::Slash(said))?;
    } else {
        questions::deliver(tx, &actor, said, at.message.reply_to.as_ref(), at.arrival.order)?;
    }

    // The agent can't post, so the one that saw the message tells of that, once.
    if let Some(blocker) = tx.unavailable.get(agent)
        && !presence::is_occupied(tx, agent)
        && awaited::by(tx, &tx.actor(&actor)?)?.waiting_messages == 1
    {
        tx.say(at.arrival.agent, &here, notice::blocked(blocker))?;
    }
    Ok(())
}

/// The notice for a message that can't go to an actor in `thread`.
pub fn obstacle(
    tx: &Tx<'_>,
    at: &Placement<'_>,
    thread: &Thread,
    said: &Said,
) -> Result<Option<Draft>> {
    // Two clocks are compared, so the person is told, in case one is wrong.
    let is_before_the_stop = thread.stopped_from_outside.is_some_and(|stop| said.at < stop);
    if at.arrival.missed && thread.stopped && is_before_the_stop {
        return Ok(Some(notice::before_the_stop()));
    }
    if said.text.len() > MAX_TEXT_BYTES {
        return Ok(Some(notice::failure(&refusal::message_too_large())));
    }
    if tx.db.messages_waiting_in(&thread.key)? >= MAX_WAITING {
        return Ok(Some(notice::failure(&refusal::too_many_messages())));
    }
    Ok(None)
}

/// A request is known by its first words. In a direct message, each message to an idle agent starts
/// a new one.
fn name_request(tx: &mut Tx<'_>, actor: &ActorKey, at: &Placement<'_>) -> Result<()> {
    let mut thread = tx.thread(&actor.thread)?;
    let starts_anew = thread.kind == ThreadKind::Direct && !tx.actor(actor)?.state.busy;
    if thread.title.is_some() && !starts_anew {
        return Ok(());
    }
    let words = without_leading(&at.message.text, &team_names(tx.config, &at.team));
    thread.title = Some(one_line(words, TITLE_BYTES));
    thread.first_line = Some(title_from(words));
    // A task that does not notify can be at work while its caller is idle.
    if starts_anew && !thread.spending.is_empty() && busy_actors(tx, &thread.key)?.is_empty() {
        thread.spending = Spending::default();
        tx.derive_again(Stale::Request(thread.key.clone()));
    }
    tx.put(&thread)
}
