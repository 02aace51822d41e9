//! Answers an agent's request by rule, or puts it to a person.

use std::path::Path;

use super::{Live, session::Session};
use crate::{
    agent::{
        acp::{Ask, Question},
        files,
    },
    apply::{Asked, Input, TurnPlan},
    decide::permission::{self, Request, Ruling},
    model::{Decision, Denial, LogKind, PostId},
    policy::PermissionRequest,
    render::{card, log},
};

/// Returns the request with its card, if a person has to answer it.
pub(super) async fn take(
    actor: &Live,
    plan: &TurnPlan,
    session: &Session,
    ask: Ask,
) -> Option<(PostId, Ask)> {
    let hub = &actor.services.hub;
    let key = actor.key.clone();
    let run = plan.run.clone();
    let asked = match &ask.question {
        Question::Permission(request, claimed) => {
            let mut request = Request::clone(request);
            if claimed.as_ref().is_some_and(|tool| session.socket.serves(tool)) {
                request.is_context_tool = true;
            }
            locate_paths(actor, session, &mut request);
            match rule(actor, plan, session, &request) {
                Ruling::Allow => by_rule(actor, plan, &request, Decision::Approved),
                Ruling::Reject => by_rule(actor, plan, &request, Decision::Denied(Denial::Rule)),
                Ruling::Ask => {
                    let steps = session.running.acp.transcript().current_activity().steps;
                    let request = Box::new(request);
                    hub.ask(Input::AskPermission { actor: key, run, request, steps }).await.ok()?
                }
            }
        }
        Question::Elicitation(_) if plan.role.reads_only => {
            Asked::Decided(Decision::Denied(Denial::Rule))
        }
        Question::Elicitation(form) => {
            let question = form.question();
            let elicit = Input::Elicit {
                actor: key,
                run,
                question: question.text,
                options: question.options,
            };
            hub.ask(elicit).await.ok()?
        }
    };
    match asked {
        Asked::Card(card) => Some((card, ask)),
        Asked::Decided(decision) => {
            ask.answer(&decision);
            None
        }
    }
}

fn by_rule(actor: &Live, plan: &TurnPlan, request: &Request, decision: Decision) -> Asked {
    if !request.is_context_tool {
        let entry = log::approval(&card::gist(request), &decision, None);
        actor.log(&plan.turn, LogKind::Approval, &entry);
    }
    Asked::Decided(decision)
}

/// Notes in the request where its paths lead, which the rules can't look up for themselves.
fn locate_paths(actor: &Live, session: &Session, request: &mut Request) {
    let config = actor.services.hub.config();
    let takes_git_along = |path: &str| {
        ["delete", "move"].contains(&request.kind.as_str())
            && session.cwd.join(path).join(".git").exists()
    };
    request.paths_are_own = request.paths.iter().all(|path| {
        files::is_own(&config, &session.cwd, Path::new(path)) && !takes_git_along(path)
    });
    let downloads = files::downloads(&config, &actor.key.thread);
    request.reads_attachments = request.kind == "read"
        && !request.paths.is_empty()
        && request.paths.iter().all(|path| files::is_inside(&downloads, &session.cwd.join(path)));
}

fn rule(actor: &Live, plan: &TurnPlan, session: &Session, request: &Request) -> Ruling {
    let agent = &actor.key.agent;
    let current = actor.services.hub.settings(&actor.key).ok().flatten();
    let settings = current.as_ref().unwrap_or(&session.settings);
    let by_config = permission::rule(settings, plan.role.reads_only, request);
    if request.is_context_tool || plan.role.reads_only {
        return by_config;
    }
    let Some(policy) = &actor.services.policy else { return by_config };
    let Request { kind, title, command, paths, .. } = request.clone();
    policy(&PermissionRequest {
        agent: agent.clone(),
        room: plan.thread.room.clone(),
        requester: plan.thread.requester.clone(),
        task_id: plan.task.as_ref().map(|task| task.id.to_string()),
        workdir: session.cwd.clone(),
        kind,
        title,
        command,
        paths: paths.iter().map(Into::into).collect(),
        by_config,
    })
}
