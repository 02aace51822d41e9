//! Approvals and questions, from the card to the one answer that counts.

use std::time::Duration;

use serde_json::{Value, json};
use taskloom_transports::{Event, EventId, UserId};

use super::{Calling, Cx, Nudge, backlog::Arrival, message::Scene};
use crate::{
    Code, Error, Result,
    decide::approval::Request,
    model::*,
    render::{card, markdown::link, notice},
};

/// For this long after a card has closed, a bare `!approve` may have been meant for it.
const AMBIGUOUS: Duration = Duration::from_secs(30);
const MAX_OPEN: usize = 50;
const MAX_MENTIONED: usize = 10;

/// What became of a request for a person's decision.
#[derive(Debug, PartialEq)]
pub enum Asked {
    Card(PostId),
    Decided(Decision),
}

fn kind_of(subject: &Subject) -> Kind {
    if subject.options().is_some() { Kind::Question } else { Kind::Approval }
}

impl Cx<'_> {
    pub fn ask_permission(&mut self, key: &ActorKey, run: &RunId, request: &Request) -> Result<Asked> {
        if self.running(key, run)?.is_none() {
            return Ok(Asked::Decided(Decision::Withdrawn));
        }
        let action = request.action(&key.agent);
        if self.thread(&self.thread(&key.thread)?.request)?.always.contains(&action) {
            return Ok(Asked::Decided(Decision::Approved));
        }
        self.doing = (Origin::Agent, None, Some(key.clone()));
        let (text, whole) = card::permission(&key.agent, request);
        let Some(card) = self.open_card(key, Subject::Permission(action), text)? else {
            return Ok(Asked::Decided(Decision::Denied));
        };
        if let Some(text) = whole {
            let file = Some(File::Text { name: "request.txt".into(), text });
            self.say_as(key, Draft { file, ..Draft::new(Mark::of(Kind::Message), "") })?;
        }
        Ok(Asked::Card(card))
    }

    pub fn elicit(&mut self, key: &ActorKey, run: &RunId, question: &str, options: Vec<String>) -> Result<Asked> {
        if self.running(key, run)?.is_none() {
            return Ok(Asked::Decided(Decision::Withdrawn));
        }
        let text = card::question(&key.agent, question, &options);
        Ok(self
            .open_card(key, Subject::Elicitation(options), text)?
            .map_or(Asked::Decided(Decision::Denied), Asked::Card))
    }

    pub fn ask(&mut self, calling: &Calling, question: &str, options: Vec<String>) -> Result<Value> {
        let key = self.enter(calling)?.key;
        let text = card::question(&key.agent, question, &options);
        if !self.db.open_cards_in(&key.thread)?.iter().any(|open| open.actor == key && open.text == text) {
            let too_many = || {
                Error::new(Code::TooLarge, "50 cards are open in this thread, which is the limit.", "End your turn.")
            };
            self.open_card(&key, Subject::Question(options), text)?.ok_or_else(too_many)?;
            self.did(&key, format!("ask: {}", crate::render::one_line(question, 100)))?;
        }
        Ok(
            json!({"status": "asked", "delivery": "End your turn now. The answer, or word that none came, will be your next turn."}),
        )
    }

    /// `None` if nobody here could answer it.
    pub(super) fn open_card(&mut self, actor: &ActorKey, subject: Subject, text: String) -> Result<Option<PostId>> {
        let (thread, kind) = (self.thread(&actor.thread)?, kind_of(&subject));
        let may_answer = |user: &UserId| match kind {
            Kind::Question => self.config.may_use(user, &actor.agent),
            _ => self.config.may_approve(user, &actor.agent),
        };
        let members =
            self.db.members(&thread.room)?.into_iter().filter(|member| member.joined && may_answer(&member.id));
        let mut people: Vec<_> = members.map(|member| member.id).collect();
        if people.is_empty() && kind == Kind::Approval {
            return self.say_as(actor, notice::no_approver(&actor.agent)).map(|_| None);
        }
        if self.db.open_cards_in(&thread.key)?.len() >= MAX_OPEN {
            return Ok(None);
        }
        if people.iter().any(|person| thread.requester.as_ref() == Some(person)) {
            people.retain(|person| thread.people().any(|it| it == person));
        }
        people.truncate(MAX_MENTIONED);
        let reactions = !self.needs_signature(&self.room(&thread.room)?);
        let id =
            self.say_as(actor, Draft::new(Mark::of(kind), card::open(&text, &subject, reactions)).mentioning(people))?;
        self.db.put(&Card { id: id.clone(), actor: actor.clone(), subject, text, shown: None, closed: None })?;
        self.set_timer(Due::Card(id.clone()), self.now + self.config.limits.approval_timeout, Some(&thread.room))?;
        self.touched.insert(actor.clone());
        let kind = crate::error::name_of(&kind);
        self.journal(
            &format!("{kind}_asked"),
            id.as_str(),
            Some(&thread.room),
            &format!("{} waits for a person", actor.agent),
        )?;
        Ok(Some(id))
    }

    pub(super) fn card_shown(&self, id: &PostId, order: i64) -> Result<()> {
        self.db
            .find::<Card>(id)?
            .map_or(Ok(()), |card| self.db.put(&Card { shown: card.shown.or(Some(order)), ..card }))
    }

    pub(super) fn close_cards(&mut self, actor: &ActorKey, which: impl Fn(&Subject) -> bool) -> Result<()> {
        for card in
            self.db.open_cards_in(&actor.thread)?.into_iter().filter(|it| it.actor == *actor && which(&it.subject))
        {
            self.close_card(card, Decision::Withdrawn, None)?;
        }
        Ok(())
    }

    pub(super) fn close_card(&mut self, mut card: Card, decision: Decision, by: Option<&UserId>) -> Result<()> {
        if card.closed.is_some() {
            return Ok(());
        }
        let (actor, thread, kind) = (card.actor.clone(), self.thread(&card.actor.thread)?, kind_of(&card.subject));
        self.drop_post(&card.id)?;
        self.edit(&card.id, Draft::new(Mark::of(kind), card::closed(&std::mem::take(&mut card.text), &decision, by)))?;
        card.closed = Some(Closed { at: self.now, by: by.cloned() });
        self.db.put(&card)?;
        self.clear_timer(&Due::Card(card.id.clone()))?;
        self.touched.insert(actor.clone());
        let (approved, how) = match &decision {
            Decision::Approved | Decision::ApprovedAlways => (true, "approved"),
            Decision::Denied => (false, "denied"),
            Decision::Answered(_) => (false, "answered"),
            Decision::TimedOut => (false, "not answered in time"),
            Decision::Withdrawn => (false, "withdrawn"),
        };
        let summary =
            format!("a card of {} was {how}{}", actor.agent, by.map(|user| format!(" by {user}")).unwrap_or_default());
        self.journal(
            &format!("{}_closed", crate::error::name_of(&kind)),
            card.id.as_str(),
            Some(&thread.room),
            &summary,
        )?;
        let note = |cx: &mut Self, note: String| cx.deliver(&actor, Letter::Note(note), ItemState::Waiting);
        match (card.subject, &decision) {
            (Subject::Permission(action), Decision::ApprovedAlways) => {
                self.change_thread(&thread.request, |request| request.always.push(action))?;
            }
            (Subject::Question(_), Decision::TimedOut) => {
                return note(
                    self,
                    "No answer to your question came in time. Go on as you think best, or say what you need.".into(),
                );
            }
            (Subject::Handoff, _) if approved => {
                return self.change_actor(&actor, |actor| actor.handoff.iter_mut().for_each(|it| it.approved = true));
            }
            (Subject::Handoff, Decision::Denied | Decision::TimedOut) => {
                self.change_actor(&actor, |actor| actor.handoff = None)?;
                return note(self, format!("Your handoff was {how}, so the thread stays with you."));
            }
            _ => {}
        }
        self.nudge(Nudge::CardClosed(actor, card.id, decision));
        Ok(())
    }

    fn card_at(&self, event: &EventId) -> Result<Option<Card>> {
        self.db.post_of(event)?.map_or(Ok(None), |post| self.db.find(&post.id))
    }

    /// Closes the question that a message answers. Returns the message, unless a waiting turn has taken it.
    pub(super) fn answer_question(
        &mut self,
        actor: &ActorKey,
        mut said: Said,
        reply_to: Option<&EventId>,
        order: i64,
    ) -> Result<Option<Said>> {
        let is_open = |card: &Card| {
            card.actor == *actor && card.closed.is_none() && card.precedes(order) && card.subject.options().is_some()
        };
        let chosen = reply_to.map(|event| self.card_at(event)).transpose()?.flatten().filter(is_open);
        let Some(card) = chosen.or(self.db.open_cards_in(&actor.thread)?.into_iter().find(is_open)) else {
            return Ok(Some(said));
        };
        let number =
            said.text.trim().rsplit(": ").next().and_then(|it| it.trim_end_matches(['.', ')']).parse::<usize>().ok());
        let options = card.subject.options().unwrap_or_default();
        let numbered = number.filter(|_| said.text.len() < 80).and_then(|number| options.get(number.checked_sub(1)?));
        let option = numbered.or(options.iter().find(|option| option.eq_ignore_ascii_case(said.text.trim())));
        let answer = option.cloned().unwrap_or_else(|| said.text.clone());
        said.context = Some("in answer to your question".into());
        said.text = numbered.map_or(said.text.clone(), |option| format!("{} (that is: {option})", said.text.trim()));
        // A form takes a file nowhere, and where it has options, nothing else.
        let turn_takes_it =
            card.subject.dies_with_turn() && said.attachment.is_none() && (option.is_some() || options.is_empty());
        self.close_card(card, Decision::Answered(answer), Some(&said.sender))?;
        if !turn_takes_it {
            return Ok(Some(said));
        }
        // The turn carries it from now on, so that it is there again if the turn is interrupted.
        self.deliver(actor, Letter::Message(said), ItemState::Carried)?;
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
        let is_here =
            |card: &Card| is_approval(card) && self.thread(&card.actor.thread).is_ok_and(|it| it.room == scene.room.id);
        open.retain(is_here);
        let replied_to =
            scene.message.reply_to.as_ref().map(|event| self.card_at(event)).transpose()?.flatten().filter(is_here);
        let oldest = open.iter().find(|card| card.precedes(scene.arrival.order) && scene.thread.is_some()).cloned();
        let closed =
            scene.thread.as_ref().map(|it| self.db.cards_closed_since(&it.key, self.now - AMBIGUOUS)).transpose()?;
        let by_another =
            |card: &Card| is_approval(card) && card.closed.as_ref().is_some_and(|it| it.by.as_ref() != Some(sender));
        let ambiguous = decision != Decision::Denied && closed.iter().flatten().any(by_another);
        let heading = match replied_to.clone().or(oldest.filter(|_| !ambiguous)) {
            Some(card) if !config.may_approve(sender, &card.actor.agent) => {
                let draft = Draft::notice("not_approver", "Only an approver can answer that card.");
                return if config.is_user(sender) { self.reply(scene, &card.actor.agent, draft) } else { Ok(()) };
            }
            Some(card) if card.closed.is_none() => return self.close_card(card, decision, Some(sender)),
            Some(_) => "That card has closed. These are open:",
            None if ambiguous => {
                "A card has just closed, and you may have meant that one. Reply or react to the one that you mean:"
            }
            None => "Reply or react to the card that you mean:",
        };
        let mut lines = Vec::new();
        for card in &open {
            let event = self.db.find::<Post>(&card.id)?.and_then(|post| post.event);
            let url = event.and_then(|event| (self.world.link)(&scene.room.id, &event));
            lines.push(format!("- {}", link(&format!("a request of {}", card.actor.agent), url.as_deref())));
        }
        match open.first().map(|card| card.actor.agent.as_str()).or(voice) {
            Some(voice) => self.reply(
                scene,
                voice,
                notice::list("open_cards", heading, &lines, "No card is waiting for an approval here."),
            ),
            None => Ok(()),
        }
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
        let Some(card) = self.card_at(target)?.filter(|card| card.closed.is_none()) else { return Ok(()) };
        let (sender, actor) = (&event.sender, card.actor.clone());
        let unsigned = self.needs_signature(&self.room(&event.room)?);
        if self.thread(&actor.thread)?.room != event.room {
            return Ok(());
        }
        let Some(options) = card.subject.options() else {
            return match key.as_str() {
                _ if !self.config.may_approve(sender, &actor.agent) => Ok(()),
                "✅" if !unsigned => self.close_card(card, Decision::Approved, Some(sender)),
                "❌" => self.close_card(card, Decision::Denied, Some(sender)),
                _ => Ok(()),
            };
        };
        let number = card::KEYCAPS.iter().position(|keycap| *keycap == key).filter(|index| *index < options.len());
        let Some(index) = number.filter(|_| self.config.may_use(sender, &actor.agent) && !unsigned) else {
            return Ok(());
        };
        let (text, at) = ((index + 1).to_string(), event.at.into());
        let said = Said { event: event.id.clone(), sender: sender.clone(), at, text, attachment: None, context: None };
        self.person_wrote(&actor, sender)?;
        self.answer_question(&actor, said, Some(target), arrival.order)?
            .map_or(Ok(()), |said| self.deliver(&actor, Letter::Message(said), ItemState::Waiting))
    }
}
