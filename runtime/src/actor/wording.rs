//! A prompt's text, with the messages that it quotes, whether a process or a terminal gets it.

use std::collections::HashSet;

use taskloom_transports::{Attachment, Event, EventId, RoomId};

use super::earlier::{self, ThreadSoFar};
use crate::{
    apply::TurnPlan,
    config::Agent,
    decide::turn::Ending,
    hub::Hub,
    model::{Memory, Said},
    render::prompt::{Preface, PromptItem, prompt},
};

/// Whom a prompt is for.
pub(super) struct Listener<'a> {
    pub hub: &'a Hub,
    pub agent: &'a String,
    pub room: &'a RoomId,
    pub settings: &'a Agent,
    pub session: &'a str,
    /// What its preset has to tell the model.
    pub advice: Option<&'a String>,
    /// Whether it takes its turn as data, and needs no quotes.
    pub takes_facts: bool,
}

pub(super) struct Words {
    pub text: String,
    /// The files that go with them, by their messages.
    pub files: Vec<(EventId, Attachment)>,
}

pub(super) fn messages(items: &[PromptItem]) -> impl Iterator<Item = &Said> {
    items.iter().filter_map(|item| match item {
        PromptItem::Message(said) | PromptItem::Slash(said) => Some(said),
        _ => None,
    })
}

/// The first prompt of an attempt.
pub(super) async fn opening(listener: &Listener<'_>, plan: &TurnPlan) -> Result<Words, Ending> {
    let lost_its_session =
        plan.session.as_ref().is_some_and(|earlier| *earlier != listener.session);
    let memory = if lost_its_session { Memory::Empty } else { plan.memory };
    let wants_thread = memory == Memory::Empty && !listener.takes_facts;
    let thread = if wants_thread {
        earlier::thread_so_far(listener, plan).await?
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
    instructions.extend(listener.advice.cloned());
    let preface = Preface {
        instructions: &instructions,
        earlier: &thread.messages,
        replied_to: &[],
        news: &plan.news,
        resumed: plan.resumed.as_deref(),
    };
    words(listener, preface, thread.root, &items).await
}

/// `root` is that of the thread, where the preface has it.
pub(super) async fn words(
    listener: &Listener<'_>,
    preface: Preface<'_>,
    root: Option<Event>,
    items: &[PromptItem],
) -> Result<Words, Ending> {
    let replied_to = earlier::replied_to(listener, items).await?;
    let mut quoted = Vec::new();
    for event in &replied_to {
        if let Some(message) = earlier::quoted(event) {
            quoted.push((event.id.clone(), message));
        }
    }
    let text = prompt(&Preface { replied_to: &quoted, ..preface }, items, listener.settings);
    Ok(Words { text, files: attached_files(root.as_ref(), &replied_to, items) })
}

/// The files of the quoted messages and then of the prompt's own, each once.
fn attached_files(
    root: Option<&Event>,
    replied_to: &[Event],
    items: &[PromptItem],
) -> Vec<(EventId, Attachment)> {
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
    files.into_iter().map(|(event, file)| (event.clone(), file.clone())).collect()
}
