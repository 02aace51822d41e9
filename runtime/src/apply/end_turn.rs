//! Takes an actor's report on an attempt at a turn: its answer, its task's end and its caller's
//! letter are one commit.

use std::time::Duration;

use super::{Cx, turn_over::Output};
use crate::{
    Error, Result,
    decide::{
        back_off,
        turn::{self, Ending, Next, Situation},
    },
    model::*,
    render::notice,
};

/// The facts about one attempt.
#[derive(Clone, Debug)]
pub struct Report {
    pub ending: Ending,
    pub text: String,
    pub images: Vec<File>,
    pub spent: Spent,
    /// The session, and the running total that the agent last reported for it.
    pub session_cost: Option<(String, (f64, String))>,
    /// The agent's newest tool calls.
    pub steps: Vec<String>,
    /// The commands that it has left running.
    pub background: Vec<String>,
    pub offers: Option<Offers>,
}

impl From<Ending> for Report {
    fn from(ending: Ending) -> Self {
        Self {
            ending,
            text: String::new(),
            images: Vec::new(),
            session_cost: None,
            spent: Spent::default(),
            steps: Vec::new(),
            background: Vec::new(),
            offers: None,
        }
    }
}

impl Cx<'_> {
    pub fn end_turn(&mut self, key: &ActorKey, run: &RunId, report: Report) -> Result<()> {
        let thread = self.thread(&key.thread)?;
        self.doing = (Origin::Agent, None, Some(key.clone()));
        // A turn that was stopped has cost something too.
        self.add_usage(&thread, &key.agent, &report.spent)?;
        if let Some((session, total)) = report.session_cost
            && self.actor(key)?.state.session == Some(session)
        {
            self.change_actor(key, |actor| actor.session_cost = Some(total))?;
        }
        let Some(mut actor) = self.running(key, run)? else { return Ok(()) };
        self.close_cards(key, Subject::dies_with_turn)?;
        let Some(mut turn) = actor.state.turn.take() else { return Ok(()) };
        actor.state.offers = report.offers.unwrap_or(actor.state.offers);
        let mut inbox = self.db.inbox(key)?;
        for outdated in inbox.extract_if(.., |item| matches!(item.item, InboxItem::Yield(_))) {
            self.db.delete::<InboxRow>(&outdated.id)?;
        }
        let (items, carried): (Vec<_>, Vec<_>) = inbox
            .into_iter()
            .filter(|it| it.state == InboxState::Carried)
            .map(|it| (it.id, it.item))
            .unzip();
        let task = self.work_in(&thread, key)?.filter(|task| task.begun);
        let situation = Situation {
            task: task.as_ref(),
            awaited: self.awaited(&actor)?.any(),
            carries_message: carried.iter().any(|letter| letter.said().is_some()),
            is_slash: matches!(carried[..], [InboxItem::Slash(_)]),
            has_handed_off: actor.state.handoff.is_some(),
            had_effect: !turn.effects.is_empty() || !report.images.is_empty(),
            background: &report.background,
            sequels: actor.state.sequels,
            crashes: turn.crashes,
            max_restarts: self.config.limits.max_restarts,
            too_old: self.now.since(turn.began) > self.config.limits.max_backlog_age,
        };
        let text = report.text.trim();
        let (error, pause) = match turn::next(report.ending, text, &situation) {
            Next::Over(over) => {
                self.journal(
                    "turn_ended",
                    turn.id.as_str(),
                    Some(&thread.room),
                    &format!("{} ended its turn", key.agent),
                )?;
                self.end_progress(&mut actor, "Worked for", &report.spent)?;
                // A slash command is a whole prompt, so it brings no instructions.
                if turn.prompted && actor.state.session.is_some() && !situation.is_slash {
                    actor.state.memory = Memory::Primed;
                }
                actor.state.answered += items.len() as u64;
                for id in &items {
                    self.db.delete::<InboxRow>(id)?;
                }
                let carried = [std::mem::take(&mut actor.state.unanswered), carried].concat();
                if over.notice.is_some() && over.outcome.is_none() {
                    (actor.state.failed, actor.state.failed_turn) =
                        (carried.clone(), situation.had_effect.then_some(turn));
                }
                let is_last = !situation.awaited && over.sequel.is_none();
                let for_requester = is_last && task.is_none() && thread.task.is_none();
                let may_be_summary = !text.is_empty() && report.background.is_empty();
                let output =
                    Output { text, may_be_summary, images: report.images, carried, for_requester };
                return self.turn_over(actor, over, output);
            }
            Next::Resume => (None, None),
            Next::Restart(pause) => {
                turn.crashes += 1;
                self.count(Measure::Restarts, &key.agent, 1.0);
                (None, Some(pause))
            }
            Next::Wait(error) => {
                let tries = actor.state.blocked.as_ref().map_or(0, |blocked| blocked.tries);
                let held = self
                    .db
                    .claims_of(key)?
                    .into_iter()
                    .filter(|claim| claim.state == ClaimState::Granted);
                turn.effects.extend(held.map(|claim| {
                    format!(
                        "{} has ended: claim {} again before you use it",
                        claim.id, claim.resource
                    )
                }));
                self.release_claims(key, |claim| claim.state == ClaimState::Granted)?;
                (Some(error), Some(back_off(Duration::from_secs(5), tries, Duration::from_mins(5))))
            }
        };
        let cause = error
            .as_ref()
            .map_or(if pause.is_some() { "a crash".into() } else { "the daemon".into() }, |it| {
                it.code.to_string()
            });
        self.journal(
            "turn_interrupted",
            turn.id.as_str(),
            Some(&thread.room),
            &format!("{} was interrupted by {cause}", key.agent),
        )?;
        (turn.run, turn.spawn) = (None, None);
        if !report.steps.is_empty() {
            turn.steps = report.steps;
        }
        actor.state.turn = Some(turn);
        if let Some(pause) = pause {
            self.block(&mut actor, error, pause)?;
        }
        self.save(&actor)
    }

    /// An actor's task is gone without a report, as after a panic.
    pub fn actor_lost(&mut self, key: &ActorKey) -> Result<()> {
        match self.actor(key)?.state.turn.and_then(|turn| turn.run) {
            Some(run) => self.end_turn(
                key,
                &run,
                Ending::Crashed("The actor failed inside taskloom.".into()).into(),
            ),
            None => Ok(()),
        }
    }

    /// Holds an actor back for a while. The thread hears of each cause once.
    pub(super) fn block(
        &mut self,
        actor: &mut Actor,
        error: Option<Error>,
        pause: Duration,
    ) -> Result<()> {
        let thread = self.thread(&actor.key.thread)?;
        let (tries, told) = actor
            .state
            .blocked
            .take()
            .map_or((0, None), |it| (it.tries, it.error.map(|error| error.code)));
        if let Some(error) = error.as_ref().filter(|error| told != Some(error.code)) {
            self.say(&actor.key.agent, &thread, notice::blocked(error))?;
            self.journal(
                "blocked",
                &actor.key.agent,
                Some(&thread.room),
                &format!("{} waits: {}", actor.key.agent, error.code),
            )?;
        }
        actor.state.blocked = Some(Blocked { error, tries: tries + 1, waiting: true });
        self.set_timer(Due::Retry(actor.key.clone()), self.now + pause, Some(&thread.room))
    }

    pub(super) fn unblock(&mut self, key: &ActorKey) -> Result<()> {
        self.clear_timer(&Due::Retry(key.clone()))?;
        self.change_actor(key, |actor| {
            actor.blocked.iter_mut().for_each(|blocked| blocked.waiting = false)
        })
    }

    fn add_usage(&mut self, thread: &Thread, agent: &str, spent: &Spent) -> Result<()> {
        self.count(Measure::TurnTime, agent, spent.time.as_secs_f64());
        if spent.tokens.is_none() && spent.cost.is_none() {
            return Ok(());
        }
        let mut usage = self.usage(thread, agent)?;
        usage.tokens = usage.tokens.saturating_add(spent.tokens.unwrap_or(0));
        self.count(Measure::Tokens, agent, spent.tokens.unwrap_or(0) as f64);
        if let Some((amount, currency)) = &spent.cost {
            *usage.cost.entry(currency.clone()).or_default() += amount;
        }
        self.db.put(&usage)
    }
}
