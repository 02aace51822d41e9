//! A person's own session, with `taskloom mcp` as its MCP server.

use std::process::Stdio;

use rmcp::{
    ClientHandler, RoleClient, ServiceExt,
    model::{CallToolRequestParams, CustomNotification},
    service::{NotificationContext, RunningService},
};
use tokio::{process::Child, sync::mpsc};

use crate::support::*;

struct Client(mpsc::UnboundedSender<Value>);

impl ClientHandler for Client {
    async fn on_custom_notification(
        &self,
        note: CustomNotification,
        _: NotificationContext<RoleClient>,
    ) {
        self.0.send(json!({"method": note.method, "params": note.params})).ok();
    }
}

/// Dropping it kills its server.
struct Session {
    client: RunningService<RoleClient, Client>,
    wake_ups: mpsc::UnboundedReceiver<Value>,
    _server: Child,
}

impl Session {
    async fn open(team: &Team, folder: &str) -> Self {
        let config = team.path("taskloom.toml");
        let mut command = team.command(&["--config", config.to_str().unwrap(), "mcp", "desk"]);
        command.current_dir(team.path(folder)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
        let (woken, wake_ups) = mpsc::unbounded_channel();
        Self { client: Client(woken).serve(pipes).await.unwrap(), wake_ups, _server: server }
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().unwrap().clone());
        let result = json!(self.client.call_tool(request).await.unwrap());
        serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    async fn error(&self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments).await["error"]["code"].take()
    }

    async fn turn(&self) -> Value {
        until("a turn of the session", async || {
            let result = self.call("next_turn", json!({"wait_seconds": 1})).await;
            (result["status"] == "turn").then_some(result)
        })
        .await
    }

    async fn end(&self, turn: &Value, text: &str) -> Value {
        self.call("end_turn", json!({"turn_id": turn["turn_id"], "text": text})).await
    }

    async fn asks_for_a_review(&self) -> Value {
        let task = json!({"agent": "reviewer", "prompt": "review it", "needs_verdict": true});
        self.call("start_task_threads", json!({"tasks": [task]})).await["results"][0].take()
    }
}

fn with_a_desk() -> Team {
    let mut team = Team::new();
    team.add("desk", json!({"terminal": "@ana:local"}));
    team.save();
    team
}

fn prompt(turn: &Value) -> &str {
    turn["prompt"].as_str().unwrap()
}

#[tokio::test]
async fn each_review_gets_the_sessions_files_as_they_are_then_and_another_clone_gets_none() {
    let mut team = with_a_desk();
    team.config["agents"]["reviewer"]["workspace"] = "worktree".into();
    commit(&team.path("work"), &[("README", "hello")]);
    git(&team.path("work"), &["worktree", "add", "--quiet", "-b", "mine", "../mine"]);
    git(&team.path("work"), &["clone", "--quiet", ".", "../clone"]);
    commit(&team.path("mine"), &[("parser", "committed"), (".gitignore", "scratch")]);
    write(&team.path("mine/scratch/lexer"), "ignored");
    team.config["limits"]["max_tasks_per_request"] = 1.into();
    team.start().await;
    let ana = team.person("ana").await;
    let session = Session::open(&team, "mine").await;
    session.call("who", json!({})).await;
    assert!(ana.posts("message").await.is_empty());

    let base = git(&team.path("work"), &["rev-parse", "HEAD"]);
    for (lexer, verdict) in [("buggy", "changes_requested"), ("fixed", "pass")] {
        write(&team.path("mine/lexer"), lexer);
        session.asks_for_a_review().await;
        let review = team.reviewer.turn().await;
        assert_eq!(std::fs::read_to_string(review.cwd().join("lexer")).unwrap(), lexer);
        assert!(review.text.contains(&format!("git diff {} ", base.trim())), "{}", review.text);
        review.call("complete_task", json!({"summary": "Read.", "verdict": verdict})).await;
        review.finish("");
        let result = session.turn().await;
        assert!(prompt(&result).contains(&format!("verdict {verdict}")));
        assert_eq!(result["thread_id"], ana.sees("message", 1).await.id.as_str());
        session.end(&result, "").await;
    }
    assert_eq!(ana.posts("message").await.len(), 1);

    drop(session);
    for folder in ["clone", "mine/scratch"] {
        let elsewhere = Session::open(&team, folder).await;
        let has_agent = async || elsewhere.error("who", json!({})).await.is_null().then_some(());
        until("the agent", has_agent).await;
        assert_eq!(elsewhere.asks_for_a_review().await["reason"], "workspace_failed");
    }
}

