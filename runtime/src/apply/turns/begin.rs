//! Starts or resumes a turn. Nothing is prompted before this is committed.

use std::path::PathBuf;

use taskloom_context_mcp::{Role, SpawnId};
use taskloom_transports::EventId;

use crate::{
    Code, Result,
    apply::{
        awaited, budgets, news, presence,
        spending::limits,
        turns::{
            carry::{self, Carried},
            fallback,
        },
        tx::{Cause, Stale, Tx},
    },
    config::Agent,
    decide::role::role,
    model::*,
    render::{
        journal, note,
        prompt::{Introduction, PromptItem, introduction},
    },
};

/// The process that an actor has already.
#[derive(Clone, Debug, PartialEq)]
pub struct WarmProcess {
    pub spawn: SpawnId,
    pub program: usize,
    pub session: String,
    pub role: Role,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub workdir: PathBuf,
}

/// The session of a new process.
#[derive(Clone, Debug)]
pub struct NewSession {
    /// The session that its turn's plan named.
    pub planned: Option<String>,
    pub process: WarmProcess,
    pub offers: Offers,
    pub worktree: Option<Worktree>,
}

/// All that an attempt at a turn needs to know.
#[derive(Clone, Debug)]
pub struct TurnPlan {
    pub run: RunId,
    pub turn: TurnId,
    /// Which of its agent's programs runs it.
    pub program: usize,
    pub thread: Thread,
    pub task: Option<Task>,
    pub role: Role,
    /// Whether the actor's process can serve this turn as it is.
    pub stays_warm: bool,
    pub session: Option<String>,
    /// The running total that the agent last reported for that session.
    pub session_cost: Option<Cost>,
    pub memory: Memory,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub options: Vec<WantedOption>,
    /// What the session has offered, for an agent that does not say so again as it loads it.
    pub offered_options: Vec<SessionOption>,
    pub workdir: PathBuf,
    /// The branch that its room's changes land on.
    pub target: Option<Target>,
    pub items: Vec<PromptItem>,
    pub news: Vec<Told>,
    /// The messages that wait for a later turn, which this one must not see early.
    pub waiting: Vec<EventId>,
    /// Whether the actor's own tasks are still awaited.
    pub awaits_tasks: bool,
    /// What the turn had done, if an attempt has been prompted before.
    pub resumed: Option<Vec<String>>,
    /// The agent's and the room's.
    pub instructions: Vec<String>,
    /// For a new process: what its context server says.
    pub introduction: String,
}

impl WarmProcess {
    fn can_serve(&self, plan: &TurnPlan) -> bool {
        plan.session.as_ref() == Some(&self.session)
            && plan.program == self.program
            && plan.role == self.role
            && plan.model == self.model
            && plan.mode == self.mode
            && plan.workdir == self.workdir
    }
}

/// `None` if the actor has nothing to do, or may not do it now.
pub fn turn(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    warm: Option<&WarmProcess>,
) -> Result<Option<TurnPlan>> {
    let Some(ready) = tx.actor(key)?.state.ready else { return Ok(None) };
    let Some(agent) = tx.settings(key)? else { return Ok(None) };
    // A used-up budget, or a grant, is not the agent's doing.
    let Some(carried) = tx.because(Cause::of(Origin::System), |tx| admit(tx, key, &agent))? else {
        return Ok(None);
    };

    let mut actor = tx.actor(key)?;
    let agent = agent.in_program(actor.state.program);
    let mut plan = plan(tx, &actor, &agent, carried)?;
    let spawn = warm.filter(|warm| warm.can_serve(&plan)).map(|warm| warm.spawn);
    plan.stays_warm = spawn.is_some();
    if !plan.stays_warm {
        plan.introduction = introduce(tx, key, &agent, &plan)?;
    }

    let is_new = actor.state.turn.is_none();
    if is_new {
        actor.state.outlook = None;
        actor.state.hosts = TriedHosts::default();
        actor.state.meter.tokens = None;
        actor.state.meter.cost = None;
    }
    actor.state.meter.turn = Some(plan.turn.clone());
    actor.state.meter.task = plan.task.as_ref().filter(|it| it.begun).map(|it| it.id.clone());
    // A turn that begins has got past that.
    actor
        .state
        .blocked
        .take_if(|it| it.error.as_ref().is_some_and(|it| it.code == Code::BudgetExhausted));
    let turn = actor.state.turn.get_or_insert_with(|| Turn::new(plan.turn.clone(), tx.now));
    turn.put_steps_by();
    // A slash command is a whole prompt.
    if is_new && !matches!(plan.items[..], [PromptItem::Slash(_)]) {
        turn.news = news::take(tx, &key.agent, &plan.thread)?;
    }
    plan.news = turn.news.clone();
    if turn.prompted {
        plan.resumed = Some(turn.done_so_far());
    }
    turn.run = Some(plan.run.clone());
    turn.spawn = spawn;
    turn.prompted |= plan.stays_warm;
    let began = journal::turn_began(&key.agent, &turn.id, plan.resumed.is_some());
    actor.state.take_failure();
    tx.put(&actor)?;
    tx.journal(Some(&plan.thread.room), began)?;
    tx.count(Measure::SlotWait, &key.agent, tx.now.since(ready.since).as_secs_f64());
    Ok(Some(plan))
}

