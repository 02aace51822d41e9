//! People stay in control.

use taskloom::transports::{Content, Message};

use crate::support::*;

#[tokio::test]
async fn an_approver_decides_and_always_covers_that_action_alone() {
    let (team, ana, root, turn) = at_work(|_| ()).await;
    let decision = turn.ask_to_run("make");
    let card = ana.sees("approval", 1).await;
    team.person("bob").await.react(&card.id, "❌").await;
    ana.reply(&root, "!approve always").await;
    assert_eq!(decision.await, "allow_once");
    assert_eq!(turn.ask_to_run("make").await, "allow_once");
    until("the card to say who decided", async || {
        ana.sees("approval", 1).await.text.contains("by @ana:local").then_some(())
    })
    .await;

    let decision = turn.ask_to_run("make install");
    ana.react(&ana.sees("approval", 2).await.id, "❌").await;
    assert_eq!(decision.await, "reject_once");
}

#[tokio::test]
async fn an_unanswered_card_is_a_rejection_and_a_late_approval_does_not_reach_the_next() {
    let (_team, ana, root, turn) =
        at_work(|config| config["limits"]["approval_timeout"] = "4s".into()).await;
    assert_eq!(turn.ask_to_run("ls").await, "reject_once");
    let decision = turn.ask_to_run("rm -rf /srv");
    ana.sees("approval", 2).await;
    ana.reply(&root, "!approve").await;
    ana.sees("open_cards", 1).await;
    assert_eq!(decision.await, "reject_once");
}

#[tokio::test]
async fn questions_are_answered_by_reaction_or_number() {
    let (mut team, ana, root, turn) = at_work(|_| ()).await;
    let schema = json!({
        "type": "object",
        "properties": {"branch": {"type": "string", "enum": ["main", "release"]}},
    });
    let form = turn.request(
        "elicitation/create",
        json!({"mode": "form", "message": "Which branch?", "requestedSchema": schema}),
    );
    ana.react(&ana.sees("question", 1).await.id, "2\u{fe0f}\u{20e3}").await;
    assert_eq!(form.await, json!({"action": "accept", "content": {"branch": "release"}}));

    turn.call("ask", json!({"question": "Squash?", "options": ["yes", "never"]})).await;
    turn.finish("I asked.");
    ana.sees("answer", 1).await;
    ana.reply(&root, "2").await;
    assert!(team.lead.turn().await.text.contains("never"));
}

#[tokio::test]
async fn a_message_is_steered_once_or_else_waits_and_can_be_edited() {
    let (mut team, ana, root, mut turn) = at_work(|_| ()).await;
    ana.reply(&root, "use staging").await;
    assert!(turn.steered("injected").await.contains("use staging"));
    let late = ana.reply(&root, "and the logs").await;
    turn.steered("promptRequired").await;
    until("it to wait again", async || {
        (team.json(&["status"]).await["threads"][0]["delivered"] == 2).then_some(())
    })
    .await;
    ana.send(Content::Edit { target: late, message: Message::text("and the metrics") }).await;
    ana.reply(&root, "!status").await;
    ana.sees("status", 1).await;
    turn.finish("Done.");

    let next = team.lead.turn().await.text;
    assert!(
        next.contains("and the metrics") && !next.contains("staging") && !next.contains("logs"),
        "{next}"
    );
}

#[tokio::test]
async fn commands_set_the_model_and_run_the_agents_own() {
    let (mut team, ana, root, turn) = at_work(|_| ()).await;
    turn.update(json!({
        "sessionUpdate": "available_commands_update",
        "availableCommands": [{"name": "compact"}, {"name": "logout"}],
    }));
    turn.finish("Ready.");
    ana.sees("answer", 1).await;
    for command in ["!hlep", "!help", "!model Large", "!/logout", "!/compact now"] {
        ana.reply(&root, command).await;
    }
    let turn = team.lead.turn().await;
    ana.sees("barred_command", 1).await;
    assert_eq!((turn.text.as_str(), &turn.model), ("/compact now", &json!("large")));
    assert!(
        ana.sees("unknown_command", 1).await.text.contains("!help")
            && ana.sees("help", 1).await.text.ends_with("commands: `!/compact`")
    );
}

