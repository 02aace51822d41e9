//! Who gets a process when there are too few.

use super::*;

fn with_slots<const N: usize>(slots: usize, agents: [&str; N]) -> Team {
    Team::of(agents).with(|config| config.limits.max_live_agents = slots)
}

#[test]
fn a_caller_that_waits_gives_its_process_to_its_assignee_and_keeps_its_session() {
    let mut team = with_slots(1, ["lead", "reviewer"]);
    team.person("ana").says("@lead work");
    let session = team.agent("lead").turn().process.session;
    let review = team.agent("lead").assigns("reviewer", "Look");
    assert_eq!(team.at_work(), ["reviewer"]);
    assert!(team.idle().is_empty());

    team.agent("reviewer").completes(&review, "Fine.");
    let plan = team.agent("lead").turn().plan;
    assert!(!plan.stays_warm);
    assert_eq!(plan.session, Some(session));
}

#[test]
fn the_longest_idle_actor_is_evicted_first() {
    let mut team = with_slots(2, ["lead", "reviewer", "tester"]);
    for agent in ["reviewer", "lead", "tester"] {
        team.person("ana").says(&format!("@{agent} work"));
        team.settles();
    }
    assert_eq!(team.idle(), ["lead", "tester"]);
}

#[test]
fn people_get_one_slot_more_and_go_before_tasks() {
    let mut team = with_slots(1, ["lead", "reviewer", "tester", "fixer"]);
    team.person("ana").says("@lead work");
    team.agent("lead").starts_tasks(json!({"tasks": [{"agent": "reviewer", "prompt": "Look"}]}));
    team.person("ana").says("@tester work");
    team.person("ana").says("@fixer work");
    assert_eq!(team.at_work(), ["lead", "tester"]);

    team.agent("tester").answers("Done.");
    assert_eq!(team.at_work(), ["lead", "fixer"]);
}

#[test]
fn a_turn_that_waits_for_a_person_frees_its_slot() {
    let mut team = with_slots(1, ["lead", "reviewer"]);
    team.person("ana").says("@lead work");
    team.agent("lead").starts_tasks(json!({"tasks": [{"agent": "reviewer", "prompt": "Look"}]}));
    assert_eq!(team.at_work(), ["lead"]);
    team.agent("lead").asks_to_run("make").unwrap();
    assert_eq!(team.at_work(), ["lead", "reviewer"]);
}
