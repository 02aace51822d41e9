//! Cards, and who can answer them.

use super::*;

const DENIED: Decision = Decision::Denied(Denial::Person(String::new()));

#[test]
fn only_an_approver_answers_a_card_and_only_once() {
    let mut team = Team::of(["lead"]);
    let request = team.person("bob").says("@lead work");
    let card = team.agent("lead").asks_to_run("make").unwrap();
    team.person("bob").replies(&request, "!approve");
    team.person("bob").reacts(&card, "✅");
    team.person("eve").replies(&request, "!approve");
    assert_eq!(team.agent("lead").decisions(), []);
    assert_eq!(team.notices(), ["not_approver"]);

    team.person("ana").reacts(&card, "❌");
    team.person("ana").reacts(&card, "✅");
    assert_eq!(team.agent("lead").decisions(), [DENIED]);
    assert!(team.shown(&card).contains("Denied"));
}

#[test]
fn always_covers_the_same_command_in_the_same_request() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").asks_to_run("make").unwrap();
    team.person("ana").replies(&request, "!approve always");
    assert_eq!(team.agent("lead").asks_to_run("make"), Err(Decision::Approved));
    assert!(team.agent("lead").asks_to_run("make install").is_ok());
    team.settles();

    team.person("ana").says("@lead other work");
    assert!(team.agent("lead").asks_to_run("make").is_ok());
}

#[test]
fn a_bare_approve_just_after_another_card_has_closed_approves_nothing() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").asks_to_run("make").unwrap();
    team.waits(HOUR);
    assert_eq!(team.agent("lead").decisions(), [Decision::TimedOut]);

    team.agent("lead").asks_to_run("rm -rf build").unwrap();
    team.person("ana").replies(&request, "!approve");
    assert_eq!(team.notices(), ["open_cards"]);
    team.waits(MINUTE).person("ana").replies(&request, "!approve");
    assert_eq!(team.agent("lead").decisions(), [Decision::TimedOut, Decision::Approved]);
}

#[test]
fn an_approval_typed_while_the_daemon_is_away_does_not_answer_the_resumed_turns_card() {
    let mut team = Team::of(["lead"]);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").asks_to_run("make").unwrap();
    team.crashes().person("ana").replies(&request, "!approve");
    team.restarts().agent("lead").asks_to_run("make install").unwrap();
    assert_eq!(team.agent("lead").decisions(), []);
}

#[test]
fn a_question_is_answered_by_a_keycap_and_its_answer_is_the_next_turn() {
    let mut team = Team::of(["lead"]);
    team.person("ana").says("@lead work");
    let options = vec!["main".into(), "release".into()];
    team.agent("lead").calls(ToolCall::Ask { question: "Where?".into(), options }).unwrap();
    team.agent("lead").answers("");
    let card = team.posts(Kind::Question).remove(0).id;
    team.person("eve").reacts(&card, "1️⃣");
    team.person("bob").reacts(&card, "2️⃣");
    assert!(team.agent("lead").prompt().ends_with("your question:\n2 (that is: release)"));
}

#[test]
fn a_handoff_that_needs_an_approval_happens_only_with_one() {
    let mut team =
        Team::of(["lead", "fixer"]).with(|it| settings(it, "lead").confirm_handoffs = true);
    let request = team.person("ana").says("@lead work");
    team.agent("lead").calls(handoff("fixer")).unwrap();
    team.agent("lead").answers("");
    team.person("ana").replies(&request, "!deny");
    assert!(team.agent("lead").prompt().contains("handoff was denied"));

    team.agent("lead").calls(handoff("fixer")).unwrap();
    team.agent("lead").answers("");
    assert!(team.at_work().is_empty());
    team.person("ana").replies(&request, "!approve");
    assert_eq!(team.at_work(), ["fixer"]);
}

#[test]
fn always_in_a_direct_message_ends_with_an_answer_a_stop_or_a_new_session() {
    for end in [None, Some("!stop"), Some("!new")] {
        let mut team = Team::of(["lead"]);
        team.person("ana").in_direct_message("lead").says("deploy it");
        team.agent("lead").asks_to_run("make").unwrap();
        team.person("ana").in_direct_message("lead").says("!approve always");
        assert_eq!(team.agent("lead").asks_to_run("make"), Err(Decision::Approved));
        match end {
            Some(command) => _ = team.person("ana").in_direct_message("lead").says(command),
            None => team.agent("lead").answers("Deployed."),
        }
        team.person("ana").in_direct_message("lead").says("what does it do?");
        assert!(team.agent("lead").asks_to_run("make").is_ok(), "after {end:?}");
    }
}
