//! The limits on tasks, depth and turns.

use super::*;

#[test]
fn an_agent_at_max_task_depth_gets_no_tool_to_start_tasks() {
    let may_start =
        |team: &mut Team, agent| team.agent(agent).turn().plan.role.can_start_task_threads;
    let mut team = Team::of(["lead", "reviewer", "tester"]);
    team.agent("lead").assigns("reviewer", "Look");
    assert!(may_start(&mut team, "reviewer"));
    let task = team.agent("reviewer").assigns("tester", "Test");
    assert_eq!(team.task(&task).depth, 2);
    assert!(!may_start(&mut team, "tester"));

    team.settles().reloads(|config| config.limits.max_task_depth = 1);
    team.agent("lead").assigns("reviewer", "Look");
    assert!(!may_start(&mut team, "reviewer"));
}

#[test]
fn a_request_spends_one_budget_in_all_its_threads_until_a_person_writes() {
    let mut team =
        Team::of(["lead", "reviewer"]).with(|config| config.limits.max_tasks_per_request = 1);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").assigns("reviewer", "Look");
    assert_eq!(team.agent("reviewer").is_refused("lead", "Fix"), "budget_exhausted");
    assert_eq!(
        team.agent("reviewer").calls(handoff("lead")).unwrap()["reason"],
        "budget_exhausted"
    );
    assert_eq!(team.notices(), ["budget_exhausted"]);
    assert_eq!(team.last_post().mentions, [user("ana")]);

    team.settles().person("ana").replies(&request, "go on");
    team.agent("lead").assigns("reviewer", "Look again");
}

#[test]
fn a_thread_over_max_turns_per_hour_keeps_its_messages_until_a_retry() {
    let mut team = Team::of(["lead"]).with(|config| config.limits.max_turns_per_hour = 1);
    let request = team.person("ana").says("@lead one");
    team.settles().person("ana").replies(&request, "two");
    team.waits(2 * HOUR);
    assert!(team.at_work().is_empty());
    assert_eq!(team.notices(), ["budget_exhausted"]);

    team.person("ana").replies(&request, "!retry");
    assert!(team.agent("lead").prompt().ends_with("two"));
}

#[test]
fn max_turns_per_day_holds_one_person_back_until_midnight() {
    let mut team =
        Team::of(["lead", "reviewer"]).with(|config| config.limits.max_turns_per_day = Some(1));
    team.person("ana").says("@lead one");
    team.settles().person("ana").says("@reviewer two");
    team.person("bob").says("@lead three");
    assert_eq!(team.at_work(), ["lead"]);
    assert_eq!(team.notices(), ["budget_exhausted"]);

    let until_midnight = team.chat.now.next_midnight().since(team.chat.now);
    team.settles().waits(until_midnight - SECOND);
    assert!(team.at_work().is_empty());
    team.waits(SECOND);
    assert!(team.agent("reviewer").prompt().ends_with("two"));
}

#[test]
fn a_resumed_turn_counts_once() {
    let mut team = Team::of(["lead"]).with(|config| config.limits.max_turns_per_day = Some(1));
    team.person("ana").says("@lead work");
    team.crashes().restarts().agent("lead").crashes();
    team.waits(SECOND).settles();
    assert_eq!(team.posts(Kind::Answer).len(), 1);
}

#[test]
fn a_caller_whose_task_was_stopped_starts_no_more_until_a_person_writes() {
    let mut team = Team::of(["lead", "reviewer"]);
    let request = team.person("ana").says("@lead work");
    let review = team.agent("lead").assigns("reviewer", "Look");
    let thread = team.thread_of(&review);
    team.person("ana").replies(&thread, "!stop");
    assert_eq!(team.agent("lead").is_refused("reviewer", "Look again"), "stopped");

    team.settles().person("ana").replies(&request, "try again");
    team.agent("lead").assigns("reviewer", "Look again");
}
