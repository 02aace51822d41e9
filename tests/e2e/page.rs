//! The status page, in Chromium. Its screenshots are left in `target/tmp`.

use std::path::Path;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// Opens `url` in a window of this size, saves a screenshot, and returns the document.
async fn look_at(team: &Team, url: &str, name: &str, size: &str) -> String {
    let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.png"));
    let mut browser = tokio::process::Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server"]);
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", team.path("browser").display()));
    browser.args([format!("--window-size={size}"), format!("--screenshot={}", picture.display())]);
    browser.args(["--hide-scrollbars", "--virtual-time-budget=1500", "--dump-dom", url]);
    let output = soon("the page", browser.kill_on_drop(true).output()).await.unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn assert_in_order(document: &str, texts: &[&str]) {
    let mut rest = document.split_once("</style>").unwrap().1;
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text} in {rest}")).1;
    }
}

/// The lead writes a file and lands it, and the reviewer passes it.
async fn land(team: &mut Team, turn: Turn, title: &str, [own, reviewers]: [f64; 2]) {
    write(&turn.cwd().join(title), title);
    turn.has_spent(own);
    turn.call("land", json!({"title": title})).await;
    turn.finish("It is on its way.");
    let review = team.reviewer.turn().await;
    review.has_spent(reviewers);
    review.call("complete_task", json!({"summary": "Fine.", "verdict": "pass"})).await;
    review.finish("");
}

#[tokio::test]
async fn the_page_shows_requests_as_trees_with_landings_costs_and_logs_and_all_text_as_text() {
    if !machine_has(&["chromium", "--version"]) {
        return;
    }
    let mut team = Team::new();
    commit(&team.path("work"), &[("README", "hello")]);
    git(&team.path("work"), &["branch", "--move", "main"]);
    team.add("tests", json!({"run": ["true"]}));
    team.config["http"] = json!({"listen": "127.0.0.1:0"});
    team.config["limits"]["max_cost_per_request"] = 5.into();
    team.config["limits"]["max_cost_per_day"] = 50.into();
    team.config["agents"]["lead"]["workspace"] = "worktree".into();
    let gates = json!({"reviews": ["reviewer"], "checks": ["tests"]});
    team.config["rooms"] = json!({"#dev:local": {"land": gates}});
    team.start().await;
    let ana = team.person("ana").await;

    ana.say("@lead fix the parser's crash on empty input").await;
    let turn = team.lead.turn().await;
    land(&mut team, turn, "Accept empty input", [0.84, 0.31]).await;
    ana.react(&ana.sees("approval", 1).await.id, "✅").await;
    team.lead.turn().await.finish("It has landed.");

    ana.say("@lead find out why the nightly build is slow").await;
    let turn = team.lead.turn().await;
    turn.has_spent(1.9);
    turn.delegate("reviewer", "Profile the link step").await;
    turn.finish("Asked.");
    let review = team.reviewer.turn().await;
    review.has_run("cargo build --timings", &format!("{MARKUP}\n{}", "linking".repeat(40)));
    review.has_spent(3.25);
    ana.sees("approval", 2).await;

    ana.say("@lead add a flag for quiet output").await;
    let turn = team.lead.turn().await;
    land(&mut team, turn, "Add --quiet", [0.52, 0.2]).await;
    ana.sees("approval", 3).await;

    let page = team.json(&["status"]).await["page"].as_str().unwrap().to_owned();
    let overview = look_at(&team, &page, "page", "1000,720").await;
    assert_in_order(
        &overview,
        &["$7.02 of $50.00 today", "Landing queue", "Add --quiet", "Requests"],
    );
    assert_in_order(&overview, &["nightly build", "at its limit", "$5.15", "Profile the", "$3.25"]);
    let gate = r#"<div class="below"><div class="row" title="Fine.">"#;
    assert_in_order(
        &overview,
        &["crash on empty", "$1.15", "landed", gate, "pass", "$0.31", "tests"],
    );

    ana.say(&format!("@lead {MARKUP}")).await;
    team.lead.turn().await.delegate("tests", &format!("{MARKUP}{}", "W".repeat(80))).await;
    let on_a_phone = look_at(&team, &page, "page-on-a-phone", "390,1500").await;
    let (_, beside_the_cost) = overview.split_once("$3.25").unwrap();
    let to_the_log = beside_the_cost.split('"').find(|it| it.starts_with("#log=")).unwrap();
    let log = look_at(&team, &format!("{page}{to_the_log}"), "log-on-a-phone", "390,1000").await;
    assert_in_order(&log, &["prompt", "Profile the link step", "tool", "cargo build --timings"]);
    for document in [on_a_phone, log] {
        assert!(document.contains("&lt;img src=x") && !document.contains("<img"), "{document}");
    }
}
