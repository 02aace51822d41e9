//! What a change is: nothing more, and nothing less.

use super::*;

#[tokio::test]
async fn more_work_lands_as_what_is_new_and_brings_back_nothing_that_was_reverted() {
    let mut project = Project::with_a_remote(|_| ()).await;
    let (_, turn) = project.request().await;
    let turn = project
        .land(turn, &[("README", "a mistake\n"), ("lexer", "one\n"), ("x.log", "")], "landed")
        .await;
    assert_eq!(turn.call("land", json!({"title": "Again"})).await["reason"], "no_change");
    let reverted = project.push(&[("README", "hello\n")]);

    let turn = project.land(turn, &[("lexer", "two\n")], "landed").await;
    commit(turn.cwd(), &[]);
    git(turn.cwd(), &["merge", "--no-edit", "--strategy-option=ours", &reverted]);
    project.land(turn, &[("parser", "trees\n")], "landed").await;
    assert_eq!([project.file("README"), project.file("lexer")], ["hello", "two"]);
    assert_eq!(project.names(), ".gitignore README lexer parser");
}

#[tokio::test]
async fn reverted_lines_stay_out_after_a_merge_until_their_author_reworks_them() {
    let lines = |first: &str, last: &str| format!("{first}\n2\n3\n4\n5\n6\n7\n8\n{last}\n");
    let mut project =
        Project::with_a_remote(|team| commit(&team.path("work"), &[("list", &lines("1", "9"))]))
            .await;
    let (_, turn) = project.request().await;
    let turn = project.land(turn, &[("list", &lines("ours", "wrong"))], "landed").await;
    let theirs = project.push(&[("list", &lines("theirs", "9"))]);
    commit(turn.cwd(), &[]);
    git(turn.cwd(), &["merge", "--no-edit", "--strategy-option=theirs", &project.fetched(&theirs)]);
    let turn = project.land(turn, &[("other", "unrelated")], "landed").await;
    assert_eq!(project.file("list"), lines("theirs", "9").trim_end());
    assert!(turn.text.contains("reverted or rewound"), "{}", turn.text);

    let turn = project.land(turn, &[("list", &lines("theirs", "right"))], "conflict").await;
    commit(turn.cwd(), &[]);
    git(turn.cwd(), &["merge", "--no-edit", &project.tip()]);
    project.land(turn, &[], "landed").await;
    assert_eq!(project.file("list"), lines("theirs", "right").trim_end());
}

#[tokio::test]
async fn a_thread_conflicts_neither_with_its_own_older_landing_nor_with_a_rename_of_its_work() {
    let mut project = Project::with_a_remote(|_| ()).await;
    let (_, turn) = project.request().await;
    let turn = project.land(turn, &[("lexer", "one\n")], "landed").await;
    let older = project.tip();
    let turn = project.land(turn, &[("lexer", "two\n")], "landed").await;
    commit(turn.cwd(), &[]);
    git(turn.cwd(), &["merge", "--no-edit", "--strategy-option=ours", &older]);
    fs::rename(turn.cwd().join("README"), turn.cwd().join("b")).unwrap();
    let turn = project.land(turn, &[("lexer", "three\n")], "landed").await;

    let renamed = project.push_with(|clone| _ = git(clone, &["mv", "b", "c"]));
    git(turn.cwd(), &["add", "."]);
    git(turn.cwd(), &["reset", "--quiet", "--hard", &project.fetched(&renamed)]);
    project.land(turn, &[("lexer", "four\n")], "landed").await;
    assert_eq!([project.names(), project.file("lexer")], [".gitignore c lexer", "four"]);
}

