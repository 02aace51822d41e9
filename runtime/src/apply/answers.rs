//! Finds the card that a message, a command or a reaction answers.

use std::time::Duration;

use taskloom_transports::{Event, EventId};

use super::{Cx, backlog::Arrival, scene::Scene};
use crate::{
    Result,
    decide::answer,
    model::*,
    render::{card, markdown::link, notice},
};

/// For this long after a card has closed, a bare `!approve` may have been meant for it.
const AMBIGUOUS: Duration = Duration::from_secs(30);

impl Cx<'_> {
    fn card_at(&self, event: &EventId) -> Result<Option<Card>> {
        self.db.post_of(event)?.map_or(Ok(None), |post| self.db.find(&post.id))
    }

    /// Closes the question that a message answers. Returns the message, unless a waiting turn has
    /// taken it.
    pub(super) fn answer_question(
        &mut self,
        actor: &ActorKey,
        mut said: Said,
        reply_to: Option<&EventId>,
        order: i64,
    ) -> Result<Option<Said>> {
        let is_open = |card: &Card| {
            card.actor == *actor
                && card.closed.is_none()
                && card.precedes(order)
                && card.subject.options().is_some()
        };
        let chosen =
            reply_to.map(|event| self.card_at(event)).transpose()?.flatten().filter(is_open);
        let Some(card) = chosen.or(self.db.open_cards_in(&actor.thread)?.into_iter().find(is_open))
        else {
            return Ok(Some(said));
        };
        let options = card.subject.options().unwrap_or_default();
        let numbered = answer::by_number(&said.text, options);
        let option = numbered.or(answer::by_name(&said.text, options));
        let answer = option.cloned().unwrap_or_else(|| said.text.clone());
        said.context = Some("in answer to your question".into());
        said.reply_to = None;
        said.text = numbered.map_or(said.text.clone(), |option| {
            format!("{} (that is: {option})", said.text.trim())
        });
        // A form takes a file nowhere, and where it has options, nothing else.
        let turn_takes_it = card.subject.dies_with_turn()
            && said.attachment.is_none()
            && (option.is_some() || options.is_empty());
        self.close_card(card, Decision::Answered(answer), Some(&said.sender))?;
        if !turn_takes_it {
            return Ok(Some(said));
        }
        // The turn carries it from now on, so that it is there again if the turn is interrupted.
        self.deliver(actor, InboxItem::Message(said), InboxState::Carried)?;
        self.change_actor(actor, |actor| actor.delivered += 1).map(|()| None)
    }

    /// `!approve` or `!deny`.
    pub(super) fn decide_by_command(
        &mut self,
        scene: &Scene<'_>,
        decision: Decision,
        voice: Option<&str>,
    ) -> Result<()> {
        let (sender, config) = (&scene.event.sender, self.config);
        let is_approval = |card: &Card| card.subject.options().is_none();
        let mut open = match &scene.thread {
            Some(thread) => self.db.open_cards_in(&thread.key)?,
            None => self.db.open_cards()?,
        };
        let is_here = |card: &Card| {
            is_approval(card)
                && self.thread(&card.actor.thread).is_ok_and(|it| it.room == scene.room.id)
        };
        open.retain(is_here);
        let replied_to = scene
            .message
            .reply_to
            .as_ref()
            .map(|event| self.card_at(event))
            .transpose()?
            .flatten()
            .filter(is_here);
        let oldest = open
            .iter()
            .find(|card| card.precedes(scene.arrival.order) && scene.thread.is_some())
            .cloned();
        let closed = scene
            .thread
            .as_ref()
            .map(|it| self.db.cards_closed_since(&it.key, self.now - AMBIGUOUS))
            .transpose()?;
        let by_another = |card: &Card| {
            is_approval(card)
                && card.closed.as_ref().is_some_and(|it| it.by.as_ref() != Some(sender))
        };
        let ambiguous =
            !matches!(decision, Decision::Denied(_)) && closed.iter().flatten().any(by_another);
        let heading = match replied_to.clone().or(oldest.filter(|_| !ambiguous)) {
            Some(card) if !config.may_approve(sender, &card.actor.agent) => {
                let draft = Draft::notice("not_approver", "Only an approver can answer that card.");
                return if config.is_user(sender) {
                    self.reply(scene, &card.actor.agent, draft)
                } else {
                    Ok(())
                };
            }
            Some(card) if card.closed.is_none() => {
                self.pass_words_on(scene, &card, &decision)?;
                return self.close_card(card, decision, Some(sender));
            }
            Some(_) => "That card has closed. These are open:",
            None if ambiguous => {
                "A card has just closed, and you may have meant that one. Reply or react to the one that you mean:"
            }
            None => "Reply or react to the card that you mean:",
        };
        let mut lines = Vec::new();
        for card in &open {
            let event = self.db.find::<Post>(&card.id)?.and_then(|post| post.event);
            let url = event.and_then(|event| (self.environment.link)(&scene.room.id, &event));
            lines.push(format!(
                "- {}",
                link(&format!("a request of {}", card.actor.agent), url.as_deref())
            ));
        }
        match open.first().map(|card| card.actor.agent.as_str()).or(voice) {
            Some(voice) => self.reply(
                scene,
                voice,
                notice::list(
                    "open_cards",
                    heading,
                    &lines,
                    "No card is waiting for an approval here.",
                ),
            ),
            None => Ok(()),
        }
    }

    /// ACP's answer to a permission request has no place for words, so those of `!deny` go as a
    /// message.
    fn pass_words_on(&mut self, scene: &Scene<'_>, card: &Card, decision: &Decision) -> Result<()> {
        let Decision::Denied(Denial::Person(words)) = decision else { return Ok(()) };
        if words.is_empty() {
            return Ok(());
        }
        let said = Said {
            event: scene.event.id.clone(),
            sender: scene.event.sender.clone(),
            at: scene.event.at.into(),
            text: words.clone(),
            attachment: None,
            context: Some(card::denial_context(card.gist.as_deref())),
            reply_to: None,
        };
        self.deliver(&card.actor, InboxItem::Message(said), InboxState::Waiting)
    }

    /// Matrix never encrypts reactions, so they count in the clear, but they prove no device.
    pub(super) fn reacted(
        &mut self,
        event: &Event,
        target: &EventId,
        on: Option<Seen>,
        key: &str,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        let key = key.replace(['\u{fe0f}', '\u{fe0e}'], "");
        if key == "🛑" {
            return self.stop_by_reaction(event, target, on, arrival);
        }
        let Some(card) = self.card_at(target)?.filter(|card| card.closed.is_none()) else {
            return Ok(());
        };
        let (sender, actor) = (&event.sender, card.actor.clone());
        let unsigned = self.needs_signature(&self.room(&event.room)?);
        if self.thread(&actor.thread)?.room != event.room {
            return Ok(());
        }
        let Some(options) = card.subject.options() else {
            return match key.as_str() {
                _ if !self.config.may_approve(sender, &actor.agent) => Ok(()),
                "✅" if !unsigned => self.close_card(card, Decision::Approved, Some(sender)),
                "❌" => self.close_card(
                    card,
                    Decision::Denied(Denial::Person(String::new())),
                    Some(sender),
                ),
                _ => Ok(()),
            };
        };
        let number = card::KEYCAPS
            .iter()
            .position(|keycap| *keycap == key)
            .filter(|index| *index < options.len());
        let Some(index) = number.filter(|_| self.config.may_use(sender, &actor.agent) && !unsigned)
        else {
            return Ok(());
        };
        let (text, at) = ((index + 1).to_string(), event.at.into());
        let said = Said {
            event: event.id.clone(),
            sender: sender.clone(),
            at,
            text,
            attachment: None,
            context: None,
            reply_to: None,
        };
        self.person_wrote(&actor, sender)?;
        self.answer_question(&actor, said, Some(target), arrival.order)?.map_or(Ok(()), |said| {
            self.deliver(&actor, InboxItem::Message(said), InboxState::Waiting)
        })
    }
}