#[tokio::test]
async fn no_dispatcher_and_no_queue_gets_a_verdict_from_another_repository() {
    let mut team = with_a_desk();
    team.add("reviewer", json!({"dispatch": ["tests"]}));
    for check in ["tests", "absent"] {
        team.add(check, json!({"run": ["true"]}));
        team.config["agents"][check]["workdir"] = "clone".into();
    }
    team.config["agents"]["absent"]["rooms"] = json!([]);
    commit(&team.path("work"), &[("README", "hello")]);
    git(&team.path("work"), &["clone", "--quiet", ".", "../clone"]);
    write(&team.path("work/README"), "broken");
    team.start().await;
    let session = Session::open(&team, "work").await;
    let call = json!({"tasks": [{"agent": "absent", "prompt": "check"}], "queue": true});
    let queued = session.call("start_task_threads", call).await;
    assert_eq!(queued["results"][0]["reason"], "workspace_failed");
    session.asks_for_a_review().await;
    let result = session.turn().await;
    assert!(prompt(&result).contains("would judge other files"), "{result}");
    assert!(!prompt(&result).contains("verdict pass"), "{result}");
}

#[tokio::test]
async fn a_session_holds_up_no_resource_once_it_has_left_and_no_drain() {
    let mut team = with_a_desk();
    team.config["resources"] = json!({"build": {}});
    team.start().await;
    let ana = team.person("ana").await;
    let claim = json!({"resource": "build", "reason": "tests", "minutes": 60});
    let session = Session::open(&team, "work").await;
    ana.say("@lead work").await;
    let holder = team.lead.turn().await;
    holder.call("claim_capacity", claim.clone()).await;
    assert_eq!(session.call("claim_capacity", claim.clone()).await["status"], "queued");
    ana.say("@reviewer work").await;
    let behind = team.reviewer.turn().await;
    behind.call("claim_capacity", claim).await;
    behind.finish("Waiting.");
    drop(session);
    holder.finish("Done.");
    let granted = team.reviewer.turn().await;
    assert!(granted.text.contains("is granted"));
    granted.finish("Done.");

    let session = Session::open(&team, "work").await;
    ana.say("@desk work").await;
    session.turn().await;
    assert!(team.cli(&["drain"]).await.status.success());
}

#[tokio::test]
async fn a_check_in_the_shared_folder_passes_no_other_worktrees_change() {
    let mut team = with_a_desk();
    team.add("reviewer", json!({"run": ["true"]}));
    team.config["agents"]["desk"]["workdir"] = "mine".into();
    commit(&team.path("work"), &[("README", "hello")]);
    git(&team.path("work"), &["worktree", "add", "--quiet", "-b", "mine", "../mine"]);
    write(&team.path("mine/lexer"), "broken");
    team.start().await;
    let session = Session::open(&team, "mine").await;
    session.asks_for_a_review().await;
    let result = session.turn().await;
    assert!(prompt(&result).contains("status failed"), "{result}");
}

#[tokio::test]
async fn the_built_in_checks_read_the_sessions_change_through_a_dispatcher() {
    let mut team = with_a_desk();
    team.add("reviewer", json!({"dispatch": ["whitespace"]}));
    team.add("whitespace", json!({"command": [BINARY, "__taskloom", "agent", "whitespace"]}));
    commit(&team.path("work"), &[("README", "hello\n")]);
    git(&team.path("work"), &["worktree", "add", "--quiet", "-b", "mine", "../mine"]);
    write(&team.path("mine/lexer"), "untidy \n");
    team.start().await;
    let session = Session::open(&team, "mine").await;
    session.asks_for_a_review().await;
    let result = session.turn().await;
    assert!(prompt(&result).contains("`lexer:1`: trailing whitespace"), "{result}");
}

#[tokio::test]
async fn a_turn_goes_on_through_a_restart_and_goes_to_the_next_session_as_often_as_one_leaves() {
    let mut team = with_a_desk();
    team.config["limits"]["max_restarts"] = 0.into();
    let session = Session::open(&team, "work").await;
    assert_eq!(session.client.list_all_tools().await.unwrap().len(), 26);
    assert_eq!(session.error("who", json!({})).await, "not_running");
    team.start().await;
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    let lead = team.lead.turn().await;
    lead.delegate("desk", "try it on your laptop").await;
    lead.finish("Asked.");

    let first = session.turn().await;
    drop(session);
    Session::open(&team, "work").await.turn().await;
    let session = Session::open(&team, "work").await;
    let turn = session.turn().await;
    assert_eq!(turn["turn_id"], first["turn_id"]);
    assert!(prompt(&turn).contains("interrupted") && prompt(&turn).contains("your laptop"));
    assert_eq!(session.turn().await, turn);

    let second = Session::open(&team, "work").await;
    ana.say("@desk and then this").await;
    team.start().await;
    assert_eq!(session.turn().await, turn);
    let done = json!({"summary": "It works here."});
    assert_eq!(session.call("complete_task", done.clone()).await["status"], "recorded");
    assert_eq!(second.error("who", json!({})).await, "agent_occupied");
    assert_eq!(session.end(&turn, "").await["status"], "ended");
    assert_eq!(session.end(&turn, "Again.").await["status"], "already_ended");
    assert!(team.lead.turn().await.text.contains("It works here."));
    assert_eq!(session.error("complete_task", done).await, "unknown_tool");
    assert_eq!(
        session.end(&json!({"turn_id": "x"}), "").await["error"]["code"],
        "invalid_arguments"
    );
}

