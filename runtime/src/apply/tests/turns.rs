//! Turns that are interrupted, and what they carry.

use super::*;
use crate::{
    apply::{Report, Steered},
    decide::trouble::Trouble,
};

#[test]
fn a_turn_runs_again_after_a_crash_up_to_max_restarts() {
    let mut team = Team::of(["lead", "reviewer"]).with(|config| config.limits.max_restarts = 1);
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.agent("reviewer").crashes();
    assert!(team.at_work().is_empty(), "it pauses first");
    assert!(team.waits(SECOND).agent("reviewer").prompt().contains("interrupted"));

    team.agent("reviewer").crashes();
    assert_eq!(team.state_of(&review), (TaskStatus::Failed, Some(Reason::AgentCrashed)));
}

#[test]
fn a_crash_of_the_daemon_is_none_of_the_agents() {
    let mut team = Team::of(["lead"]).with(|config| config.limits.max_restarts = 0);
    team.person("ana").says("@lead work");
    assert_eq!(team.crashes().restarts().crashes().restarts().at_work(), ["lead"]);
    team.agent("lead").crashes();
    assert_eq!(team.notices(), ["agent_crashed"]);
}

#[test]
fn a_blocked_turn_is_tried_again_ever_more_slowly_and_the_thread_hears_of_it_once() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("@lead work");
    for seconds in [5, 10, 20] {
        team.agent("lead").reports(Report::from(Trouble::Passing.ending("lead", "overloaded")));
        assert!(team.waits((seconds - 1) * SECOND).at_work().is_empty());
        assert_eq!(team.waits(SECOND).at_work(), ["lead"]);
    }
    assert_eq!(team.notices(), ["agent_rate_limited"]);
}

#[test]
fn a_steered_message_is_answered_by_its_turn_and_one_that_is_turned_down_by_the_next() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead one");
    let turn = team.agent("lead").turn();
    let steer = Input::Steer { actor: turn.actor.clone(), run: turn.plan.run };
    let taken = team.person("ana").replies(&request, "two");
    team.is_asked::<Steered>(steer.clone()).unwrap();
    let turned_down = team.person("ana").replies(&request, "three");
    let Steered { rows, .. } = team.is_asked(steer).unwrap();
    team.daemon.tell(&team.chat, Input::Unsteer { actor: turn.actor, rows });

    let answers = team.settles().posts(Kind::Answer);
    assert_eq!(answers[0].mark.answers, Some(vec![request, taken]));
    assert_eq!(answers[1].mark.answers, Some(vec![turned_down]));
}

#[test]
fn an_agent_that_leaves_the_config_fails_its_task_so_that_its_caller_goes_on() {
    let mut team = Team::of(["lead", "reviewer"]);
    let review = team.agent("lead").assigns("reviewer", "Look");
    team.crashes().daemon.config.agents.remove("reviewer");
    assert_eq!(team.restarts().state_of(&review), (TaskStatus::Failed, Some(Reason::AgentError)));
    assert_eq!(team.at_work(), ["lead"]);
}
