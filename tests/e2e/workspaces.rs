//! Worktrees, the sandbox, and the files that go in and out.

use taskloom::transports::EventId;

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
    let mut follows = Value::Null;
    let mut mine = std::path::PathBuf::new();
    let mut theirs = std::path::PathBuf::new();
    for version in ["first\n", "second\n"] {
        let turn = team.lead.turn().await;
        mine = turn.cwd().to_owned();
        std::fs::write(mine.join("new.rs"), version).unwrap();
        let started = turn
            .call(
                "start_task_threads",
                json!({"tasks": [{"agent": "reviewer", "prompt": "look", "follows": follows}]}),
            )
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

/// A repository, and a lead that is at work in a worktree of it.
async fn in_worktrees(change: impl FnOnce(&mut Team)) -> (Team, Person, EventId, Turn) {
    let mut team = Team::new();
    commit(&team.path("work"), &[("lib.rs", "old\n")]);
    for agent in ["lead", "reviewer"] {
        team.config["agents"][agent]["workspace"] = "worktree".into();
    }
    change(&mut team);
    team.start().await;
    let ana = team.person("ana").await;
    let root = ana.say("@lead change it").await;
    let turn = team.lead.turn().await;
    (team, ana, root, turn)
}

/// The files that the `git diff` after `words` in a prompt names.
fn changed(review: &Turn, words: &str) -> String {
    let command = review.text.split_once(words).unwrap().1.split('`').nth(1).unwrap();
    git(review.cwd(), &[&command.split(' ').collect::<Vec<_>>()[1..], &["--name-only"]].concat())
}

#[tokio::test]
async fn a_reviewer_is_told_the_change_and_what_is_new_in_a_later_round() {
    let (mut team, _, _, turn) = in_worktrees(|_| ()).await;
    commit(turn.cwd(), &[("committed.rs", "one\n")]);
    std::fs::write(turn.cwd().join("untracked.rs"), "one\n").unwrap();
    let first = turn.delegate("reviewer", "look").await["task_id"].clone();
    turn.finish("Asked.");
    let review = team.reviewer.turn().await;
    assert_eq!(changed(&review, "Its change is"), "committed.rs\nuntracked.rs\n");
    review.finish("One bug.");

    let turn = team.lead.turn().await;
    commit(&team.path("work"), &[("upstream.rs", "not the lead's\n")]);
    git(
        turn.cwd(),
        &["merge", "--no-edit", git(&team.path("work"), &["rev-parse", "HEAD"]).trim()],
    );
    std::fs::write(turn.cwd().join("untracked.rs"), "two\n").unwrap();
    turn.call(
        "start_task_threads",
        json!({"tasks": [{"agent": "reviewer", "prompt": "again", "follows": first}]}),
    )
    .await;
    let review = team.reviewer.turn().await;
    git(&team.path("work"), &["gc", "--quiet", "--prune=now"]);
    assert_eq!(changed(&review, "Its change is"), "committed.rs\nuntracked.rs\n");
    assert_eq!(changed(&review, "since the round before"), "untracked.rs\nupstream.rs\n");
}

#[tokio::test]
async fn a_shared_folders_change_keeps_its_base_when_it_is_committed_between_rounds() {
    let (mut team, _, _, turn) =
        in_worktrees(|team| team.config["agents"]["lead"]["workspace"] = "shared".into()).await;
    std::fs::write(turn.cwd().join("first.rs"), "one").unwrap();
    let first = turn.delegate("reviewer", "look").await["task_id"].clone();
    team.reviewer.turn().await.finish("One bug.");
    turn.finish("Asked.");
    let turn = team.lead.turn().await;
    commit(turn.cwd(), &[("second.rs", "two")]);
    turn.call(
        "start_task_threads",
        json!({"tasks": [{"agent": "reviewer", "prompt": "again", "follows": first}]}),
    )
    .await;
    assert_eq!(changed(&team.reviewer.turn().await, "Its change is"), "first.rs\nsecond.rs\n");
}

#[tokio::test]
async fn a_program_behind_a_dispatcher_checks_the_callers_files_and_the_caller_knows_what_it_runs()
{
    let check = "git diff --name-only $TASKLOOM_BASE $TASKLOOM_COMMIT | xargs cat";
    let (mut team, _, _, turn) = in_worktrees(|team| {
        team.add("check", json!({"run": ["sh", "-c", check], "workspace": "worktree"}));
        team.add("blind", json!({"run": ["true"]}));
        team.add("gate", json!({"dispatch": ["check", "blind"]}));
        team.config["agents"]["gate"]["workdir"] = ".".into();
    })
    .await;
    std::fs::write(turn.cwd().join("lib.rs"), "walrus\n").unwrap();
    let started = turn
        .call(
            "start_task_threads",
            json!({"tasks": [{"agent": "blind", "prompt": "test"}], "notify": "none"}),
        )
        .await;
    let note = started["results"][0]["note"].as_str().unwrap();
    assert!(note.contains("fixed command `true`") && note.contains("lacks your changes"), "{note}");
    turn.delegate("gate", "check it").await;
    turn.finish("Asked.");
    let woken = team.lead.turn().await.text;
    assert!(
        woken.contains("**check**: pass\nwalrus")
            && woken.contains("**blind**: failed")
            && woken.contains("1 of 2"),
        "{woken}"
    );
}

#[tokio::test]
async fn a_branch_that_a_post_names_merges_as_all_of_the_work_so_far() {
    let (mut team, ana, root, turn) = in_worktrees(|_| ()).await;
    let repository = team.path("work");
    let mine = turn.cwd().to_owned();
    let after_merging = |post: &str| {
        assert_eq!(post.matches('`').count(), 2, "{post}");
        git(&repository, &["merge", "--no-edit", post.split('`').nth(1).unwrap()]);
        std::fs::read_to_string(repository.join("new.rs")).unwrap()
    };
    turn.finish("Nothing yet.");
    assert_eq!(ana.sees("answer", 1).await.text, "Nothing yet.");

    ana.reply(&root, "go on").await;
    let turn = team.lead.turn().await;
    std::fs::write(mine.join("new.rs"), "first").unwrap();
    turn.finish("So far.");
    assert_eq!(after_merging(&ana.sees("answer", 2).await.text), "first");
    assert_eq!(
        git(&mine, &["status", "--porcelain"]),
        "?? new.rs\n",
        "the agent's own view has not changed"
    );

    ana.reply(&root, "go on").await;
    let turn = team.lead.turn().await;
    std::fs::write(mine.join("new.rs"), "second").unwrap();
    turn.delegate("reviewer", "look").await;
    turn.finish("");
    let _review = team.reviewer.turn().await;
    ana.reply(&root, "!stop").await;
    assert_eq!(after_merging(&ana.sees("stopped", 1).await.text), "second");
}

#[tokio::test]
async fn saving_work_runs_no_filter_of_a_nested_repository_and_moves_no_branch_that_is_checked_out()
{
    let (mut team, ana, root, turn) = in_worktrees(|_| ()).await;
    let nested = turn.cwd().join("nested");
    let trace = team.path("trace");
    std::fs::create_dir(&nested).unwrap();
    commit(&nested, &[("file", "one"), (".gitattributes", "* filter=own")]);
    commit(turn.cwd(), &[]);
    git(&nested, &["config", "filter.own.clean", &format!("touch {}; cat", trace.display())]);
    std::fs::write(nested.join("file"), "two").unwrap();
    turn.finish("Done.");
    let branch = ana.sees("answer", 1).await.text.split('`').nth(1).unwrap().to_owned();
    assert!(branch.starts_with("taskloom/work/") && !trace.exists(), "{branch}");

    git(&team.path("work"), &["switch", "--quiet", &branch]);
    ana.reply(&root, "go on").await;
    let turn = team.lead.turn().await;
    std::fs::write(turn.cwd().join("lib.rs"), "new").unwrap();
    turn.finish("Done.");
    let other = ana.sees("answer", 2).await.text.split('`').nth(1).unwrap().to_owned();
    assert_eq!(git(&team.path("work"), &["show", &format!("{other}:lib.rs")]), "new");
    assert_eq!(git(&team.path("work"), &["status", "--porcelain"]), "");
}

#[tokio::test]
async fn a_sandboxed_agent_has_its_folder_and_its_socket_and_nothing_of_the_daemons() {
    if !machine_has(&["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"]) {
        return;
    }
    let mut team = Team::new();
    let probe = "echo mine > own && echo wrote; touch ../outside 2>&- || echo read-only; \
                 cat ../taskloom.toml 2>&-; ls -A ../data; ls ../run | cut -c1-7; \
                 grep -la 'taskloom.run.$' /proc/[0-9]*/cmdline; true";
    team.add("boxed", json!({"run": ["sh", "-c", probe], "sandbox": true}));
    team.start().await;
    team.person("ana").await.say("@lead hold another socket open").await;
    let _turn = team.lead.turn().await;
    let task =
        team.json(&["assign", "boxed", "look around", "--room", "#dev:local", "--wait"]).await;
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
    assert!(
        !report.status.success()
            && String::from_utf8_lossy(&report.stdout).contains("sandbox_unavailable")
    );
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
    for (file, code) in [
        ("../taskloom.toml", "outside_workdir"),
        ("notes", "credential_found"),
        ("huge", "too_large"),
    ] {
        let refusal = turn
            .call("send_message", json!({"room": "#dev:local", "text": "here", "files": [file]}))
            .await;
        assert_eq!(refusal["error"]["code"], code);
    }
    let oversized =
        turn.call("send_message", json!({"room": "#dev:local", "text": "x".repeat(5 << 20)})).await;
    assert!(oversized["error"]["message"].as_str().unwrap().contains("4 MiB"));
    assert!(ana.posts("message").await.is_empty());
}
