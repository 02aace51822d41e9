//! Passes a thread, and its task, to another agent of this daemon.

use serde_json::{Value, json};

use super::{Cx, ToolCaller};
use crate::{
    Code, Error, Result,
    decide::{
        address::{Address, Asker, check_accepts, resolve},
        task::Move,
    },
    model::*,
    render,
};

impl Cx<'_> {
    pub fn handoff(&mut self, calling: &ToolCaller, address: &str, prompt: &str) -> Result<Value> {
        let actor = self.enter(calling)?;
        let key = &actor.key;
        let to = match self.successor(&actor, address)? {
            Ok(to) => to,
            Err(refusal) => {
                let delivery =
                    format!("{} {} The thread stays with you.", refusal.message, refusal.fix);
                return Ok(
                    json!({"status": "refused", "reason": refusal.code, "delivery": delivery}),
                );
            }
        };
        let needs_approval =
            self.config.agents.get(&key.agent).is_some_and(|agent| agent.confirm_handoffs);
        let handoff =
            Handoff { to: to.clone(), prompt: prompt.to_owned(), approved: !needs_approval };
        if actor
            .state
            .handoff
            .as_ref()
            .is_none_or(|earlier| (&earlier.to, &earlier.prompt) != (&to, &handoff.prompt))
        {
            self.close_cards(key, |subject| *subject == Subject::Handoff)?;
            let (text, gist) = (
                render::card::handoff(&key.agent, &to, prompt),
                format!("hand the thread to {to}"),
            );
            if needs_approval && self.open_card(key, Subject::Handoff, text, Some(gist))?.is_none()
            {
                let delivery = "A handoff needs an approval, and no approver is in this room. The thread stays with you.";
                return Ok(
                    json!({"status": "refused", "reason": "no_approver", "delivery": delivery}),
                );
            }
            self.change_actor(key, |actor| actor.handoff = Some(handoff))?;
            self.did(key, format!("handoff to {to}"))?;
        }
        let condition =
            if needs_approval { " once a person approves; if not, you get a new turn" } else { "" };
        Ok(
            json!({"status": "handed_off", "delivery": format!("End your turn now. {to} then takes over{condition}.")}),
        )
    }

    fn successor(&mut self, actor: &Actor, address: &str) -> Result<Result<String>> {
        let (key, thread) = (&actor.key, self.thread(&actor.key.thread)?);
        if self.awaited(actor)?.tasks {
            return Ok(Err(Error::new(
                Code::OpenTasks,
                "Tasks of your own are still awaited.",
                "Wait for them, or cancel them.",
            )));
        }
        if self.work_of(key)?.is_some_and(|task| task.recorded.is_some()) {
            return Ok(Err(Error::new(
                Code::NotAccepted,
                "You have completed this task.",
                "End your turn.",
            )));
        }
        let mut live = self.candidates(&thread.room)?;
        live.retain(|it| it.name != key.agent && self.config.agents.contains_key(&it.name));
        let asker = Asker { agent: Some(&key.agent), thread: Some(&thread) };
        let Some(to) = resolve(
            self.config,
            &Address { all: false, target: address.trim(), room: None },
            &live,
            &asker,
        )
        .pop() else {
            let names: Vec<_> = live.iter().map(|it| it.name.as_str()).collect();
            let message =
                format!("No other agent of this daemon in the room answers to `{address}`.");
            return Ok(Err(Error::new(
                Code::NoRecipient,
                message,
                format!("These could: {}.", names.join(", ")),
            )));
        };
        if let Err(refusal) = check_accepts(self.config, &to, &asker) {
            return Ok(Err(refusal));
        }
        // A repeat, as in a resumed turn, costs nothing more.
        let paid = if actor.state.handoff.is_some() { Ok(()) } else { self.spend_budget(key)? };
        Ok(paid.map(|()| to))
    }

    /// Carries out a handoff whose turn has ended.
    pub(super) fn hand_over(&mut self, mut actor: Actor) -> Result<()> {
        let Some(Handoff { to, prompt, .. }) = actor.state.handoff.take() else { return Ok(()) };
        self.save(&actor)?;
        let (from, successor) = (&actor.key, ActorKey::new(&actor.key.thread, &to));
        let Some(user) = self.config.user_of(&to) else { return Ok(()) };
        if let Some(task) = self.work_of(from)? {
            self.withdraw(from, |item| matches!(item.item, InboxItem::Task(_)))?;
            self.move_task(&task, Move::HandedTo(to.clone()))?;
            self.deliver(&successor, InboxItem::Task(task.id), InboxState::Waiting)?;
        }
        let has_ended =
            self.task_of(&self.thread(&from.thread)?)?.is_some_and(|task| !task.is_open());
        self.change_thread(&from.thread, |thread| {
            (thread.agent, thread.handed_to) = (Some(to.clone()), has_ended.then(|| to.clone()))
        })?;
        self.say_as(
            from,
            Draft::new(
                Mark { to: Some(user), ..Mark::of(Kind::Handoff) },
                render::task::handoff(&to, &prompt),
            ),
        )?;
        let room = self.thread(&from.thread)?.room;
        self.journal(
            "handoff",
            from.thread.as_str(),
            Some(&room),
            &format!("{} handed a thread to {to}", from.agent),
        )?;
        self.deliver(
            &successor,
            InboxItem::Handoff { from: from.agent.clone(), prompt },
            InboxState::Waiting,
        )
    }
}
