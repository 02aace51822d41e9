//! The commands that people type.

use super::*;
use crate::{Error, apply::Report, decide::turn::Ending};

#[test]
fn new_starts_a_session_that_is_not_told_the_thread() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead one");
    let first = team.agent("lead").turn().process.session;
    team.settles().person("ana").replies(&request, "two");
    assert_eq!(team.agent("lead").turn().process.session, first);

    team.settles().person("ana").replies(&request, "!new");
    team.person("ana").replies(&request, "three");
    let turn = team.agent("lead").turn();
    assert_ne!(turn.process.session, first);
    assert_eq!(turn.plan.memory, Memory::Cleared);
    assert_eq!(team.notices(), ["new_session"]);
}

#[test]
fn a_brief_comes_privately_once_a_day_on_the_persons_own_clock_until_it_is_off() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("!me de Europe/Berlin");
    team.person("ana").says("!brief 10:30");
    assert!(team.waits(90 * MINUTE - SECOND).at_work().is_empty(), "it is 09:00 in Berlin");
    assert!(team.waits(SECOND).agent("lead").turn().plan.role.reads_only);
    team.agent("lead").answers("All quiet.");
    assert_eq!(team.last_post().room.as_str(), "!lead-and-ana");

    team.crashes().waits(3 * DAY).restarts().settles();
    assert_eq!(team.posts(Kind::Answer).len(), 2, "missed briefs make one");

    team.person("ana").says("!brief off");
    assert!(team.waits(2 * DAY).at_work().is_empty());
}

#[test]
fn a_person_who_has_left_the_room_gets_no_brief_of_it() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("!brief 10:30");
    team.chat.rooms[0].members.retain(|member| member.id != user("ana"));
    assert!(team.reacts().waits(2 * DAY).at_work().is_empty());
}

#[test]
fn a_model_is_for_anybody_to_choose_and_a_mode_for_approvers() {
    let mut team = Team::of(["lead"]);
    let request = team.person("bob").says("@lead one");
    team.settles().person("bob").replies(&request, "!model LARGE");
    team.person("bob").replies(&request, "!mode plan");
    team.person("bob").replies(&request, "two");
    let plan = team.agent("lead").turn().plan;
    assert_eq!(plan.model.as_deref(), Some("large"));
    assert_eq!(plan.mode, None);
    assert!(!plan.stays_warm);
}

#[test]
fn retry_runs_a_failed_turn_again_with_its_message() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    let error = Error::new(Code::AgentError, "No such model.", "Choose another.");
    team.agent("lead").reports(Report::from(Ending::Failed(error)));
    team.person("ana").replies(&request, "!retry");
    assert!(team.agent("lead").prompt().ends_with("@lead work"));
    team.settles().person("ana").replies(&request, "!retry");
    assert_eq!(team.notices(), ["agent_error", "nothing_to_retry"]);
}

#[test]
fn a_slash_command_is_a_whole_prompt() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead one");
    team.person("ana").replies(&request, "!/compact now");
    team.person("ana").replies(&request, "two");
    team.agent("lead").answers("One.");
    assert_eq!(team.agent("lead").prompt(), "/compact now");
    team.agent("lead").answers("Compacted.");
    assert!(team.agent("lead").prompt().ends_with("two"));
}

#[test]
fn a_stop_ends_a_whole_request_and_nothing_late_wakes_it() {
    let mut team = Team::of(["lead", "reviewer"]);
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.person("bob").says("!stop");
    assert_eq!(team.at_work(), ["reviewer"], "in the main timeline it means one's own request");

    team.person("ana").says("!stop");
    assert_eq!(team.state_of(&review), (TaskStatus::Cancelled, Some(Reason::HumanStopped)));
    assert!(team.crashes().restarts().waits(DAY).at_work().is_empty());
}
