//! Worktrees, the sandbox, and the files that go in and out.

use crate::support::*;

#[tokio::test]
async fn each_round_of_a_review_sees_the_callers_work_and_gc_keeps_what_is_unsaved() {
    let mut team = Team::new();
    commit(&team.path("work"), &[("lib.rs", "old\n"), (".gitignore", "prepared\n")]);
    for agent in ["lead", "reviewer"] {
        team.config["agents"][agent]["workspace"] = "worktree".into();
        team.config["agents"][agent]["setup"] = json!(["touch", "prepared"]);
    }
    team.start().await;
    let ana = team.person("ana").await;
    let root = ana.say("@lead change it").await;
    let (mut follows, mut mine, mut theirs) = (Value::Null, Default::default(), std::path::PathBuf::new());
    for version in ["first\n", "second\n"] {
        let turn = team.lead.turn().await;
        mine = turn.cwd().to_owned();
        std::fs::write(mine.join("new.rs"), version).unwrap();
        let started = turn
            .call("start_task_threads", json!({"tasks": [{"agent": "reviewer", "prompt": "look", "follows": follows}]}))
            .await;
        follows = started["results"][0]["task_id"].clone();
        turn.finish("Asked.");
        let review = team.reviewer.turn().await;
        theirs = review.cwd().to_owned();
        assert!(theirs != mine && theirs.join("prepared").exists());
        assert_eq!(std::fs::read_to_string(theirs.join("new.rs")).unwrap(), version);
        review.finish("Fine.");
    }
    team.lead.turn().await.finish("Done.");
    assert!(ana.sees("answer", 3).await.text.contains("taskloom/"));
    ana.reply(&root, "!diff").await;
    assert!(ana.sees("diff", 1).await.text.contains("+second"));
    assert_eq!(team.json(&["gc"]).await, json!({"removed": [theirs], "unsaved": [mine]}));
    assert_eq!(git(&team.path("work"), &["status", "--porcelain"]), "");
}

#[tokio::test]
async fn a_sandboxed_agent_has_its_folder_and_its_socket_and_nothing_of_the_daemons() {
    if !machine_has(&["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"]) {
        return;
    }
    let mut team = Team::new();
    let probe = "echo mine > own && echo wrote; touch ../outside 2>&- || echo read-only; cat ../taskloom.toml 2>&-; ls -A ../data; \
                 ls ../run | cut -c1-7; grep -la 'taskloom.run.$' /proc/[0-9]*/cmdline; true";
    team.add("boxed", json!({"run": ["sh", "-c", probe], "sandbox": true}));
    team.start().await;
    team.person("ana").await.say("@lead hold another socket open").await;
    let _turn = team.lead.turn().await;
    let task = team.json(&["assign", "boxed", "look around", "--room", "#dev:local", "--wait"]).await;
    assert_eq!(
        (&task["summary"], &task["verdict"]),
        (&json!("```\nwrote\nread-only\nfiles\ncontext\n```"), &json!("pass"))
    );
}

#[tokio::test]
async fn without_bubblewrap_a_sandboxed_agent_does_not_start() {
    let mut team = Team::new();
    team.config["agents"]["lead"]["sandbox"] = true.into();
    team.save();
    let report = team.command(&["doctor"]).env("PATH", "/nowhere").output().await.unwrap();
    assert!(!report.status.success() && String::from_utf8_lossy(&report.stdout).contains("sandbox_unavailable"));
}

#[tokio::test]
async fn only_an_actors_own_harmless_files_are_sent() {
    let mut team = Team::new();
    team.start().await;
    let ana = team.person("ana").await;
    ana.say("@lead send it").await;
    let turn = team.lead.turn().await;
    std::fs::write(team.path("work/notes"), format!("one\nkey=ghp_{}\n", "a1".repeat(18))).unwrap();
    std::fs::File::create(team.path("work/huge")).unwrap().set_len(51 << 20).unwrap();
    for (file, code) in [("../taskloom.toml", "outside_workdir"), ("notes", "credential_found"), ("huge", "too_large")]
    {
        let refusal = turn.call("send_message", json!({"room": "#dev:local", "text": "here", "files": [file]})).await;
        assert_eq!(refusal["error"]["code"], code);
    }
    let oversized = turn.call("send_message", json!({"room": "#dev:local", "text": "x".repeat(5 << 20)})).await;
    assert!(oversized["error"]["message"].as_str().unwrap().contains("4 MiB"));
    assert!(ana.posts("message").await.is_empty());
}
