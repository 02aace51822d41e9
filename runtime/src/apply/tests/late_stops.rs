//! A stop whose key comes late covers what was asked before it, and nothing after.

use super::*;

fn key_arrives(team: &mut Team) -> &mut Team {
    team.chat.keyless.clear();
    team.reacts()
}

#[test]
fn later_work_goes_on_and_earlier_tasks_end() {
    let mut team = Team::of(["lead", "reviewer"]);
    let request = team.person("ana").says("@lead one");
    let earlier = team.agent("lead").assigns("reviewer", "The first");
    team.person("ana").with_a_late_key().replies(&request, "!stop");
    team.person("ana").replies(&request, "two");
    let later = team.waits(MINUTE).agent("lead").assigns("reviewer", "The second");

    key_arrives(&mut team);
    assert_eq!(team.state_of(&earlier), (TaskStatus::Cancelled, Some(Reason::HumanStopped)));
    assert_eq!(team.at_work(), ["reviewer"]);
    assert!(team.posts(Kind::Notice).pop().unwrap().text.ends_with("after it goes on."));
    team.agent("reviewer").completes(&later, "Fine.");
    assert_eq!(team.settles().agent("lead").results_heard(), ["Fine."]);
}

#[test]
fn a_turn_that_carries_both_runs_again_with_the_later_message_alone() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead zero");
    team.person("ana").replies(&request, "the earlier");
    team.person("ana").with_a_late_key().replies(&request, "!stop");
    team.person("ana").replies(&request, "the later");
    team.waits(MINUTE).agent("lead").answers("Zero.");
    assert!(team.agent("lead").prompt().contains("the earlier"));

    let prompt = key_arrives(&mut team).agent("lead").prompt();
    assert!(prompt.contains("the later") && !prompt.contains("the earlier"), "{prompt}");
}

#[test]
fn in_the_main_timeline_it_means_no_request_that_came_after_it() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("@lead one");
    team.person("ana").with_a_late_key().says("!stop");
    team.person("ana").says("@lead two");
    assert_eq!(team.waits(MINUTE).at_work(), ["lead", "lead"]);
    assert_eq!(key_arrives(&mut team).at_work(), ["lead"]);
    assert!(team.agent("lead").prompt().ends_with("two"));
}

#[test]
fn a_retry_that_came_after_it_goes_on_in_a_thread_that_is_not_stopped() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").answers("");
    team.person("ana").with_a_late_key().replies(&request, "!stop");
    team.person("ana").replies(&request, "!retry");
    let thread = key_arrives(team.waits(MINUTE)).agent("lead").turn().actor.thread;
    assert!(!team.daemon.read(|db| db.get::<Thread>(&thread)).stopped);
}
