//! How events reach inboxes.

use super::*;
use crate::apply::testkit::Fate;

#[test]
fn an_event_that_is_read_again_acts_once() {
    let mut team = Team::of(["lead", "reviewer"]);
    team.person("ana").says("@lead work");
    team.settles();
    team.daemon.read_events(&team.chat, "lead", 0..team.chat.events.len());
    assert!(team.reacts().at_work().is_empty());
    assert_eq!(team.posts(Kind::Answer).len(), 1);
}

#[test]
fn only_its_sender_edits_a_waiting_message_and_a_withdrawn_one_is_dropped() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    let typo = team.person("ana").replies(&request, "use teh lexer");
    let mistake = team.person("ana").replies(&request, "delete it all");
    team.person("ana").edits(&typo, "use the lexer");
    team.person("bob").edits(&typo, "use the parser");
    team.person("ana").withdraws(&mistake);
    team.agent("lead").answers("Done.");
    assert!(team.agent("lead").prompt().ends_with(":\nuse the lexer"));
}

#[test]
fn an_edit_that_adds_a_mention_wakes_that_agent_once() {
    let mut team = Team::of(["lead"]);
    let message = team.person("ana").says("who can look?");
    team.person("ana").edits(&message, "@lead can you look?");
    team.settles().person("ana").edits(&message, "@lead can you look now?");
    assert!(team.at_work().is_empty());
    assert_eq!(team.posts(Kind::Answer)[0].mark.answers, Some(vec![message]));
}

#[test]
fn a_direct_message_needs_no_mention_and_no_thread() {
    let mut team = Team::of(["lead"]);
    team.person("ana").in_direct_message("lead").says("hello");
    let answer = team.settles().last_post();
    assert_eq!(answer.room.as_str(), "!lead-and-ana");
    assert_eq!(answer.thread, None);
}

#[test]
fn an_event_without_its_key_holds_its_room_for_a_while_and_a_later_stop_still_covers_it() {
    let mut team = Team::of(["lead"]);
    let secret = team.person("ana").with_a_late_key().says("@lead one");
    team.person("bob").says("@lead two");
    assert!(team.waits(29 * SECOND).at_work().is_empty());
    assert!(team.waits(SECOND).agent("lead").prompt().ends_with("two"));
    assert_eq!(team.notices(), ["undecryptable"]);

    team.settles().person("ana").replies(&secret, "!stop");
    team.chat.keyless.clear();
    assert!(team.reacts().at_work().is_empty());
}

#[test]
fn a_request_older_than_max_backlog_age_is_not_started() {
    let mut team = Team::of(["lead"]);
    team.crashes().person("ana").says("@lead old");
    team.waits(7 * DAY).person("ana").says("@lead new");
    team.waits(HOUR).restarts();
    assert_eq!(team.at_work(), ["lead"]);
    assert!(team.agent("lead").prompt().ends_with("new"));
    assert_eq!(team.notices(), ["backlog_too_old"]);
}

#[test]
fn an_agent_that_is_removed_from_a_room_stops_its_work_there() {
    let mut team = Team::of(["lead", "reviewer"]);
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.chat.rooms[0].members.retain(|member| member.id != user("reviewer"));
    assert_eq!(team.reacts().state_of(&review).0, TaskStatus::Cancelled);
    assert_eq!(team.at_work(), ["lead"]);
}

#[test]
fn a_stop_sign_on_a_tasks_root_in_a_direct_message_stops_that_task_alone() {
    let mut team = Team::of(["lead"]);
    team.person("ana").in_direct_message("lead").says("work");
    let task = team.agent("lead").assigns("lead", "Look");
    let root = team.thread_of(&task);
    team.person("ana").in_direct_message("lead").reacts(&root, "🛑");
    assert_eq!(team.state_of(&task).0, TaskStatus::Cancelled);
    assert!(team.agent("lead").prompt().contains("human_stopped"));
}

#[test]
fn a_stop_sign_on_a_reply_that_lacks_its_key_stops_the_replys_thread() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    let reply = team.person("ana").with_a_late_key().replies(&request, "faster");
    team.waits(30 * SECOND).person("bob").reacts(&reply, "🛑");
    assert!(team.at_work().is_empty());
}

#[test]
fn a_post_whose_echo_waits_in_a_held_room_is_not_sent_again() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("@lead work");
    team.person("bob").with_a_late_key().says("a thought");
    team.crashes().agent("lead").answers("Done.");
    for entry in team.daemon.posts_to_send(&team.chat) {
        team.daemon.send_one(&mut team.chat, &entry, Fate::ReplyIsLost);
    }
    team.chat.transactions.clear();
    assert_eq!(team.restarts().waits(HOUR).posts(Kind::Answer).len(), 1);
}

#[test]
fn a_reply_that_names_only_a_person_wakes_nobody_in_any_spelling() {
    let mut team = Team::of(["lead"]);
    let bob = team.chat.rooms[0].members.iter_mut().find(|it| it.id == user("bob")).unwrap();
    bob.name = Some("Édouard B".into());
    let request = team.person("ana").says("@lead work");
    team.settles();
    for words in ["ÉDOUARD b, look", "ask @Bob", "@bob:x should know", "eve: no"] {
        team.person("ana").replies(&request, words);
        assert!(team.at_work().is_empty(), "{words}");
    }
    team.person("ana").replies(&request, "thanks, and tell bob");
    assert_eq!(team.at_work(), ["lead"]);
}

#[test]
fn a_call_to_the_room_wakes_only_an_agent_that_it_names() {
    let mut team = Team::of(["lead"]).with(|config| {
        config.rooms.entry("#dev:x".into()).or_default().default_agent = Some("lead".into());
    });
    team.person("ana").says("@room lunch");
    assert!(team.at_work().is_empty());
    let request = team.person("ana").says("what is for lunch?");
    team.agent("lead").answers("Soup.");
    team.person("ana").replies(&request, "@room it is soup");
    assert!(team.at_work().is_empty());
    team.person("ana").says("@room look, @lead will order");
    assert_eq!(team.at_work(), ["lead"]);
}
