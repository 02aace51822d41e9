//! What the tools that act have in common: who may call, and receipts that make a repeat harmless.
//! The small tools are here too.

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use taskloom_context_mcp::{
    SpawnId,
    actions::{CompleteTask, Completion, SendMessage},
};
use taskloom_transports::RoomId;

use super::Cx;
use crate::{
    Code, Error, Result,
    decide::task::{Move, lacks_verdict},
    model::*,
    render::one_line,
};

const MAX_EFFECTS: usize = 200;

/// The process that makes a call.
#[derive(Clone, Debug)]
pub struct ToolCaller {
    pub actor: ActorKey,
    pub spawn: SpawnId,
}

/// A message whose room, thread and files have been checked as far as that needs I/O.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub room: RoomId,
    pub files: Vec<File>,
}

/// A receipt's id, and the digest of the call's arguments.
type ReceiptKey = (String, String);

/// The arguments come from a struct, so the order of their keys is fixed.
pub(super) fn digest(arguments: &impl Serialize) -> String {
    hex::encode(Sha256::digest(json!(arguments).to_string()))
}

impl Cx<'_> {
    /// The calling actor, if its turn is running in that very process.
    pub(super) fn enter(&mut self, calling: &ToolCaller) -> Result<Actor> {
        let actor = self.actor(&calling.actor)?;
        let turn = actor
            .state
            .turn
            .as_ref()
            .filter(|turn| turn.spawn == Some(calling.spawn))
            .ok_or_else(Error::stopped)?;
        self.doing = (Origin::Agent, Some(turn.id.to_string()), Some(actor.key.clone()));
        Ok(actor)
    }

    /// Notes an effect of the running turn, for the prompt that resumes it.
    pub(super) fn did(&mut self, actor: &ActorKey, effect: String) -> Result<()> {
        self.change_actor(actor, |actor| {
            actor
                .turn
                .iter_mut()
                .filter(|turn| turn.effects.len() < MAX_EFFECTS)
                .for_each(|turn| turn.effects.push(effect.clone()));
        })
    }

    pub(super) fn receipt_key(
        &self,
        calling: &ToolCaller,
        tool: &str,
        arguments: &impl Serialize,
        operation: Option<&str>,
    ) -> Result<ReceiptKey> {
        let arguments = digest(&(tool, &calling.actor.agent, arguments));
        let turn = self.actor(&calling.actor)?.state.turn.ok_or_else(Error::stopped)?.id;
        let id = operation.map_or_else(
            || format!("turn {turn}/{arguments}"),
            |id| format!("{}/{id}", calling.actor.thread),
        );
        Ok((id, arguments))
    }

    /// The first result, if this call is a repeat.
    pub(super) fn replay(&self, (id, arguments): &ReceiptKey) -> Result<Option<Value>> {
        let Some(mut receipt) = self.db.find::<Receipt>(id)? else { return Ok(None) };
        if receipt.arguments != *arguments {
            let message = "That operation id was used with other arguments.";
            return Err(Error::new(
                Code::OperationKeyConflict,
                message,
                "Use a new id for a new operation.",
            ));
        }
        receipt.result["replayed"] = true.into();
        Ok(Some(receipt.result))
    }

    pub(super) fn keep(&self, (id, arguments): ReceiptKey, result: &Value) -> Result<()> {
        self.db.put(&Receipt { id, arguments, result: result.clone(), at: self.now })
    }

    /// The first result, if this message has been sent. Its files may be gone by now, so this comes
    /// before their checks.
    pub fn sent_before(
        &mut self,
        calling: &ToolCaller,
        call: &SendMessage,
    ) -> Result<Option<Value>> {
        self.enter(calling)?;
        self.replay(&self.receipt_key(
            calling,
            "send_message",
            call,
            call.operation_id.as_deref(),
        )?)
    }

    /// `{posts}` with the ids of its outbox rows.
    pub fn send_message(
        &mut self,
        calling: &ToolCaller,
        call: &SendMessage,
        Outgoing { room, files }: Outgoing,
    ) -> Result<Value> {
        let key = self.enter(calling)?.key;
        let receipt =
            self.receipt_key(calling, "send_message", call, call.operation_id.as_deref())?;
        if let Some(first) = self.replay(&receipt)? {
            return Ok(first);
        }
        self.may_cross(&self.thread(&key.thread)?, &room, false)??;
        let known = call
            .thread_id
            .as_ref()
            .map(|root| self.db.thread_at(&room, root))
            .transpose()?
            .flatten();
        let place =
            known.map_or(Place::Room(call.thread_id.clone()), |thread| Place::Thread(thread.key));
        let text = Some((call.text.clone(), None)).filter(|_| !call.text.trim().is_empty());
        let mut posts = Vec::new();
        for (text, file) in
            text.into_iter().chain(files.into_iter().map(|file| (String::new(), Some(file))))
        {
            let draft = Draft { file, ..Draft::new(Mark::of(Kind::Message), text) };
            posts.push(self.post(&key.agent, &room, place.clone(), draft, None)?);
        }
        self.did(&key, format!("send_message to {room}: {}", one_line(&call.text, 100)))?;
        self.journal(
            "message_sent",
            posts.first().map_or("", PostId::as_str),
            Some(&room),
            &format!("{} sent a message", key.agent),
        )?;
        let result = json!({"posts": posts});
        self.keep(receipt, &result).map(|()| result)
    }

    pub fn complete_task(&mut self, calling: &ToolCaller, call: CompleteTask) -> Result<Value> {
        let actor = self.enter(calling)?;
        let task = self.work_of(&actor.key)?;
        let refused = |reason: &str, message: &str| {
            Ok(json!({"status": "refused", "reason": reason, "message": message}))
        };
        let Some(task) = task.filter(|task| task.recorded.is_none()) else {
            return Ok(json!({"status": "already_recorded"}));
        };
        if !task.begun {
            return refused(
                "task_not_found",
                "The next task of this thread has not reached you yet. End your turn.",
            );
        }
        if self.awaited(&actor)?.tasks {
            return refused(
                "open_tasks",
                "Tasks of your own are still awaited. End your turn: their results come as a new one.",
            );
        }
        if actor.state.handoff.is_some() {
            return refused("handed_off", "You have handed this task on. End your turn.");
        }
        let status = match call.status {
            None | Some(Completion::Complete) => TaskStatus::Complete,
            Some(Completion::Partial) => TaskStatus::Partial,
            Some(Completion::Failed) => TaskStatus::Failed,
        };
        let outcome = Outcome::new(status, None, call.summary).with_verdict(call.verdict);
        if lacks_verdict(&task, &outcome) {
            let message = "This task needs a verdict. Call again with `pass` or `changes_requested`, or with the \
                           status `failed` if you could not judge it.";
            return refused("verdict_needed", message);
        }
        self.move_task(&task, Move::Recorded(outcome))?;
        self.did(&actor.key, "complete_task: your summary is recorded".into())?;
        Ok(json!({"status": "recorded"}))
    }

    pub fn cancel_task(&mut self, calling: &ToolCaller, id: &TaskId) -> Result<()> {
        let key = self.enter(calling)?.key;
        let missing = || {
            Error::new(
                Code::TaskNotFound,
                format!("{id} is no task of yours."),
                "Take an id from get_tasks.",
            )
        };
        let task = self
            .db
            .find::<Task>(id)?
            .filter(|task| task.calling_actor() == Some(&key))
            .ok_or_else(missing)?;
        self.did(&key, format!("cancel_task: {id}"))?;
        self.end_task(task, Outcome::cancelled(Reason::CallerCancelled))
    }
}
