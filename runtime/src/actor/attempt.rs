//! One attempt at a turn: getting the process ready, the prompt, and all that can happen while the
//! agent works.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::future::{BoxFuture, OptionFuture};
use tokio::time::{Instant, sleep_until, timeout};

use super::{Live, Signals, asking, prompting, session, session::Session};
use crate::{
    Result,
    agent::{
        acp::{Ask, Block},
        files, launch,
    },
    apply::{Input, NewSession, Report, Steered, TurnPlan},
    config::Agent,
    decide::{slots::Use, turn::Ending},
    model::{Decision, PostId, RunId, Spent},
    render::{self, progress::Activity},
};

const FIRST_PROGRESS: Duration = Duration::from_secs(2);
const SLOWEST_PROGRESS: Duration = Duration::from_secs(60);

pub(super) struct Attempt<'a> {
    actor: &'a Live,
    plan: &'a TurnPlan,
    began: Instant,
    signals: &'a mut Signals,
    /// The requests that wait for a person, by their cards.
    asks: HashMap<PostId, Ask>,
    /// What the progress message shows, and since when.
    shown: Option<(Activity, Instant)>,
}

/// Resolves when an attempt must not go on: the store has dropped it, or the daemon can't act for
/// its agent.
async fn interrupted(
    actor: &Live,
    run: &RunId,
    mut cancelled: tokio::sync::watch::Receiver<Option<RunId>>,
) -> Ending {
    let hub = &actor.services.hub;
    tokio::select! {
    () = async { drop(cancelled.wait_for(|it| it.as_ref() == Some(run)).await) } => {}
    () = hub.until(|health| !health.may_continue(&actor.key.agent)) => {}
    () = hub.stopping.cancelled() => {} }
    interruption(actor)
}

/// Asked at the moment that an attempt is cut short, since the store may take writes again before
/// the agent has stopped.
fn interruption(actor: &Live) -> Ending {
    actor
        .services
        .hub
        .health
        .borrow()
        .unwritable
        .clone()
        .map_or(Ending::Interrupted, Ending::Blocked)
}

impl<'a> Attempt<'a> {
    pub fn new(actor: &'a Live, plan: &'a TurnPlan, signals: &'a mut Signals) -> Self {
        Self { actor, plan, began: Instant::now(), signals, asks: HashMap::new(), shown: None }
    }

    pub async fn run(mut self, kept: &mut Option<Box<Session>>, settings: &Agent) -> Report {
        let (actor, plan) = (self.actor, self.plan);
        let mut interrupted = pin!(interrupted(actor, &plan.run, self.signals.cancelled.clone()));
        let prompt = {
            let mut preparing = pin!(prepare(actor, plan, kept, settings));
            loop {
                tokio::select! {
                    biased;
                    ending = &mut interrupted => break Err(ending),
                    prompt = &mut preparing => break prompt,
                    () = sleep_until(self.began + FIRST_PROGRESS), if self.shown.is_none() => self.show_progress(Activity::default()).await,
                }
            }
        };
        let (mut report, mut is_sound) = (Report::from(Ending::Interrupted), false);
        match (prompt, kept.as_deref_mut()) {
            (Ok(prompt), Some(session)) => {
                (report.ending, report.spent.tokens) =
                    self.converse(session, &prompt, interrupted).await;
                take_transcript(actor, session, &mut report);
                is_sound = session.running.acp.is_open()
                    && match report.ending {
                        Ending::Finished | Ending::Rejected(_) | Ending::Limit => true,
                        // A process keeps the login that it started with, and the error may have
                        // been about that.
                        Ending::Failed(_) => !session.running.acp.can_load(),
                        _ => false,
                    };
            }
            (Err(ending), _) => report.ending = ending,
            (Ok(_), None) => {}
        }
        report.spent = Spent { time: self.began.elapsed(), ..report.spent };
        if let Some(session) = kept.take_if(|_| !is_sound) {
            let patience = match report.ending {
                Ending::Crashed(_) => 200,
                // Time to save its session.
                Ending::Failed(_) => 1_000,
                _ => 0,
            };
            report.ending = launch::explained(
                report.ending,
                &session.close(Duration::from_millis(patience)).await,
            );
        }
        report
    }

