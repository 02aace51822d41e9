//! A landing's card, and `!land`.

use super::*;

#[test]
fn a_card_outlives_the_timeout_and_a_restart_and_its_landing_ends_at_the_backlogs_age() {
    let mut team = team(true);
    let (_, landing) = passed_change(&mut team, "lexer");
    let card = card_of(&team, &landing);
    team.waits(DAY).restarts().person("bob").reacts(&card, "✅");
    assert_eq!(team.landing(&landing), (Approving, None));
    team.waits(7 * DAY).person("ana").reacts(&card, "✅");
    assert_eq!(team.landing(&landing), (Failed, Some(Reason::Deadline)));
    assert!(team.shown(&card).contains("Closed") && team.branch.commits.is_empty());
}

#[test]
fn a_card_waits_for_an_approver_who_is_not_in_the_room() {
    let mut team = team(true);
    let approvers = Some(vec![user("cy").to_string()]);
    team.reloads(|config| config.access.as_mut().unwrap().approvers = approvers);
    let (_, landing) = passed_change(&mut team, "lexer");
    assert_eq!(team.notices(), ["no_approver"]);
    let card = card_of(&team, &landing);
    team.person("cy").reacts(&card, "✅");
    assert_eq!(team.landing(&landing), (Landed, None));
}

#[test]
fn a_bare_approve_means_the_landing_only_as_the_sole_card_and_always_covers_no_other() {
    let mut team = team(true);
    let (root, landing) = passed_change(&mut team, "lexer");
    team.person("ana").replies(&root, "run the tests");
    team.agent("lead").asks_to_run("make").unwrap();
    team.person("ana").replies(&root, "!approve");
    assert_eq!(team.agent("lead").decisions(), [Decision::Approved]);
    assert_eq!(team.landing(&landing), (Approving, None));

    team.agent("lead").answers("They pass.");
    team.person("ana").replies(&root, "!approve always");
    assert_eq!(team.landing(&landing), (Landed, None));
    let next = team.agent("lead").lands("parser");
    team.agent("reviewer").judges("pass");
    team.agent("tests").judges("pass");
    assert_eq!(team.landing(&next), (Approving, None));
}

#[test]
fn a_protected_file_or_a_credential_in_the_message_needs_a_person() {
    let token = format!("ghp_{}", "a".repeat(36));
    for name in ["protected", &token] {
        let mut team = team(false);
        let (_, landing) = passed_change(&mut team, name);
        assert_eq!(team.landing(&landing), (Approving, None));
        assert!(team.chat.posts().iter().all(|post| !post.text.contains(&token)));
    }
}

#[test]
fn a_person_lands_a_thread_between_turns_and_its_agent_sleeps_on() {
    let mut team = team(false);
    let root = team.person("ana").says("@lead Add a lexer\nand make it fast");
    team.person("bob").replies(&root, "!land");
    assert_eq!(team.notices(), ["land_refused"]);
    team.settles().person("bob").replies(&root, "!land");
    team.agent("reviewer").judges("pass");
    team.agent("tests").judges("pass");

    let end = team.posts(Kind::Landing).pop().unwrap();
    assert!(end.text.contains("Landed") && end.text.ends_with("`Add a lexer`"), "{}", end.text);
    assert_eq!(end.mentions, [user("ana"), user("bob")]);
    assert!(team.at_work().is_empty());
}

#[test]
fn no_turn_starts_while_a_persons_landing_reads_the_files() {
    let mut team = team(false);
    let root = team.person("ana").says("@lead Add a lexer");
    team.settles().git_hangs_at = |step| *step == Step::Freezing;
    team.person("ana").replies(&root, "!land");
    team.person("ana").replies(&root, "now change it");
    assert!(team.at_work().is_empty());
    team.git_hangs_at = |_| false;
    assert!(team.reacts().at_work().contains(&"lead"));
}

#[test]
fn a_card_whose_diff_the_server_refuses_cannot_be_approved() {
    let mut team = team(true);
    team.git_hangs_at = |step| *step == Step::Describing;
    let (_, landing) = passed_change(&mut team, "lexer");
    team.daemon.finish_job(&team.chat, &mut team.branch, 0);
    let pending = team.daemon.read(|db| db.pending_posts(0, 10)).into_iter().map(|(_, post)| post);
    let diff =
        pending.into_iter().find(|post| post.draft.as_ref().unwrap().file.is_some()).unwrap();
    let error = crate::Error::new(Code::TooLarge, "It is too large.", "Send less.");
    team.daemon.tell(&team.chat, Input::Undeliverable { post: diff.id, error });
    assert_eq!(team.reacts().landing(&landing).0, Failed);
    assert!(team.posts(Kind::Approval).is_empty());
}

#[test]
fn beside_a_budgets_card_a_bare_answer_decides_neither() {
    let mut team = team(true).with(|config| config.limits.max_cost_per_request = Some(1.0));
    let (root, landing) = passed_change(&mut team, "lexer");
    team.person("ana").replies(&root, "anything else?");
    team.agent("lead").has_spent(1.5);
    team.person("ana").replies(&root, "!deny rename it first");
    assert_eq!(team.landing(&landing), (Approving, None));
    assert!(!team.notices().contains(&"stopped".into()));
}
