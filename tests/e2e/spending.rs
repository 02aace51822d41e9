//! Costs, limits in money, session options and fallbacks, with real processes.

use crate::support::*;

#[tokio::test]
async fn a_running_total_is_stored_as_it_comes_and_counts_once_through_a_kill_and_a_card() {
    let (mut team, ana, root, turn) =
        at_work(|config| config["limits"]["max_cost_per_request"] = 1.into()).await;
    turn.has_spent(0.5);
    until("the cost", async || (team.spent().await == 0.5).then_some(())).await;
    team.start().await;
    let turn = team.lead.turn().await;
    turn.has_spent(1.0);
    soon("the interruption", turn.cancelled.cancelled()).await;
    turn.has_spent(1.25);
    turn.break_off();
    let card = until("the card with the whole cost", async || {
        ana.posts("approval").await.pop().filter(|card| card.text.contains("lead: $1.25"))
    })
    .await;

    ana.react(&card.id, "✅").await;
    let turn = team.lead.turn().await;
    turn.has_spent(2.5);
    turn.finish("Done, and over the limit again.");
    ana.sees("answer", 1).await;
    ana.reply(&root, "!usage").await;
    assert!(ana.sees("usage", 1).await.text.contains("lead: $2.50 · 1 turn"));
}

#[tokio::test]
async fn options_are_set_in_a_live_process_and_in_the_next_and_a_wrong_one_is_named() {
    let (mut team, ana, root, turn) = at_work(|config| {
        config["agents"]["lead"]["options"] =
            json!({"effort": "high", "fast": true, "model": "large"});
        config["agents"]["reviewer"]["options"] = json!({"effort": "utmost"});
    })
    .await;
    assert_eq!(turn.options, json!({"brain": "large", "effort": "high", "fast": true}));
    turn.finish("One.");
    ana.reply(&root, "!set fast off").await;
    for (count, is_restarted) in [(1, false), (2, true)] {
        ana.sees("answer", count).await;
        if is_restarted {
            team.start().await;
        }
        ana.reply(&root, "more").await;
        let turn = team.lead.turn().await;
        assert_eq!(turn.options, json!({"brain": "large", "effort": "high", "fast": false}));
        assert_eq!(turn.setup["sessionId"].is_string(), is_restarted, "whether it was loaded");
        turn.finish("More.");
    }
    ana.say("@reviewer work").await;
    let refusal = ana.sees("agent_error", 1).await.text;
    assert!(refusal.contains("Set `options.effort` to one of: low, high."), "{refusal}");
}

#[tokio::test]
async fn each_program_of_a_confined_agent_has_its_own_keys_and_home() {
    if !machine_has(&["bwrap", "--unshare-net", "--ro-bind", "/", "/", "true"]) {
        return;
    }
    let mut team = Team::new();
    team.env = vec![("FIRST_KEY", "one".into()), ("SECOND_KEY", "two".into())];
    let program = |puppet: &Puppet, name: &str, key: &str| {
        let script = format!(
            "touch ~/{name}; echo $FIRST_KEY $SECOND_KEY $(ls ~) > {name}.txt; exec \"$0\" __taskloom bridge"
        );
        json!({"command": ["sh", "-c", script, BINARY], "env": puppet.settings["env"], "pass_env": [key]})
    };
    let mut lead = program(&team.lead, "first", "FIRST_KEY");
    lead["fallbacks"] = json!([program(&team.reviewer, "second", "SECOND_KEY")]);
    lead["fall_back_after"] = "0s".into();
    lead["confine"] = json!({"read": ["lead.sock", "reviewer.sock"]});
    team.add("lead", lead);
    team.start().await;
    let ana = team.person("ana").await;
    ana.say("@lead work").await;
    team.lead.turn().await.fail("429 rate limit exceeded");
    team.reviewer.turn().await.finish("Done.");
    assert_eq!(ana.sees("answer", 1).await.event.sender.as_str(), "@lead:local");
    let seen = ["first", "second"]
        .map(|name| std::fs::read_to_string(team.path(&format!("work/{name}.txt"))).unwrap());
    assert_eq!(seen, ["one first\n", "two second\n"]);
}

#[tokio::test]
async fn doctor_tries_each_fallback_and_names_the_programs_that_a_limit_does_not_hold() {
    let mut team = Team::new();
    team.config["limits"]["max_cost_per_day"] = 5.into();
    team.add("tests", json!({"run": ["true"]}));
    let lead = &mut team.config["agents"]["lead"];
    lead["price"] = json!({"input": 1, "output": 5});
    // `doctor` would wait for a puppet to connect to its tools.
    lead["command"] = json!([BINARY, "__taskloom", "run", "true"]);
    lead["fallbacks"] = json!([{"command": ["no-such-agent"]}]);
    team.config["agents"].as_object_mut().unwrap().remove("reviewer");
    team.save();
    let report = team.json(&["doctor"]).await;
    let subjects = |code: &str| -> Vec<Value> {
        let checks = report["checks"].as_array().unwrap().iter();
        checks.filter(|it| it["code"] == code).map(|it| it["subject"].clone()).collect()
    };
    assert_eq!(subjects("cost_unknown"), ["lead, fallback 1"]);
    assert_eq!(subjects("agent_not_found"), ["lead, fallback 1"]);
}

#[tokio::test]
async fn a_mistake_in_a_limit_a_price_or_a_fallback_is_named() {
    for (table, key, value, named) in [
        ("limits", "max_cost_per_day", json!(0), "limits.max_cost_per_day"),
        ("limits", "max_cost_per_request", json!("$5"), "limits.max_cost_per_request"),
        ("lead", "price", json!({"input": 1}), "output"),
        ("lead", "price", json!({"input": -1, "output": 1}), "agents.lead.price"),
        ("lead", "options", json!({"effort": ["high"]}), "in quotes"),
        ("lead", "fallbacks", json!([{"model": "big"}]), "agents.lead.fallbacks[0]"),
        ("lead", "fall_back_after", json!(120), "with its unit"),
    ] {
        let mut team = Team::new();
        match table {
            "limits" => team.config[table][key] = value,
            _ => team.config["agents"][table][key] = value,
        }
        team.save();
        let error = taskloom::Config::load(team.path("taskloom.toml")).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}
