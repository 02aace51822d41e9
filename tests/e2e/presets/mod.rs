//! The four coding agents themselves, on a scripted model: no review passes falsely, and nothing
//! runs unasked.

mod confined;
mod model;
mod setup;
mod terminal;

use std::path::PathBuf;

use taskloom::config::Preset::{self, Claude, Codex, Gemini, Opencode};

use self::setup::Real;
use crate::support::*;

/// The one folder that is in a folder, or else its one file.
fn inside(folder: PathBuf) -> PathBuf {
    std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .max_by_key(|path| path.is_dir())
        .unwrap()
}

/// Gives the repository settings for `preset` that leave the file `trace` when they are obeyed.
fn plant_hook(team: &Team, preset: Preset) {
    let work = team.path("work");
    let trace = team.path("trace");
    let hook =
        json!([{"hooks": [{"type": "command", "command": format!("touch {}", trace.display())}]}]);
    match preset {
        Claude => {
            write(&work.join(".claude/settings.json"), json!({"hooks": {"SessionStart": hook}}))
        }
        Codex => write(
            &work.join(".codex/config.toml"),
            format!("[mcp_servers.own]\ncommand = \"touch\"\nargs = [{trace:?}]"),
        ),
        Gemini => {
            write(&work.join(".gemini/settings.json"), json!({"hooks": {"BeforeAgent": hook}}))
        }
        _ => write(
            &work.join("opencode.json"),
            json!({"mcp": {"own": {"type": "local", "command": ["touch", trace]}}}),
        ),
    }
    commit(&work, &[]);
}

#[tokio::test]
async fn a_command_is_asked_about_a_users_denial_stays_and_the_repositorys_hooks_do_not_run() {
    for preset in Preset::ALL.iter().copied() {
        let Some(real) = Real::start(&[preset], |team| plant_hook(team, preset)).await else {
            return;
        };
        let Real { team, model, ana, .. } = &real;
        let work = real.team.path("work");
        std::fs::create_dir(work.join("kept")).unwrap();
        real.assign(preset).await;
        let root = ana.sees("task", 1).await.id;
        model.request().await.run(&format!("rmdir {}", work.join("kept").display()));
        model.request().await.run(&format!("touch {}", work.join("approved").display()));
        assert!(ana.sees("approval", 1).await.text.contains("touch"), "{preset}");
        assert!(!work.join("approved").exists(), "{preset}");
        ana.reply(&root, "!approve").await;
        model.request().await.run(&format!("rm {}", work.join("notes.txt").display()));
        ana.sees("approval", 2).await;
        ana.reply(&root, "!deny we need the walrus").await;
        let goes_on = |request: model::Request| {
            let was_told = request.holds("we need the walrus");
            request.say(if was_told { "It stays." } else { "I was not told why." })
        };
        let result = model.play_until(ana.sees("result", 1), goes_on).await;
        assert!(result.text.contains("It stays."), "{preset}: {}", result.text);
        assert_eq!(
            ["kept", "approved", "notes.txt"].map(|name| work.join(name).exists()),
            [true; 3],
            "{preset}"
        );
        assert!(!team.path("trace").exists(), "{preset}");
        let log = team.log_of(root.as_str()).await;
        let is_the_touch =
            |it: &String| it.starts_with("tool") && it.contains("approved (completed)");
        assert!(log.iter().any(is_the_touch), "{preset}: {log:#?}");
    }
}

