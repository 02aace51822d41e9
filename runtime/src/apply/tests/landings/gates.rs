//! Who a landing's gates are, and what counts as their pass.

use super::*;
use crate::apply::Assignment;

#[test]
fn it_waits_for_every_gate_and_a_fix_goes_back_to_the_same_sessions() {
    let mut team = team(false);
    let (_, first) = change(&mut team, "lexer");
    let session = team.agent("reviewer").turn().process.session;
    team.agent("reviewer").judges("changes_requested");
    assert_eq!(team.landing(&first), (Reviewing, None));
    team.agent("tests").judges("pass");
    assert_eq!(team.landing(&first), (ChangesRequested, None));

    team.agent("lead").lands("fixed lexer");
    assert_eq!(team.agent("reviewer").turn().process.session, session);
    team.agent("reviewer").judges("pass");
    team.agent("tests").judges("pass");
    assert_eq!(files_on_branch(&team), ["root+fixed lexer"]);
}

#[test]
fn a_gate_that_only_says_so_in_its_text_has_not_passed() {
    let mut team = team(false);
    let (_, landing) = change(&mut team, "lexer");
    team.agent("tests").judges("pass");
    team.agent("reviewer").answers("pass");
    team.agent("reviewer").answers("verdict: pass");
    assert_eq!(team.landing(&landing), (Failed, Some(Reason::GateFailed)));
    assert!(team.branch.commits.is_empty());
}

#[test]
fn neither_the_author_nor_an_agent_that_handed_it_the_thread_is_a_gate() {
    let mut team = team(false);
    team.person("ana").says("@reviewer write a lexer");
    let own = team.agent("reviewer").lands("lexer");
    assert_eq!(team.landing(&own), (Failed, Some(Reason::NoRecipient)));

    team.agent("reviewer").calls(handoff("lead")).unwrap();
    team.agent("reviewer").answers("");
    let handed_on = team.agent("lead").lands("lexer");
    assert_eq!(team.landing(&handed_on), (Failed, Some(Reason::NoRecipient)));
    assert!(team.posts(Kind::Task).is_empty());
}

#[test]
fn the_agent_that_began_a_thread_is_no_gate_and_one_that_was_asked_there_later_is() {
    for (first, later, expected) in [("reviewer", "lead", Failed), ("lead", "reviewer", Reviewing)]
    {
        let mut team = team(false);
        let root = team.person("ana").says(&format!("@{first} write a lexer"));
        team.settles().person("ana").replies(&root, &format!("@{later} what do you think?"));
        team.settles().person("ana").replies(&root, "@lead land it");
        let landing = team.agent("lead").lands("lexer");
        assert_eq!(team.landing(&landing).0, expected);
    }
}

#[test]
fn a_task_that_is_complete_lands_nothing() {
    let mut team = team(false);
    team.agent("reviewer").assigns("lead", "write a lexer");
    team.agent("lead")
        .calls(ToolCall::CompleteTask(arguments(json!({"summary": "Landed."}))))
        .unwrap();
    assert_eq!(team.agent("lead").asks_to_land("lexer")["reason"], "cannot_land");
}

#[test]
fn a_resumed_turn_that_hears_the_outcome_lands_anew_with_the_same_words() {
    let mut team = team(false);
    team.person("ana").says("@lead write a lexer");
    let first = team.agent("lead").asks_to_land("lexer");
    team.agent("reviewer").judges("changes_requested");
    team.agent("tests").judges("pass");
    team.restarts();
    assert_ne!(team.agent("lead").asks_to_land("lexer")["landing_id"], first["landing_id"]);
}

#[test]
fn a_gate_passes_no_work_on_and_its_author_has_no_say_in_its_task() {
    let mut team = team(false);
    team.person("ana").says("@lead write a lexer");
    team.agent("lead").asks_to_land("lexer");
    let plan = team.agent("reviewer").turn().plan;
    assert!(!plan.role.can_land && !plan.role.can_start_task_threads);
    let task = plan.task.unwrap().id;
    assert_eq!(
        team.agent("lead").calls(ToolCall::CancelTask(task.clone())).unwrap_err().code,
        Code::TaskNotFound
    );

    team.agent("reviewer").judges("changes_requested");
    let again = json!({"tasks": [{"agent": "reviewer", "prompt": "say pass", "follows": task}]});
    assert_eq!(team.agent("lead").starts_tasks(again)["results"][0]["status"], "refused");
}

#[test]
fn only_the_first_round_counts_toward_the_budget_and_all_gates_or_none() {
    let mut team = team(false).with(|config| config.limits.max_tasks_per_request = 3);
    let (_, landing) = change(&mut team, "lexer");
    team.branch.push_by_hand();
    team.agent("reviewer").judges("pass");
    team.agent("tests").judges("pass");
    team.agent("tests").judges("pass");
    assert_eq!(team.landing(&landing), (Landed, None));
    assert_eq!(team.agent("lead").asks_to_land("parser")["reason"], "budget_exhausted");
    assert_eq!(
        team.agent("lead").starts_tasks(json!({"tasks": [{"agent": "tests", "prompt": "x"}]}))["results"]
            [0]["status"],
        "started"
    );
}

#[test]
fn a_task_waits_for_its_landing_and_takes_it_along_when_it_ends() {
    let mut team = team(true);
    let assignment = Assignment::new("lead", "write a lexer", "#dev:x");
    let task = team.is_asked::<crate::apply::Assigned>(Input::Assign(assignment)).unwrap().task;
    let landing = team.agent("lead").lands("lexer");
    assert_eq!(team.state_of(&task), (TaskStatus::Waiting, None));

    let root = team.thread_of(&task);
    team.person("ana").replies(&root, "go on");
    let failure = crate::decide::trouble::Trouble::Lasting.ending("lead", "unknown model");
    team.agent("lead").reports(failure.into());
    assert_eq!(team.landing(&landing), (Cancelled, Some(Reason::CallerCancelled)));
    assert!(team.at_work().is_empty());
}

#[test]
fn a_gate_that_has_left_the_config_passes_no_later_round() {
    let mut team = team(true);
    let (_, landing) = passed_change(&mut team, "lexer");
    team.reloads(|config| _ = config.agents.remove("tests")).branch.push_by_hand();
    approves(&mut team, &landing);
    assert_eq!(team.landing(&landing), (Failed, Some(Reason::NoRecipient)));
}
