//! A branch that is the repository's own, and the checkouts that have it.

use super::*;

#[tokio::test]
async fn a_persons_checkout_follows_with_no_hook_and_keeps_its_own_work() {
    let mut project =
        Project::local(|team| commit(&team.path("work"), &[("NOTES", "old"), ("src", "a file")]))
            .await;
    for hook in ["post-merge", "post-checkout", "reference-transaction"] {
        write_script(&project.home.join(".git/hooks").join(hook), "touch hooked");
    }
    let (_, turn) = project.request().await;
    write(&project.home, &[("NOTES", "edited"), ("staged", "new"), ("untracked", "new")]);
    project.git(&["add", "staged"]);
    let before = project.git(&["status", "--porcelain"]);

    fs::remove_file(turn.cwd().join("src")).unwrap();
    project.land(turn, &[("README", "changed"), ("src/lexer", "tokens")], "landed").await;
    assert_eq!(project.git(&["status", "--porcelain"]), before);
    assert_eq!(
        [read(project.home.join("src/lexer")), read(project.home.join("NOTES"))],
        ["tokens", "edited"]
    );
}

#[tokio::test]
async fn edited_untracked_and_ignored_files_in_the_way_block_it_until_they_are_gone() {
    let cases = [
        ("README", "README"),
        ("lexer", "lexer"),
        ("mine", "mine"),
        ("mine/file", "mine"),
        ("mine", "mine/file"),
    ];
    for (persons, landing) in cases {
        let mut project = Project::local(|_| ()).await;
        let (root, turn) = project.request().await;
        write(turn.cwd(), &[(landing, "landed")]);
        git(turn.cwd(), &["add", "."]);
        write(&project.home, &[(".git/info/exclude", "mine\n"), (persons, "unsaved")]);
        start(turn, &[]).await;
        project.is_blocked_by("checkout_in_the_way").await;
        assert_eq!((read(project.home.join(persons)).as_str(), project.commits()), ("unsaved", 1));

        project.git(&["stash", "--quiet", "--all"]);
        project.ana.reply(&root, "!retry").await;
        project.end("landed").await;
        assert_eq!(read(project.home.join(landing)), "landed");
    }
}

#[tokio::test]
async fn a_linked_checkout_follows_and_stays_sparse() {
    let mut project = Project::local(|team| {
        let work = team.path("work");
        git(&work, &["switch", "--quiet", "--create", "feature"]);
        git(&work, &["worktree", "add", "--quiet", "../linked", "main"]);
        git(&team.path("linked"), &["sparse-checkout", "set", "near"]);
    })
    .await;
    let (_, turn) = project.request().await;
    project.land(turn, &[("near/file", "seen"), ("far/file", "unseen")], "landed").await;
    let linked = project.team.path("linked");
    assert!(linked.join("near/file").exists() && !linked.join("far").exists());
    assert_eq!(
        [git(&linked, &["status", "--porcelain"]), git(&project.home, &["status", "--porcelain"])],
        ["", ""]
    );
}

#[tokio::test]
async fn an_agent_that_has_switched_to_the_branch_keeps_its_files() {
    let mut project =
        Project::local(|team| _ = git(&team.path("work"), &["switch", "--quiet", "--detach"]))
            .await;
    let (_, other) = project.request().await;
    git(other.cwd(), &["switch", "--quiet", "main"]);
    let (_, turn) = project.request().await;
    project.land(turn, &[("lexer", "tokens")], "landed").await.finish("It is in.");
    project.land(other, &[("parser", "trees")], "landed").await;
    assert_eq!(project.names(), ".gitignore README lexer parser");
}

#[tokio::test]
async fn a_file_of_an_ignored_clone_is_in_the_way_too() {
    let mut project = Project::local(|_| ()).await;
    let (_, turn) = project.request().await;
    write(turn.cwd(), &[("vendor/lib/x", "landed")]);
    git(turn.cwd(), &["add", "."]);
    write(&project.home, &[(".git/info/exclude", "vendor/\n"), ("vendor/lib/x", "unsaved")]);
    git(&project.home.join("vendor/lib"), &["init", "--quiet"]);
    start(turn, &[]).await;
    project.is_blocked_by("checkout_in_the_way").await;
    assert_eq!(read(project.home.join("vendor/lib/x")), "unsaved");
}
