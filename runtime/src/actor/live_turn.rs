//! Runs an actor's turns, one after another, each from `begin_turn` to `end_turn`.

use std::time::Duration;

use tokio::time::sleep;

use super::{Live, Signals, attempt::Attempt, session::Session, typing::Typing};
use crate::{
    Result,
    agent::sandbox::Grant,
    apply::{FromReply, Input, Report, TurnPlan},
    config::Agent,
    decide::turn::Ending,
};

/// An actor whose store fails is woken again at once, and must not spin.
const FAULT_PAUSE: Duration = Duration::from_secs(1);

/// Takes turns while there are any, and returns the process that is left.
pub(super) async fn take_turns(
    actor: &Live,
    mut session: Option<Box<Session>>,
    mut signals: Signals,
) -> Option<Box<Session>> {
    let hub = &actor.services.hub;
    while !hub.stopping.is_cancelled() && hub.health.borrow().may_start(&actor.key.agent) {
        let settings = match hub.settings(&actor.key) {
            Ok(Some(settings)) if settings.terminal.is_none() => settings,
            Ok(_) => break,
            Err(_) => {
                sleep(FAULT_PAUSE).await;
                break;
            }
        };
        let Some(plan) = begin_turn(actor, session.as_deref(), &settings).await else { break };
        let settings = &*settings.in_program(plan.program);
        if let Some(task) = &plan.task {
            tracing::Span::current().record("task", task.id.as_str());
        }
        if !plan.stays_warm
            && let Some(outdated) = session.take()
        {
            outdated.close(Duration::from_secs(1)).await;
        }
        tracing::debug!(resumed = plan.resumed.is_some(), "a turn starts");
        let mut typing = Typing::soon(actor, &plan.thread);
        let report = Attempt::new(actor, &plan, &mut signals).run(&mut session, settings).await;
        typing.stop_renewing();
        log(&report);
        let Ok(has_more) = end_turn(actor, &plan, report).await else {
            if let Some(session) = session {
                session.close(Duration::ZERO).await;
            }
            return None;
        };
        typing.end();
        if !plan.stays_warm {
            actor.services.spares.fill(&actor.services);
        }
        if !has_more {
            break;
        }
    }
    session
}

async fn begin_turn(
    actor: &Live,
    session: Option<&Session>,
    settings: &Agent,
) -> Option<Box<TurnPlan>> {
    let grant = || Grant::of(&actor.services.hub.config(), &actor.key.agent);
    let usable = session.filter(|session| session.is_usable_with(settings, grant()));
    let warm = usable.map(|session| session.warm.clone());
    match actor.services.hub.ask(Input::BeginTurn { actor: actor.key.clone(), warm }).await {
        Ok(plan) => plan,
        Err(_) => {
            sleep(FAULT_PAUSE).await;
            None
        }
    }
}

/// Returns whether another turn waits.
async fn end_turn(actor: &Live, plan: &TurnPlan, report: Report) -> Result<bool> {
    let end = Input::EndTurn {
        actor: actor.key.clone(),
        run: plan.run.clone(),
        report: Box::new(report),
    };
    let reply = actor.services.hub.report(end).await?;
    bool::from_reply(reply)
}

/// Without the agent's own words, which can quote what people wrote.
fn log(report: &Report) {
    let seconds = report.time.as_secs();
    match &report.ending {
        Ending::Failed(error) | Ending::Blocked(error) => {
            tracing::warn!(seconds, code = %error.code, "a turn failed or is blocked")
        }
        Ending::Crashed(_) => tracing::warn!(seconds, "the agent crashed"),
        Ending::Rejected(_) => tracing::info!(seconds, "a turn ended at a rejection"),
        ending => tracing::info!(seconds, ?ending, "a turn ended"),
    }
}
