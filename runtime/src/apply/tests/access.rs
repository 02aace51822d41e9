//! Who may give an agent work.

use super::*;
use crate::Error;

fn for_ana_alone(config: &mut Config) {
    settings(config, "deployer").users = Some(vec![user("ana").to_string()]);
}

#[test]
fn somebody_who_is_no_user_wakes_and_stops_nothing() {
    let mut team = Team::of(["lead"]);
    team.person("eve").says("@lead work");
    assert!(team.at_work().is_empty());

    let request = team.person("ana").says("@lead work");
    team.person("eve").replies(&request, "!stop");
    team.person("eve").reacts(&request, "🛑");
    assert_eq!(team.at_work(), ["lead"]);
    assert!(team.chat.posts().is_empty());
}

#[test]
fn an_agents_own_users_narrow_who_wakes_and_stops_it() {
    let mut team = Team::of(["deployer"]).with(for_ana_alone);
    team.person("bob").says("@deployer ship it");
    assert!(team.at_work().is_empty());

    let request = team.person("ana").says("@deployer ship it");
    team.person("bob").replies(&request, "!stop");
    assert_eq!(team.at_work(), ["deployer"]);
}

#[test]
fn another_agent_is_no_way_around_an_agents_users() {
    let mut team = Team::of(["lead", "deployer"]).with(for_ana_alone);
    let request = team.person("ana").says("@lead look around");
    team.agent("lead").answers("Seen.");
    team.person("bob").replies(&request, "now have it shipped");
    assert_eq!(team.agent("lead").is_refused("deployer", "Ship it"), "not_accepted");
    assert_eq!(team.agent("lead").calls(handoff("deployer")).unwrap()["reason"], "not_accepted");
    team.agent("lead").answers("I may not.");

    team.person("ana").replies(&request, "I want it shipped");
    team.agent("lead").assigns("deployer", "Ship it");
    assert_eq!(team.at_work(), ["deployer"]);
}

#[test]
fn accepts_from_names_the_only_callers_and_a_role_prefers_a_holder_who_accepts() {
    let mut team = Team::of(["lead", "intern", "auditor", "reviewer"]).with(|config| {
        settings(config, "auditor").accepts_from = Some(vec!["lead".into()]);
        settings(config, "auditor").roles = vec!["checker".into()];
        settings(config, "reviewer").roles = vec!["checker".into()];
    });
    team.person("ana").says("@intern work");
    assert_eq!(team.agent("intern").is_refused("auditor", "Check it"), "not_accepted");
    let task = team.agent("intern").assigns("checker", "Check it");
    assert_eq!(team.task(&task).assignee.name(), "reviewer");

    team.agent("lead").assigns("auditor", "Check it");
    assert_eq!(team.at_work(), ["reviewer", "auditor"]);
}

#[test]
fn an_agent_that_another_daemon_holds_is_left_to_that_daemon() {
    let mut team = Team::of(["lead", "reviewer"]);
    let occupied = Error::new(Code::AgentOccupied, "Another daemon runs it.", "Stop that one.");
    team.daemon.unavailable.insert("reviewer".into(), occupied);

    team.person("ana").says("@reviewer look");
    assert!(team.at_work().is_empty());
    assert!(team.chat.posts().is_empty());

    team.person("ana").says("@lead get a review");
    assert_eq!(team.agent("lead").is_refused("reviewer", "Look"), "no_recipient");
}

#[test]
fn a_message_for_an_agent_that_cannot_log_in_waits_and_the_thread_is_told_once() {
    let mut team = Team::of(["lead", "reviewer"]);
    let refused = Error::new(Code::LoginFailed, "Wrong password.", "Correct it.");
    team.daemon.unavailable.insert("reviewer".into(), refused);
    let request = team.person("ana").says("@reviewer look");
    team.person("ana").replies(&request, "please");
    assert_eq!(team.notices(), ["login_failed"]);
    assert!(team.at_work().is_empty());

    team.daemon.unavailable.clear();
    team.restarts();
    assert_eq!(team.agent("reviewer").turn().plan.items.len(), 2);
}

#[test]
fn a_task_crosses_to_another_room_only_if_all_who_would_read_its_result_are_there() {
    let mut team = Team::of(["lead", "reviewer"]);
    team.chat.add_room("!core", &["lead", "reviewer", "ana"]);
    team.person("ana").says("@lead work");
    assert_eq!(team.agent("lead").is_refused("reviewer@core", "Look"), "room_not_allowed");
    team.agent("lead").answers("I may not.");

    team.person("ana").in_room("!core").says("@lead work");
    let task = team.agent("lead").assigns("reviewer@dev", "Look");
    assert_eq!(team.task(&task).room.as_str(), DEV);
}
