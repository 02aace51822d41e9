//! Builds a prompt's blocks for a process: its words, and its files.

use serde_json::{Value, json};
use taskloom_context_mcp::actions::MAX_TEXT_BYTES;

use super::{
    Live, attachments,
    session::Session,
    wording::{self, Listener, Words},
};
use crate::{
    agent::{acp::Block, files},
    apply::TurnPlan,
    config::Agent,
    decide::turn::Ending,
    disk,
    model::LogKind,
    render::{
        self,
        prompt::{Preface, PromptItem},
    },
};

fn listener<'a>(actor: &'a Live, session: &'a Session) -> Listener<'a> {
    Listener {
        hub: &actor.services.hub,
        agent: &actor.key.agent,
        room: &session.socket.binding().room,
        settings: &session.settings,
        session: &session.warm.session,
        advice: session.advice.as_ref(),
        takes_facts: session.running.acp.takes_facts(),
    }
}

/// The first prompt of an attempt.
pub(super) async fn opening(
    actor: &Live,
    session: &Session,
    plan: &TurnPlan,
) -> Result<Vec<Block>, Ending> {
    let words = wording::opening(&listener(actor, session), plan).await?;
    blocks(actor, session, words).await
}

/// What is steered into a running turn.
pub(super) async fn steering(
    actor: &Live,
    session: &Session,
    items: &[PromptItem],
) -> Result<Vec<Block>, Ending> {
    let words = wording::words(&listener(actor, session), Preface::default(), None, items).await?;
    blocks(actor, session, words).await
}

async fn blocks(actor: &Live, session: &Session, words: Words) -> Result<Vec<Block>, Ending> {
    let mut blocks = text_blocks(actor, session, words.text).await?;
    for (event, attachment) in &words.files {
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
