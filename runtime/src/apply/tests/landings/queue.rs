//! One landing at a time, on the tip that it was checked on.

use super::*;

#[test]
fn the_second_of_two_is_checked_again_and_its_review_and_approval_stand() {
    let mut team = team(true);
    let (_, first) = passed_change(&mut team, "lexer");
    let (root, second) = passed_change(&mut team, "parser");
    team.git_hangs_at = |step| matches!(step, Step::Pushing(_));
    approves(&mut team, &first);
    approves(&mut team, &second);
    team.person("ana").replies(&root, "!status");
    assert!(team.last_post().text.contains("at place 2 in the queue"));

    team.git_hangs_at = |_| false;
    assert!(!team.reacts().at_work().contains(&"reviewer"));
    assert_eq!(team.landing(&second), (Queued, None));
    team.agent("tests").judges("pass");
    let on_top = format!("{}+parser", team.branch.commits[0].id);
    assert_eq!(files_on_branch(&team), ["root+lexer", &on_top]);
    assert_eq!(team.posts(Kind::Approval).len(), 2);
}

#[test]
fn a_push_that_loses_a_race_is_merged_and_checked_again() {
    let mut team = team(false);
    team.git_hangs_at = |step| matches!(step, Step::Pushing(_));
    let (_, landing) = passed_change(&mut team, "lexer");
    team.branch.push_by_hand();
    team.git_hangs_at = |_| false;
    team.reacts().agent("tests").judges("changes_requested");
    assert_eq!(team.landing(&landing), (ChangesRequested, None));
    assert_eq!(files_on_branch(&team), ["by-hand-0"]);
}

#[test]
fn a_persons_message_holds_its_own_landing_and_no_other() {
    let mut team = team(true);
    let (root, held) = passed_change(&mut team, "lexer");
    let (_, other) = passed_change(&mut team, "parser");
    team.person("bob").replies(&root, "wait");
    approves(&mut team, &held);
    approves(&mut team, &other);
    assert_eq!([team.landing(&held).0, team.landing(&other).0], [Queued, Landed]);

    team.agent("lead").answers("It is fine.");
    team.agent("tests").judges("pass");
    assert_eq!(team.landing(&held), (Landed, None));
}

#[test]
fn a_message_that_was_on_its_way_into_the_turn_holds_it_too() {
    let mut team = team(false);
    let root = team.person("ana").says("@lead write a lexer");
    team.person("ana").replies(&root, "don't land it yet");
    let turn = team.agent("lead").turn();
    team.daemon.tell(&team.chat, Input::Steer { actor: turn.actor, run: turn.plan.run });
    team.agent("lead").asks_to_land("lexer");
    team.agent("reviewer").judges("pass");
    team.agent("tests").judges("pass");
    assert!(team.branch.commits.is_empty());
    assert_eq!(team.settles().branch.commits.len(), 1);
}

#[test]
fn one_whose_own_push_keeps_failing_lets_the_next_go_first() {
    let mut team = team(false);
    team.git_hangs_at = |step| matches!(step, Step::Pushing(_));
    let (_, failing) = passed_change(&mut team, "lexer");
    let (_, next) = passed_change(&mut team, "parser");
    for _ in 0..7 {
        assert_eq!(team.daemon.jobs.running[0].id, failing);
        team.daemon.report_job(&team.chat, 0, crate::apply::testkit::lost_reply());
        team.reacts().waits(MINUTE);
    }
    assert_eq!(team.daemon.jobs.running[0].id, next);
}

#[test]
fn a_check_that_waits_for_a_person_holds_up_no_other() {
    let mut team = team(true);
    let (_, slow) = passed_change(&mut team, "lexer");
    team.branch.push_by_hand();
    let (_, quick) = passed_change(&mut team, "parser");
    approves(&mut team, &slow);
    approves(&mut team, &quick);
    assert_eq!(team.landing(&quick), (Queued, None));
    team.agent("tests").asks_to_run("make").unwrap();
    assert_eq!(team.landing(&quick), (Landed, None));
}

#[test]
fn an_author_withdraws_its_landing_until_the_push_begins_and_can_land_the_same_words_again() {
    let mut team = team(false);
    team.person("ana").says("@lead write a lexer");
    let first = team.agent("lead").asks_to_land("lexer");
    assert_eq!(team.agent("lead").asks_to_land("lexer")["replayed"], true);
    assert_eq!(team.agent("lead").asks_to_land("parser")["reason"], "landing_open");
    assert_eq!(team.agent("lead").calls(ToolCall::CancelLanding).unwrap()["status"], "cancelled");
    assert_eq!(team.at_work(), ["lead"]);

    team.git_hangs_at = |step| matches!(step, Step::Pushing(_));
    assert_ne!(team.agent("lead").asks_to_land("lexer")["landing_id"], first["landing_id"]);
    team.agent("reviewer").judges("pass");
    team.agent("tests").judges("pass");
    assert_eq!(team.agent("lead").calls(ToolCall::CancelLanding).unwrap()["status"], "refused");
}

#[test]
fn a_branch_takes_200_open_landings() {
    let mut team = team(true).with(|config| {
        let land = config.rooms.get_mut("#dev:x").unwrap().land.as_mut().unwrap();
        (land.reviews, land.checks) = (Vec::new(), Vec::new());
    });
    team.chat.narrates = false;
    team.git_hangs_at = |_| true;
    for number in 0..200 {
        change(&mut team, &number.to_string());
    }
    team.person("ana").says("@lead one more");
    assert_eq!(team.agent("lead").asks_to_land("last")["reason"], "too_large");
}
