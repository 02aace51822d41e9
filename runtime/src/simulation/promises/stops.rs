//! A stop is final.

use crate::{
    model::{BudgetMark, Seen, Thread, ThreadKey},
    simulation::{
        Machine, World,
        people::{Meaning, Place, Word},
    },
};

/// No turn starts anywhere in a request whose last word, of those that the daemon has read, is a
/// stop.
pub fn a_stopped_request_sleeps(world: &World, machine: &Machine, thread: &Thread) {
    if thread.is_catchup() {
        return;
    }
    let place = Place::of_thread(&machine.daemon.read(|db| db.get(&thread.request)));
    let counts = |word: &&Word| {
        let is_read = machine.daemon.read(|db| db.find::<Seen>(&word.event)).is_some();
        is_read && matches!(word.meaning, Meaning::Stop | Meaning::Request(_))
    };
    if let Some(last) = world.words_in(&place).rfind(counts) {
        assert!(last.meaning != Meaning::Stop, "a turn started after the stop {}", last.event);
    }
}

/// Whether it is a stop, or an approver's no after a card for more money.
pub fn may_stop(world: &World, word: &Word) -> bool {
    if word.meaning != Meaning::Denial || word.person != "ana" {
        return word.meaning == Meaning::Stop;
    }
    world.chat.posts().iter().any(|post| {
        post.mark.budget == Some(BudgetMark::IsAsked(true))
            && Place::of_post(post) == word.place
            && world.chat.place(&post.id) < world.chat.place(&word.event)
    })
}

/// Whether a person has given a stop in this thread or one above it.
pub fn was_stopped(world: &World, machine: &Machine, thread: &ThreadKey) -> bool {
    let thread: Thread = machine.daemon.read(|db| db.get(thread));
    let here = world.words_in(&Place::of_thread(&thread)).any(|it| may_stop(world, it));
    here || thread.parent.is_some_and(|parent| was_stopped(world, machine, &parent))
}
