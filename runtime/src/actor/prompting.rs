//! Builds a prompt's blocks: its text, the thread before it, and its files.

use std::collections::HashSet;

use serde_json::{Value, json};
use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{Attachment, Event, EventId};

use super::{
    Live, attachments,
    earlier::{self, ThreadSoFar},
    session::Session,
};
use crate::{
    agent::{acp::Block, files},
    apply::TurnPlan,
    config::Agent,
    decide::turn::Ending,
    disk,
    model::{LogKind, Memory, Said},
    render::{
        self,
        prompt::{Preface, PromptItem, prompt},
    },
};

pub(super) fn messages(items: &[PromptItem]) -> impl Iterator<Item = &Said> {
    items.iter().filter_map(|item| match item {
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
    let thread = if wants_thread {
        earlier::thread_so_far(actor, plan).await?
    } else {
        ThreadSoFar::default()
    };
    let is_primed = memory == Memory::Primed;
    let mut items = plan.items.clone();
    // A new session in the middle of a task must hear the task again.
    let has_task =
        items.iter().any(|item| matches!(item, PromptItem::Task(_) | PromptItem::Slash(_)));
    if !is_primed
        && !has_task
        && let Some(task) = &plan.task
        && task.begun
    {
        items.insert(0, PromptItem::Task(Box::new(task.clone())));
    }
    let mut instructions = if is_primed { Vec::new() } else { plan.instructions.clone() };
    instructions.extend(session.advice.clone());
    let preface = Preface {
        instructions: &instructions,
        earlier: &thread.messages,
        replied_to: &[],
        resumed: plan.resumed.as_deref(),
    };
    blocks(actor, session, preface, thread.root, &items).await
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
    let replied_to = earlier::replied_to(actor, session, items).await?;
    let mut quoted = Vec::new();
    for event in &replied_to {
        if let Some(message) = earlier::quoted(event) {
            quoted.push((event.id.clone(), message));
        }
    }
    let text = prompt(&Preface { replied_to: &quoted, ..preface }, items, &session.settings);
    let mut blocks = text_blocks(actor, session, text).await?;
    for (event, attachment) in attached_files(root.as_ref(), &replied_to, items) {
        blocks.extend(attachments::attached(actor, session, event, attachment).await?);
    }
    Ok(blocks)
}

/// The text itself or, if that is too long, a file that holds it.
async fn text_blocks(actor: &Live, session: &Session, text: String) -> Result<Vec<Block>, Ending> {
    if text.len() <= MAX_TEXT_BYTES {
        return Ok(vec![Block::Text(text)]);
    }
    let config = actor.services.hub.config();
    let path = files::download_path(&config, &actor.key.thread, &text, "prompt.md");
    disk::write(&path, text.as_bytes()).map_err(Ending::Blocked)?;
    let pointer = format!(
        "Your prompt is too long to send. Read all of it, and act on it: {}",
        path.display()
    );
    let mut blocks = vec![Block::Text(pointer)];
    blocks.extend(attachments::blocks(&session.running.acp, &path, "text/markdown").await);
    Ok(blocks)
}

/// The files of the quoted messages and then of the prompt's own, each once.
fn attached_files<'a>(
    root: Option<&'a Event>,
    replied_to: &'a [Event],
    items: &'a [PromptItem],
) -> Vec<(&'a EventId, &'a Attachment)> {
    let mut files = Vec::new();
    for event in root.into_iter().chain(replied_to) {
        if let Some(attachment) = event.message().and_then(|it| it.attachment.as_ref()) {
            files.push((&event.id, attachment));
        }
    }
    for said in messages(items) {
        if let Some(attachment) = &said.attachment {
            files.push((&said.event, attachment));
        }
    }
    let mut known = HashSet::new();
    files.retain(|(event, _)| known.insert(*event));
    files
}

/// Logs a prompt that is about to be sent, and has the tool calls that follow logged with its turn.
pub(super) fn log(actor: &Live, plan: &TurnPlan, session: &Session, prompt: &[Block]) {
    let line = |block: &Block| match block {
        Block::Text(text) => text.clone(),
        Block::Link { uri, .. }
        | Block::EmbeddedText { uri, .. }
        | Block::EmbeddedBytes { uri, .. } => format!("[the file {uri}]"),
        Block::Image { .. } => "[an image]".to_owned(),
    };
    let lines: Vec<_> = prompt.iter().map(line).collect();
    actor.log(&plan.turn, LogKind::Prompt, &lines.join("\n"));
    if let Some(call_log) = &mut session.running.acp.transcript().call_log {
        call_log.turn = Some(plan.turn.clone());
    }
}

/// The turn as data, for the built-in agents and those written with the library.
pub(super) fn facts(plan: &TurnPlan, settings: &Agent) -> Value {
    let mut requests = Vec::new();
    let mut results = Vec::new();
    let mut landing_status = None;
    for item in &plan.items {
        match item {
            PromptItem::Message(said) | PromptItem::Slash(said) => requests.push(said.text.clone()),
            PromptItem::Handoff { prompt, .. } => requests.push(prompt.clone()),
            // Asked about nothing, an agent with no memory could pass anything.
            PromptItem::Task(task) | PromptItem::Reminder(task) => {
                requests.push(render::task::prompt(task));
                requests.extend(task.brief.payload.as_deref().map(render::prompt::untrusted));
            }
            PromptItem::Landing { landing, gates } => {
                landing_status = Some(landing.status());
                let prefix = settings.tool_set.prefix();
                requests.push(render::landing::outcome::for_author(landing, gates, prefix));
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
        "landing": landing_status,
        "is_task": is_task,
        "awaits_tasks": plan.awaits_tasks,
        "change": snapshot.and_then(|it| Some([it.base.as_ref()?, &it.commit])),
        "needs_verdict": plan.task.as_ref().is_some_and(|task| task.brief.needs_verdict),
        "misses_files": snapshot.is_some_and(|it| it.is_missed_by(settings)),
    })
}
