//! Runs an actor's turns, one after another, each from `begin_turn` to `end_turn`.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Live, Signals, attempt::Attempt, session::Session};
use crate::{
    apply::{FromReply, Input, Report, TurnPlan},
    decide::turn::Ending,
    model,
};

/// Takes turns while there are any, and returns the process that is left.
pub(super) async fn take_turns(
    actor: &Live,
    mut session: Option<Box<Session>>,
    mut signals: Signals,
) -> Option<Box<Session>> {
    let hub = &actor.services.hub;
    while !hub.stopping.is_cancelled() && hub.health.borrow().may_start(&actor.key.agent) {
        let config = hub.config();
        let Some(settings) = config.agents.get(&actor.key.agent) else { break };
        let usable = session
            .as_ref()
            .filter(|it| it.settings == *settings && it.running.acp.is_open() && it.cwd.exists());
        let (key, warm) = (actor.key.clone(), usable.map(|it| it.warm.clone()));
        let plan: Box<TurnPlan> = match hub.ask(Input::BeginTurn { actor: key, warm }).await {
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
        let typing =
            AbortOnDropHandle::new(tokio::spawn(show_typing(actor.clone(), plan.thread.clone())));
        let report = Attempt::new(actor, &plan, &mut signals).run(&mut session, settings).await;
        drop(typing);
        log(&report);
        let (key, run) = (actor.key.clone(), plan.run.clone());
        let ending = hub.report(Input::EndTurn { actor: key, run, report: Box::new(report) });
        let Ok(has_more) = ending.await.and_then(bool::from_reply) else {
            session?.close(Duration::ZERO).await;
            return None;
        };
        stop_typing(actor, &plan.thread);
        if !plan.stays_warm {
            actor.services.spares.fill(&actor.services);
        }
        if !has_more {
            break;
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
        Ending::Rejected(_) => tracing::info!(seconds, "a turn ended at a rejection"),
        ending => tracing::info!(seconds, ?ending, "a turn ended"),
    }
}

async fn show_typing(actor: Live, thread: model::Thread) {
    while let (false, Ok(account)) =
        (thread.is_catchup(), actor.services.hub.account(&actor.key.agent))
    {
        account.typing(&thread.room, true).await.ok();
        sleep(Duration::from_secs(25)).await;
    }
}

fn stop_typing(actor: &Live, thread: &model::Thread) {
    if let (false, Ok(account)) =
        (thread.is_catchup(), actor.services.hub.account(&actor.key.agent))
    {
        let room = thread.room.clone();
        tokio::spawn(async move { account.typing(&room, false).await });
    }
}
