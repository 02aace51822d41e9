//! Builds a prompt's blocks: its text, the thread before it, and its files.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use taskloom_context_mcp::actions::MAX_TEXT_BYTES;
use taskloom_transports::{self as chat, Attachment, EventId};

use super::{Live, session::Session};
use crate::{
    Code, Error,
    agent::{acp::Block, files},
    apply::TurnPlan,
    decide::{command, turn::Ending},
    disk,
    model::{Memory, Said, ThreadKind},
    render::{
        self, clip, notice,
        prompt::{Delivery, Earlier, Preface, prompt},
    },
};

const EARLIER_EVENTS: u32 = 100;
const EARLIER_BYTES: usize = 128 << 10;
/// What the models' own APIs take.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const IMAGE_BYTES: u64 = 3 << 20;

fn messages(deliveries: &[Delivery]) -> impl Iterator<Item = &Said> {
    deliveries.iter().filter_map(|delivery| match delivery {
        Delivery::Message(said) | Delivery::Slash(said) => Some(said),
        _ => None,
    })
}

/// The first prompt of an attempt.
pub(super) async fn opening(actor: &Live, session: &Session, plan: &TurnPlan) -> Result<Vec<Block>, Ending> {
    let lost_its_session = plan.session.as_ref().is_some_and(|earlier| *earlier != session.warm.session);
    let memory = if lost_its_session { Memory::Empty } else { plan.memory };
    let wants_thread = memory == Memory::Empty && !session.running.acp.takes_facts();
    let earlier = if wants_thread { earlier(actor, plan).await? } else { Vec::new() };
    let mut deliveries = plan.deliveries.clone();
    // A new session in the middle of a task must hear the task again.
    let has_task = deliveries.iter().any(|delivery| matches!(delivery, Delivery::Task(_) | Delivery::Slash(_)));
    if let Some(task) = plan.task.clone().filter(|task| task.begun && memory != Memory::Primed && !has_task) {
        deliveries.insert(0, Delivery::Task(Box::new(task)));
    }
    let instructions = if memory == Memory::Primed { &[][..] } else { &plan.instructions };
    blocks(actor, session, &Preface { instructions, earlier: &earlier, resumed: plan.resumed.as_deref() }, &deliveries)
        .await
}

pub(super) async fn blocks(
    actor: &Live,
    session: &Session,
    preface: &Preface<'_>,
    deliveries: &[Delivery],
) -> Result<Vec<Block>, Ending> {
    let text = prompt(preface, deliveries, session.settings.tool_set.prefix());
    let mut blocks = Vec::new();
    if text.len() <= MAX_TEXT_BYTES {
        blocks.push(Block::Text(text));
    } else {
        let path = files::download_path(&actor.stage.hub.config(), &actor.key.thread, &text, "prompt.md");
        disk::write(&path, text.as_bytes()).map_err(Ending::Blocked)?;
        let pointer = format!("Your prompt is too long to send. Read all of it, and act on it: {}", path.display());
        blocks.extend([Block::Text(pointer), link(&path, "text/markdown")]);
    }
    for said in messages(deliveries) {
        if let Some(attachment) = &said.attachment {
            blocks.extend(attached(actor, session, &said.event, attachment).await?);
        }
    }
    Ok(blocks)
}

fn link(path: &std::path::Path, mime: &str) -> Block {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Block::Link {
        name,
        uri: url::Url::from_file_path(path).map(String::from).unwrap_or_default(),
        mime: mime.to_owned(),
    }
}

