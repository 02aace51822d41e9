use super::*;

/// The agent works in a worktree, of a repository whose refs are packed.
fn in_a_worktree(script: &str, is_confined: bool) -> Option<Boxed> {
    let mut boxed = Boxed::new(json!({}))?;
    boxed.at_home(".gitconfig", "[user]\nname = \"Ana \\\"A\\\" É\"\nemail = ana@example.org\n");
    let work = boxed.team.path("work");
    commit(&work, &[("README", "hello\n")]);
    git(&work, &["branch", "--move", "main"]);
    git(&work, &["switch", "--create", "feature"]);
    commit(&work, &[("theirs", "theirs\n")]);
    git(&work, &["switch", "main"]);
    git(&work, &["pack-refs", "--all"]);
    let run = json!(["sh", "-c", format!("exec 2>&1\n{script}\ntrue")]);
    let mut settings = json!({"run": run, "workspace": "worktree", "sandbox": true});
    if is_confined {
        settings["confine"] = json!({});
    }
    boxed.team.add("boxed", settings);
    Some(boxed)
}

#[tokio::test]
async fn git_prints_no_error_and_commits_in_the_users_name() {
    let script = "{ echo mine >> README && git status && git diff && git commit -am mine &&
        git merge --no-edit feature && git log && git worktree list; } >/dev/null
        git log -1 --format='%an, %p' | cut -d' ' -f1-3; git rev-list --count HEAD";
    for is_confined in [false, true] {
        let Some(mut boxed) = in_a_worktree(script, is_confined) else { return };
        boxed.team.start().await;
        assert_eq!(output_of(&boxed.team, "boxed").await, "Ana \"A\" É,\n4", "{is_confined}");
    }
}

#[tokio::test]
async fn it_moves_no_other_branch_and_loses_none_of_its_own() {
    let script = "git commit -q --allow-empty -m mine; common=$(git rev-parse --git-common-dir)
        exec 2>/dev/null
        git update-ref refs/heads/main HEAD && echo moved
        git branch -qD feature && echo deleted
        git pack-refs --all && echo packed
        git config core.hooksPath here && echo configured
        for file in packed-refs hooks/x objects/info/alternates; do (: >> $common/$file) && echo $file; done
        echo end";
    let Some(mut boxed) = in_a_worktree(script, true) else { return };
    let work = boxed.team.path("work");
    let before = git(&work, &["rev-parse", "main", "feature"]);
    boxed.team.start().await;
    assert_eq!(output_of(&boxed.team, "boxed").await, "end");
    assert_eq!(git(&work, &["rev-parse", "main", "feature"]), before);
    assert!(git(&work, &["log", "--branches=taskloom/*", "--format=%s"]).contains("mine"));
}

#[tokio::test]
async fn it_sees_branches_that_are_packed_and_stores_that_are_made_after_its_start() {
    let script = "git commit -q --allow-empty -m mine; touch waiting
        until test -e go; do sleep 0.05; done; git log -1 --format=%s; git log -1 --format=%s main
        cd $(git rev-parse --git-common-dir); cat taskloom/modules/a lfs/objects/a";
    let Some(mut boxed) = in_a_worktree(script, true) else { return };
    boxed.team.start().await;
    let meanwhile = async {
        let waiting = async || {
            let worktree = boxed.team.path("data/worktrees").read_dir().ok()?.flatten();
            worktree.map(|it| it.path()).find(|it| it.join("waiting").exists())
        };
        let worktree = until("the agent's commit", waiting).await;
        let work = boxed.team.path("work");
        git(&work, &["commit", "--allow-empty", "-m", "newer"]);
        git(&work, &["gc", "--quiet"]);
        write(&work.join(".git/taskloom/modules/a"), "submodule\n");
        write(&work.join(".git/lfs/objects/a"), "large\n");
        write(&worktree.join("go"), "");
    };
    assert_eq!(
        tokio::join!(output_of(&boxed.team, "boxed"), meanwhile).0,
        "mine\nnewer\nsubmodule\nlarge"
    );
}

#[tokio::test]
async fn the_daemon_saves_its_submodule_and_copies_no_other_repository_for_it() {
    let script = "cd dep; test -e ../other && echo gitdir: $(cat ../other) > .git
        test -e ../other || git commit -q --allow-empty -m mine; git branch -f mine 2>&-; echo end";
    for points_elsewhere in [false, true] {
        let Some(mut boxed) = in_a_worktree(script, true) else { return };
        let (work, dep, other) =
            (boxed.team.path("work"), boxed.team.path("dep"), boxed.team.path("other"));
        for (folder, name) in [(&dep, "public"), (&other, "private")] {
            write(&folder.join(name), name);
            commit(folder, &[]);
        }
        git(&work, &["-c", "protocol.file.allow=always", "submodule", "add", "../dep"]);
        if points_elsewhere {
            write(&work.join("other"), other.join(".git").display());
        }
        commit(&work, &[]);
        boxed.team.start().await;
        assert_eq!(output_of(&boxed.team, "boxed").await, "end");
        boxed.team.json(&["gc"]).await;

        let store = work.join(".git/taskloom/modules").read_dir().unwrap().next().unwrap().unwrap();
        let saved = git(&store.path(), &["log", "--all", "--name-only", "--format=%s"]);
        assert!(
            !saved.contains("private") && saved.contains("mine") != points_elsewhere,
            "{saved}"
        );
    }
}
