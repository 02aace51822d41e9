//! Takes an actor's report on an attempt at a turn. Its answer, its task's end and the result for
//! its caller are one commit.

use std::{mem::take, time::Duration};

use taskloom_context_mcp::SpawnId;

use crate::{
    Code, Error, Result,
    apply::{
        approvals::cards,
        awaited,
        capacity::claims,
        spending::{counting, limits},
        turns::{
            blocking, fallback,
            output::{self, Output},
            progress,
        },
        tx::Tx,
    },
    decide::{
        back_off,
        fallback::{goes_round, moves_on},
        turn::{self, Ending, Next, Over, Situation},
    },
    model::*,
    render::{
        effect,
        journal::{self, Interruption},
        log,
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
    pub time: Duration,
    pub tokens: Option<Tokens>,
    /// The process, and what it has reported of its cost.
    pub tab: Option<(SpawnId, Tab)>,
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
            time: Duration::ZERO,
            tokens: None,
            tab: None,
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
    count(tx, key, &report)?;
    add_to_log(tx, key, &report)?;
    let Some(mut actor) = tx.running(key, run)? else { return Ok(()) };
    let Some(turn) = actor.state.turn.take() else { return Ok(()) };
    if let Some(offers) = report.offers.take()
        && actor.state.program == actor.state.meter.program
    {
        actor.state.offers = offers;
    }
    cards::withdraw(tx, key, Subject::dies_with_turn)?;
    let ended = Ended { actor, turn, carried: carried_rows(tx, key)?, report };

    let is_awaiting = awaited::by(tx, &ended.actor)?.any();
    match what_follows(tx, &ended, is_awaiting)? {
        Next::Over(over) => finish(tx, ended, over, is_awaiting),
        Next::Resume if limits::hold(tx, key)? => set_aside(tx, ended, Code::BudgetExhausted),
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

fn count(tx: &mut Tx<'_>, key: &ActorKey, report: &Report) -> Result<()> {
    tx.count(Measure::TurnTime, &key.agent, report.time.as_secs_f64());
    if let Some((spawn, tab)) = &report.tab {
        counting::tab(tx, key, *spawn, tab.clone())?;
    }
    match report.tokens {
        Some(tokens) => counting::tokens(tx, key, tokens),
        None => Ok(()),
    }
}

fn add_to_log(tx: &mut Tx<'_>, key: &ActorKey, report: &Report) -> Result<()> {
    if !report.text.trim().is_empty() {
        tx.log(key, LogKind::Answer, report.text.trim())?;
    }
    let spent = spent(&tx.actor(key)?, report);
    tx.log(key, LogKind::Notice, &log::ending(&report.ending, &spent))
}

fn spent(actor: &Actor, report: &Report) -> Spent {
    let meter = &actor.state.meter;
    Spent { time: report.time, tokens: meter.tokens, cost: meter.cost.clone() }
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
    let spent = spent(&actor, &report);
    progress::end(tx, &mut actor, WORKED, &spent)?;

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

fn wait(tx: &mut Tx<'_>, mut ended: Ended, blocker: Error) -> Result<()> {
    let key = ended.actor.key.clone();
    // An attempt that has got somewhere had its model until now.
    let earlier = ended.turn.without_model.filter(|_| ended.report.steps.is_empty());
    let may_move = moves_on(blocker.code, ended.actor.state.program);
    ended.turn.without_model = may_move.then(|| earlier.unwrap_or(tx.now));

    let tries = ended.actor.state.blocked.as_ref().map_or(0, |blocked| blocked.tries);
    let mut pause = back_off(FIRST_PAUSE, tries, LONGEST_PAUSE);
    let mut is_old_news = false;
    if let Some(agent) = tx.config.agents.get(&key.agent) {
        pause = fallback::pause(tx, agent, &ended.turn, pause);
        is_old_news = goes_round(agent, &ended.turn) && may_move;
    }
    set_aside(tx, ended, blocker.code)?;
    if is_old_news {
        return blocking::block_untold(tx, &key, Some(blocker), pause);
    }
    blocking::block(tx, &key, Some(blocker), pause)
}

/// A blocker may last for hours, so what the actor holds goes to others.
fn set_aside(tx: &mut Tx<'_>, mut ended: Ended, by: Code) -> Result<()> {
    let released = claims::release_held(tx, &ended.actor.key)?;
    ended.turn.effects.extend(released.iter().map(effect::claim_lost));
    keep(tx, ended, Interruption::Blocker(by))
}

/// The turn stays, for another attempt.
fn keep(tx: &mut Tx<'_>, ended: Ended, by: Interruption) -> Result<()> {
    let Ended { mut actor, mut turn, report, .. } = ended;
    let room = tx.thread(&actor.key.thread)?.room;
    if !matches!(by, Interruption::Blocker(code) if moves_on(code, actor.state.program)) {
        turn.without_model = None;
    }
    tx.journal(Some(&room), journal::turn_interrupted(&actor.key.agent, &turn.id, by))?;
    turn.run = None;
    turn.spawn = None;
    if !report.steps.is_empty() {
        turn.steps = report.steps;
    }
    actor.state.turn = Some(turn);
    tx.put(&actor)
}