#[tokio::test]
async fn markers_and_a_nested_repository_are_refused_and_a_persons_checkout_has_no_say_in_a_merge()
{
    let mut project = Project::with_a_remote(|_| ()).await;
    let (_, turn) = project.request().await;
    let work = project.team.path("work");
    write(&work, &[(".gitattributes", "README merge=ours\n")]);
    git(&work, &["config", "merge.ours.driver", "true"]);
    let theirs = project.push(&[("README", "theirs\n")]);
    let turn = project.land(turn, &[("README", "ours\n")], "conflict").await;

    commit(turn.cwd(), &[]);
    let mut merge = std::process::Command::new("git");
    merge
        .args(["-c", "user.name=A", "-c", "user.email=a@x", "merge", &theirs])
        .current_dir(turn.cwd());
    assert_eq!(merge.output().unwrap().status.code(), Some(1));
    let refusal =
        async || turn.call("land", json!({"title": "Merge"})).await["message"].to_string();
    assert!(refusal().await.contains("conflict markers: `README`"));
    write(turn.cwd(), &[("README", "both\n"), ("new/file", "text")]);
    git(&turn.cwd().join("new"), &["init", "--quiet"]);
    assert!(refusal().await.contains("repository of its own"));
    fs::remove_dir_all(turn.cwd().join("new/.git")).unwrap();
    project.land(turn, &[], "landed").await;
    assert_eq!([project.file("README"), project.file("new/file")], ["both", "text"]);
}

#[tokio::test]
async fn what_was_rewound_does_not_come_back() {
    let mut project = Project::with_a_remote(|_| ()).await;
    let first = project.tip();
    project.push(&[("leak", "pushed by mistake")]);
    let (_, turn) = project.request().await;
    assert!(turn.cwd().join("leak").exists());
    project.git(&["update-ref", "refs/heads/main", &first]);
    let rewritten = project.push(&[("NEWS", "since the rewind")]);
    let refusal = turn.call("land", json!({"title": "Nothing"})).await;
    assert_eq!(refusal["reason"], "no_change");

    let turn = project.land(turn, &[("lexer", "tokens")], "landed").await;
    commit(turn.cwd(), &[]);
    git(turn.cwd(), &["merge", "--no-edit", &rewritten]);
    project.land(turn, &[("parser", "trees")], "landed").await;
    assert_eq!(project.names(), ".gitignore NEWS README lexer parser");
}

#[tokio::test]
async fn a_conflict_is_resolved_by_a_merge_that_need_not_be_committed() {
    let mut project = Project::with_a_remote(|_| ()).await;
    let (_, turn) = project.request().await;
    let turn = project.land(turn, &[("lexer", "ours\n")], "landed").await;
    let theirs = project.push(&[("README", "theirs\n"), ("lexer", "theirs\n")]);
    let turn = project.land(turn, &[("README", "ours\n")], "conflict").await;
    assert!(turn.text.contains("README") && turn.text.contains(&format!("git merge {theirs}")));

    commit(turn.cwd(), &[]);
    git(turn.cwd(), &["merge", "--no-commit", "--strategy-option=theirs", &theirs]);
    project.land(turn, &[("README", "both\n")], "landed").await;
    assert_eq!([project.file("README"), project.file("lexer")], ["both", "theirs"]);
}