#[tokio::test]
async fn its_owner_wakes_it_with_no_words_and_a_stop_holds_until_it_asks_for_a_turn() {
    let mut team = with_a_desk();
    team.start().await;
    let (ana, bob) = (team.person("ana").await, team.person("bob").await);
    let mut session = Session::open(&team, "work").await;
    bob.say("@desk run this").await;
    let root = ana.say("@desk a secret plan").await;
    let wake_up = soon("a wake-up", session.wake_ups.recv()).await.unwrap();
    assert_eq!(wake_up["method"], "notifications/claude/channel");
    assert_eq!(wake_up["params"]["meta"], json!({"room": ana.room, "thread_id": root}));
    assert!(!wake_up.to_string().contains("secret"));

    let turn = session.turn().await;
    let report = json!({"text": "Half way", "blockers": ["No spec"], "minutes_left": 17});
    session.call("report_progress", report).await;
    let is_shown = |it: &Post| it.text.contains("No spec") && it.text.contains("17 min");
    until("progress", async || ana.posts("progress").await.into_iter().find(is_shown)).await;
    ana.reply(&root, "!stop").await;
    assert!(ana.sees("stopped", 1).await.text.contains("Half way"));
    team.start().await;
    assert_eq!(session.error("tell", json!({"agent": "all", "text": "hi"})).await, "stopped");
    assert_eq!(session.end(&turn, "Too late.").await["error"]["code"], "stopped");
    let next = session.call("next_turn", json!({"wait_seconds": 0})).await;
    assert_eq!(next, json!({"status": "none"}));

    session.asks_for_a_review().await;
    let _review = team.reviewer.turn().await;
    ana.reply(&ana.sees("message", 1).await.id, "!stop").await;
    ana.sees("stopped", 2).await;
    let task = json!({"tasks": [{"agent": "lead", "prompt": "go on"}]});
    assert_eq!(session.error("start_task_threads", task).await, "stopped");
    assert!(ana.posts("answer").await.is_empty());
    session.call("next_turn", json!({"wait_seconds": 0})).await;
    assert_eq!(session.asks_for_a_review().await["status"], "started");
    ana.sees("message", 2).await;
}

#[tokio::test]
async fn a_session_is_no_gate_and_takes_no_settings_of_a_process() {
    for (table, wrong) in [
        ("/agents/desk", json!({"sandbox": true})),
        ("/agents/desk", json!({"terminal": "@eve:local"})),
        ("", json!({"rooms": {"#dev:local": {"land": {"reviews": ["desk"]}}}})),
    ] {
        let mut team = with_a_desk();
        team.config["agents"]["lead"]["workspace"] = "worktree".into();
        let table = team.config.pointer_mut(table).unwrap().as_object_mut().unwrap();
        table.extend(wrong.as_object().unwrap().clone());
        team.save();
        let error = String::from_utf8(team.cli(&["run"]).await.stderr).unwrap();
        assert!(error.contains("invalid_config") && error.contains("terminal"), "{error}");
    }
    assert_eq!(with_a_desk().cli(&["mcp", "lead"]).await.status.code(), Some(2));
}

#[tokio::test]
async fn an_agent_plans_around_a_claim_and_a_stop_lists_its_plan() {
    let (_team, ana, root, turn) = at_work(|it| it["resources"] = json!({"build": {}})).await;
    let steps = [("Write it", "completed"), ("Test it", "pending")];
    let entries = steps.map(|(step, status)| json!({"content": step, "status": status}));
    turn.update(json!({"sessionUpdate": "plan", "entries": entries}));
    turn.call("claim_capacity", json!({"resource": "build", "reason": "r", "minutes": 60})).await;
    let plan = turn.call("plan_capacity", json!({"resource": "build", "minutes": 10})).await;
    let start: jiff::Timestamp = plan["starts_at"].as_str().unwrap().parse().unwrap();
    assert!((55..90).contains(&start.duration_since(jiff::Timestamp::now()).as_mins()));

    ana.sees("progress", 1).await;
    ana.reply(&root, "!stop").await;
    assert!(ana.sees("stopped", 1).await.text.contains("Done: Write it. Unfinished: Test it."));
}
