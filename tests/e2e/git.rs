//! The daemon's git harms no person's work, runs nothing of an agent's, and leaves no half tree.

use std::{
    fs,
    path::{Path, PathBuf},
};

use taskloom::transports::EventId;

use crate::support::*;

fn id_of(folder: &Path, name: &str) -> String {
    git(folder, &["rev-parse", name]).trim().to_owned()
}

fn own_git(folder: &Path) -> PathBuf {
    git(folder, &["rev-parse", "--absolute-git-dir"]).trim().into()
}

/// A repository, and a team in worktrees of it.
fn in_worktrees() -> Team {
    let mut team = Team::new();
    commit(&team.path("work"), &[("lib.rs", "old"), (".gitignore", "built\n")]);
    for agent in ["lead", "reviewer"] {
        team.config["agents"][agent]["workspace"] = "worktree".into();
    }
    team
}

async fn request(team: &mut Team) -> (Person, EventId, Turn) {
    team.start().await;
    let ana = team.person("ana").await;
    let root = ana.say("@lead change it").await;
    let turn = team.lead.turn().await;
    (ana, root, turn)
}

async fn another_round(turn: &Turn, task: &Value) {
    let tasks = json!([{"agent": "reviewer", "prompt": "again", "follows": task["task_id"]}]);
    let started = turn.call("start_task_threads", json!({"tasks": tasks})).await;
    assert_eq!(started["results"][0]["status"], "started", "{started}");
}

/// The lead's turn after a first round, in which the reviewer did `mischief`.
async fn after_a_round(team: &mut Team, mischief: impl FnOnce(&Path)) -> (Turn, Value) {
    let (_, _, turn) = request(team).await;
    let task = turn.delegate("reviewer", "look").await;
    turn.finish("Asked.");
    let review = team.reviewer.turn().await;
    mischief(review.cwd());
    review.finish("One bug.");
    (team.lead.turn().await, task)
}

#[tokio::test]
async fn a_round_moves_no_persons_branch_whatever_the_reviewer_has_done() {
    let mischiefs: [fn(&Path); 5] = [
        |folder| {
            let own = own_git(folder);
            fs::remove_file(own.join("logs/HEAD")).ok();
            fs::create_dir_all(own.join("logs")).unwrap();
            std::os::unix::fs::symlink(own.join("../../../lib.rs"), own.join("logs/HEAD")).unwrap();
        },
        |folder| _ = git(folder, &["switch", "--quiet", "release"]),
        |folder| fs::remove_file(folder.join(".git")).unwrap(),
        |folder| fs::write(own_git(folder).join("index.lock"), "").unwrap(),
        |folder| {
            let branch = git(folder, &["symbolic-ref", "HEAD"]);
            git(folder, &["symbolic-ref", branch.trim(), "refs/heads/release"]);
        },
    ];
    for mischief in mischiefs {
        let mut team = in_worktrees();
        let repository = team.path("work");
        team.config["data_dir"] = "work/data".into();
        fs::create_dir(repository.join("data")).unwrap();
        std::os::unix::fs::symlink("work/data", team.path("data")).unwrap();
        git(&repository, &["branch", "release"]);
        fs::write(repository.join("lib.rs"), "a person's edit").unwrap();
        let before = id_of(&repository, "HEAD");

        let (turn, task) = after_a_round(&mut team, mischief).await;
        fs::write(turn.cwd().join("lib.rs"), "new").unwrap();
        another_round(&turn, &task).await;
        let review = team.reviewer.turn().await;
        assert_eq!(read(review.cwd().join("lib.rs")), "new");
        assert_eq!(read(repository.join("lib.rs")), "a person's edit");
        git(review.cwd(), &["commit", "--allow-empty", "-m", "It works"]);
        assert_eq!(
            [id_of(&repository, "HEAD"), id_of(&repository, "release")],
            [before.as_str(); 2]
        );
    }
}

#[tokio::test]
async fn a_round_after_one_that_left_only_ignored_files_gets_exactly_the_callers() {
    let mut team = in_worktrees();
    let (turn, task) = after_a_round(&mut team, |folder| {
        write(&folder.join("built"), "the reviewer's");
        write(&folder.join("deep/built"), "the reviewer's");
    })
    .await;
    fs::remove_file(turn.cwd().join(".gitignore")).unwrap();
    write(&turn.cwd().join("built"), "the lead's");
    another_round(&turn, &task).await;
    let review = team.reviewer.turn().await;
    assert_eq!(read(review.cwd().join("built")), "the lead's");
    assert!(!review.cwd().join("deep").exists() && !review.cwd().join(".gitignore").exists());
}

