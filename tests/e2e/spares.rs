//! What is made ahead of need is as good as what is made for a request, and is never left behind.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::*;

/// Each start of the lead, and each `setup`, adds a line to an ignored file in its folder.
fn with_a_spare() -> Team {
    let mut team = Team::new();
    commit(&team.path("work"), &[("lib.rs", "old\n"), (".gitignore", "*.log\n")]);
    let lead = &mut team.config["agents"]["lead"];
    let start = format!("echo start >>starts.log; exec {BINARY} __taskloom bridge");
    lead["command"] = json!(["sh", "-c", start]);
    lead["workspace"] = "worktree".into();
    lead["setup"] = json!(["sh", "-c", "cat lib.rs >>setup.log"]);
    lead["spare"] = 1.into();
    team
}

fn worktrees(team: &Team) -> Vec<PathBuf> {
    let entries = fs::read_dir(team.path("data/worktrees")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

/// The worktree that has this file, and is none of `others`.
async fn spare_with(team: &Team, file: &str, others: &[&Path]) -> PathBuf {
    let is_it = |path: &PathBuf| path.join(file).exists() && !others.contains(&path.as_path());
    until("a spare", async || worktrees(team).into_iter().find(is_it)).await
}

#[tokio::test]
async fn a_new_thread_gets_a_worktree_that_is_set_up_and_a_process_in_its_sandbox() {
    if !can_confine() {
        return;
    }
    for (key, value) in [("sandbox", json!(true)), ("confine", json!({"read": ["lead.sock"]}))] {
        let mut team = with_a_spare();
        team.config["agents"]["lead"][key] = value;
        team.start().await;
        let spare = spare_with(&team, "starts.log", &[]).await;
        let ana = team.person("ana").await;
        ana.say("@lead change it").await;
        let turn = team.lead.turn().await;
        assert_eq!(turn.cwd(), spare);
        assert_eq!(
            [read(spare.join("setup.log")), read(spare.join("starts.log"))],
            ["old\n", "start\n"]
        );
        assert_eq!(turn.delegate("reviewer", "look").await["status"], "started");
        turn.finish("Asked.");

        let next = spare_with(&team, "starts.log", &[&spare]).await;
        ana.say("@lead something else").await;
        assert_eq!(team.lead.turn().await.cwd(), next);
    }
}

#[tokio::test]
async fn a_spare_moves_to_the_newest_commit_or_to_its_tasks_files_and_is_set_up_as_a_new_one() {
    let mut team = with_a_spare();
    team.start().await;
    let spare = spare_with(&team, "setup.log", &[]).await;
    commit(&team.path("work"), &[("lib.rs", "new\n")]);
    let ana = team.person("ana").await;
    ana.say("@lead change it").await;
    let turn = team.lead.turn().await;
    assert_eq!(turn.cwd(), spare);
    assert_eq!([read(spare.join("lib.rs")), read(spare.join("setup.log"))], ["new\n"; 2]);
    turn.finish("Done.");

    let next = spare_with(&team, "setup.log", &[&spare]).await;
    ana.say("@reviewer have it checked").await;
    let turn = team.reviewer.turn().await;
    fs::write(turn.cwd().join("lib.rs"), "uncommitted\n").unwrap();
    turn.delegate("lead", "look").await;
    let task = team.lead.turn().await;
    assert_eq!(task.cwd(), next);
    assert_eq!(read(next.join("setup.log")), "uncommitted\n");
}

#[tokio::test]
async fn a_restart_removes_a_spare_and_keeps_one_that_a_thread_has_taken() {
    let mut team = with_a_spare();
    team.start().await;
    let taken = spare_with(&team, "setup.log", &[]).await;
    let ana = team.person("ana").await;
    ana.say("@lead change it").await;
    let turn = team.lead.turn().await;
    fs::write(taken.join("lib.rs"), "the lead's work").unwrap();
    turn.finish("Done.");
    let left = spare_with(&team, "setup.log", &[&taken]).await;
    assert_eq!(team.json(&["gc"]).await, json!({"removed": [], "unsaved": [taken]}));

    team.config["agents"]["lead"]["spare"] = 0.into();
    team.start().await;
    let branch = format!("taskloom/{:.10}", left.file_name().unwrap().to_str().unwrap());
    until("the spare to go", async || {
        let has_branch = git(&team.path("work"), &["branch"]).contains(&branch);
        (!left.exists() && !has_branch).then_some(())
    })
    .await;
    assert_eq!(read(taken.join("lib.rs")), "the lead's work");
}

#[tokio::test]
async fn what_a_spares_failed_setup_has_left_is_gone_when_its_thread_runs_that_again() {
    let mut team = with_a_spare();
    let setup = format!("mkdir built.log && test -e {}", team.path("mended").display());
    team.config["agents"]["lead"]["setup"] = json!(["sh", "-c", setup]);
    team.start().await;
    let spare = spare_with(&team, "built.log", &[]).await;
    let has_failed = || team.log.lock().unwrap().contains("a spare can't be made");
    until("the failure", async || has_failed().then_some(())).await;
    write(&team.path("mended"), "");
    team.person("ana").await.say("@lead change it").await;
    assert_eq!(team.lead.turn().await.cwd(), spare);
}

#[tokio::test]
async fn a_host_that_a_spares_setup_or_process_wants_is_asked_about_in_its_thread() {
    if !can_confine() {
        return;
    }
    let later = "until [ -e go.log ]; do sleep 0.1; done; curl -s wanted.invalid";
    let start = format!("({later}) >waits.log & exec {BINARY} __taskloom bridge");
    let setup = "curl -s wanted.invalid >refusal.log; touch waits.log";
    for (key, script) in [("setup", setup), ("command", &start)] {
        let mut team = with_a_spare();
        let lead = &mut team.config["agents"]["lead"];
        lead["confine"] = json!({"read": ["lead.sock"], "other_hosts": "ask"});
        lead[key] = json!(["sh", "-c", script]);
        team.start().await;
        let spare = spare_with(&team, "waits.log", &[]).await;
        let ana = team.person("ana").await;
        ana.say("@lead change it").await;
        let mut _turn = None;
        if key == "command" {
            _turn = Some(team.lead.turn().await);
            fs::write(spare.join("go.log"), "").unwrap();
        }
        assert!(ana.sees("approval", 1).await.text.contains("wanted.invalid"));
    }
}
