//! Pins what people and models are told as they use the commands and the tools, rightly and
//! wrongly.

use insta::assert_snapshot;
use taskloom_transports::Content;

use super::*;
use crate::{Assignment, Error, JournalPage, apply::Assigned};

/// The room, and then the journal.
fn all_said(team: &Team) -> String {
    let mut lines = Vec::new();
    for event in &team.chat.events {
        let sender = event.sender.local_part();
        match &event.content {
            Content::Message(it) => lines.push(format!("{} {sender}: {}", event.id, it.text)),
            Content::Edit { target, message } => lines.push(format!("{target} → {}", message.text)),
            _ => {}
        }
    }
    let journal = team.daemon.read(|db| db.journal(None, None, None));
    let JournalPage::Ok { events, .. } = journal else { unreachable!() };
    for row in events {
        lines.push(format!("[{} by {}] {}", row.kind, row.origin, row.summary));
    }
    lines.join("\n")
}

fn told(result: crate::Result<serde_json::Value>) -> String {
    match result {
        Ok(value) => value.to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_answers_to_commands() {
    let mut team = Team::of(["lead", "reviewer"]);
    let in_the_room = [
        "!status",
        "!stop",
        "!approve",
        "!retry",
        "@lead !stpo",
        "!me",
        "!me fr Mars/Olympus",
        "!me fr-CA America/Toronto",
        "!brief soon",
        "!brief 8.05",
        "!brief off",
        "!catchup whenever",
    ];
    for command in in_the_room {
        team.person("ana").says(command);
    }
    let request = team.person("ana").says("@lead fix the parser");
    team.agent("lead").assigns("reviewer", "Check the parser");
    team.person("ana").says("@lead fix the lexer");
    let in_the_thread = [
        "!status",
        "!diff",
        "!model",
        "!model large",
        "!mode plan",
        "!/nothing",
        "!/logout",
        "!retry",
        "!new",
    ];
    for command in in_the_thread {
        team.waits(SECOND).person("ana").replies(&request, command);
    }
    team.person("bob").replies(&request, "!mode");

    team.agent("reviewer").asks_to_run("make").unwrap();
    let review = team.posts(Kind::Task).remove(0).id;
    for command in ["!status", "!stop", "!approve"] {
        team.person("ana").says(command);
    }
    team.person("bob").replies(&review, "!approve");
    team.person("ana").replies(&review, "!status");
    team.person("ana").replies(&review, "!deny too slow");
    team.person("ana").replies(&review, "!status");
    team.person("ana").replies(&request, "!stop");
    team.person("ana").replies(&request, "!status");
    assert_snapshot!(all_said(&team));
}

#[test]
fn the_results_of_tools() {
    let mut team = Team::of(["lead", "reviewer"]).with(with_a_build_machine);
    let tasks = |call| ToolCall::StartTasks(arguments(call), None);
    let one = |task| tasks(json!({"tasks": [task]}));
    let complete = || ToolCall::CompleteTask(arguments(json!({"summary": "Fine."})));
    let claim_of = |resource: &str, minutes: u32, start: Option<&str>| {
        let call =
            json!({"resource": resource, "reason": "x", "minutes": minutes, "starts_at": start});
        ToolCall::ClaimCapacity(arguments(call))
    };
    let once = |prompt: &str| {
        let task = json!({"agent": "reviewer", "prompt": prompt, "needs_verdict": true});
        tasks(json!({"tasks": [task], "operation_id": "the-review"}))
    };
    let calls = [
        ("lead", one(json!({"agent": "nobody", "prompt": "Look"}))),
        ("lead", one(json!({"agent": "reviewer@nowhere", "prompt": "Look"}))),
        ("lead", one(json!({"agent": "reviewer", "prompt": "Look", "follows": "task-0"}))),
        ("lead", one(json!({"agent": "reviewer", "prompt": "x".repeat(300_000)}))),
        ("lead", handoff("nobody")),
        ("lead", once("Look")),
        ("lead", once("Look")),
        ("lead", once("Look again")),
        ("lead", handoff("reviewer")),
        ("lead", complete()),
        ("lead", ToolCall::CancelTask("task-0".into())),
        ("lead", ToolCall::Ask { question: "Which branch?".into(), options: Vec::new() }),
        ("lead", claim_of("gpu", 10, None)),
        ("lead", claim_of("build", 0, None)),
        ("lead", claim("pr")),
        ("lead", claim_of("build", 10, Some("2027-01-15T08:05:00Z"))),
        ("lead", claim_of("build", 10, Some("2027-01-16T08:00:00Z"))),
        ("lead", ToolCall::ReleaseCapacity("claim-0".into())),
        ("reviewer", claim("release")),
        ("reviewer", complete()),
        ("reviewer", handoff("lead")),
        ("reviewer", complete()),
        ("reviewer", one(json!({"agent": "lead", "prompt": "Fix"}))),
        ("lead", tasks(json!({"tasks": [{"agent": "lead", "prompt": "A"}], "notify": "all"}))),
        ("lead", tasks(json!({"tasks": [{"agent": "lead", "prompt": "B"}], "notify": "none"}))),
    ];
    team.person("ana").says("@lead work");
    let mut lines: Vec<_> = calls.map(|(agent, call)| told(team.agent(agent).calls(call))).into();
    lines.push(team.agent("lead").turn().plan.introduction);
    lines.push(team.crashes().waits(2 * HOUR).restarts().agent("lead").prompt());
    lines.push(all_said(&team));
    assert_snapshot!(lines.join("\n"));
}

#[test]
fn the_refusals_of_an_assignment() {
    let mut team = Team::of(["lead"]);
    let assignments = [
        Assignment::new("lead", " ", DEV),
        Assignment::new("lead", "x".repeat(300_000), DEV),
        Assignment::new("lead", "Look", "#web:x"),
        Assignment::new("nobody", "Look", DEV),
        Assignment::new("lead", "Look", DEV).once("short".to_owned()),
    ];
    let mut refusals: Vec<Error> =
        assignments.map(|it| team.is_asked::<Assigned>(Input::Assign(it)).unwrap_err()).into();
    refusals.push(team.daemon.apply(&team.chat, Input::StopTask("task-0".into())).unwrap_err());
    assert_snapshot!(refusals.iter().map(|error| format!("{error}\n")).collect::<String>());
}
