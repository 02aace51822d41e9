//! What must hold, judged by the room wherever the room can show it.

use std::collections::HashSet;

use taskloom_context_mcp::actions::Notify;
use taskloom_transports::{Event, EventId, Message};

use super::{ANA, World, daemon::Daemon};
use crate::model::*;

fn marks(world: &World) -> impl Iterator<Item = Mark> {
    world.messages().filter_map(|(_, message)| Mark::parse(message.mark.as_ref()?))
}

/// Ana's messages in a thread, its root included.
fn said_in<'a>(
    world: &'a World,
    root: &'a EventId,
) -> impl Iterator<Item = (&'a Event, &'a Message)> {
    world.messages().filter(move |(event, it)| {
        event.sender.as_str() == ANA && it.thread.as_ref().unwrap_or(&event.id) == root
    })
}

/// Whether a stop was typed in this thread or one above it.
fn was_stopped(world: &World, daemon: &Daemon, thread: &ThreadKey) -> bool {
    let thread = daemon.read(|db| db.get::<Thread>(thread));
    let here = thread
        .root
        .iter()
        .flat_map(|root| said_in(world, root))
        .any(|(_, message)| message.text == "!stop");
    here || thread.parent.is_some_and(|parent| was_stopped(world, daemon, &parent))
}

pub fn holders_fit_their_slots(daemon: &Daemon) {
    assert!(
        daemon.read(|db| db.claims_on("build")).iter().filter(|claim| claim.has_slot()).count()
            <= 1,
        "two hold one slot"
    );
}

/// No turn starts anywhere in a request whose last word, of those that the daemon has read, is a
/// stop.
pub fn a_stopped_thread_sleeps(world: &World, daemon: &Daemon, thread: &Thread) {
    let Some(root) = daemon.read(|db| db.get::<Thread>(&thread.request)).root else { return };
    let is_read = |event: &Event| daemon.read(|db| db.find::<Seen>(&event.id)).is_some();
    let last = said_in(world, &root)
        .filter(|(event, it)| (it.text == "!stop" || it.text.starts_with('@')) && is_read(event))
        .last();
    assert!(last.is_none_or(|(_, message)| message.text != "!stop"), "a turn started after a stop");
}

pub fn check(world: &World, daemons: &[Daemon]) {
    let mut ids = HashSet::new();
    assert!(marks(world).all(|mark| ids.insert(mark.id)), "a post was sent twice");
    for (event, message) in world
        .messages()
        .filter(|(event, it)| event.sender.as_str() == ANA && it.text.starts_with('@'))
    {
        // A turn that fails after it has written some text leaves an answer and a notice.
        let settling = |kind| {
            marks(world)
                .filter(|it| {
                    it.kind == kind && it.answers.iter().flatten().any(|id| *id == event.id)
                })
                .count()
        };
        let answers = settling(Kind::Answer).max(settling(Kind::Notice));
        let later = said_in(world, message.thread.as_ref().unwrap_or(&event.id))
            .skip_while(|(it, _)| it.id != event.id);
        let stopped = { later }.any(|(_, message)| message.text == "!stop");
        assert!(answers == 1 || (stopped && answers == 0), "{} has {answers} answers", event.id);
    }
    for daemon in daemons {
        assert_eq!(daemon.read(|db| db.busy_actors()), [], "work is left");
        assert_eq!(daemon.read(|db| db.claims_on("build")), [], "a claim starves");
        assert_eq!(daemon.read(|db| db.outbox_depth()), 0, "a post is left");
        for task in daemon.read(|db| db.newest_tasks(None)) {
            let posts = |kind| {
                marks(world)
                    .filter(|mark| mark.kind == kind && mark.task_id.as_ref() == Some(&task.id))
                    .count()
            };
            assert_eq!(
                (posts(Kind::Task), posts(Kind::Result)),
                (1, 1),
                "{} needs one root and one result",
                task.id
            );
            let reason = task.outcome.as_ref().expect("every task ends").reason;
            let needs_verdict = marks(world)
                .any(|it| it.task_id.as_ref() == Some(&task.id) && it.needs_verdict.is_some());
            let is_assumed =
                |it: &Outcome| it.status == TaskStatus::Complete && it.verdict.is_none();
            assert!(
                !needs_verdict || !task.outcome.iter().any(is_assumed),
                "{} passed with no verdict",
                task.id
            );
            assert!(
                world.now.since(task.created) < daemon.config.limits.max_backlog_age,
                "{} only ended by expiring",
                task.id
            );
            let Some(caller) = task.calling_actor() else { continue };
            let heard = daemon.history.heard.get(&task.id).copied().unwrap_or(0);
            let cut_short = |parent: Task| {
                parent.outcome.is_some_and(|outcome| outcome.status != TaskStatus::Complete)
            };
            let excused = task.notify == Notify::None
                || reason == Some(Reason::CallerCancelled)
                || was_stopped(world, daemon, &caller.thread)
                || task
                    .parent
                    .as_ref()
                    .is_some_and(|parent| cut_short(daemon.read(|db| db.get(parent))));
            assert!(
                heard == 1 || (excused && heard == 0),
                "the caller of {} heard its result {heard} times",
                task.id
            );
        }
    }
}