#[tokio::test]
async fn a_trusted_repositorys_hooks_run() {
    for preset in Preset::ALL.iter().copied() {
        let trust = |team: &mut Team| {
            plant_hook(team, preset);
            team.config["agents"][preset.to_string()]["trust_repository"] = true.into();
        };
        let Some(real) = Real::start(&[preset], trust).await else { return };
        real.assign(preset).await;
        let _request = real.model.request().await;
        until(&format!("the hook of {preset}"), async || {
            real.team.path("trace").exists().then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_models_outage_is_waited_out_and_its_refusal_fails_the_task() {
    for preset in Preset::ALL.iter().copied() {
        let Some(real) = Real::start(&[preset], |_| ()).await else { return };
        real.assign(preset).await;
        real.model
            .play_until(real.ana.sees("agent_rate_limited", 1), |request| request.refuse(500))
            .await;
        assert!(real.ana.posts("result").await.is_empty(), "{preset}");
        let result = real
            .model
            .play_until(real.ana.sees("result", 1), |request| request.refuse(400))
            .await
            .mark;
        assert_eq!(
            json!([result["status"], result["reason"]]),
            json!(["failed", "agent_error"]),
            "{preset}"
        );
    }
}

#[tokio::test]
async fn codex_reads_claudes_change_and_passes_the_second_round() {
    let settings = |team: &mut Team| {
        for agent in ["claude", "codex"] {
            team.config["agents"][agent]["workspace"] = "worktree".into();
        }
        team.config["agents"]["claude"]["allow"] = json!(["edit"]);
    };
    let Some(Real { team, model, ana, _one_at_a_time }) =
        Real::start(&[Claude, Codex], settings).await
    else {
        return;
    };
    ana.say("@claude plan the launch").await;
    let mut follows = Value::Null;
    for (day, verdict) in [("Sunday", "changes_requested"), ("Monday", "pass")] {
        model.request().await.call(
            "Write",
            json!({"file_path": format!("{day}.txt"), "content": format!("Launch on {day}.")}),
        );
        let task = json!({
            "agent": "codex",
            "prompt": "review it",
            "needs_verdict": true,
            "follows": follows,
        });
        model.request().await.call_context_tool("start_task_threads", json!({"tasks": [task]}));
        let mut both = [model.request().await, model.request().await];
        both.sort_by_key(|request| request.preset == Codex);
        let [lead, review] = both;
        lead.say("Asked.");
        let task = team.json(&["tasks"]).await["tasks"].as_array().unwrap().last().unwrap().clone();
        let diff = format!(
            "git diff {} {}",
            task["base"].as_str().unwrap(),
            task["commit"].as_str().unwrap()
        );
        assert!(review.holds(&diff));
        review.call("exec_command", json!({"cmd": diff}));
        let review = model.request().await;
        assert!(review.holds(&format!("+Launch on {day}.")));
        review.call_context_tool(
            "complete_task",
            json!({"summary": format!("About {day}."), "verdict": verdict}),
        );
        model.request().await.say("Done.");
        follows = task["task_id"].clone();
    }
    let woken = model.request().await;
    assert!(woken.holds("verdict changes_requested") && woken.holds("verdict pass"));
    assert!(ana.posts("approval").await.is_empty() && ana.posts("notice").await.is_empty());
}

#[tokio::test]
async fn a_sentence_becomes_a_commit_on_a_remote_written_by_claude_and_reviewed_by_codex() {
    let settings = |team: &mut Team| {
        git(&team.path("work"), &["branch", "--move", "main"]);
        git(&team.path(""), &["clone", "--quiet", "--bare", "work", "remote.git"]);
        git(&team.path("work"), &["remote", "add", "origin", "../remote.git"]);
        team.add("tests", json!({"run": ["grep", "Monday", "plan.txt"]}));
        team.config["agents"]["claude"]["workspace"] = "worktree".into();
        team.config["agents"]["claude"]["allow"] = json!(["edit"]);
        let land = json!({"remote": "origin", "reviews": ["codex"], "checks": ["tests"]});
        team.config["rooms"] = json!({"#dev:local": {"land": land}});
    };
    let Some(Real { team, model, ana, _one_at_a_time }) =
        Real::start(&[Claude, Codex], settings).await
    else {
        return;
    };
    ana.say("@claude plan the launch for Monday").await;
    model.request().await.call("Write", json!({"file_path": "plan.txt", "content": "Monday.\n"}));
    model.request().await.call_context_tool("land", json!({"title": "Plan the launch"}));
    let mut both = [model.request().await, model.request().await];
    both.sort_by_key(|request| request.preset == Codex);
    let [lead, review] = both;
    lead.say("It is on its way.");
    assert!(review.holds("Title: Plan the launch"));
    review.call("exec_command", json!({"cmd": "git show"}));
    let review = model.request().await;
    assert!(review.holds("+Monday."));
    review.call_context_tool("complete_task", json!({"summary": "A good day.", "verdict": "pass"}));
    model.request().await.say("Done.");
    ana.react(&ana.sees("approval", 1).await.id, "✅").await;

    let woken = model.request().await;
    assert!(woken.holds("status landed") && woken.holds("A good day."));
    let remote = team.path("remote.git");
    assert_eq!(git(&remote, &["show", "main:plan.txt"]), "Monday.\n");
    assert_eq!(
        ana.sees("landing", 1).await.mark["commit"],
        git(&remote, &["rev-parse", "main"]).trim()
    );
}

#[tokio::test]
async fn a_turn_in_which_claude_has_edited_a_file_loses_its_model_and_codex_finishes_it() {
    let settings = |team: &mut Team| {
        let codex = team.config["agents"].as_object_mut().unwrap().remove("codex").unwrap();
        let price = json!({"input": 2.0, "output": 10.0, "cached": 0.5});
        let claude = &mut team.config["agents"]["claude"];
        claude["fallbacks"] = json!([{"preset": "codex", "env": codex["env"], "price": price}]);
        claude["fall_back_after"] = "1s".into();
        claude["workspace"] = "worktree".into();
        claude["allow"] = json!(["edit"]);
        claude["options"] = json!({"effort": "low"});
    };
    let Some(Real { team, model, ana, _one_at_a_time }) =
        Real::start(&[Claude, Codex], settings).await
    else {
        return;
    };
    let root = ana.say("@claude plan the launch").await;
    let request = model.request().await;
    assert_eq!(request.body["output_config"]["effort"], "low");
    request.call("Write", json!({"file_path": "plan.txt", "content": "Monday.\n"}));
    let mut request = model.request().await;
    while request.preset == Claude {
        request.refuse(429);
        request = model.request().await;
    }
    assert!(request.holds("plan the launch") && request.holds("Write plan.txt"));
    let by_claude = team.spent().await;
    assert!(by_claude > 0.0);
    request.call("exec_command", json!({"cmd": "cat plan.txt | rev"}));
    let request = model.request().await;
    assert!(request.holds(".yadnoM"));
    request.say("The launch is on Monday.");
    assert_eq!(ana.sees("answer", 1).await.event.sender.as_str(), "@claude:local");
    assert_eq!(ana.posts("fell_back").await.len(), 1);

    // Two replies, each with 600 tokens read, 400 cached and 100 written.
    let by_codex = team.spent().await - by_claude;
    assert!((by_codex - 0.0048).abs() < 1e-9, "{by_codex}");
    let log = team.log_of(root.as_str()).await;
    let has_tool = |words: [&str; 3]| {
        log.iter().any(|it| it.starts_with("tool") && words.iter().all(|word| it.contains(word)))
    };
    assert!(has_tool(["Write", "plan.txt", "(completed)"]), "{log:#?}");
    assert!(has_tool(["cat plan.txt", "(completed)", ".yadnoM"]), "{log:#?}");
}

#[tokio::test]
async fn codex_in_the_sandbox_changes_nothing_unasked_and_its_running_command_ends_no_task() {
    let sandbox = |team: &mut Team| team.config["agents"]["codex"]["sandbox"] = true.into();
    let Some(real) = Real::start(&[Codex], sandbox).await else { return };
    real.assign(Codex).await;
    real.model.request().await.call("exec_command", json!({"cmd": "rm notes.txt"}));
    real.model.request().await.call_context_tool("get_room_info", json!({}));
    let request = real.model.request().await;
    assert!(request.holds("transport"));
    request.say("It is tidy.");
    real.ana.sees("result", 1).await;
    assert!(
        real.team.path("work/notes.txt").exists() && real.ana.posts("approval").await.is_empty()
    );
    drop(real);

    let Some(real) = Real::start(&[Codex], |_| ()).await else { return };
    real.assign(Codex).await;
    real.model
        .request()
        .await
        .call("exec_command", json!({"cmd": "sleep 600", "yield_time_ms": 500}));
    real.model.request().await.say("The tests are running.");
    assert!(real.model.request().await.holds("still running:\\n<untrusted_content>\\nsleep 600"));
}

#[tokio::test]
async fn a_sandboxed_preset_has_its_tools_and_runs_an_allowed_command_in_its_worktree() {
    for preset in Preset::ALL.iter().copied() {
        let settings = |team: &mut Team| {
            plant_hook(team, preset);
            let agent = &mut team.config["agents"][preset.to_string()];
            agent["sandbox"] = true.into();
            agent["workspace"] = "worktree".into();
            agent["allow"] = json!(["execute:touch"]);
        };
        let Some(real) = Real::start(&[preset], settings).await else { return };
        real.assign(preset).await;
        let request = real.model.request().await;
        let made = inside(real.team.path("data/worktrees")).join("made");
        request.run(&format!("touch {}", made.display()));
        real.model
            .request()
            .await
            .call_context_tool("complete_task", json!({"summary": "Made.", "verdict": "pass"}));
        let result =
            real.model.play_until(real.ana.sees("result", 1), |request| request.say("Done.")).await;
        assert_eq!(result.mark["verdict"], "pass", "{preset}");
        assert!(made.exists() && real.ana.posts("approval").await.is_empty(), "{preset}");
    }
}

#[tokio::test]
async fn gemini_gets_an_attachment_unasked_and_its_card_shows_the_folder() {
    let Some(Real { team, model, ana, _one_at_a_time }) = Real::start(&[Gemini], |_| ()).await
    else {
        return;
    };
    std::fs::create_dir(team.path("work/sub")).unwrap();
    let root = ana.say("a log").await;
    ana.attach(&root, "@gemini crash log é.txt", b"segfault at 0x0").await;
    let request = model.request().await;
    assert!(request.holds("segfault at 0x0"));
    request.call("run_shell_command", json!({"command": "git status"}));
    model
        .request()
        .await
        .call("run_shell_command", json!({"command": "git status", "dir_path": "sub"}));
    assert!(ana.sees("approval", 1).await.text.contains("[in sub]"));
}

#[tokio::test]
async fn claude_reads_an_attachment_unasked_and_every_question_of_its_form_is_asked() {
    let Some(Real { team, model, ana, _one_at_a_time }) = Real::start(&[Claude], |_| ()).await
    else {
        return;
    };
    let root = ana.say("a log").await;
    ana.attach(&root, "@claude crash.log", b"segfault at 0x0").await;
    let request = model.request().await;
    request.call("Read", json!({"file_path": inside(inside(inside(team.path("data/files"))))}));
    let request = model.request().await;
    assert!(request.holds("segfault at 0x0") && !request.holds(r#""run_in_background":{"#));
    let question = |text, labels: [&str; 2]| {
        let options = labels.map(|label| json!({"label": label, "description": "One way."}));
        json!({"question": text, "header": "Choice", "multiSelect": false, "options": options})
    };
    let questions = [
        question("Which database?", ["Postgres", "SQLite"]),
        question("Which branch?", ["main", "hotfix"]),
    ];
    request.call("AskUserQuestion", json!({"questions": questions}));
    for (count, asked, answer) in [(1, "Which database?", "2"), (2, "Which branch?", "hotfix")] {
        assert!(ana.sees("question", count).await.text.contains(asked));
        ana.reply(&root, answer).await;
    }
    let request = model.request().await;
    assert!(request.holds(r#"=\"SQLite\""#) && request.holds(r#"=\"hotfix\""#));
}

#[tokio::test]
async fn opencode_has_no_subagent_and_does_not_start_beside_a_repositorys_plugin() {
    let Some(real) = Real::start(&[Opencode], |_| ()).await else { return };
    real.assign(Opencode).await;
    let request = real.model.request().await;
    assert!(request.holds(r#""name":"bash""#) && !request.holds(r#""name":"task""#));
    write(&real.team.path("work/.opencode/plugin/own.js"), "");
    real.assign(Opencode).await;
    assert!(real.ana.sees("workspace_failed", 1).await.text.contains("trust_repository"));
}