    async fn converse(
        &mut self,
        session: &mut Session,
        prompt: &[Block],
        interrupted: impl Future<Output = Ending>,
    ) -> (Ending, Option<u64>) {
        let facts = session
            .running
            .acp
            .takes_facts()
            .then(|| prompting::facts(self.plan, &session.settings));
        let mut reply = pin!(session.running.acp.prompt(&session.warm.session, prompt, facts));
        let (mut interrupted, overflow) =
            (pin!(interrupted), session.running.acp.transcript().overflow.clone());
        let mut steering: Option<BoxFuture<'static, Vec<String>>> = None;
        let (mut next_progress, mut may_steer) =
            (self.began + FIRST_PROGRESS, session.running.acp.is_steerable());
        let ended = loop {
            let stalls_at = self.stalls_at(session);
            let cut_short = tokio::select! {
                biased;
                ending = &mut interrupted => ending,
                () = overflow.notified() => Ending::TooLong,
                ended = &mut reply => break ended,
                Some((card, decision)) = self.signals.cards.recv() => {
                    self.card_closed(session, &card, &decision).await;
                    continue;
                }
                ask = session.running.acp.next_ask() => {
                    self.take_ask(session, ask).await;
                    continue;
                }
                Some(turned_down) = OptionFuture::from(steering.as_mut()) => {
                    // Later messages wait behind one that was turned down, so that their order
                    // holds.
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
            return (cut_short, self.wind_down(session, &mut reply).await);
        };
        if let Some(steering) = steering {
            self.unsteer(steering.await).await;
        }
        if session.running.acp.transcript().is_too_long() {
            (Ending::TooLong, ended.1)
        } else {
            ended
        }
    }

    async fn take_ask(&mut self, session: &Session, ask: Ask) {
        if let Some((card, ask)) = asking::take(self.actor, self.plan, session, ask).await {
            self.asks.insert(card, ask);
            self.actor.now(Use::AwaitingPerson);
        }
    }

    async fn card_closed(&mut self, session: &Session, card: &PostId, decision: &Decision) {
        if let Some(form) = self.asks.remove(card).and_then(|ask| ask.answer(decision)) {
            self.take_ask(session, form).await;
        }
        session.running.acp.transcript().last_output = Some(Instant::now());
        if self.asks.is_empty() {
            self.actor.now(Use::Working);
        }
        let (key, run) = (self.actor.key.clone(), self.plan.run.clone());
        let steps = session.running.acp.transcript().current_activity().steps;
        self.actor.services.hub.apply(Input::KeepSteps { actor: key, run, steps }).await.ok();
    }

    /// Cancels the turn, and gives the agent `stop_grace` to end it. Returns the tokens that it
    /// then reports.
    async fn wind_down(
        &mut self,
        session: &mut Session,
        reply: impl Future<Output = (Ending, Option<u64>)>,
    ) -> Option<u64> {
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
            ended = timeout(self.actor.services.hub.config().limits.stop_grace, reply) => ended.ok()?.1,
            never = refusing => never,
        }
    }

    /// The clock stands still while a person is awaited, and a tool call may take as long as a
    /// task.
    fn stalls_at(&self, session: &Session) -> Instant {
        let (config, transcript) =
            (self.actor.services.hub.config(), session.running.acp.transcript());
        let silence = if transcript.is_in_tool_call() {
            config.limits.task_deadline
        } else {
            config.limits.stall_timeout
        };
        let since =
            transcript.last_output.filter(|_| self.asks.is_empty()).unwrap_or_else(Instant::now);
        // A tool call can end at any moment, which brings the stall nearer.
        (since + silence).min(Instant::now() + config.limits.stall_timeout)
    }

    async fn tick(&mut self, session: &mut Session) {
        let report = self
            .actor
            .services
            .tool_states
            .lock()
            .get_mut(&session.warm.spawn)
            .and_then(|tool_state| tool_state.report.take());
        let activity = {
            let mut transcript = session.running.acp.transcript();
            if let Some((text, percent)) = report {
                transcript.activity.remark = Some(text);
                transcript.activity.percent = percent;
            }
            transcript.current_activity()
        };
        let is_current = |(shown, at): &(Activity, Instant)| {
            *shown == activity && at.elapsed() < SLOWEST_PROGRESS
        };
        if !self.shown.as_ref().is_some_and(is_current)
            && (self.asks.is_empty() || self.shown.is_none())
        {
            self.show_progress(activity).await;
        }
    }

    async fn show_progress(&mut self, activity: Activity) {
        let (key, run) = (self.actor.key.clone(), self.plan.run.clone());
        self.shown = Some((activity.clone(), Instant::now()));
        self.actor.services.hub.apply(Input::ShowProgress { actor: key, run, activity }).await.ok();
    }

    /// Sends what waits into the turn. The future gives the items that the agent did not take.
    async fn steer(&self, session: &Session) -> Result<Option<BoxFuture<'static, Vec<String>>>> {
        let (key, run) = (self.actor.key.clone(), self.plan.run.clone());
        let Steered { rows, items } =
            self.actor.services.hub.ask(Input::Steer { actor: key, run }).await?;
        if rows.is_empty() {
            return Ok(None);
        }
        // A file can take minutes to fetch, and a stop must not wait for that.
        let blocks = tokio::select! {
            blocks = prompting::steering(self.actor, session, &items) => blocks,
            _ = interrupted(self.actor, &self.plan.run, self.signals.cancelled.clone()) => return Ok(None),
        };
        let sent = OptionFuture::from(
            blocks.ok().map(|blocks| session.running.acp.steer(&session.warm.session, &blocks)),
        );
        Ok(Some(Box::pin(async move { if sent.await == Some(true) { Vec::new() } else { rows } })))
    }