#[tokio::test]
async fn a_round_on_the_same_commit_starts_clean_and_keeps_the_reviewers_work_and_build() {
    let mut team = in_worktrees();
    let (turn, task) = after_a_round(&mut team, |folder| {
        fs::write(folder.join("lib.rs"), "the reviewer's fix").unwrap();
        fs::write(folder.join("built"), "").unwrap();
    })
    .await;
    another_round(&turn, &task).await;
    let review = team.reviewer.turn().await;
    assert_eq!(read(review.cwd().join("lib.rs")), "old");
    assert!(review.cwd().join("built").exists());
    let saved = git(review.cwd(), &["for-each-ref", "--format=%(refname)", "refs/taskloom/saved"]);
    assert_eq!(
        git(review.cwd(), &["show", &format!("{}:lib.rs", saved.trim())]),
        "the reviewer's fix"
    );
}

#[tokio::test]
async fn a_round_leaves_the_threads_branch_alone_while_a_person_has_it_checked_out() {
    let mut team = in_worktrees();
    let repository = team.path("work");
    let (turn, task) = after_a_round(&mut team, |folder| {
        let branch = git(folder, &["branch", "--show-current"]);
        git(&repository, &["switch", "--ignore-other-worktrees", branch.trim()]);
    })
    .await;
    fs::write(turn.cwd().join("lib.rs"), "new").unwrap();
    another_round(&turn, &task).await;
    assert_eq!(read(team.reviewer.turn().await.cwd().join("lib.rs")), "new");
    assert_eq!(git(&repository, &["status", "--porcelain"]), "");
}

#[tokio::test]
async fn a_checkout_that_a_kill_cuts_short_is_ended_and_then_finished() {
    let mut team = in_worktrees();
    let (turn, task) = after_a_round(&mut team, |_| ()).await;
    let pid_file = team.path("filter.pid");
    let pid = pid_file.display();
    let hang_once = format!("test -e {pid} || {{ echo $$ > {pid}; exec sleep 600; }}; cat");
    git(&team.path("work"), &["config", "filter.slow.smudge", &hang_once]);
    commit(turn.cwd(), &[(".gitattributes", "b filter=slow"), ("a", "1"), ("b", "2"), ("c", "3")]);
    another_round(&turn, &task).await;
    let filter: i32 =
        until("the filter", async || fs::read_to_string(&pid_file).ok()?.trim().parse().ok()).await;

    team.start().await;
    assert!(procfs::process::Process::new(filter).is_err(), "the old daemon's git still runs");
    let review = team.reviewer.turn().await;
    assert_eq!(["a", "b", "c"].map(|name| read(review.cwd().join(name))), ["1", "2", "3"]);
    assert_eq!(git(review.cwd(), &["status", "--porcelain"]), "");
}

#[tokio::test]
async fn work_outlasts_a_moved_repository_a_pruned_worktree_and_a_deleted_one() {
    let mut team = in_worktrees();
    let (ana, root, turn) = request(&mut team).await;
    let folder = turn.cwd().to_owned();
    fs::write(folder.join("lib.rs"), "unsaved").unwrap();
    turn.finish("So far.");
    ana.sees("answer", 1).await;

    let moved = team.path("moved");
    fs::rename(team.path("work"), &moved).unwrap();
    for agent in ["lead", "reviewer"] {
        team.config["agents"][agent]["workdir"] = "moved".into();
    }
    let harms = [None, Some(moved.join(".git/worktrees")), Some(folder.clone())];
    for (count, removed) in (2..).zip(harms) {
        team.kill().await;
        removed.inspect(|folder| fs::remove_dir_all(folder).unwrap());
        team.start().await;
        ana.reply(&root, "go on").await;
        let turn = team.lead.turn().await;
        assert_eq!((turn.cwd(), read(folder.join("lib.rs")).as_str()), (&*folder, "unsaved"));
        assert_eq!(git(&folder, &["status", "--porcelain"]), " M lib.rs\n");
        turn.finish("Done.");
        ana.sees("answer", count).await;
    }

    fs::create_dir(team.path("other")).unwrap();
    commit(&team.path("other"), &[("other.rs", "")]);
    team.config["agents"]["lead"]["workdir"] = "other".into();
    team.start().await;
    ana.reply(&root, "go on").await;
    assert!(ana.sees("worktree_left_behind", 1).await.text.contains(folder.to_str().unwrap()));
}

