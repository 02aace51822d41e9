//! Fetches the messages that a prompt quotes: the thread before it, and those that it replies to.

use std::collections::HashSet;

use taskloom_transports::{Event, EventId};

use super::wording::{Listener, messages};
use crate::{
    apply::TurnPlan,
    decide::{command, turn::Ending},
    model::ThreadKind,
    render::{
        clip,
        prompt::{Earlier, PromptItem},
    },
};

const EARLIER_EVENTS: u32 = 100;
const EARLIER_BYTES: usize = 128 << 10;
const MESSAGE_BYTES: usize = 16 << 10;
/// Of the messages that one prompt's replies point at, the newest this many are fetched.
const REPLIED_TO: usize = 10;

/// What was said in a thread before a turn's first message.
#[derive(Default)]
pub(super) struct ThreadSoFar {
    /// Oldest first.
    pub messages: Vec<Earlier>,
    pub root: Option<Event>,
}

pub(super) async fn thread_so_far(
    listener: &Listener<'_>,
    plan: &TurnPlan,
) -> Result<ThreadSoFar, Ending> {
    let thread = &plan.thread;
    let carried: Vec<_> = messages(&plan.items).map(|said| &said.event).collect();
    let is_not_posted = thread.root.is_none() && thread.kind != ThreadKind::Direct;
    if starts_its_thread(plan, &carried) || thread.is_catchup() || is_not_posted {
        return Ok(ThreadSoFar::default());
    }

    let account = listener.hub.account(listener.agent).map_err(Ending::Blocked)?;
    let page = account.history(&thread.room, thread.root.as_ref(), None, EARLIER_EVENTS);
    let root = async { account.event(&thread.room, thread.root.as_ref()?).await.ok() };
    let (page, root) = tokio::join!(page, root);
    let mut events = match page {
        Ok(page) => page.events,
        Err(error) if error.is_temporary() => return Err(Ending::Blocked(error.into())),
        Err(_) => Vec::new(),
    };
    // A page is newest first.
    if let Some(oldest_carried) = events.iter().rposition(|event| carried.contains(&&event.id)) {
        events.drain(..=oldest_carried);
    }

    let mut messages = Vec::new();
    let mut budget = EARLIER_BYTES;
    for event in &events {
        if budget == 0 {
            break;
        }
        if is_worth_quoting(listener, plan, event)
            && let Some(message) = quoted(event)
        {
            budget = budget.saturating_sub(message.text.len());
            messages.push(message);
        }
    }
    // The root is quoted whatever is left of the budget.
    if let Some(root) = &root
        && is_worth_quoting(listener, plan, root)
    {
        messages.extend(quoted(root));
    }
    messages.reverse();
    Ok(ThreadSoFar { messages, root })
}

/// `carried` are the messages of the turn's own prompt.
fn starts_its_thread(plan: &TurnPlan, carried: &[&EventId]) -> bool {
    let thread = &plan.thread;
    if let Some(PromptItem::Task(task)) = plan.items.first() {
        let task_is_root = thread.root_post.is_none() || thread.root_post == task.post;
        return task_is_root && plan.items.len() == 1 && plan.session.is_none();
    }
    thread.root.as_ref().is_some_and(|root| carried.contains(&root))
}

fn is_worth_quoting(listener: &Listener<'_>, plan: &TurnPlan, event: &Event) -> bool {
    let Some(message) = event.message() else { return false };
    if matches!(message.kind(), Some("progress" | "notice" | "approval")) {
        return false;
    }
    let agents = std::slice::from_ref(listener.agent);
    let is_command = message.mark.is_none() && command::parse(&message.text, agents).is_some();
    !is_command && !plan.waiting.contains(&event.id)
}

/// The messages that those of a prompt reply to, unless it carries them too.
pub(super) async fn replied_to(
    listener: &Listener<'_>,
    items: &[PromptItem],
) -> Result<Vec<Event>, Ending> {
    let mut known: HashSet<&EventId> = messages(items).map(|said| &said.event).collect();
    let mut targets: Vec<_> = messages(items).filter_map(|said| said.reply_to.as_ref()).collect();
    targets.retain(|target| known.insert(target));
    if targets.is_empty() || listener.takes_facts {
        return Ok(Vec::new());
    }
    let account = listener.hub.account(listener.agent).map_err(Ending::Blocked)?;
    let mut events = Vec::new();
    for target in &targets[targets.len().saturating_sub(REPLIED_TO)..] {
        match account.event(listener.room, target).await {
            Ok(event) => events.push(event),
            Err(error) if error.is_temporary() => return Err(Ending::Blocked(error.into())),
            // It has been withdrawn, or is from before the agent could read the room.
            Err(_) => {}
        }
    }
    Ok(events)
}

pub(super) fn quoted(event: &Event) -> Option<Earlier> {
    let message = event.message()?;
    let mut text = clip(&message.text, MESSAGE_BYTES);
    if let Some(file) = &message.attachment {
        let name = clip(&file.name, 200);
        text.push_str(&format!(" [with the file {name}, in the message {}]", event.id));
    }
    Some(Earlier { sender: event.sender.clone(), at: event.at.into(), text })
}
