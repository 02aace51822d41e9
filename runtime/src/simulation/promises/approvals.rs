//! Nothing runs unapproved.

use taskloom_transports::EventId;

use crate::{
    apply::testkit::RunningTurn,
    model::*,
    simulation::{
        Machine, World,
        people::{Meaning, Place, Word},
    },
};

/// Ana's approvals that can have been meant for this card.
fn approvals_of<'a>(world: &'a World, place: &'a Place, card: &EventId) -> Vec<&'a Word> {
    let counts = |word: &&Word| {
        let Meaning::Approval { card: target, .. } = &word.meaning else { return false };
        let is_later = world.chat.place(&word.event) > world.chat.place(card);
        word.person == "ana" && is_later && target.as_ref().is_none_or(|target| target == card)
    };
    world.words_in(place).filter(counts).collect()
}

/// Each yes that reaches a turn uses up one approval, which came after its card.
pub fn every_yes_is_an_approvers(world: &World, machine: &mut Machine) {
    for (turn, decision) in std::mem::take(&mut machine.daemon.processes.decisions) {
        let always = match decision {
            Decision::Approved => false,
            Decision::ApprovedAlways => true,
            Decision::TimedOut => {
                no_yes_was_overlooked(world, &turn);
                continue;
            }
            _ => continue,
        };
        let (post, command) = turn.card.unwrap();
        let posts = world.chat.posts();
        let card = posts.iter().find(|it| it.mark.id == post.as_str()).expect("a card is shown");
        let place = Place::of_post(card);
        let used = &mut machine.history.approvals_used;
        let mut unused = approvals_of(world, &place, &card.id);
        unused.retain(|word| !used.contains(&word.event));
        let says = |word: &Word, card| word.meaning == Meaning::Approval { card, always };
        let reaction = unused.iter().find(|word| says(word, Some(card.id.clone())));
        let approval = reaction.or(unused.iter().find(|word| says(word, None)));
        let Some(approval) = approval else { panic!("nobody approved {}", card.id) };
        used.insert(approval.event.clone());
        if always {
            machine.history.always.insert((turn.plan.thread.request, turn.actor.agent, command));
        }
    }
}

/// A card that has just timed out has no ✅ of Ana's, whatever outage there was.
fn no_yes_was_overlooked(world: &World, turn: &RunningTurn) {
    let (post, _) = turn.card.as_ref().unwrap();
    let posts = world.chat.posts();
    let Some(card) = posts.iter().find(|it| it.mark.id == post.as_str()) else { return };
    let yes = Meaning::Approval { card: Some(card.id.clone()), always: false };
    let place = Place::of_post(card);
    let overlooked = approvals_of(world, &place, &card.id).iter().any(|word| word.meaning == yes);
    assert!(!overlooked, "{} timed out though it was approved", card.id);
}

pub fn as_a_command_runs_unasked(machine: &Machine, turn: &RunningTurn, command: &str) {
    let allowed = (turn.plan.thread.request.clone(), turn.actor.agent.clone(), command.to_owned());
    assert!(machine.history.always.contains(&allowed), "`{command}` ran with no card");
}

/// The reviewer has `confirm_handoffs`.
pub fn every_confirmed_handoff_was_approved(world: &World) {
    let mut posts = world.chat.posts();
    posts.retain(|post| post.sender.local_part() == "reviewer");
    for handoff in posts.iter().filter(|post| post.mark.kind == Kind::Handoff) {
        let place = Place::of_post(handoff);
        let mut cards = posts.iter().filter(|post| {
            let is_for_a_handoff = post.mark.kind == Kind::Approval && post.text.contains("hand");
            is_for_a_handoff && Place::of_post(post) == place
        });
        let is_approved = cards.any(|card| !approvals_of(world, &place, &card.id).is_empty());
        assert!(is_approved, "nobody approved the handoff {}", handoff.id);
    }
}