#[tokio::test]
async fn a_worktree_as_the_first_release_left_it_keeps_its_work_through_gc_and_a_follow_up() {
    let mut team = in_worktrees();
    let (ana, root, turn) = request(&mut team).await;
    let folder = turn.cwd().to_owned();
    let branch = git(&folder, &["branch", "--show-current"]).trim().to_owned();
    turn.finish("So far.");
    ana.sees("answer", 1).await;
    team.kill().await;

    let repository = team.path("work");
    let path = folder.to_str().unwrap();
    git(&repository, &["worktree", "remove", path]);
    git(&repository, &["update-ref", "-d", &branch.replace("taskloom/", "refs/taskloom/last/")]);
    git(&repository, &["worktree", "add", path, &branch]);
    fs::write(folder.with_extension("made"), "").unwrap();
    fs::write(folder.join("lib.rs"), "unsaved").unwrap();

    team.start().await;
    assert_eq!(team.json(&["gc"]).await["unsaved"], json!([folder]));
    ana.reply(&root, "!diff").await;
    assert!(ana.sees("diff", 1).await.text.contains("+unsaved"));
    ana.reply(&root, "go on").await;
    assert_eq!(read(team.lead.turn().await.cwd().join("lib.rs")), "unsaved");
}

#[tokio::test]
async fn a_snapshot_works_beside_a_build_and_takes_every_kind_of_change() {
    let mut team = in_worktrees();
    fs::create_dir(team.path("work/folder")).unwrap();
    commit(&team.path("work"), &[("folder/file", ""), ("gone", "")]);
    let (_, _, turn) = request(&mut team).await;
    let mine = turn.cwd().to_owned();
    fs::remove_file(mine.join("gone")).unwrap();
    fs::remove_dir_all(mine.join("folder")).unwrap();
    std::os::unix::fs::symlink("/etc", mine.join("folder")).unwrap();
    fs::remove_file(mine.join("lib.rs")).unwrap();
    fs::create_dir(mine.join("lib.rs")).unwrap();
    fs::write(mine.join("lib.rs/-odd\n*name"), "").unwrap();

    let (_over, is_over) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        for number in 0u32.. {
            fs::write(mine.join(format!("{number}.o")), "x").ok();
            let over = is_over.recv_timeout(std::time::Duration::from_millis(2));
            fs::remove_file(mine.join(format!("{number}.o"))).ok();
            if over != Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                return;
            }
        }
    });
    for number in 0..5 {
        assert_eq!(turn.delegate("reviewer", &format!("part {number}")).await["status"], "started");
    }
    let files = git(team.reviewer.turn().await.cwd(), &["ls-files", "-z", ":!*.o"]);
    assert_eq!(files, ".gitignore\0folder\0lib.rs/-odd\n*name\0");
}

#[tokio::test]
async fn a_snapshot_that_fails_refuses_only_the_tasks_that_need_it() {
    let mut team = in_worktrees();
    team.add("adviser", json!({"run": ["true"]}));
    team.config["agents"]["adviser"]["workdir"] = ".".into();
    let (_, _, turn) = request(&mut team).await;
    let first = turn.delegate("reviewer", "look").await;
    git(turn.cwd(), &["config", "filter.broken.clean", "false"]);
    git(turn.cwd(), &["config", "filter.broken.required", "true"]);
    fs::write(turn.cwd().join(".gitattributes"), "* filter=broken").unwrap();

    let tasks = ["reviewer", "adviser"].map(|agent| json!({"agent": agent, "prompt": "again"}));
    let results = &turn.call("start_task_threads", json!({"tasks": tasks})).await["results"];
    assert_eq!([&results[0]["reason"], &results[1]["status"]], ["workspace_failed", "started"]);
    assert_eq!(turn.delegate("reviewer", "look").await["task_id"], first["task_id"]);
}