    async fn unsteer(&self, rows: Vec<String>) {
        if !rows.is_empty() {
            let key = self.actor.key.clone();
            self.actor.services.hub.report(Input::Unsteer { actor: key, rows }).await.ok();
        }
    }
}

/// Puts what the turn has said, done and cost into its report.
fn take_transcript(actor: &Live, session: &Session, report: &mut Report) {
    let mut transcript = session.running.acp.transcript();
    let finished = transcript.finish();
    report.session_cost =
        transcript.total_cost.clone().map(|total| (session.warm.session.clone(), total));
    report.offers = Some(transcript.offers.clone());
    drop(transcript);
    report.text = finished.text;
    report.steps = finished.steps;
    report.background = finished.background;
    report.spent.cost = finished.cost;
    let config = actor.services.hub.config();
    match finished.images.iter().map(|image| files::take_image(&config, image)).collect() {
        Ok(images) => report.images = images,
        Err(error) => report.ending = Ending::Blocked(error),
    }
}

/// Gets the process, its worktree and the prompt ready.
async fn prepare(
    actor: &Live,
    plan: &TurnPlan,
    kept: &mut Option<Box<Session>>,
    settings: &Agent,
) -> Result<Vec<Block>, Ending> {
    let session = match kept {
        Some(session) => {
            if plan
                .items
                .iter()
                .any(|delivery| matches!(delivery, render::prompt::PromptItem::Task(_)))
            {
                session::workspace(actor, plan, settings).await?;
            }
            session
        }
        None => kept.insert(Session::open(actor, plan, settings).await?),
    };
    let prompt = prompting::opening(actor, session, plan).await?;
    if !plan.stays_warm {
        let session = Box::new(NewSession {
            planned: plan.session.clone(),
            process: session.warm.clone(),
            offers: session.running.acp.transcript().offers.clone(),
            worktree: session.worktree.clone(),
        });
        let ready =
            Input::SessionReady { actor: actor.key.clone(), run: plan.run.clone(), session };
        if actor.services.hub.ask(ready).await != Ok(true) {
            return Err(interruption(actor));
        }
    }
    Ok(prompt)
}
