//! What a turn that is over leaves behind: its posts, and then its task's end or the turn that
//! follows it.

use std::mem::take;

use taskloom_transports::UserId;

use crate::{
    Result,
    apply::{capacity::claims, tasks, tx::Tx},
    decide::{
        inbox::list_answered,
        task::Move,
        turn::{Over, Rejection, Sequel},
    },
    model::*,
    render::{notice, prompt},
};

/// What a turn said, and to what.
pub struct Output<'a> {
    pub text: &'a str,
    /// Whether the text is its task's summary if no further turn comes.
    pub may_be_summary: bool,
    pub images: Vec<File>,
    pub carried: Vec<InboxItem>,
    /// Whether it is the last word on a person's request.
    pub for_requester: bool,
}

pub fn wrap_up(tx: &mut Tx<'_>, mut actor: Actor, over: Over, output: &Output<'_>) -> Result<()> {
    record_in_state(&mut actor.state, &over, output);
    tx.put(&actor)?;
    let key = &actor.key;
    claims::release_held(tx, key)?;
    post(tx, &actor, &over, output)?;

    let task = tx.work_of(key)?.filter(|task| task.begun);
    match (over.sequel, task, over.outcome) {
        (Some(Sequel::Rejection(rejection)), ..) => tell_of_rejection(tx, key, rejection),
        (Some(Sequel::Background(commands)), ..) => {
            tx.deliver(key, InboxItem::Note(prompt::still_running(&commands)))
        }
        (Some(Sequel::Reminder), Some(task), _) => tasks::end::remind(tx, &task, key),
        (None, Some(task), Some(outcome)) => tasks::end::task(tx, &task.id, outcome),
        (None, Some(task), None) if output.may_be_summary => {
            tx.move_task(&task, Move::Said(output.text.to_owned()))?;
            Ok(())
        }
        _ => Ok(()),
    }
}

/// How many turns in a row have failed, or have had to be asked to go on.
fn record_in_state(state: &mut ActorState, over: &Over, output: &Output<'_>) {
    state.blocked = None;
    state.failures = if over.is_failure() { state.failures + 1 } else { 0 };
    let must_go_on = matches!(over.sequel, Some(Sequel::Rejection(_) | Sequel::Background(_)));
    state.sequels = if must_go_on { state.sequels + 1 } else { 0 };
    if must_go_on && !over.answer && output.images.is_empty() {
        let messages = output.carried.iter().filter(|item| item.said().is_some());
        state.unanswered = messages.cloned().collect();
    }
}

/// The answer, the images and the notice. The first of them mentions the people who wait for it.
fn post(tx: &mut Tx<'_>, actor: &Actor, over: &Over, output: &Output<'_>) -> Result<()> {
    let mut drafts = Vec::new();
    if over.answer {
        let mut answer = Draft::new(Mark::of(Kind::Answer), output.text);
        answer.work.extend(tx.work_to_name(&actor.key)?);
        drafts.push(answer);
    }
    drafts.extend(output.images.iter().cloned().map(Draft::of_file));
    if let Some(first) = drafts.first_mut() {
        list_answered(&mut first.mark, &output.carried);
    }
    if let Some(what) = &over.notice {
        let mut notice = notice::turn_over(&actor.key.agent, what, actor.state.failures);
        list_answered(&mut notice.mark, &output.carried);
        drafts.push(notice);
    }

    let thread = tx.thread(&actor.key.thread)?;
    let mut people = people_waiting(&thread, over, output);
    for draft in drafts {
        tx.say(&actor.key.agent, &thread, draft.mentioning(take(&mut people)))?;
    }
    Ok(())
}

fn people_waiting(thread: &Thread, over: &Over, output: &Output<'_>) -> Vec<UserId> {
    let mut people = Vec::new();
    if output.for_requester {
        people.extend(thread.people().cloned());
    }
    if thread.task.is_some() && over.outcome.is_none() {
        let last_message = output.carried.iter().rev().find_map(InboxItem::said);
        people.extend(last_message.map(|said| said.sender.clone()));
    }
    people.dedup();
    people
}

/// A person's words are said again if they were steered into the turn, since an agent that breaks
/// off drops those. If they still wait, they are not.
fn tell_of_rejection(tx: &mut Tx<'_>, key: &ActorKey, mut rejection: Rejection) -> Result<()> {
    if let Decision::Denied(Denial::Person(words)) = &mut rejection.decision {
        let inbox = tx.db.inbox(key)?;
        let mut waiting = inbox.iter().filter_map(|row| row.item.said());
        if waiting.any(|said| said.text == *words) {
            words.clear();
        }
    }
    tx.deliver(key, InboxItem::Note(prompt::rejected(&rejection.gist, &rejection.decision)))
}