async fn attached(
    actor: &Live,
    session: &Session,
    event: &EventId,
    attachment: &Attachment,
) -> Result<Vec<Block>, Ending> {
    let hub = &actor.stage.hub;
    let path = files::download_path(&hub.config(), &actor.key.thread, event.as_str(), &attachment.name);
    if !path.exists() {
        let download = match attachment.size.filter(|size| *size > files::MAX_FILE_BYTES) {
            Some(_) => Err(chat::Error::TooLarge(String::new())),
            None => {
                hub.account(&actor.key.agent)
                    .map_err(Ending::Blocked)?
                    .download(attachment, files::MAX_FILE_BYTES)
                    .await
            }
        };
        let error = match download {
            Ok(data) => disk::write(&path, &data).map_err(Ending::Blocked).map(|()| None)?,
            Err(error) if error.is_temporary() => return Err(Ending::Blocked(error.into())),
            Err(chat::Error::TooLarge(_)) => {
                Some(Error::new(Code::TooLarge, "That file is over the limit of 50 MiB.", "Send a part of it."))
            }
            Err(error) => {
                Some(Error::new(Code::ServerRefused, format!("That file can't be fetched: {error}"), "Send it again."))
            }
        };
        if let Some(error) = error {
            let (key, draft) = (actor.key.clone(), notice::failure(&error));
            hub.apply(move |cx| cx.say_as(&key, draft)).await.ok();
            return Ok(vec![Block::Text(format!("The attachment did not reach you ({}).", error.code))]);
        }
    }
    let mut blocks = vec![link(&path, &clip(&attachment.mime, 100))];
    let is_small = path.metadata().is_ok_and(|file| file.len() <= IMAGE_BYTES);
    if session.running.acp.takes_images() && IMAGE_TYPES.contains(&attachment.mime.as_str()) && is_small {
        let image = tokio::fs::read(&path).await.ok();
        blocks.extend(
            image.map(|data| Block::Image { mime: attachment.mime.clone(), base64: BASE64_STANDARD.encode(data) }),
        );
    }
    Ok(blocks)
}

/// What was said in the thread before this turn's first message, oldest first.
async fn earlier(actor: &Live, plan: &TurnPlan) -> Result<Vec<Earlier>, Ending> {
    let (thread, carried) = (&plan.thread, messages(&plan.deliveries).map(|said| &said.event).collect::<Vec<_>>());
    let starts_here = match plan.deliveries.first() {
        Some(Delivery::Task(task)) => {
            plan.deliveries.len() == 1
                && plan.session.is_none()
                && thread.root_post.as_ref().is_none_or(|root| Some(root) == task.post.as_ref())
        }
        _ => thread.root.as_ref().is_some_and(|root| carried.contains(&root)),
    };
    if starts_here || thread.is_catchup() || (thread.root.is_none() && thread.kind != ThreadKind::Direct) {
        return Ok(Vec::new());
    }
    let account = actor.stage.hub.account(&actor.key.agent).map_err(Ending::Blocked)?;
    let root = async { Some(account.event(&thread.room, thread.root.as_ref()?).await) };
    let (page, root) = tokio::join!(account.history(&thread.room, thread.root.as_ref(), None, EARLIER_EVENTS), root);
    let mut events = match page {
        Err(error) if error.is_temporary() => return Err(Ending::Blocked(error.into())),
        page => page.map(|page| page.events).unwrap_or_default(),
    };
    events.drain(..events.iter().rposition(|event| carried.contains(&&event.id)).map_or(0, |first| first + 1));
    let mut budget = EARLIER_BYTES;
    let mut shown = |event: chat::Event, always: bool| {
        let message = event.message().filter(|it| !matches!(it.kind(), Some("progress" | "notice" | "approval")))?;
        let is_command =
            message.mark.is_none() && command::parse(&message.text, std::slice::from_ref(&actor.key.agent)).is_some();
        if is_command || plan.waiting.contains(&event.id) || (budget == 0 && !always) {
            return None;
        }
        let text = clip(&message.text, 16 << 10);
        budget = budget.saturating_sub(text.len());
        Some(Earlier { sender: event.sender, at: event.at.into(), text })
    };
    let mut earlier: Vec<_> = events.into_iter().filter_map(|event| shown(event, false)).collect();
    earlier.extend(root.and_then(Result::ok).and_then(|root| shown(root, true)));
    earlier.reverse();
    Ok(earlier)
}

/// The turn as data, for the built-in agents and those written with the library.
pub(super) fn facts(plan: &TurnPlan) -> Value {
    let (mut requests, mut results) = (Vec::new(), Vec::new());
    for delivery in &plan.deliveries {
        match delivery {
            Delivery::Message(said) | Delivery::Slash(said) => requests.push(said.text.clone()),
            Delivery::Handoff { prompt, .. } => requests.push(prompt.clone()),
            Delivery::Task(task) => {
                requests.push(render::task::prompt(task));
                requests.extend(task.brief.payload.as_deref().map(render::prompt::untrusted));
            }
            Delivery::Result(task) => results.push(crate::Task::of(task, None)),
            _ => {}
        }
    }
    let is_task = plan.task.as_ref().is_some_and(|task| task.begun);
    json!({"request": requests.join("\n\n"), "results": results, "is_task": is_task, "awaits_tasks": plan.awaits_tasks})
}
