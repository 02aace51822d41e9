//! Opens and closes the cards of approvals and questions. A card closes once, so one answer counts.

use serde_json::{Value, json};
use taskloom_transports::UserId;

use super::{Cx, Nudge, ToolCaller};
use crate::{
    Code, Error, Result,
    decide::approval::Request,
    model::*,
    render::{card, notice},
};

const MAX_OPEN: usize = 50;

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
    pub fn ask_permission(
        &mut self,
        key: &ActorKey,
        run: &RunId,
        request: &Request,
    ) -> Result<Asked> {
        if self.running(key, run)?.is_none() {
            return Ok(Asked::Decided(Decision::Withdrawn));
        }
        let action = request.action(&key.agent);
        if self.thread(&self.thread(&key.thread)?.request)?.always.contains(&action) {
            return Ok(Asked::Decided(Decision::Approved));
        }
        self.doing = (Origin::Agent, None, Some(key.clone()));
        let (text, whole) = card::permission(&key.agent, request);
        let Some(card) =
            self.open_card(key, Subject::Permission(action), text, Some(card::gist(request)))?
        else {
            return Ok(Asked::Decided(Decision::Denied(Denial::NobodyToAsk)));
        };
        if let Some(text) = whole {
            let file = Some(File::Text { name: "request.txt".into(), text });
            self.say_as(key, Draft { file, ..Draft::new(Mark::of(Kind::Message), "") })?;
        }
        Ok(Asked::Card(card))
    }

    pub fn elicit(
        &mut self,
        key: &ActorKey,
        run: &RunId,
        question: &str,
        options: Vec<String>,
    ) -> Result<Asked> {
        if self.running(key, run)?.is_none() {
            return Ok(Asked::Decided(Decision::Withdrawn));
        }
        let text = card::question(&key.agent, question, &options);
        Ok(self
            .open_card(key, Subject::Elicitation(options), text, None)?
            .map_or(Asked::Decided(Decision::Denied(Denial::NobodyToAsk)), Asked::Card))
    }

    pub fn ask(
        &mut self,
        calling: &ToolCaller,
        question: &str,
        options: Vec<String>,
    ) -> Result<Value> {
        let key = self.enter(calling)?.key;
        let text = card::question(&key.agent, question, &options);
        if !self
            .db
            .open_cards_in(&key.thread)?
            .iter()
            .any(|open| open.actor == key && open.text == text)
        {
            let too_many = || {
                Error::new(
                    Code::TooLarge,
                    "50 cards are open in this thread, which is the limit.",
                    "End your turn.",
                )
            };
            self.open_card(&key, Subject::Question(options), text, None)?.ok_or_else(too_many)?;
            self.did(&key, format!("ask: {}", crate::render::one_line(question, 100)))?;
        }
        Ok(
            json!({"status": "asked", "delivery": "End your turn now. The answer, or word that none came, will be your next turn."}),
        )
    }

    /// `None` if nobody here could answer it.
    pub(super) fn open_card(
        &mut self,
        actor: &ActorKey,
        subject: Subject,
        text: String,
        gist: Option<String>,
    ) -> Result<Option<PostId>> {
        let (thread, kind) = (self.thread(&actor.thread)?, kind_of(&subject));
        let may_answer = |user: &UserId| match kind {
            Kind::Question => self.config.may_use(user, &actor.agent),
            _ => self.config.may_approve(user, &actor.agent),
        };
        let members = self
            .db
            .members(&thread.room)?
            .into_iter()
            .filter(|member| member.joined && may_answer(&member.id));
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
        let id = self.say_as(
            actor,
            Draft::new(Mark::of(kind), card::open(&text, &subject, reactions)).mentioning(people),
        )?;
        let summary = match &gist {
            Some(gist) => format!("{} asks to {gist}", actor.agent),
            None => format!("{} waits for a person", actor.agent),
        };
        self.db.put(&Card {
            id: id.clone(),
            actor: actor.clone(),
            subject,
            text,
            gist,
            shown: None,
            closed: None,
        })?;
        self.set_timer(
            Due::Card(id.clone()),
            self.now + self.config.limits.approval_timeout,
            Some(&thread.room),
        )?;
        self.touched.insert(actor.clone());
        self.journal(&format!("{kind}_asked"), id.as_str(), Some(&thread.room), &summary)?;
        Ok(Some(id))
    }

    pub(super) fn card_shown(&self, id: &PostId, order: i64) -> Result<()> {
        self.db
            .find::<Card>(id)?
            .map_or(Ok(()), |card| self.db.put(&Card { shown: card.shown.or(Some(order)), ..card }))
    }

    pub(super) fn close_cards(
        &mut self,
        actor: &ActorKey,
        which: impl Fn(&Subject) -> bool,
    ) -> Result<()> {
        for card in self
            .db
            .open_cards_in(&actor.thread)?
            .into_iter()
            .filter(|it| it.actor == *actor && which(&it.subject))
        {
            self.close_card(card, Decision::Withdrawn, None)?;
        }
        Ok(())
    }

    pub(super) fn close_card(
        &mut self,
        mut card: Card,
        decision: Decision,
        by: Option<&UserId>,
    ) -> Result<()> {
        if card.closed.is_some() {
            return Ok(());
        }
        let (actor, thread, kind) =
            (card.actor.clone(), self.thread(&card.actor.thread)?, kind_of(&card.subject));
        self.drop_post(&card.id)?;
        self.edit(
            &card.id,
            Draft::new(
                Mark::of(kind),
                card::closed(&std::mem::take(&mut card.text), &decision, by),
            ),
        )?;
        card.closed = Some(Closed { at: self.now, by: by.cloned() });
        self.db.put(&card)?;
        self.clear_timer(&Due::Card(card.id.clone()))?;
        self.touched.insert(actor.clone());
        let (approved, how) = match &decision {
            Decision::Approved | Decision::ApprovedAlways => (true, "approved"),
            Decision::Denied(_) => (false, "denied"),
            Decision::Answered(_) => (false, "answered"),
            Decision::TimedOut => (false, "not answered in time"),
            Decision::Withdrawn => (false, "withdrawn"),
        };
        let mut summary = format!("a card of {} was {how}", actor.agent);
        summary.extend(by.map(|user| format!(" by {user}")));
        summary.extend(card.gist.as_ref().map(|gist| format!(": {gist}")));
        self.journal(&format!("{kind}_closed"), card.id.as_str(), Some(&thread.room), &summary)?;
        let note = |cx: &mut Self, note: String| {
            cx.deliver(&actor, InboxItem::Note(note), InboxState::Waiting)
        };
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
                return self.change_actor(&actor, |actor| {
                    actor.handoff.iter_mut().for_each(|it| it.approved = true)
                });
            }
            (Subject::Handoff, Decision::Denied(_) | Decision::TimedOut) => {
                self.change_actor(&actor, |actor| actor.handoff = None)?;
                return note(
                    self,
                    format!("Your handoff was {how}, so the thread stays with you."),
                );
            }
            _ => {}
        }
        self.nudge(Nudge::CardClosed(actor, card.id, decision));
        Ok(())
    }
}