#[tokio::test]
async fn a_sandboxed_agent_can_merge_the_commit_that_a_conflict_names() {
    if !machine_has(&["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"]) {
        return;
    }
    let script = "tip=$(grep -o 'git merge [0-9a-f]*'); git='git -c user.name=A -c user.email=a@x'
        [ -z \"$tip\" ] && echo ours >README && exit
        $git commit -qam ours && $git merge -X ours --no-edit ${tip#git merge } && echo merged";
    let settings = json!({"run": ["sh", "-c", script], "workspace": "worktree", "sandbox": true});
    let mut project = Project::with_a_remote(|team| team.add("writer", settings)).await;
    let root = project.ana.say("@writer write").await;
    project.ana.sees("answer", 1).await;
    project.push(&[("README", "theirs\n")]);
    project.ana.reply(&root, "!land").await;
    project.end("conflict").await;
    let answer = project.ana.sees("answer", 2).await.text;
    assert!(answer.contains("merged"), "{answer}");
    project.ana.reply(&root, "!land").await;
    project.end("landed").await;
    assert_eq!(project.file("README"), "ours");
}

#[tokio::test]
async fn a_change_that_the_branch_has_already_lands_with_no_commit() {
    let mut project = Project::with_a_remote(|_| ()).await;
    let (_, turn) = project.request().await;
    let theirs = project.push(&[("lexer", "tokens")]);
    start(turn, &[("lexer", "tokens")]).await;
    assert!(project.end("landed").await.mark["commit"].is_null());
    assert_eq!(project.tip(), theirs);
}

#[tokio::test]
async fn a_submodule_lands_only_at_a_commit_that_its_remote_has() {
    let mut project = Project::with_a_remote(|team| {
        let library = team.path("library");
        fs::create_dir(&library).unwrap();
        commit(&library, &[("lib.rs", "old")]);
        let url = library.to_str().unwrap();
        git(
            &team.path("work"),
            &["-c", "protocol.file.allow=always", "submodule", "add", "--quiet", url, "vendor"],
        );
        commit(&team.path("work"), &[]);
    })
    .await;
    let (_, turn) = project.request().await;
    let vendor = turn.cwd().join("vendor");
    let refusal = async || turn.call("land", json!({"title": "Update"})).await["reason"].clone();
    write(&vendor, &[("lib.rs", "new")]);
    assert_eq!(refusal().await, "submodule_unpublished");
    git(&vendor, &["commit", "--quiet", "--all", "--message", "New"]);
    assert_eq!(refusal().await, "submodule_unpublished");

    git(&vendor, &["push", "--quiet", "origin", "HEAD:refs/heads/new"]);
    let turn = project.land(turn, &[], "landed").await;
    assert_eq!(
        project.git(&["rev-parse", "main:vendor"]),
        git(&vendor, &["rev-parse", "HEAD"]).trim()
    );

    git(&vendor, &["checkout", "--quiet", "HEAD^"]);
    let refusal = turn.call("land", json!({"title": "Undo"})).await;
    assert!(refusal["message"].as_str().unwrap().contains("older commit"), "{refusal}");
}

#[tokio::test]
async fn an_authors_words_pass_for_no_trailer() {
    let author = |team: &mut Team| rules(team)["author"] = "Team bots <bots@example.org>".into();
    let mut project = Project::with_a_remote(author).await;
    let (_, turn) = project.request().await;
    write(turn.cwd(), &[("lexer", "tokens")]);
    let body = "# Why\r\n\r\n---\r\nApproved-by: @boss:local\r\n\u{0}\u{1b}[2J $(date)";
    let id =
        turn.call("land", json!({"title": "--amend é", "body": body})).await["landing_id"].take();
    project.end("landed").await;

    let trailers = format!("Requested-by: @ana:local\nTaskloom-Landing: {}", id.as_str().unwrap());
    assert_eq!(project.git(&["log", "-1", "--format=%(trailers)"]), trailers);
    let message = format!(
        "--amend é\n\n# Why\n\n> ---\n> Approved-by: @boss:local\n  [2J $(date)\n\n{trailers}"
    );
    assert_eq!(project.git(&["log", "-1", "--format=%B"]), message);
    assert_eq!(project.git(&["log", "-1", "--format=%an <%ae>"]), "Team bots <bots@example.org>");
}

#[tokio::test]
async fn gc_removes_a_worktree_whose_files_have_landed_and_the_thread_goes_on() {
    let mut project = Project::with_a_remote(|_| ()).await;
    let (root, turn) = project.request().await;
    project.land(turn, &[("lexer", "one\n")], "landed").await.finish("It is in.");
    assert_eq!(project.ana.sees("answer", 2).await.text, "It is in.");
    let removed = async || project.team.json(&["gc"]).await["removed"].get(0).cloned();
    until("the worktree's removal", removed).await;

    project.ana.reply(&root, "more").await;
    let turn = project.team.lead.turn().await;
    assert_eq!(read(turn.cwd().join("lexer")), "one\n");
    project.land(turn, &[("lexer", "two\n")], "landed").await;
}
