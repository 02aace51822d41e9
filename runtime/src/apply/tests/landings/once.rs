//! Stops, crashes and restores around a push.

use super::*;
use crate::{apply::testkit::Push, decide::landing::PUSH_SETTLES};

/// A team whose daemon is in the middle of a push, which has not arrived.
fn pushing() -> (Team, EventId, LandingId, Push) {
    let mut team = team(false);
    team.git_hangs_at = |step| matches!(step, Step::Pushing(_));
    let (root, landing) = passed_change(&mut team, "lexer");
    let push = Push::of(&team.daemon.jobs.running[0]).unwrap();
    (team, root, landing, push)
}

#[test]
fn a_stop_in_the_thread_of_a_gate_that_has_passed_cancels_the_landing() {
    let mut team = team(true);
    let (_, landing) = passed_change(&mut team, "lexer");
    let gate = team.posts(Kind::Task)[0].id.clone();
    team.person("bob").replies(&gate, "!stop");
    assert_eq!(team.landing(&landing), (Cancelled, Some(Reason::HumanStopped)));
    assert_eq!(team.agent("lead").asks_to_land("lexer")["reason"], "stopped");
}

#[test]
fn nothing_is_pushed_while_a_message_that_may_be_a_stop_lacks_its_key() {
    let mut team = team(false);
    team.git_hangs_at = |step| *step == Step::Preparing;
    let (root, landing) = passed_change(&mut team, "lexer");
    team.person("ana").with_a_late_key().replies(&root, "!stop");
    team.git_hangs_at = |_| false;
    team.waits(10 * SECOND).chat.keyless.clear();
    assert_eq!(team.reacts().landing(&landing), (Cancelled, Some(Reason::HumanStopped)));
    assert!(team.branch.commits.is_empty());
}

#[test]
fn a_stop_that_comes_too_late_says_so() {
    let (mut team, root, landing, _) = pushing();
    team.person("ana").replies(&root, "!stop");
    assert!(team.last_post().text.contains("may have landed"));
    team.git_hangs_at = |_| false;
    assert_eq!(team.reacts().landing(&landing), (Landed, None));
    assert!(team.at_work().is_empty());
    team.person("ana").replies(&root, "!stop");
    assert!(team.last_post().text.contains("has landed on `main` already"));
}

#[test]
fn a_push_that_outlives_its_daemon_is_waited_for_before_a_stop_ends_the_landing() {
    for arrives in [true, false] {
        let (mut team, root, landing, push) = pushing();
        team.crashes().person("ana").replies(&root, "!stop");
        assert_eq!(team.restarts().landing(&landing), (Queued, None));
        if arrives {
            team.branch.receive(push);
        }
        let expected = if arrives { Landed } else { Cancelled };
        assert_eq!(team.waits(PUSH_SETTLES).landing(&landing).0, expected);
    }
}

#[test]
fn while_it_cannot_look_it_is_not_guessed_to_have_failed_even_past_its_deadline() {
    let (mut team, _, landing, push) = pushing();
    team.chat.narrates = false;
    team.branch.receive(push);
    team.branch.is_away = true;
    team.restarts().crashes().waits(8 * DAY).restarts();
    assert_eq!(team.landing(&landing), (Queued, None));
    assert_eq!(team.notices(), ["remote_unreachable"]);
    team.branch.is_away = false;
    assert_eq!(team.waits(MINUTE).landing(&landing), (Landed, None));
}

#[test]
fn a_backup_from_before_or_during_a_landing_neither_lands_nor_ends_it_again() {
    for is_during in [false, true] {
        let mut team = team(true);
        team.person("ana").says("@lead write a lexer");
        let before = team.daemon.backup();
        let landing = team.agent("lead").lands("lexer");
        team.agent("reviewer").judges("pass");
        team.agent("tests").judges("pass");
        let backup = if is_during { team.daemon.backup() } else { before };
        approves(&mut team, &landing);
        team.settles();
        team.daemon.restore(&team.chat, backup);
        assert_eq!(team.reacts().landing(&landing), (Landed, None));
        assert_eq!((team.branch.commits.len(), team.posts(Kind::Landing).len()), (1, 1));
        assert!(team.at_work().is_empty());
    }
}

#[test]
fn a_landing_that_only_the_room_knows_is_looked_for() {
    for arrives in [true, false] {
        let backup = team(false).daemon.backup();
        let (mut team, _, landing, push) = pushing();
        if arrives {
            team.branch.receive(push);
        }
        team.daemon.restore(&team.chat, backup);
        let expected = if arrives { (Landed, None) } else { (Failed, Some(Reason::Lost)) };
        assert_eq!(team.reacts().landing(&landing), expected);
    }
}

#[test]
fn a_land_command_that_is_read_again_freezes_no_later_edits_and_is_not_refused_after_all() {
    for knows_the_thread in [true, false] {
        let mut team = team(true);
        let empty = team.daemon.backup();
        let root = team.person("ana").says("@lead write a lexer");
        let backup = if knows_the_thread { team.settles().daemon.backup() } else { empty };
        team.settles().person("ana").replies(&root, "!land");
        team.daemon.restore(&team.chat, backup);
        let end = team.reacts().posts(Kind::Landing).pop().unwrap();
        assert_eq!(end.mark.reason, Some(Reason::Lost));
        assert!(team.notices().is_empty());
    }
}
