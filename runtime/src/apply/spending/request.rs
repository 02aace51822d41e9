//! Keeps one card open for a request that has reached `max_cost_per_request`, and none for another.

use crate::{
    Result,
    apply::{
        approvals::cards,
        presence,
        spending::limits,
        turns::abandon,
        tx::{Cause, Stale, Tx},
    },
    model::*,
    render::{journal, spending},
};

pub fn review(tx: &mut Tx<'_>, key: &ThreadKey) -> Result<()> {
    tx.because(Cause::of(Origin::System), |tx| {
        let request = tx.thread(key)?;
        let card = tx.db.open_cards_in(key)?.into_iter().find(|it| it.subject == Subject::Budget);
        match (limits::holds_request(tx, key)?, card) {
            (true, Some(card)) if !may_go_on(&request) && busy_actors(tx, key)?.is_empty() => {
                cards::close(tx, card, Decision::Withdrawn, None)
            }
            // Interrupted turns report what they have cost.
            (true, Some(card)) => {
                cards::reword(tx, card, spending::card(&tx.config.limits, &request.spending))
            }
            (true, None) => hold(tx, &request),
            (false, Some(card)) => cards::close(tx, card, Decision::Withdrawn, None),
            (false, None) => derive_actors(tx, &busy_actors(tx, key)?),
        }
    })
}

fn hold(tx: &mut Tx<'_>, request: &Thread) -> Result<()> {
    let actors = busy_actors(tx, &request.key)?;
    if request.is_catchup() {
        return end_catchup(tx, request, &actors);
    }
    if actors.is_empty() && !may_go_on(request) {
        return Ok(());
    }
    limits::interrupt(tx, &actors);
    let Some(agent) = asker(tx, request, &actors)? else { return Ok(()) };
    let reached = spending::reached(&tx.config.limits, &request.spending);
    tx.journal(Some(&request.room), journal::budget_exhausted(&request.key, &reached))?;
    let text = spending::card(&tx.config.limits, &request.spending);
    let asker = ActorKey::new(&request.key, &agent);
    cards::open(tx, &asker, Subject::Budget, text, Some(spending::GIST.into()))?;
    derive_actors(tx, &actors)
}

/// Whether a request with no work left is a conversation, in which a person may write again.
fn may_go_on(request: &Thread) -> bool {
    request.kind == ThreadKind::InRoom && request.task.is_none() && !request.stopped
}

/// The agent of the request's own thread or, if that has left the config, one that is held up.
fn asker(tx: &Tx<'_>, request: &Thread, actors: &[Actor]) -> Result<Option<String>> {
    let held_up = actors.iter().map(|actor| actor.key.agent.clone());
    let mut agents = presence::current_agent(tx, request)?.into_iter().chain(held_up);
    Ok(agents.find(|agent| tx.config.agents.contains_key(agent)))
}

fn end_catchup(tx: &mut Tx<'_>, request: &Thread, actors: &[Actor]) -> Result<()> {
    for Actor { key, .. } in actors {
        abandon::turn(tx, key)?;
        tx.withdraw(key, |_| true)?;
        tx.say_as(key, spending::catchup_stopped(&tx.config.limits, &request.spending))?;
    }
    Ok(())
}

/// Those in the request's thread, and in all below it.
pub fn busy_actors(tx: &Tx<'_>, request: &ThreadKey) -> Result<Vec<Actor>> {
    let mut actors = Vec::new();
    for thread in tx.db.with_descendants(vec![tx.thread(request)?])? {
        actors.extend(tx.db.actors_in(&thread.key)?.into_iter().filter(|it| it.state.busy));
    }
    Ok(actors)
}

fn derive_actors(tx: &mut Tx<'_>, actors: &[Actor]) -> Result<()> {
    for actor in actors {
        tx.derive_again(Stale::Actor(actor.key.clone()));
    }
    Ok(())
}