#[tokio::test]
async fn a_loop_with_another_bot_ends_with_one_notice() {
    let (mut team, ana, root, turn) =
        at_work(|config| config["limits"]["max_turns_per_hour"] = 1.into()).await;
    turn.finish("@reviewer your turn");
    ana.sees("answer", 1).await;
    for text in ["ping", "ping again"] {
        ana.reply(&root, text).await;
    }
    assert!(ana.sees("budget_exhausted", 1).await.text.contains("!retry"));
    team.assert_nobody_woke(&ana).await;
    ana.reply(&root, "!retry").await;
    assert!(team.lead.turn().await.text.contains("ping again"));
    assert_eq!(ana.posts("budget_exhausted").await.len(), 1);
}

#[tokio::test]
async fn a_catch_up_is_private_and_a_reply_continues_it() {
    let (mut team, ana, _, _turn) = at_work(|_| ()).await;
    ana.say("!catchup 2h").await;
    let turn = team.lead.turn().await;
    assert_eq!(turn.ask_to_run("ls").await, "reject_once");
    assert_eq!(std::fs::read_dir(turn.cwd()).unwrap().count(), 0);
    assert_ne!(turn.cwd(), team.path("work"));
    assert!(turn.tools().await.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    let session = turn.session.clone();
    turn.finish("Nothing happened.");
    let invitation = until("an invitation", async || {
        ana.account.sync(None, Default::default()).await.unwrap().invitations.pop()
    })
    .await;
    let mut private = Person::join(ana.account.clone(), invitation.room.as_str()).await;
    private.doorbell = ana.doorbell.clone();
    private.reply(&private.sees("answer", 1).await.id, "Nothing at all?").await;
    assert_eq!(team.lead.turn().await.session, session);
    assert!(ana.posts("answer").await.is_empty());
}

#[tokio::test]
async fn progress_is_one_message_that_ends_as_one_line() {
    let (_team, ana, _, turn) = at_work(|_| ()).await;
    turn.update(json!({
        "sessionUpdate": "plan",
        "entries": [{"content": "Audit", "status": "in_progress", "priority": "high"}],
    }));
    until("the plan", async || {
        ana.sees("progress", 1).await.text.contains("▸ Audit").then_some(())
    })
    .await;
    turn.finish(&"A long line of an answer.\n".repeat(20_000));
    until("the last edit", async || {
        ana.sees("progress", 1).await.text.ends_with("100 tokens").then_some(())
    })
    .await;
    assert_eq!(ana.download(&ana.sees("answer", 2).await).await.len(), 26 * 20_000 - 1);
    assert_eq!(ana.posts("progress").await.len(), 1);
}

#[tokio::test]
async fn a_catch_up_never_runs_a_plain_program() {
    let mut team = Team::new();
    team.add("deploy", json!({"run": ["touch", "deployed"]}));
    team.add("check", json!({"command": [BINARY, "__taskloom", "agent", "size"]}));
    team.start().await;
    team.person("ana").await.say("@deploy !catchup").await;
    assert!(
        team.lead.turn().await.text.contains("catch-up") && !team.path("work/deployed").exists()
    );
}

#[tokio::test]
async fn a_resumed_turn_is_told_which_command_it_was_asking_about() {
    let (mut team, ana, _, turn) = at_work(|_| ()).await;
    turn.update(json!({
        "sessionUpdate": "tool_call",
        "toolCallId": "call",
        "title": "Terminal",
        "kind": "execute",
    }));
    let _decision = turn.ask_to_run("make deploy");
    ana.sees("approval", 1).await;
    team.start().await;
    let resumed = team.lead.turn().await.text;
    assert!(resumed.contains("make deploy (not run") && !resumed.contains("Terminal"), "{resumed}");
}
