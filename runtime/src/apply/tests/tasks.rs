//! The life of a task.

use super::*;
use crate::{
    Assignment,
    apply::Assigned,
    config::{Peer, Schedule},
};

const PAST_ITS_DEADLINE: (TaskStatus, Option<Reason>) =
    (TaskStatus::Failed, Some(Reason::Deadline));

fn with_ten_minutes() -> Team {
    Team::of(["lead", "reviewer"]).with(|config| config.limits.task_deadline = 10 * MINUTE)
}

#[test]
fn a_caller_hears_a_result_once_despite_a_crash() {
    let mut team = Team::of(["lead", "reviewer"]);
    let review = team.agent("lead").assigns("reviewer", "Check the parser");
    team.agent("reviewer").completes(&review, "Looks right");
    team.crashes().restarts().settles();
    assert_eq!(team.agent("lead").results_heard(), ["Looks right"]);
}

#[test]
fn a_task_fails_at_task_deadline_and_its_turn_is_cancelled() {
    let mut team = with_ten_minutes();
    let review = team.agent("lead").assigns("reviewer", "Look");
    assert_eq!(team.waits(10 * MINUTE - SECOND).at_work(), ["reviewer"]);
    assert_eq!(team.waits(SECOND).state_of(&review), PAST_ITS_DEADLINE);
    assert_eq!(team.at_work(), ["lead"]);
}

#[test]
fn a_deadline_counts_neither_a_wait_for_a_person_nor_downtime() {
    let mut team = with_ten_minutes();
    let review = team.agent("lead").assigns("reviewer", "Look");
    let card = team.waits(4 * MINUTE).agent("reviewer").asks_to_run("make").unwrap();
    team.waits(30 * MINUTE).person("ana").reacts(&card, "✅");
    team.crashes().waits(DAY).restarts();
    assert_eq!(team.waits(6 * MINUTE - SECOND).state_of(&review).0, TaskStatus::Running);
    assert_eq!(team.waits(SECOND).state_of(&review), PAST_ITS_DEADLINE);
}

#[test]
fn a_caller_can_shorten_a_deadline_and_never_lengthen_it() {
    let mut team = with_ten_minutes();
    team.person("ana").says("@lead work");
    let task =
        |minutes| json!({"agent": "reviewer", "prompt": "Look", "deadline_minutes": minutes});
    team.agent("lead").starts_tasks(json!({"tasks": [task(1), task(600)]}));
    assert_eq!(team.waits(MINUTE).posts(Kind::Result).len(), 1);
    assert_eq!(team.waits(9 * MINUTE).posts(Kind::Result).len(), 2);
}

#[test]
fn a_recorded_summary_outlasts_the_deadline() {
    let mut team = with_ten_minutes();
    let review = team.agent("lead").assigns("reviewer", "Look");
    let summary = ToolCall::CompleteTask(arguments(json!({"summary": "Fine."})));
    team.agent("reviewer").calls(summary).unwrap();
    assert_eq!(team.waits(HOUR).state_of(&review), (TaskStatus::Complete, None));
}

#[test]
fn a_task_that_needs_a_verdict_gets_one_reminder_and_then_fails() {
    let mut team = Team::of(["reviewer"]);
    let assignment = Assignment::new("reviewer", "Look", "#dev:x").needing_verdict();
    let Assigned { task, .. } = team.is_asked(Input::Assign(assignment)).unwrap();
    team.agent("reviewer").answers("It passes.");
    assert!(team.agent("reviewer").prompt().contains("no verdict"));
    team.agent("reviewer").answers("I said that it passes.");
    assert_eq!(team.state_of(&task), (TaskStatus::Failed, Some(Reason::NoResult)));
}

#[test]
fn a_repeated_call_starts_nothing_new_and_notify_all_is_one_turn() {
    let mut team = Team::of(["lead", "reviewer", "tester"]);
    team.person("ana").says("@lead work");
    let tasks = ["reviewer", "tester"].map(|agent| json!({"agent": agent, "prompt": "Look"}));
    let call = json!({"tasks": tasks, "notify": "all"});
    team.agent("lead").starts_tasks(call.clone());
    assert_eq!(team.crashes().restarts().agent("lead").starts_tasks(call)["replayed"], true);
    team.agent("lead").answers("");
    team.agent("reviewer").answers("Fine.");
    assert_eq!(team.at_work(), ["tester"]);
    team.agent("tester").answers("Green.");
    assert_eq!(team.agent("lead").turn().plan.items.len(), 2);
}

#[test]
fn a_queued_task_starts_when_its_role_gets_a_holder() {
    let mut team = Team::of(["lead", "reviewer"]);
    team.person("ana").says("@lead work");
    let call = json!({"tasks": [{"agent": "security", "prompt": "Audit"}], "queue": true});
    assert_eq!(team.agent("lead").starts_tasks(call)["results"][0]["status"], "queued");
    team.reloads(|config| settings(config, "reviewer").roles = vec!["security".into()]);
    assert_eq!(team.at_work(), ["lead", "reviewer"]);
}

#[test]
fn a_task_for_a_peer_ends_only_by_that_peers_result() {
    let mut team = Team::of(["lead"]).with(|config| {
        for name in ["auditor", "other"] {
            let peer = Peer { user: user(name).to_string(), ..Peer::default() };
            config.peers.insert(name.into(), peer);
        }
    });
    team.chat.add_room("!shared", &["lead", "auditor", "other", "ana"]);
    team.person("ana").in_room("!shared").says("@lead work");
    let audit = team.agent("lead").assigns("auditor", "Audit");
    for peer in ["other", "auditor"] {
        let mut message = taskloom_transports::Message::text(peer);
        let mark =
            json!({"v": 1, "id": peer, "kind": "result", "task_id": audit, "status": "complete"});
        message.mark = Some(mark);
        team.person(peer).in_room("!shared").sends(taskloom_transports::Content::Message(message));
    }
    assert_eq!(team.settles().agent("lead").results_heard(), ["auditor"]);
}

#[test]
fn a_schedules_missed_runs_make_one_and_its_failure_mentions_the_approvers() {
    let nightly: Schedule = arguments(
        json!({"cron": "0 2 * * *", "agent": "lead", "room": "#dev:x", "prompt": "Tidy"}),
    );
    let mut team = Team::of(["lead"]).with(|config| config.schedules.push(nightly));
    team.crashes().waits(3 * DAY).restarts();
    assert_eq!(team.at_work(), ["lead"]);
    team.agent("lead").answers("");
    assert_eq!(team.last_post().mentions, [user("ana")]);
}
