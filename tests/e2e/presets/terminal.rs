//! A person's own Codex, joined to the team by the line that `init` prints.

use std::process::Stdio;

use taskloom::config::Preset::Codex;

use super::setup::Real;
use crate::support::*;

#[tokio::test]
async fn codex_has_its_uncommitted_work_reviewed_and_reads_the_verdict_across_a_restart() {
    let in_worktrees = |team: &mut Team| {
        team.config["agents"]["reviewer"]["workspace"] = "worktree".into();
        team.add("desk", json!({"terminal": "@ana:local"}));
    };
    let Some(mut real) = Real::start(&[], in_worktrees).await else { return };
    git(&real.team.path("work"), &["worktree", "add", "--quiet", "-b", "mine", "../mine"]);
    let advice = String::from_utf8(real.team.cli(&["init", "--yes"]).await.stdout).unwrap();
    let line = advice.lines().find(|line| line.contains("codex mcp add")).unwrap();
    let script = format!("{line}; codex exec --dangerously-bypass-approvals-and-sandbox 'Do it'");
    let mut shell = real.shell_with(Codex, &script).await;
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut codex = shell.current_dir(real.team.path("mine")).spawn().unwrap();

    let model = real.model.clone();
    model.request().await.call("exec_command", json!({"cmd": "echo 'Launch on Sunday' > plan"}));
    let task = json!({"agent": "reviewer", "prompt": "review my plan", "needs_verdict": true});
    model.request().await.call_context_tool("start_task_threads", json!({"tasks": [task]}));
    let waiting = model.request().await;
    real.team.reviewer.turn().await;

    real.start_daemon().await;
    let review = real.team.reviewer.turn().await;
    assert_eq!(std::fs::read_to_string(review.cwd().join("plan")).unwrap(), "Launch on Sunday\n");
    let verdict = json!({"summary": "Nobody works on Sundays.", "verdict": "changes_requested"});
    review.call("complete_task", verdict).await;
    review.finish("");
    waiting.call_context_tool("next_turn", json!({}));
    let informed = model.request().await;
    assert!(informed.holds("verdict changes_requested") && informed.holds("works on Sundays"));

    let body = informed.body.to_string();
    let turn = &body.split_once("with the turn_id ").unwrap().1[..32];
    informed.call_context_tool("end_turn", json!({"turn_id": turn, "text": "Monday, then."}));
    model.request().await.say("The reviewer objects.");
    assert_eq!(real.ana.sees("answer", 1).await.text, "Monday, then.");
    assert!(soon("Codex to exit", codex.wait()).await.unwrap().success());
    assert_eq!(git(&real.team.path("mine"), &["status", "--porcelain"]), "?? plan\n");
}