/// A new process has its session, and is about to be prompted. False if the attempt has been
/// cancelled, or if `!new` has dropped the session that it loaded.
pub fn session_ready(
    tx: &mut Tx<'_>,
    key: &ActorKey,
    run: &RunId,
    new: NewSession,
) -> Result<bool> {
    let Some(mut actor) = tx.running(key, run)? else { return Ok(false) };
    let state = &mut actor.state;
    if state.session != new.planned || state.program != new.process.program {
        return Ok(false);
    }
    if state.session.as_ref() != Some(&new.process.session) {
        state.session_cost = None;
        state.meter.priced = 0.0;
    }
    state.meter.spawn = Some(new.process.spawn);
    state.meter.program = new.process.program;
    state.meter.counted = 0.0;
    if state.session.as_ref().is_some_and(|old| *old != new.process.session) {
        state.replace_session(None, Memory::Empty);
    }
    state.session = Some(new.process.session);
    state.offers = new.offers;
    state.worktree = new.worktree;
    if let Some(turn) = &mut state.turn {
        turn.spawn = Some(new.process.spawn);
        turn.prompted = true;
    }
    tx.put(&actor)?;
    Ok(true)
}

/// Pays for a new turn, and fills it. `None` while its room is held up, or a budget is used up.
fn admit(tx: &mut Tx<'_>, key: &ActorKey, agent: &Agent) -> Result<Option<Carried>> {
    if tx.db.first_held(&tx.thread(&key.thread)?.room)?.is_some() {
        return Ok(None);
    }
    // A reload's limits hold from before its input has been applied.
    if limits::holds_request(tx, &key.thread)? {
        tx.derive_again(Stale::Actor(key.clone()));
        return Ok(None);
    }
    if !limits::admit_today(tx, key)? {
        return Ok(None);
    }
    let is_new = tx.actor(key)?.state.turn.is_none();
    if is_new && !budgets::spend_turn(tx, key)? {
        return Ok(None);
    }
    fallback::choose_program(tx, key, agent)?;
    Ok(Some(carry::what_waits(tx, key)?))
}

/// The plan of a first attempt in a new process, without its introduction.
fn plan(tx: &Tx<'_>, actor: &Actor, agent: &Agent, carried: Carried) -> Result<TurnPlan> {
    let Actor { key, state } = actor;
    let thread = tx.thread(&key.thread)?;
    let room = tx.room(&thread.room)?;
    let is_assignee = tx.task_of(&thread)?.is_some_and(|task| task.worker().as_ref() == Some(key));
    let role =
        role(tx.config, agent, &room, &thread, budgets::max_depth(tx, &thread)?, is_assignee);

    let mut mode = state.mode.clone().or_else(|| agent.mode.clone());
    let mut options = wanted_options(agent, state);
    // A catch-up's requests are all rejected, which means nothing in a mode that makes none.
    if role.reads_only && agent.preset.is_some() {
        mode = None;
        options.clear();
    }
    let of_room = room.rules(tx.config).and_then(|rules| rules.instructions.as_ref());
    Ok(TurnPlan {
        run: tx.new_id(),
        turn: state.turn.as_ref().map_or_else(|| tx.new_id(), |turn| turn.id.clone()),
        program: state.program,
        workdir: room.workdir_in(&thread, tx.config, agent),
        target: room.land(tx.config).map(Target::of),
        thread,
        task: tx.work_of(key)?,
        role,
        stays_warm: false,
        session: state.session.clone(),
        session_cost: state.session_cost.clone(),
        memory: state.memory,
        model: state.model.clone().or_else(|| agent.model.clone()),
        mode,
        options,
        offered_options: state.offers.options.clone(),
        items: carried.items,
        news: Vec::new(),
        waiting: carried.left,
        awaits_tasks: awaited::by(tx, actor)?.tasks,
        resumed: None,
        instructions: agent.instructions.iter().chain(of_room).cloned().collect(),
        introduction: String::new(),
    })
}

/// Those of the config, and then those of `!set`. What a session offers depends on its model, so
/// once a person has chosen, what is missing is left out.
fn wanted_options(agent: &Agent, state: &ActorState) -> Vec<WantedOption> {
    let is_chosen = |name: &str| {
        state.offers.option(name).is_some_and(|option| state.options.contains_key(&option.id))
    };
    let mut wanted = WantedOption::all(&agent.options, state.model.is_none());
    wanted.retain(|option| !is_chosen(&option.name));
    wanted.extend(WantedOption::all(&state.options, false));
    wanted
}

fn introduce(tx: &Tx<'_>, key: &ActorKey, agent: &Agent, plan: &TurnPlan) -> Result<String> {
    let room = tx.room(&plan.thread.room)?;
    let colleagues = presence::colleagues(tx, key)?;
    Ok(introduction(&Introduction {
        agent: &key.agent,
        user: &agent.user_id(&key.agent),
        room_id: room.id.as_str(),
        room_name: room.title(),
        root: plan.thread.root.as_ref().map(EventId::as_str),
        colleagues: colleagues.iter().map(|name| note::colleague(tx.config, &room, name)).collect(),
        resources: tx.config.resources.keys().map(String::as_str).collect(),
        role: plan.role,
        target: plan.target.as_ref(),
        prefix: agent.tool_set.prefix(),
    }))
}
