//! Takes an actor's report on an attempt at a turn. Its answer, its task's end and the result for
//! its caller are one commit.

use std::{mem::take, time::Duration};

use crate::{
    Error, Result,
    apply::{
        approvals::cards,
        awaited, budgets,
        capacity::claims,
        turns::{
            blocking,
            output::{self, Output},
            progress,
        },
        tx::Tx,
    },
    decide::{
        back_off,
        turn::{self, Ending, Next, Over, Situation},
    },
    model::*,
    render::{
        effect,
        journal::{self, Interruption},
        progress::WORKED,
        summary,
    },
};

/// The pause behind a blocker doubles, from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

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

/// An attempt that has ended, and that was still its actor's current one.
struct Ended {
    /// Without its turn.
    actor: Actor,
    turn: Turn,
    carried: Vec<InboxRow>,
    report: Report,
}

impl Ended {
    fn is_slash(&self) -> bool {
        matches!(self.carried[..], [InboxRow { item: InboxItem::Slash(_), .. }])
    }

    fn had_effect(&self) -> bool {
        !self.turn.effects.is_empty() || !self.report.images.is_empty()
    }
}

pub fn attempt(tx: &mut Tx<'_>, key: &ActorKey, run: &RunId, mut report: Report) -> Result<()> {
    // A turn that was stopped has cost something too.
    note_cost(tx, key, &report)?;
    let Some(mut actor) = tx.running(key, run)? else { return Ok(()) };
    let Some(turn) = actor.state.turn.take() else { return Ok(()) };
    if let Some(offers) = report.offers.take() {
        actor.state.offers = offers;
    }
    cards::withdraw(tx, key, Subject::dies_with_turn)?;
    let ended = Ended { actor, turn, carried: carried_rows(tx, key)?, report };

    let is_awaiting = awaited::by(tx, &ended.actor)?.any();
    match what_follows(tx, &ended, is_awaiting)? {
        Next::Over(over) => finish(tx, ended, over, is_awaiting),
        Next::Resume => keep(tx, ended, Interruption::Daemon),
        Next::Restart(pause) => restart(tx, ended, pause),
        Next::Wait(blocker) => wait(tx, ended, blocker),
    }
}

/// An actor is gone without a report, as after a panic.
pub fn actor_lost(tx: &mut Tx<'_>, key: &ActorKey) -> Result<()> {
    let actor = tx.actor(key)?;
    let Some(run) = actor.state.run() else { return Ok(()) };
    attempt(tx, key, run, Ending::Crashed(summary::ACTOR_LOST.into()).into())
}

fn note_cost(tx: &mut Tx<'_>, key: &ActorKey, report: &Report) -> Result<()> {
    budgets::add_usage(tx, key, &report.spent)?;
    let Some((session, total)) = &report.session_cost else { return Ok(()) };
    if tx.actor(key)?.state.session.as_ref() != Some(session) {
        return Ok(());
    }
    tx.change_actor(key, |actor| actor.session_cost = Some(total.clone()))
}

/// A request to yield is outdated once the attempt is over, so it goes.
fn carried_rows(tx: &mut Tx<'_>, key: &ActorKey) -> Result<Vec<InboxRow>> {
    let mut carried = Vec::new();
    for row in tx.db.inbox(key)? {
        if matches!(row.item, InboxItem::Yield(_)) {
            tx.remove(&row)?;
        } else if row.state == InboxState::Carried {
            carried.push(row);
        }
    }
    Ok(carried)
}

fn what_follows(tx: &Tx<'_>, ended: &Ended, is_awaiting: bool) -> Result<Next> {
    let Ended { actor, turn, carried, report } = ended;
    let limits = &tx.config.limits;
    let task = tx.work_of(&actor.key)?.filter(|task| task.begun);
    let situation = Situation {
        task: task.as_ref(),
        awaited: is_awaiting,
        carries_message: carried.iter().any(|row| row.item.said().is_some()),
        is_slash: ended.is_slash(),
        has_handed_off: actor.state.handoff.is_some(),
        had_effect: ended.had_effect(),
        background: &report.background,
        sequels: actor.state.sequels,
        crashes: turn.crashes,
        max_restarts: limits.max_restarts,
        too_old: tx.now.since(turn.began) > limits.max_backlog_age,
    };
    Ok(turn::next(report.ending.clone(), report.text.trim(), &situation))
}

/// The turn is over.
fn finish(tx: &mut Tx<'_>, ended: Ended, over: Over, is_awaiting: bool) -> Result<()> {
    let is_slash = ended.is_slash();
    let had_effect = ended.had_effect();
    let Ended { mut actor, turn, carried, report } = ended;
    let thread = tx.thread(&actor.key.thread)?;
    tx.journal(Some(&thread.room), journal::turn_ended(&actor.key.agent, &turn.id))?;
    progress::end(tx, &mut actor, WORKED, &report.spent)?;

    let state = &mut actor.state;
    // A slash command is a whole prompt, so it brings no instructions.
    if turn.prompted && state.session.is_some() && !is_slash {
        state.memory = Memory::Primed;
    }
    state.answered += carried.len() as u64;
    let mut items = take(&mut state.unanswered);
    for row in carried {
        tx.remove(&row)?;
        items.push(row.item);
    }
    let can_be_retried = over.notice.is_some() && over.outcome.is_none();
    if can_be_retried {
        state.failed = items.clone();
        state.failed_turn = had_effect.then_some(turn);
    }

    let text = report.text.trim();
    let output = Output {
        text,
        may_be_summary: !text.is_empty() && report.background.is_empty(),
        images: report.images,
        carried: items,
        for_requester: !is_awaiting && over.sequel.is_none() && thread.task.is_none(),
    };
    output::wrap_up(tx, actor, over, &output)
}

fn restart(tx: &mut Tx<'_>, mut ended: Ended, pause: Duration) -> Result<()> {
    let key = ended.actor.key.clone();
    ended.turn.crashes += 1;
    tx.count(Measure::Restarts, &key.agent, 1.0);
    keep(tx, ended, Interruption::Crash)?;
    blocking::block(tx, &key, None, pause)
}

/// A blocker may last for hours, so what the actor holds goes to others.
fn wait(tx: &mut Tx<'_>, mut ended: Ended, blocker: Error) -> Result<()> {
    let key = ended.actor.key.clone();
    let tries = ended.actor.state.blocked.as_ref().map_or(0, |blocked| blocked.tries);
    let released = claims::release_held(tx, &key)?;
    ended.turn.effects.extend(released.iter().map(effect::claim_lost));
    keep(tx, ended, Interruption::Blocker(blocker.code))?;
    blocking::block(tx, &key, Some(blocker), back_off(FIRST_PAUSE, tries, LONGEST_PAUSE))
}

/// The turn stays, for another attempt.
fn keep(tx: &mut Tx<'_>, ended: Ended, by: Interruption) -> Result<()> {
    let Ended { mut actor, mut turn, report, .. } = ended;
    let room = tx.thread(&actor.key.thread)?.room;
    tx.journal(Some(&room), journal::turn_interrupted(&actor.key.agent, &turn.id, by))?;
    turn.run = None;
    turn.spawn = None;
    if !report.steps.is_empty() {
        turn.steps = report.steps;
    }
    actor.state.turn = Some(turn);
    tx.put(&actor)
}
