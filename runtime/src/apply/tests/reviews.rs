//! Reviews of other people's pull requests.

use taskloom_forges::{CheckState, State, Text};

use super::*;
use crate::{
    apply::testkit::{Mishap, with_landing, with_reviews},
    config::Confine,
};

/// Somebody has opened the pull request 1.
fn team_with_a_pull(is_from_fork: bool, change: impl FnOnce(&mut Config)) -> Team {
    let mut team = Team::of(["reviewer", "auditor"]).with(with_reviews).with(change);
    let forge = &mut team.branch.forge;
    forge.push_by_hand("feature");
    forge.open("feature", Text { title: "A `lexer`".into(), body: "Pass it.".into() });
    forge.pull(1).pull.is_from_fork = is_from_fork;
    delivers(&mut team, "opened");
    team
}

fn delivers(team: &mut Team, digest: &str) -> bool {
    let is_new = team.daemon.deliver(&team.chat, 1, digest);
    team.reacts();
    is_new
}

fn pushes(team: &mut Team) -> String {
    let commit = team.branch.forge.push_by_hand("feature");
    delivers(team, &commit);
    commit
}

fn statuses(team: &Team) -> Vec<(&str, CheckState)> {
    team.branch
        .forge
        .statuses
        .iter()
        .map(|((commit, _), state)| (commit.as_str(), *state))
        .collect()
}

#[test]
fn new_commits_cancel_the_open_round_and_only_the_last_is_reported() {
    let mut team = team_with_a_pull(false, |_| {});
    assert!(!delivers(&mut team, "opened") && delivers(&mut team, "opened again"));
    let second = pushes(&mut team);
    team.agent("reviewer").judges("pass");

    let tasks = team.posts(Kind::Task);
    assert_eq!((tasks.len(), tasks[1].thread.as_ref()), (2, Some(&tasks[0].id)));
    assert_eq!(statuses(&team), [(second.as_str(), CheckState::Success)]);
    let comments = &team.branch.forge.pull(1).comments;
    insta::assert_snapshot!(
        [&[tasks[0].text.clone()], &comments[..]].concat().join("\n\n────\n\n")
    );
}

#[test]
fn a_round_with_no_verdict_is_no_pass_and_reopening_runs_another() {
    let mut team = team_with_a_pull(false, |_| {});
    team.settles();
    assert_eq!(statuses(&team), [("theirs-000000", CheckState::Failure)]);
    assert!(team.branch.forge.pull(1).comments.is_empty());

    delivers(&mut team, "reopened");
    assert_eq!(team.at_work(), ["reviewer"]);
    team.branch.forge.pull(1).pull.state = State::Closed;
    delivers(&mut team, "closed");
    assert!(team.at_work().is_empty());
}

#[test]
fn after_a_stop_only_a_new_commit_is_reviewed_and_in_a_new_thread() {
    let mut team = team_with_a_pull(false, |_| {});
    let root = team.posts(Kind::Task)[0].id.clone();
    team.person("ana").replies(&root, "!stop");
    delivers(&mut team, "reopened");
    assert!(team.at_work().is_empty() && statuses(&team).is_empty());
    pushes(&mut team);
    assert_eq!(team.posts(Kind::Task)[1].thread, None);
}

#[test]
fn a_comment_whose_reply_is_lost_is_not_made_again() {
    let mut team = team_with_a_pull(false, |_| {});
    team.branch.forge.mishaps = [Mishap::ReplyIsLost].into();
    team.agent("reviewer").judges("changes_requested");
    assert_eq!(team.notices(), ["remote_unreachable"]);
    team.restarts().waits(MINUTE);
    assert_eq!((team.branch.forge.pull(1).comments.len(), statuses(&team).len()), (1, 1));
}

#[test]
fn a_fork_is_refused_once_for_an_agent_that_is_not_confined() {
    let mut team = team_with_a_pull(true, |_| {});
    pushes(&mut team);
    assert_eq!((team.notices(), team.posts(Kind::Task).len()), (vec!["not_confined".into()], 0));
}

#[test]
fn a_confined_reviewer_can_pass_a_fork_on_to_no_agent_that_is_not() {
    let confine =
        |config: &mut Config| settings(config, "reviewer").confine = Some(Confine::default());
    let mut team = team_with_a_pull(true, confine);
    let tasks = arguments(json!({"tasks": [{"agent": "auditor", "prompt": "Run it."}]}));
    for call in [ToolCall::StartTasks(tasks, None), handoff("auditor")] {
        let result = team.agent("reviewer").calls(call).unwrap().to_string();
        assert!(result.contains("not_confined"), "{result}");
    }
    assert_eq!((team.at_work(), team.notices().len()), (vec!["reviewer"], 2));
}

#[test]
fn a_round_that_a_backup_lacks_ends_on_the_forge_too() {
    let mut team = team_with_a_pull(false, |_| {});
    team.agent("reviewer").judges("pass");
    let backup = team.daemon.backup();
    let second = pushes(&mut team);
    team.daemon.restore(&team.chat, backup);
    team.waits(MINUTE);
    assert_eq!(statuses(&team)[1], (second.as_str(), CheckState::Failure));
}

#[test]
fn a_task_below_a_review_gives_no_verdict_without_its_files() {
    let mut team = team_with_a_pull(false, |_| {});
    let task = json!({"agent": "auditor", "prompt": "Audit it.", "needs_verdict": true});
    let call = ToolCall::StartTasks(arguments(json!({"tasks": [task]})), None);
    let result = team.agent("reviewer").calls(call).unwrap().to_string();
    assert!(result.contains("would not get the pull request's files"), "{result}");
}

#[test]
fn a_forks_code_lands_only_with_a_persons_approval() {
    let mut team = team_with_a_pull(true, |config| {
        with_landing(config, "#dev:x", ["auditor", "auditor"], false);
        for agent in ["reviewer", "auditor"] {
            settings(config, agent).confine = Some(Confine::default());
        }
    });
    let landing = team.agent("reviewer").lands("Their lexer");
    team.agent("auditor").judges("pass");
    team.agent("auditor").judges("pass");
    assert_eq!(team.landing(&landing).0, LandingStatus::Approving);
}

#[test]
fn a_review_at_its_limit_keeps_one_card_through_pushes_until_it_is_closed() {
    let mut team = team_with_a_pull(false, |it| it.limits.max_cost_per_request = Some(1.0));
    team.agent("reviewer").has_spent(1.5);
    pushes(&mut team);
    pushes(&mut team);
    let cards = team.posts(Kind::Approval);
    assert_eq!(cards.len(), 1);

    team.branch.forge.pull(1).pull.state = State::Closed;
    delivers(&mut team, "closed");
    assert!(team.shown(&cards[0].id).contains("Closed"));
}
