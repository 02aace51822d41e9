//! Builds a prompt's blocks: its text, the thread before it, and its files.

use std::collections::HashSet;

use serde_json::{Value, json};
use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Event, EventId};

use super::{Live, attachments, session::Session};
use crate::{
    agent::{acp::Block, files},
    apply::TurnPlan,
    config::Agent,
    decide::{command, turn::Ending},
    disk,
    model::{Memory, Said, ThreadKind},
    render::{
        self, clip,
        prompt::{Earlier, Preface, PromptItem, prompt},
    },
};

const EARLIER_EVENTS: u32 = 100;
const EARLIER_BYTES: usize = 128 << 10;
const MESSAGE_BYTES: usize = 16 << 10;
/// Of the messages that one prompt's replies point at, the newest this many are fetched.
const REPLIED_TO: usize = 10;

fn messages(items: &[PromptItem]) -> impl Iterator<Item = &Said> {
    items.iter().filter_map(|delivery| match delivery {
        PromptItem::Message(said) | PromptItem::Slash(said) => Some(said),
        _ => None,
    })
}

/// The first prompt of an attempt.
pub(super) async fn opening(
    actor: &Live,
    session: &Session,
    plan: &TurnPlan,
) -> Result<Vec<Block>, Ending> {
    let lost_its_session =
        plan.session.as_ref().is_some_and(|earlier| *earlier != session.warm.session);
    let memory = if lost_its_session { Memory::Empty } else { plan.memory };
    let wants_thread = memory == Memory::Empty && !session.running.acp.takes_facts();
    let (earlier, root) =
        if wants_thread { earlier(actor, plan).await? } else { Default::default() };
    let mut items = plan.items.clone();
    // A new session in the middle of a task must hear the task again.
    let has_task =
        items.iter().any(|delivery| matches!(delivery, PromptItem::Task(_) | PromptItem::Slash(_)));
    if let Some(task) =
        plan.task.clone().filter(|task| task.begun && memory != Memory::Primed && !has_task)
    {
        items.insert(0, PromptItem::Task(Box::new(task)));
    }
    let mut instructions =
        if memory == Memory::Primed { Vec::new() } else { plan.instructions.clone() };
    instructions.extend(session.advice.clone());
    let preface = Preface {
        instructions: &instructions,
        earlier: &earlier,
        replied_to: &[],
        resumed: plan.resumed.as_deref(),
    };
    blocks(actor, session, preface, root, &items).await
}

/// What is steered into a running turn.
pub(super) async fn steering(
    actor: &Live,
    session: &Session,
    items: &[PromptItem],
) -> Result<Vec<Block>, Ending> {
    blocks(actor, session, Preface::default(), None, items).await
}

/// `root` is that of the thread, where the preface has it.
async fn blocks(
    actor: &Live,
    session: &Session,
    preface: Preface<'_>,
    root: Option<Event>,
    items: &[PromptItem],
) -> Result<Vec<Block>, Ending> {
    let replied_to = replied_to(actor, session, items).await?;
    let quoted: Vec<_> =
        replied_to.iter().filter_map(|event| Some((event.id.clone(), quoted(event)?))).collect();
    let text = prompt(&Preface { replied_to: &quoted, ..preface }, items, &session.settings);
    let mut blocks = Vec::new();
    if text.len() <= MAX_TEXT_BYTES {
        blocks.push(Block::Text(text));
    } else {
        let path = files::download_path(
            &actor.services.hub.config(),
            &actor.key.thread,
            &text,
            "prompt.md",
        );
        disk::write(&path, text.as_bytes()).map_err(Ending::Blocked)?;
        let pointer = format!(
            "Your prompt is too long to send. Read all of it, and act on it: {}",
            path.display()
        );
        blocks.push(Block::Text(pointer));
        blocks.extend(attachments::blocks(&session.running.acp, &path, "text/markdown").await);
    }
    let of_others = root
        .iter()
        .chain(&replied_to)
        .filter_map(|it| Some((&it.id, it.message()?.attachment.as_ref()?)));
    let own = messages(items).filter_map(|said| Some((&said.event, said.attachment.as_ref()?)));
    let mut files: Vec<_> = of_others.chain(own).collect();
    let mut known = HashSet::new();
    files.retain(|(event, _)| known.insert(*event));
    for (event, attachment) in files {
        blocks.extend(attachments::attached(actor, session, event, attachment).await?);
    }
    Ok(blocks)
}

