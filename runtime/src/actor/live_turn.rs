//! Runs an actor's turns: from `begin_turn`, through all that can happen while the agent works, to `end_turn`.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::future::{BoxFuture, OptionFuture};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Live, Signals, asking, prompting, session, session::Session};
use crate::{
    Result,
    agent::{
        acp::{self, Ask, Block},
        launch,
    },
    apply::{Report, TurnPlan},
    decide::{slots::Use, turn::Ending},
    hub::locked,
    model::{self, PostId, RunId, Spent},
    render::{self, notice, progress::Activity, prompt::Preface},
};

const FIRST_PROGRESS: Duration = Duration::from_secs(2);
const SLOWEST_PROGRESS: Duration = Duration::from_secs(60);
/// No agent takes this long to start its MCP servers.
const TOOLS_TIME: Duration = Duration::from_secs(30);

/// Takes turns while there are any, and returns the process that is left.
pub(super) async fn take_turns(
    actor: &Live,
    mut session: Option<Box<Session>>,
    mut signals: Signals,
) -> Option<Box<Session>> {
    let hub = &actor.stage.hub;
    while !hub.stopping.is_cancelled() && hub.health.borrow().may_start(&actor.key.agent) {
        let config = hub.config();
        let is_ready = hub
            .read(|db| db.find::<model::Actor>(&actor.key))
            .is_ok_and(|it| it.is_some_and(|it| it.state.ready.is_some()));
        let Some(settings) = config.agents.get(&actor.key.agent).filter(|_| is_ready) else { break };
        let usable =
            session.as_ref().filter(|it| it.settings == *settings && it.running.acp.is_open() && it.cwd.exists());
        let (key, warm) = (actor.key.clone(), usable.map(|it| it.warm.clone()));
        let plan = match hub.apply(move |cx| cx.begin_turn(&key, warm.as_ref())).await {
            Ok(Some(plan)) => plan,
            Ok(None) => break,
            Err(_) => {
                sleep(Duration::from_secs(1)).await;
                break;
            }
        };
        if let Some(task) = &plan.task {
            tracing::Span::current().record("task", task.id.as_str());
        }
        if let Some(outdated) = session.take_if(|_| !plan.stays_warm) {
            outdated.close(Duration::from_secs(1)).await;
        }
        tracing::debug!(resumed = plan.resumed.is_some(), "a turn starts");
        let typing = AbortOnDropHandle::new(tokio::spawn(show_typing(actor.clone(), plan.thread.clone())));
        let mut turn = Turn {
            actor,
            plan: &plan,
            began: Instant::now(),
            signals: &mut signals,
            asks: HashMap::new(),
            shown: None,
        };
        let report = turn.run(&mut session, settings).await;
        drop((turn, typing));
        log(&report);
        let (key, run) = (actor.key.clone(), plan.run.clone());
        if hub.report(move |cx| cx.end_turn(&key, &run, report)).await.is_err() {
            session?.close(Duration::ZERO).await;
            return None;
        }
        stop_typing(actor, &plan.thread);
        if !plan.stays_warm {
            actor.stage.spares.fill(&actor.stage);
        }
    }
    session
}

/// Without the agent's own words, which can quote what people wrote.
fn log(report: &Report) {
    let seconds = report.spent.time.as_secs();
    match &report.ending {
        Ending::Failed(error) | Ending::Blocked(error) => {
            tracing::warn!(seconds, code = %error.code, "a turn failed or is blocked")
        }
        Ending::Crashed(_) => tracing::warn!(seconds, "the agent crashed"),
        ending => tracing::info!(seconds, ?ending, "a turn ended"),
    }
}

async fn show_typing(actor: Live, thread: model::Thread) {
    while let (false, Ok(account)) = (thread.is_catchup(), actor.stage.hub.account(&actor.key.agent)) {
        account.typing(&thread.room, true).await.ok();
        sleep(Duration::from_secs(25)).await;
    }
}

fn stop_typing(actor: &Live, thread: &model::Thread) {
    if let (false, Ok(account)) = (thread.is_catchup(), actor.stage.hub.account(&actor.key.agent)) {
        let room = thread.room.clone();
        tokio::spawn(async move { account.typing(&room, false).await });
    }
}

struct Turn<'a> {
    actor: &'a Live,
    plan: &'a TurnPlan,
    began: Instant,
    signals: &'a mut Signals,
    /// The requests that wait for a person, by their cards.
    asks: HashMap<PostId, Ask>,
    /// What the progress message shows, and since when.
    shown: Option<(Activity, Instant)>,
}

/// Resolves when an attempt must not go on: the store has dropped it, or the daemon can't act for its agent.
async fn interrupted(actor: &Live, run: &RunId, mut cancelled: tokio::sync::watch::Receiver<Option<RunId>>) {
    let hub = &actor.stage.hub;
    tokio::select! {
        () = async { drop(cancelled.wait_for(|it| it.as_ref() == Some(run)).await) } => {}
        () = hub.until(|health| !health.may_continue(&actor.key.agent)) => {}
        () = hub.stopping.cancelled() => {}
    }
}

