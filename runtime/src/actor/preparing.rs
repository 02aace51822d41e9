//! Gets an attempt's process, its worktree and its first prompt ready.

use super::{Live, attempt::interruption, prompting, session::Session, starting};
use crate::{
    agent::acp::Block,
    apply::{Input, NewSession, TurnPlan},
    config::Agent,
    decide::turn::Ending,
    render::{prompt::PromptItem, review::not_confined},
};

/// Returns the prompt, and leaves the process in `kept`.
pub(super) async fn prepare(
    actor: &Live,
    plan: &TurnPlan,
    kept: &mut Option<Box<Session>>,
    settings: &Agent,
) -> Result<Vec<Block>, Ending> {
    // Whoever has asked, a person too: the agents of a thread share its worktree.
    if plan.thread.is_from_fork && !settings.may_get_a_fork() {
        return Err(Ending::Failed(not_confined(&actor.key.agent)));
    }
    let session = match kept {
        Some(session) => {
            let brings_a_task = plan.items.iter().any(|item| matches!(item, PromptItem::Task(_)));
            if brings_a_task {
                starting::workspace(actor, plan, settings, |_| ()).await?;
            }
            session.set_options(&plan.options).await?;
            session
        }
        None => kept.insert(Session::open(actor, plan, settings).await?),
    };
    let prompt = prompting::opening(actor, session, plan).await?;
    if !plan.stays_warm {
        record_session(actor, plan, session).await?;
    }
    Ok(prompt)
}

async fn record_session(actor: &Live, plan: &TurnPlan, session: &Session) -> Result<(), Ending> {
    let session = Box::new(NewSession {
        planned: plan.session.clone(),
        process: session.warm.clone(),
        offers: session.running.acp.transcript().offers.clone(),
        worktree: session.worktree.clone(),
    });
    let ready = Input::SessionReady { actor: actor.key.clone(), run: plan.run.clone(), session };
    match actor.services.hub.ask(ready).await {
        Ok(true) => Ok(()),
        Ok(false) | Err(_) => Err(interruption(actor)),
    }
}