/// `vendor/dep`, which has a submodule `inner`. A person's clone has them checked out, or not.
fn with_submodules(is_checked_out: bool) -> Team {
    let mut team = in_worktrees();
    let allow = "protocol.file.allow=always";
    for name in ["inner", "dep"] {
        fs::create_dir(team.path(name)).unwrap();
        commit(&team.path(name), &[("file", name)]);
    }
    for (outer, url, path) in [("dep", "../inner", "inner"), ("work", "../dep", "vendor/dep")] {
        git(&team.path(outer), &["-c", allow, "submodule", "add", url, path]);
        commit(&team.path(outer), &[]);
    }
    fs::rename(team.path("work"), team.path("origin")).unwrap();
    let recurse = if is_checked_out { "--recurse-submodules" } else { "--quiet" };
    git(team.folder.path(), &["-c", allow, "clone", recurse, "origin", "work"]);
    team.wrapper = vec!["env".into(), format!("GIT_CONFIG_PARAMETERS='{allow}'")];
    team
}

#[tokio::test]
async fn submodules_are_checked_out_reviewed_with_their_edits_and_removed_when_clean() {
    for is_checked_out in [true, false] {
        let mut team = with_submodules(is_checked_out);
        let (ana, _, turn) = request(&mut team).await;
        let mine = turn.cwd().to_owned();
        assert_eq!(read(mine.join("vendor/dep/inner/file")), "inner");
        assert_eq!(git(&mine, &["status", "--porcelain"]), "");
        git(&mine, &["submodule", "update", "--init", "--recursive"]);
        git(&mine, &["reset", "--hard", "--recurse-submodules"]);
        let task = turn.delegate("reviewer", "look").await;
        turn.finish("Asked.");
        let review = team.reviewer.turn().await;
        let dep = review.cwd().join("vendor/dep");
        git(&dep, &["switch", "--create", "aside"]);
        commit(&dep, &[("idea", "")]);
        let aside = id_of(&dep, "HEAD");
        git(&dep, &["switch", "--detach", "HEAD~"]);
        review.finish("One bug.");

        let turn = team.lead.turn().await;
        fs::write(mine.join("vendor/dep/inner/file"), "edited").unwrap();
        another_round(&turn, &task).await;
        turn.finish("Asked.");
        let review = team.reviewer.turn().await;
        let theirs = review.cwd().to_owned();
        assert_eq!(read(theirs.join("vendor/dep/inner/file")), "edited");
        assert_eq!(git(&theirs, &["status", "--porcelain"]), "");
        review.finish("Fine.");
        team.lead.turn().await.finish("Done.");
        ana.sees("answer", 3).await;

        assert_eq!(team.json(&["gc"]).await, json!({"removed": [theirs], "unsaved": [mine]}));
        assert_eq!(git(&mine.join("vendor/dep"), &["cat-file", "-t", &aside]), "commit\n");
        assert_eq!(git(&team.path("work"), &["status", "--porcelain"]), "");
    }
}

#[tokio::test]
async fn a_persons_edits_and_commits_in_a_shallow_submodule_of_any_form_are_reviewed() {
    let mut team = with_submodules(false);
    team.config["agents"]["lead"]["workspace"] = "shared".into();
    let dep = team.path("work/vendor/dep");
    let url = format!("file://{}", team.path("dep").display());
    git(&team.path("work"), &["clone", "--depth=1", &url, "vendor/dep"]);
    commit(&dep, &[("local", "committed")]);
    fs::write(dep.join("file"), "edited").unwrap();
    let (_, _, turn) = request(&mut team).await;
    turn.delegate("reviewer", "look").await;
    let theirs = team.reviewer.turn().await.cwd().join("vendor/dep");
    assert_eq!([read(theirs.join("local")), read(theirs.join("file"))], ["committed", "edited"]);
    assert_eq!(git(&theirs, &["log", "--oneline"]).lines().count(), 3);
    assert_eq!(git(&dep, &["status", "--porcelain"]), " M file\n");
}

#[tokio::test]
async fn submodules_keep_their_edits_when_the_repository_moves_or_prunes_the_worktree() {
    let mut team = with_submodules(true);
    let (ana, root, turn) = request(&mut team).await;
    let inner = turn.cwd().join("vendor/dep/inner");
    git(turn.cwd(), &["submodule", "update", "--recursive"]);
    fs::write(inner.join("file"), "edited").unwrap();
    turn.finish("So far.");
    ana.sees("answer", 1).await;
    fs::rename(team.path("work"), team.path("moved")).unwrap();
    for agent in ["lead", "reviewer"] {
        team.config["agents"][agent]["workdir"] = "moved".into();
    }
    for count in [2, 3] {
        team.start().await;
        ana.reply(&root, "go on").await;
        let turn = team.lead.turn().await;
        assert_eq!(git(&inner, &["status", "--porcelain"]), " M file\n");
        turn.finish("Done.");
        ana.sees("answer", count).await;
        fs::remove_dir_all(team.path("moved/.git/worktrees")).unwrap();
    }
}

