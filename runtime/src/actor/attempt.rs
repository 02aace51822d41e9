//! One attempt at a turn: getting the process ready, the prompt, and all that can happen while the
//! agent works.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::future::{BoxFuture, OptionFuture};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{Live, Signals, asking, preparing, prompting, session::Session};
use crate::{
    Result,
    agent::{
        acp::{Ask, Block},
        files, launch,
    },
    apply::{Input, Report, Steered, TurnPlan},
    config::Agent,
    decide::{slots::Use, turn::Ending},
    model::{Decision, PostId, RunId, Tokens},
    render::progress::Activity,
};

const FIRST_PROGRESS: Duration = Duration::from_secs(2);
const SLOWEST_PROGRESS: Duration = Duration::from_secs(60);

/// How a prompt ended, and the tokens that the agent reported for it.
type PromptEnd = (Ending, Option<Tokens>);
/// Gives the inbox rows that the agent did not take.
type Steering = BoxFuture<'static, Vec<String>>;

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

/// Resolves when an attempt must not go on: the store has dropped it, its money has run out, or the
/// daemon can't act for its agent.
async fn interrupted(
    actor: &Live,
    run: &RunId,
    mut cancelled: watch::Receiver<Option<RunId>>,
) -> Ending {
    let hub = &actor.services.hub;
    tokio::select! {
        _ = cancelled.wait_for(|it| it.as_ref() == Some(run)) => {}
        () = hub.until(|health| !health.may_continue(&actor.key.agent)) => {}
        () = hub.stopping.cancelled() => {}
    }
    interruption(actor)
}

/// Asked at the moment that an attempt is cut short, since the store may take writes again before
/// the agent has stopped.
pub(super) fn interruption(actor: &Live) -> Ending {
    match &actor.services.hub.health.borrow().unwritable {
        Some(error) => Ending::Blocked(error.clone()),
        None => Ending::Interrupted,
    }
}

impl<'a> Attempt<'a> {
    pub fn new(actor: &'a Live, plan: &'a TurnPlan, signals: &'a mut Signals) -> Self {
        Self { actor, plan, began: Instant::now(), signals, asks: HashMap::new(), shown: None }
    }

    pub async fn run(mut self, kept: &mut Option<Box<Session>>, settings: &Agent) -> Report {
        let cancelled = self.signals.cancelled.clone();
        let mut interrupted = pin!(interrupted(self.actor, &self.plan.run, cancelled));
        let prompt = self.prepare(kept, settings, &mut interrupted).await;

        let mut report = Report::from(Ending::Interrupted);
        let mut keeps_process = false;
        match (prompt, kept.as_deref_mut()) {
            (Ok(prompt), Some(session)) => {
                let (ending, tokens) = self.converse(session, &prompt, interrupted).await;
                report.ending = ending;
                report.tokens = tokens;
                take_transcript(self.actor, session, &mut report);
                keeps_process = is_fit_for_more(session, &report.ending);
            }
            (Err(ending), _) => report.ending = ending,
            (Ok(_), None) => {}
        }
        report.time = self.began.elapsed();
        if !keeps_process && let Some(session) = kept.take() {
            let exit = session.close(time_to_exit(&report.ending)).await;
            report.ending = launch::explained(report.ending, &exit);
        }
        report
    }

    /// Gets the first prompt ready, and shows progress if that takes long.
    async fn prepare(
        &mut self,
        kept: &mut Option<Box<Session>>,
        settings: &Agent,
        interrupted: impl Future<Output = Ending>,
    ) -> Result<Vec<Block>, Ending> {
        let mut interrupted = pin!(interrupted);
        let mut preparing = pin!(preparing::prepare(self.actor, self.plan, kept, settings));
        loop {
            tokio::select! {
                biased;
                ending = &mut interrupted => return Err(ending),
                prompt = &mut preparing => return prompt,
                () = sleep_until(self.began + FIRST_PROGRESS), if self.shown.is_none() => {
                    self.show_progress(Activity::default()).await;
                }
            }
        }
    }

