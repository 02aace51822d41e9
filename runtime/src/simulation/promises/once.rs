//! Nothing is lost, and nothing is doubled.

use std::collections::BTreeSet;

use taskloom_context_mcp::actions::Notify;

use super::stops::{may_stop, was_stopped};
use crate::{
    apply::testkit::RunningTurn,
    model::*,
    render::prompt::PromptItem,
    simulation::{
        Machine, TurnHistory, World,
        people::{Meaning, Place, Word},
    },
};

pub fn no_post_is_sent_twice(world: &World) {
    let mut ids = BTreeSet::new();
    for post in world.chat.posts() {
        assert!(ids.insert(post.mark.id), "{} was sent before", post.id);
    }
}

pub fn every_request_has_one_answer(world: &World) {
    let posts = world.chat.posts();
    for word in &world.words {
        let Meaning::Request(message) = &word.meaning else { continue };
        let count = |kind| {
            let marks = posts.iter().map(|post| &post.mark).filter(|mark| mark.kind == kind);
            marks.filter(|mark| mark.answers.iter().flatten().any(|it| it == message)).count()
        };
        // A turn that fails after it has written some text leaves an answer and a notice.
        let answers = count(Kind::Answer).max(count(Kind::Notice));

        // A `!retry` whose key is late acts on what was said after it, too.
        let can_affect_it = |other: &&Word| {
            (other.was_late && other.meaning == Meaning::Retry)
                || world.chat.place(&other.event) > world.chat.place(&word.event)
        };
        let others: Vec<_> = world.words_in(&word.place).filter(can_affect_it).collect();
        let times = |meaning: Meaning| others.iter().filter(|it| it.meaning == meaning).count();
        let is_called_off = others.iter().any(|it| may_stop(world, it))
            || times(Meaning::Withdrawal(message.clone())) > 0;
        let allowed = usize::from(!is_called_off)..=1 + times(Meaning::Retry);
        assert!(allowed.contains(&answers), "{message} has {answers} answers");
    }
}

pub fn a_resumed_turn_holds_what_it_held(
    world: &World,
    history: &mut TurnHistory,
    turn: &RunningTurn,
) {
    let is_work = |item: &&PromptItem| {
        matches!(item, PromptItem::Message(_) | PromptItem::Task(_) | PromptItem::Result(_))
    };
    let carried = turn.plan.items.iter().filter(is_work).count();
    let place = Place::of_thread(&turn.plan.thread);
    let withdrawals =
        world.words_in(&place).filter(|word| matches!(word.meaning, Meaning::Withdrawal(_)));
    assert!(carried + withdrawals.count() >= history.carried, "a resumed turn has lost something");
    assert_eq!(turn.plan.resumed.is_some(), history.prompted, "a turn knows of its interruption");
    history.carried = carried;
    history.prompted |= turn.prompted;
}

pub fn a_task_ends_once(world: &World, machine: &Machine, task: &Task) {
    let id = &task.id;
    let mut marks: Vec<_> = world.chat.posts().into_iter().map(|post| post.mark).collect();
    marks.retain(|mark| mark.task_id.as_ref() == Some(id));
    let count = |kind| marks.iter().filter(|mark| mark.kind == kind).count();
    assert_eq!([count(Kind::Task), count(Kind::Result)], [1, 1], "the root and result of {id}");

    let outcome = task.outcome.as_ref().expect("every task ends");
    let needs_verdict = marks.iter().any(|mark| mark.needs_verdict.is_some());
    if needs_verdict && outcome.status == TaskStatus::Complete {
        assert!(outcome.verdict.is_some(), "{id} passed with no verdict");
    }
    let age = task.ended.unwrap().since(task.created);
    assert!(age < machine.daemon.config.limits.max_backlog_age, "{id} only ended by expiring");
}

pub fn its_caller_hears_once(world: &World, machine: &Machine, task: &Task) {
    let Some(caller) = task.calling_actor() else { return };
    let status_of = |id| machine.daemon.read(|db| db.find::<Task>(id)).map(|task| task.status);
    let parent = task.parent.as_ref().and_then(status_of);
    let need_not_hear = task.notify == Notify::None
        || task.outcome.as_ref().is_some_and(|it| it.reason == Some(Reason::CallerCancelled))
        || parent.is_some_and(|status| status != TaskStatus::Complete)
        || task.parent.as_ref().is_some_and(|parent| !machine.history.finished.contains(parent))
        || was_stopped(world, machine, &caller.thread)
        // It may have heard between the backup and the restore.
        || machine.restored.is_some_and(|at| at >= task.created);
    let heard = machine.history.heard.get(&task.id).copied().unwrap_or(0);
    let place = Place::of_thread(&machine.daemon.read(|db| db.get(&caller.thread)));
    let retries = world.words_in(&place).filter(|word| word.meaning == Meaning::Retry).count();
    let allowed = usize::from(!need_not_hear)..=1 + retries;
    assert!(allowed.contains(&heard), "the caller of {} heard it {heard} times", task.id);
}

pub fn no_event_is_skipped(world: &World) {
    let mut codes = world.chat.posts().into_iter().filter_map(|post| post.mark.code);
    assert!(codes.all(|code| code != "event_skipped"), "an event could not be handled");
}