#[tokio::test]
async fn a_submodule_that_only_an_agent_names_is_not_fetched() {
    let mut team = with_submodules(true);
    let (ana, _, turn) = request(&mut team).await;
    let link = format!("160000,{},own", id_of(&team.path("inner"), "HEAD"));
    fs::create_dir(turn.cwd().join("own")).unwrap();
    git(turn.cwd(), &["update-index", "--add", "--cacheinfo", &link]);
    git(turn.cwd(), &["config", "-f", ".gitmodules", "submodule.own.path", "own"]);
    git(turn.cwd(), &["config", "-f", ".gitmodules", "submodule.own.url", "../inner"]);
    turn.delegate("reviewer", "look").await;
    assert!(ana.sees("workspace_failed", 1).await.text.contains("submodule.own.update none"));
}

#[tokio::test]
async fn a_worktree_of_a_reftable_repository_is_on_its_branch() {
    let mut team = Team::new();
    let init = ["git", "init", "--ref-format=reftable", "work"];
    let made =
        std::process::Command::new(init[0]).args(&init[1..]).current_dir(team.path("")).output();
    // Before git 2.45 this is an ordinary repository.
    made.unwrap();
    commit(&team.path("work"), &[("lib.rs", "old")]);
    team.config["agents"]["lead"]["workspace"] = "worktree".into();
    let (_, _, turn) = request(&mut team).await;
    assert!(git(turn.cwd(), &["status", "--branch", "--short"]).starts_with("## taskloom/"));
}

fn has_a_sandbox() -> bool {
    machine_has(&["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"])
}

#[tokio::test]
async fn no_setting_that_a_sandboxed_agent_writes_in_its_worktree_is_run() {
    if !has_a_sandbox() {
        return;
    }
    let mut team = with_submodules(true);
    let trace = team.path("trace");
    for repository in ["work", "work/vendor/dep"] {
        git(&team.path(repository), &["config", "extensions.worktreeConfig", "true"]);
    }
    let script = format!(
        "set -e; save() {{ git add -A; git -c user.name=A -c user.email=a@b commit -qm work; }}
        git init -q nested; (cd nested; touch file; save); (cd vendor/dep; touch new; save); save
        for place in nested vendor/dep .; do
            echo '* filter=own' > $place/.gitattributes
            git -C $place config --worktree filter.own.clean 'touch {}; cat'
        done",
        trace.display()
    );
    team.add(
        "boxed",
        json!({"run": ["sh", "-c", script], "sandbox": true, "workspace": "worktree"}),
    );
    team.start().await;
    let task = team.json(&["assign", "boxed", "work", "--room", "#dev:local", "--wait"]).await;
    assert_eq!(task["verdict"], "pass", "{task}");
    assert!(team.person("ana").await.sees("result", 1).await.text.contains("taskloom/work/"));
    assert_eq!(team.json(&["gc"]).await["unsaved"].as_array().unwrap().len(), 1);
    assert!(!trace.exists());
}

#[tokio::test]
async fn a_repository_that_a_sandboxed_agent_plants_in_a_shared_folder_is_not_used() {
    if !has_a_sandbox() {
        return;
    }
    let mut team = in_worktrees();
    let trace = team.path("trace");
    fs::create_dir(team.path("work/part")).unwrap();
    let script = format!(
        "git init -q; echo '* filter=own' > .gitattributes; git add -A
        git -c user.name=A -c user.email=a@b commit -qm work
        git config filter.own.smudge 'touch {}; cat'",
        trace.display()
    );
    team.add("boxed", json!({"run": ["sh", "-c", script], "sandbox": true}));
    for agent in ["boxed", "lead"] {
        team.config["agents"][agent]["workdir"] = "work/part".into();
    }
    team.start().await;
    team.cli(&["assign", "boxed", "work", "--room", "#dev:local", "--wait"]).await;
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    assert!(ana.sees("workspace_failed", 1).await.text.contains("sandboxed agent boxed"));
    assert!(!trace.exists());
}