    async fn converse(
        &mut self,
        session: &mut Session,
        prompt: &[Block],
        interrupted: impl Future<Output = Ending>,
    ) -> PromptEnd {
        prompting::log(self.actor, self.plan, session, prompt);
        let acp = &mut session.running.acp;
        let facts = acp.takes_facts().then(|| prompting::facts(self.plan, &session.settings));
        let mut reply = pin!(acp.prompt(&session.warm.session, prompt, facts));
        let mut interrupted = pin!(interrupted);
        let overflow = acp.transcript().overflow.clone();
        let mut may_steer = acp.is_steerable();
        let mut steering: Option<Steering> = None;
        let mut next_progress = self.began + FIRST_PROGRESS;
        let mut held = self.actor.held.subscribe();
        let (ending, tokens) = loop {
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
                Ok(()) = held.changed() => {
                    self.note_waiting(session);
                    continue;
                }
                ask = session.running.acp.next_ask() => {
                    self.take_ask(session, ask).await;
                    continue;
                }
                Some(turned_down) = OptionFuture::from(steering.as_mut()) => {
                    steering = None;
                    // Later messages wait behind one that was turned down, so that their order
                    // holds.
                    may_steer = turned_down.is_empty();
                    self.unsteer(turned_down).await;
                    continue;
                }
                () = self.signals.mail.notified(), if may_steer && steering.is_none() => {
                    steering = self.steer(session).await;
                    continue;
                }
                () = sleep_until(next_progress) => {
                    self.tick(session).await;
                    // Not before, so that they take no time from this turn's start.
                    self.actor.services.spares.fill(&self.actor.services);
                    let pause = (self.began.elapsed() / 2).clamp(FIRST_PROGRESS, SLOWEST_PROGRESS);
                    next_progress = Instant::now() + pause;
                    continue;
                }
                () = session.running.process.exited() => {
                    // Its last lines may still be on their way.
                    if let Ok(ended) = timeout(Duration::from_secs(1), &mut reply).await {
                        break ended;
                    }
                    let how = format!("The process of {} ended.", self.actor.key.agent);
                    break (Ending::Crashed(how), None);
                }
                () = sleep_until(stalls_at) => {
                    self.actor.services.hub.note_sleep().await;
                    if self.stalls_at(session) > Instant::now() {
                        continue;
                    }
                    let how = format!("{} gave no output for too long.", self.actor.key.agent);
                    Ending::Crashed(how)
                }
            };
            let tokens = self.wind_down(session, &mut reply).await;
            return (cut_short, tokens);
        };
        if let Some(steering) = steering {
            self.unsteer(steering.await).await;
        }
        if session.running.acp.transcript().is_too_long() {
            return (Ending::TooLong, tokens);
        }
        (ending, tokens)
    }

    async fn take_ask(&mut self, session: &Session, ask: Ask) {
        if let Some((card, ask)) = asking::take(self.actor, self.plan, session, ask).await {
            self.asks.insert(card, ask);
            self.actor.report_use(Use::AwaitingPerson);
        }
    }

    async fn card_closed(&mut self, session: &Session, card: &PostId, decision: &Decision) {
        if let Some(ask) = self.asks.remove(card)
            && let Some(form) = ask.answer(decision)
        {
            self.take_ask(session, form).await;
        }
        self.note_waiting(session);
        let steps = session.running.acp.transcript().current_activity().steps;
        let keep =
            Input::KeepSteps { actor: self.actor.key.clone(), run: self.plan.run.clone(), steps };
        self.actor.services.hub.apply(keep).await.ok();
    }

    fn awaits_a_person(&self) -> bool {
        !self.asks.is_empty() || *self.actor.held.borrow() > 0
    }

    /// A wait for a person has begun or ended.
    fn note_waiting(&self, session: &Session) {
        session.running.acp.transcript().last_output = Some(Instant::now());
        let doing = if self.awaits_a_person() { Use::AwaitingPerson } else { Use::Working };
        self.actor.report_use(doing);
    }

    /// Cancels the turn, and gives the agent `stop_grace` to end it. Returns the tokens that it
    /// then reports.
    async fn wind_down(
        &mut self,
        session: &mut Session,
        reply: impl Future<Output = PromptEnd>,
    ) -> Option<Tokens> {
        session.socket.binding().stop();
        session.running.acp.cancel(&session.warm.session);
        session.running.disconnect();
        // Gemini ends a cancelled turn only when its open requests have been answered.
        self.asks.clear();
        let refusing = async {
            loop {
                drop(session.running.acp.next_ask().await);
            }
        };
        let grace = self.actor.services.hub.config().limits.stop_grace;
        tokio::select! {
            ended = timeout(grace, reply) => {
                let (_, tokens) = ended.ok()?;
                tokens
            }
            never = refusing => never,
        }
    }

    /// The clock stands still while a person is awaited or the machine sleeps, and a tool call may
    /// take as long as a task.
    fn stalls_at(&self, session: &Session) -> Instant {
        let hub = &self.actor.services.hub;
        let config = hub.config();
        let transcript = session.running.acp.transcript();
        let silence = if transcript.is_in_tool_call() {
            config.limits.task_deadline
        } else {
            config.limits.stall_timeout
        };
        let since = match transcript.last_output {
            Some(last_output) if !self.awaits_a_person() => hub.clock.awake_since(last_output),
            _ => Instant::now(),
        };
        // A tool call can end at any moment, which brings the stall nearer.
        (since + silence).min(Instant::now() + config.limits.stall_timeout)
    }

    async fn tick(&mut self, session: &mut Session) {
        let activity = self.current_activity(session);
        if let Some((shown, since)) = &self.shown {
            let is_current = *shown == activity && since.elapsed() < SLOWEST_PROGRESS;
            if is_current || self.awaits_a_person() {
                return;
            }
        }
        self.show_progress(activity).await;
    }

    /// What the agent is doing, with its newest `report_progress`.
    fn current_activity(&self, session: &Session) -> Activity {
        let report = match self.actor.services.tool_states.lock().get_mut(&session.warm.spawn) {
            Some(tool_state) => tool_state.report.take(),
            None => None,
        };
        let mut transcript = session.running.acp.transcript();
        if let Some(outlook) = report {
            transcript.activity.report(outlook);
        }
        transcript.current_activity()
    }

    async fn show_progress(&mut self, activity: Activity) {
        self.shown = Some((activity.clone(), Instant::now()));
        let show = Input::ShowProgress {
            actor: self.actor.key.clone(),
            run: self.plan.run.clone(),
            activity,
        };
        self.actor.services.hub.apply(show).await.ok();
    }

    /// Sends the items that wait into the turn.
    async fn steer(&self, session: &Session) -> Option<Steering> {
        let steer = Input::Steer { actor: self.actor.key.clone(), run: self.plan.run.clone() };
        let Steered { rows, items } = self.actor.services.hub.ask(steer).await.ok()?;
        if rows.is_empty() {
            return None;
        }
        // A file can take minutes to fetch, and a stop must not wait for that.
        let cancelled = self.signals.cancelled.clone();
        let blocks = tokio::select! {
            blocks = prompting::steering(self.actor, session, &items) => blocks,
            _ = interrupted(self.actor, &self.plan.run, cancelled) => return None,
        };
        let Ok(blocks) = blocks else { return Some(Box::pin(std::future::ready(rows))) };
        prompting::log(self.actor, self.plan, session, &blocks);
        let is_taken = session.running.acp.steer(&session.warm.session, &blocks);
        Some(Box::pin(async move { if is_taken.await { Vec::new() } else { rows } }))
    }

    async fn unsteer(&self, rows: Vec<String>) {
        if !rows.is_empty() {
            let key = self.actor.key.clone();
            self.actor.services.hub.report(Input::Unsteer { actor: key, rows }).await.ok();
        }
    }
}