/// The messages that those of a prompt reply to, unless it carries them too.
async fn replied_to(
    actor: &Live,
    session: &Session,
    items: &[PromptItem],
) -> Result<Vec<Event>, Ending> {
    let mut known: HashSet<&EventId> = messages(items).map(|said| &said.event).collect();
    let mut targets: Vec<_> = messages(items).filter_map(|said| said.reply_to.as_ref()).collect();
    targets.retain(|target| known.insert(target));
    if targets.is_empty() || session.running.acp.takes_facts() {
        return Ok(Vec::new());
    }
    let account = actor.services.hub.account(&actor.key.agent).map_err(Ending::Blocked)?;
    let mut events = Vec::new();
    for target in &targets[targets.len().saturating_sub(REPLIED_TO)..] {
        match account.event(&session.socket.binding().room, target).await {
            Ok(event) => events.push(event),
            Err(error) if error.is_temporary() => return Err(Ending::Blocked(error.into())),
            // It has been withdrawn, or is from before the agent could read the room.
            Err(_) => {}
        }
    }
    Ok(events)
}

fn quoted(event: &Event) -> Option<Earlier> {
    let message = event.message()?;
    let mut text = clip(&message.text, MESSAGE_BYTES);
    if let Some(file) = &message.attachment {
        text.push_str(&format!(
            " [with the file {}, in the message {}]",
            clip(&file.name, 200),
            event.id
        ));
    }
    Some(Earlier { sender: event.sender.clone(), at: event.at.into(), text })
}

/// What was said in the thread before this turn's first message, oldest first, and its root.
async fn earlier(actor: &Live, plan: &TurnPlan) -> Result<(Vec<Earlier>, Option<Event>), Ending> {
    let (thread, carried) =
        (&plan.thread, messages(&plan.items).map(|said| &said.event).collect::<Vec<_>>());
    let starts_here = match plan.items.first() {
        Some(PromptItem::Task(task)) => {
            plan.items.len() == 1
                && plan.session.is_none()
                && thread.root_post.as_ref().is_none_or(|root| Some(root) == task.post.as_ref())
        }
        _ => thread.root.as_ref().is_some_and(|root| carried.contains(&root)),
    };
    if starts_here
        || thread.is_catchup()
        || (thread.root.is_none() && thread.kind != ThreadKind::Direct)
    {
        return Ok(Default::default());
    }
    let account = actor.services.hub.account(&actor.key.agent).map_err(Ending::Blocked)?;
    let root = async { Some(account.event(&thread.room, thread.root.as_ref()?).await) };
    let (page, root) = tokio::join!(
        account.history(&thread.room, thread.root.as_ref(), None, EARLIER_EVENTS),
        root
    );
    let mut events = match page {
        Err(error) if error.is_temporary() => return Err(Ending::Blocked(error.into())),
        page => page.map(|page| page.events).unwrap_or_default(),
    };
    events.drain(
        ..events
            .iter()
            .rposition(|event| carried.contains(&&event.id))
            .map_or(0, |first| first + 1),
    );
    let mut budget = EARLIER_BYTES;
    let mut shown = |event: &Event, always: bool| {
        let message = event
            .message()
            .filter(|it| !matches!(it.kind(), Some("progress" | "notice" | "approval")))?;
        let is_command = message.mark.is_none()
            && command::parse(&message.text, std::slice::from_ref(&actor.key.agent)).is_some();
        if is_command || plan.waiting.contains(&event.id) || (budget == 0 && !always) {
            return None;
        }
        quoted(event).inspect(|it| budget = budget.saturating_sub(it.text.len()))
    };
    let root = root.and_then(Result::ok);
    let mut earlier: Vec<_> = events.iter().filter_map(|event| shown(event, false)).collect();
    earlier.extend(root.as_ref().and_then(|root| shown(root, true)));
    earlier.reverse();
    Ok((earlier, root))
}

/// The turn as data, for the built-in agents and those written with the library.
pub(super) fn facts(plan: &TurnPlan, settings: &Agent) -> Value {
    let (mut requests, mut results) = (Vec::new(), Vec::new());
    for delivery in &plan.items {
        match delivery {
            PromptItem::Message(said) | PromptItem::Slash(said) => requests.push(said.text.clone()),
            PromptItem::Handoff { prompt, .. } => requests.push(prompt.clone()),
            // Asked about nothing, an agent with no memory could pass anything.
            PromptItem::Task(task) | PromptItem::Reminder(task) => {
                requests.push(render::task::prompt(task));
                requests.extend(task.brief.payload.as_deref().map(render::prompt::untrusted));
            }
            PromptItem::Result(task) => results.push(crate::Task::of(task, None)),
            _ => {}
        }
    }
    let is_task = plan.task.as_ref().is_some_and(|task| task.begun);
    let snapshot = plan.task.as_ref().and_then(|task| task.brief.snapshot.as_ref());
    json!({
        "request": requests.join("\n\n"),
        "results": results,
        "is_task": is_task,
        "awaits_tasks": plan.awaits_tasks,
        "change": snapshot.and_then(|it| Some([it.base.as_ref()?, &it.commit])),
        "needs_verdict": plan.task.as_ref().is_some_and(|task| task.brief.needs_verdict),
        "misses_files": snapshot.is_some_and(|it| it.is_missed_by(settings)),
    })
}