impl Turn<'_> {
    async fn run(&mut self, kept: &mut Option<Box<Session>>, settings: &crate::config::Agent) -> Report {
        let (actor, plan) = (self.actor, self.plan);
        let mut interrupted = pin!(interrupted(actor, &plan.run, self.signals.cancelled.clone()));
        let prompt = {
            let mut preparing = pin!(prepare(actor, plan, kept, settings));
            loop {
                tokio::select! {
                    biased;
                    () = &mut interrupted => break Err(Ending::Interrupted),
                    prompt = &mut preparing => break prompt,
                    () = sleep_until(self.began + FIRST_PROGRESS), if self.shown.is_none() => self.show_progress(Activity::default()).await,
                }
            }
        };
        let (mut report, mut is_sound) = (Report::from(Ending::Interrupted), false);
        match (prompt, kept.as_deref_mut()) {
            (Ok(prompt), Some(session)) => {
                (report.ending, report.spent.tokens) = self.converse(session, &prompt, interrupted).await;
                let mut transcript = session.running.acp.transcript();
                (report.text, report.spent.cost) = transcript.finish();
                (report.steps, report.offers) = (transcript.activity.steps.clone(), Some(transcript.offers.clone()));
                is_sound = matches!(report.ending, Ending::Finished | Ending::Limit | Ending::Failed(_))
                    && session.running.acp.is_open();
            }
            (Err(ending), _) => report.ending = ending,
            (Ok(_), None) => {}
        }
        if let (Ending::Interrupted, Some(error)) = (&report.ending, &actor.stage.hub.health.borrow().unwritable) {
            report.ending = Ending::Blocked(error.clone());
        }
        report.spent = Spent { time: self.began.elapsed(), ..report.spent };
        if let Some(session) = kept.take_if(|_| !is_sound) {
            let patience = if matches!(report.ending, Ending::Crashed(_)) { 200 } else { 0 };
            report.ending = launch::explained(report.ending, &session.close(Duration::from_millis(patience)).await);
        }
        report
    }

    async fn converse(
        &mut self,
        session: &mut Session,
        prompt: &[Block],
        interrupted: impl Future<Output = ()>,
    ) -> (Ending, Option<u64>) {
        let facts = session.running.acp.takes_facts().then(|| prompting::facts(self.plan));
        let mut reply = pin!(session.running.acp.prompt(&session.warm.session, prompt, facts));
        let (mut interrupted, overflow) = (pin!(interrupted), session.running.acp.transcript().overflow.clone());
        let mut steering: Option<BoxFuture<'static, Vec<String>>> = None;
        let (mut next_progress, mut may_steer) = (self.began + FIRST_PROGRESS, session.running.acp.is_steerable());
        let ended = loop {
            let stalls_at = self.stalls_at(session);
            let cut_short = tokio::select! {
                biased;
                () = &mut interrupted => Ending::Interrupted,
                () = overflow.notified() => Ending::TooLong,
                ended = &mut reply => break ended,
                Some((card, decision)) = self.signals.cards.recv() => {
                    self.asks.remove(&card).into_iter().for_each(|ask| ask.answer(&decision));
                    session.running.acp.transcript().last_output = Some(Instant::now());
                    if self.asks.is_empty() {
                        self.actor.now(Use::Working);
                    }
                    continue;
                }
                ask = session.running.acp.next_ask() => {
                    if let Some((card, ask)) = asking::take(self.actor, self.plan, session, ask).await {
                        self.asks.insert(card, ask);
                        self.actor.now(Use::AwaitingPerson);
                    }
                    continue;
                }
                Some(turned_down) = OptionFuture::from(steering.as_mut()) => {
                    // Later messages wait behind one that was turned down, so that their order holds.
                    (steering, may_steer) = (None, turned_down.is_empty());
                    self.unsteer(turned_down).await;
                    continue;
                }
                () = self.signals.mail.notified(), if may_steer && steering.is_none() => {
                    steering = self.steer(session).await.ok().flatten();
                    continue;
                }
                () = sleep_until(next_progress) => {
                    self.tick(session).await;
                    next_progress = Instant::now() + (self.began.elapsed() / 2).clamp(FIRST_PROGRESS, SLOWEST_PROGRESS);
                    continue;
                }
                () = session.running.process.exited() => {
                    // Its last lines may still be on their way.
                    let lost = (Ending::Crashed(format!("The process of {} ended.", self.actor.key.agent)), None);
                    break timeout(Duration::from_secs(1), &mut reply).await.unwrap_or(lost);
                }
                () = sleep_until(stalls_at) => match self.stalls_at(session) <= Instant::now() {
                    true => Ending::Crashed(format!("{} gave no output for too long.", self.actor.key.agent)),
                    false => continue,
                },
            };
            session.socket.binding().stop();
            session.running.acp.cancel(&session.warm.session);
            // Gemini ends a cancelled turn only when its open requests have been answered.
            self.asks.clear();
            let refusing = async {
                loop {
                    drop(session.running.acp.next_ask().await);
                }
            };
            tokio::select! {
                _ = timeout(self.actor.stage.hub.config().limits.stop_grace, &mut reply) => return (cut_short, None),
                () = refusing => {}
            }
        };
        if let Some(steering) = steering {
            self.unsteer(steering.await).await;
        }
        if session.running.acp.transcript().too_long { (Ending::TooLong, ended.1) } else { ended }
    }

    /// The clock stands still while a person is awaited, and a tool call may take as long as a task.
    fn stalls_at(&self, session: &Session) -> Instant {
        let (config, transcript) = (self.actor.stage.hub.config(), session.running.acp.transcript());
        let silence =
            if transcript.is_in_tool_call() { config.limits.task_deadline } else { config.limits.stall_timeout };
        let since = transcript.last_output.filter(|_| self.asks.is_empty()).unwrap_or_else(Instant::now);
        // A tool call can end at any moment, which brings the stall nearer.
        (since + silence).min(Instant::now() + config.limits.stall_timeout)
    }

    async fn tick(&mut self, session: &mut Session) {
        let report = locked(&self.actor.stage.desks).get_mut(&session.warm.spawn).and_then(|desk| desk.report.take());
        let activity = {
            let activity = &mut session.running.acp.transcript().activity;
            if let Some((text, percent)) = report {
                (activity.remark, activity.percent) = (Some(text), percent);
            }
            activity.clone()
        };
        let is_current = |(shown, at): &(Activity, Instant)| *shown == activity && at.elapsed() < SLOWEST_PROGRESS;
        if !self.shown.as_ref().is_some_and(is_current) && (self.asks.is_empty() || self.shown.is_none()) {
            self.show_progress(activity).await;
        }
        if self.began.elapsed() > TOOLS_TIME
            && !session.socket.was_reached()
            && !std::mem::replace(&mut session.told_of_tools, true)
        {
            let (key, draft) =
                (self.actor.key.clone(), notice::failure(&acp::tools_unreachable(&self.actor.key.agent)));
            self.actor.stage.hub.apply(move |cx| cx.say_as(&key, draft)).await.ok();
        }
    }

    async fn show_progress(&mut self, activity: Activity) {
        let (key, run) = (self.actor.key.clone(), self.plan.run.clone());
        self.shown = Some((activity.clone(), Instant::now()));
        self.actor.stage.hub.apply(move |cx| cx.show_progress(&key, &run, &activity)).await.ok();
    }

    /// Sends what waits into the turn. The future gives the items that the agent did not take.
    async fn steer(&self, session: &Session) -> Result<Option<BoxFuture<'static, Vec<String>>>> {
        let (key, run) = (self.actor.key.clone(), self.plan.run.clone());
        let (items, deliveries) = self.actor.stage.hub.apply(move |cx| cx.steer(&key, &run)).await?;
        if items.is_empty() {
            return Ok(None);
        }
        // A file can take minutes to fetch, and a stop must not wait for that.
        let preface = Preface::default();
        let blocks = tokio::select! {
            blocks = prompting::blocks(self.actor, session, &preface, &deliveries) => blocks,
            () = interrupted(self.actor, &self.plan.run, self.signals.cancelled.clone()) => return Ok(None),
        };
        let sent =
            OptionFuture::from(blocks.ok().map(|blocks| session.running.acp.steer(&session.warm.session, &blocks)));
        Ok(Some(Box::pin(async move { if sent.await == Some(true) { Vec::new() } else { items } })))
    }

    async fn unsteer(&self, items: Vec<String>) {
        if !items.is_empty() {
            let key = self.actor.key.clone();
            self.actor.stage.hub.report(move |cx| cx.unsteer(&key, &items)).await.ok();
        }
    }
}

/// Gets the process, its worktree and the prompt ready.
async fn prepare(
    actor: &Live,
    plan: &TurnPlan,
    kept: &mut Option<Box<Session>>,
    settings: &crate::config::Agent,
) -> Result<Vec<Block>, Ending> {
    let session = match kept {
        Some(session) => {
            if plan.deliveries.iter().any(|delivery| matches!(delivery, render::prompt::Delivery::Task(_))) {
                session::workspace(actor, plan, settings).await?;
            }
            session
        }
        None => kept.insert(Session::open(actor, plan, settings).await?),
    };
    let prompt = prompting::opening(actor, session, plan).await?;
    if !plan.stays_warm {
        let (key, run, warm, worktree) =
            (actor.key.clone(), plan.run.clone(), session.warm.clone(), session.worktree.clone());
        let offers = session.running.acp.transcript().offers.clone();
        if actor.stage.hub.apply(move |cx| cx.session_ready(&key, &run, &warm, offers, worktree)).await != Ok(true) {
            return Err(Ending::Interrupted);
        }
    }
    Ok(prompt)
}