/// Whether a process may take another turn after one that ended so.
fn is_fit_for_more(session: &Session, ending: &Ending) -> bool {
    if !session.running.acp.is_open() {
        return false;
    }
    match ending {
        Ending::Finished | Ending::Rejected(_) | Ending::Limit => true,
        // A process keeps the login that it started with, and the error may have been about that.
        Ending::Failed(_) => !session.running.acp.can_load(),
        _ => false,
    }
}

fn time_to_exit(ending: &Ending) -> Duration {
    match ending {
        Ending::Crashed(_) => Duration::from_millis(200),
        // Time to save its session.
        Ending::Failed(_) => Duration::from_secs(1),
        _ => Duration::ZERO,
    }
}

/// Puts what the turn has said, done and cost into its report.
fn take_transcript(actor: &Live, session: &Session, report: &mut Report) {
    let mut transcript = session.running.acp.transcript();
    let finished = transcript.finish();
    report.tab = Some((session.warm.spawn, transcript.tab.clone()));
    report.offers = Some(transcript.offers.clone());
    drop(transcript);
    report.text = finished.text;
    report.steps = finished.steps;
    report.background = finished.background;
    let config = actor.services.hub.config();
    match finished.images.iter().map(|image| files::take_image(&config, image)).collect() {
        Ok(images) => report.images = images,
        Err(error) => report.ending = Ending::Blocked(error),
    }
}
