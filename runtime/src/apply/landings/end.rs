//! All that follows, once, from a landing's end: its post, and its author's next turn.

use crate::{
    Result,
    apply::{landings::progress, tx::Tx},
    model::*,
    render::{journal, landing::notice},
};

pub fn announced(tx: &mut Tx<'_>, landing: &Landing) -> Result<()> {
    let Some(outcome) = landing.outcome() else { return Ok(()) };
    let people = landing.requesters(&tx.thread(&landing.author.thread)?);
    let draft = notice::ended(landing, outcome, &tx.judged(landing)?);
    tx.say_as(&landing.author, draft.mentioning(people))?;
    unannounced(tx, landing)
}

/// The same, where the room shows the end already.
pub fn unannounced(tx: &mut Tx<'_>, landing: &Landing) -> Result<()> {
    let Some(outcome) = landing.outcome() else { return Ok(()) };
    progress::end(tx, landing)?;
    tx.put(&Landing { ended: Some(tx.now), progress: None, blocker: None, ..landing.clone() })?;
    tx.change_thread(&landing.author.thread, |thread| {
        thread.landing.take_if(|open| *open == landing.id);
    })?;
    tx.clear_timer(&Due::LandingExpiry(landing.id.clone()))?;
    tx.clear_timer(&Due::LandingRetry(landing.id.clone()))?;
    tx.journal(Some(&landing.room), journal::landing_ended(landing, outcome))?;
    let seconds = tx.now.since(landing.created).as_secs_f64();
    tx.count(Measure::EndedLandings, &outcome.status.to_string(), seconds);
    if wakes_author(tx, landing, outcome)? {
        tx.deliver(&landing.author, InboxItem::Landing(landing.id.clone()))?;
    }
    Ok(())
}

fn wakes_author(tx: &Tx<'_>, landing: &Landing, outcome: &LandingOutcome) -> Result<bool> {
    let author = &landing.author;
    let thread = tx.thread(&author.thread)?;
    let is_here = tx.config.agents.contains_key(&author.agent)
        && tx.room(&landing.room)?.agents.contains(&author.agent);
    let is_stopped = thread.stopped || landing.asked_at < thread.stopped_at;
    let task_has_ended =
        landing.task.is_some() && landing.task != tx.work_of(author)?.map(|it| it.id);
    if !is_here || is_stopped || task_has_ended {
        return Ok(false);
    }
    // An author that withdrew it knows, unless that had to wait for a look at the branch.
    let knows = outcome.reason == Some(Reason::CallerCancelled) && !landing.was_looked_for;
    Ok(match landing.starter {
        Starter::Author(_) => !knows,
        Starter::Outside(_) | Starter::Lost => {
            matches!(outcome.status, LandingStatus::ChangesRequested | LandingStatus::Conflict)
        }
    })
}
