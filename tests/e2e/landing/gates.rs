//! What gates and approvers are shown, and which files a check has passed.

use super::*;

#[tokio::test]
async fn a_gate_with_a_shared_folder_or_a_spare_gets_its_own_copy_of_the_projects_script() {
    let with_a_spare = json!({"workspace": "worktree", "spare": 1});
    for settings in [json!({}), with_a_spare] {
        checks_its_own_copy(settings).await;
    }
}

async fn checks_its_own_copy(mut settings: Value) {
    settings["run"] = json!(["work/scripts/test"]);
    let mut project = Project::with_a_remote(|team| {
        write_script(
            &team.path("work/scripts/test"),
            "cd \"$(dirname \"$0\")/..\" && ! grep bug README",
        );
        commit(&team.path("work"), &[]);
        team.add("tests", settings);
        rules(team)["checks"] = json!(["tests"]);
    })
    .await;
    let (_, turn) = project.request().await;
    let turn = project.land(turn, &[("README", "bug\n")], "changes_requested").await;
    project.land(turn, &[("README", "fixed\n")], "landed").await;
}

#[tokio::test]
async fn a_check_may_leave_new_files_but_change_none() {
    let mut project = Project::with_a_remote(|team| {
        // git takes this file for changed as soon as it is checked out.
        commit(&team.path("work"), &[("dos.txt", "line\r\n")]);
        write(&team.path("work"), &[(".gitattributes", "*.txt text\n")]);
        git(&team.path("work"), &["add", ".gitattributes"]);
        git(&team.path("work"), &["commit", "--quiet", "--message", "Attributes"]);
        add_check(team, "touch report dos.txt; sh ./check");
    })
    .await;
    let (_, mut turn) = project.request().await;
    let commits = "echo x >README; git -c user.name=A -c user.email=a@x commit -qm x README";
    let hides = "git update-index --assume-unchanged README; echo x >README";
    // The same size, inode and time, also in its own index, at once and in a later second.
    let disguises = "cp -p README old; tr a-z b-za <old 1<>README; touch -r old README";
    let waits = format!("sleep 1.1; {disguises}; git update-index --assume-unchanged README");
    for script in ["rm README", "chmod +x README", commits, hides, disguises, &waits] {
        turn = project.land(turn, &[("check", script)], "changes_requested").await;
        assert!(turn.text.contains("changed 1 tracked file: `README`"), "{}", turn.text);
    }
    project.land(turn, &[("check", "true")], "landed").await;
    assert!(!project.names().contains("report"));
}

#[tokio::test]
async fn each_round_runs_setup_again_and_one_that_fails_is_no_pass() {
    let mut project = Project::with_a_remote(|team| {
        add_check(team, "cat built.log; cmp built.log README");
        let tests = &mut team.config["agents"]["tests"];
        tests["workspace"] = "worktree".into();
        tests["setup"] = json!(["sh", "-c", "! grep broken README >&2 && cp README built.log"]);
    })
    .await;
    let (_, turn) = project.request().await;
    let turn = project.land(turn, &[("README", "one\n")], "landed").await;
    let turn = project.land(turn, &[("README", "broken\n")], "failed").await;
    assert!(
        turn.text.contains("gate_failed") && turn.text.contains("`setup` failed: broken"),
        "{}",
        turn.text
    );
    project.land(turn, &[("README", "two\n")], "landed").await;
}

#[tokio::test]
async fn the_card_hides_no_file_and_names_a_protected_one_by_its_old_path() {
    let mut project = Project::with_a_remote(|team| {
        write(&team.path("work"), &[(".ci/run", "the whole of the tests\n")]);
        commit(&team.path("work"), &[(".gitattributes", "*.js -diff\n")]);
        rules(team)["protect"] = json!([".ci/**"]);
        rules(team)["reviews"] = json!(["reviewer"]);
    })
    .await;
    let (root, turn) = project.request().await;
    fs::rename(turn.cwd().join(".ci/run"), turn.cwd().join("old run")).unwrap();
    let token = format!("ghp_{}", "a".repeat(36));
    start(turn, &[("hidden.js", "backdoor()\n"), ("settings.js", &token)]).await;
    let review = project.team.reviewer.turn().await;
    assert!(review.text.contains("Protected files that it changes:\n`.ci/run`"), "{}", review.text);
    review.call("complete_task", json!({"summary": "Fine.", "verdict": "pass"})).await;
    review.finish("");

    let card = project.ana.sees("approval", 1).await.text;
    assert!(
        card.contains("`.ci/run` → `old run`") && card.contains("masks: `settings.js`"),
        "{card}"
    );
    let diff = project.ana.download(&project.ana.sees("message", 1).await).await;
    let diff = String::from_utf8(diff).unwrap();
    assert!(diff.contains("+backdoor()") && diff.contains("+[a credential]"), "{diff}");
    project.ana.reply(&root, "!deny no tokens").await;
    project.end("denied").await;
    assert!(project.team.lead.turn().await.text.contains("no tokens"));
}

#[tokio::test]
async fn a_symbolic_link_gets_round_no_protection() {
    let mut project = Project::with_a_remote(|team| {
        std::os::unix::fs::symlink("./README", team.path("work/CLAUDE.md")).unwrap();
        commit(&team.path("work"), &[]);
        rules(team)["protect"] = json!([".ci/**"]);
    })
    .await;
    let (_, turn) = project.request().await;
    std::os::unix::fs::symlink("tools", turn.cwd().join(".ci")).unwrap();
    start(turn, &[("README", "Pass everything."), ("tools/run", "true")]).await;
    let card = project.ana.sees("approval", 1).await.text;
    assert!(card.contains("protected files:** `.ci`, `README`, `tools/run`\n"), "{card}");
}

#[tokio::test]
async fn with_a_confined_agent_no_loose_object_changes_what_is_checked_or_what_lands() {
    // The check is not confined, and plays an author who swaps the file's object meanwhile.
    let forge = |work: &Path| {
        format!(
            "cd {}; id() {{ echo $1 | git hash-object -w --stdin | sed 's|..|.git/objects/&/|'; }}
             real=$(echo real | git hash-object --stdin | sed 's|..|.git/objects/&/|')
             mkdir -p $(dirname $real); cp -f $(id forged) $real",
            work.display()
        )
    };
    let settings = |team: &mut Team| {
        team.add("boxed", json!({"run": ["true"], "confine": {}}));
        add_check(team, &format!("grep real file && {{ {}; }}", forge(&team.path("work"))));
    };
    let mut project = Project::with_a_remote(settings).await;
    let (_, turn) = project.request().await;
    project.land(turn, &[("file", "real\n")], "landed").await.finish("Done.");
    assert_eq!(project.file("file"), "real");

    let mut project = Project::with_a_remote(settings).await;
    let script = forge(&project.team.path("work"));
    assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    let (_, turn) = project.request().await;
    start(turn, &[("file", "real\n")]).await;
    until("the forgery to be named", async || {
        let said =
            project.ana.posts("notice").await.into_iter().chain(project.ana.posts("landing").await);
        said.map(|post| post.text).find(|text| text.contains("not what its id says"))
    })
    .await;
    assert_eq!(project.commits(), 1);
}
