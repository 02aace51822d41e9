//! Holds each default in the tables of `docs/config.md` against the code.

use std::path::Path;

use serde_json::{Value, json};

use super::Config;

/// Where in [`least`] the keys of each of the page's tables are, in the page's order.
const TABLES: [&str; 23] = [
    "",
    "/matrix",
    "/access",
    "/limits",
    "/agents/plain",
    "/agents/plain",
    "/agents/plain",
    "/agents/full/price",
    "/agents/plain",
    "/agents/bare/confine",
    "/agents/full/confine/services/api",
    "/agents/plain",
    "/agents/plain",
    "/agents/full/mcp_servers/own",
    "/rooms/#plain:x",
    "/rooms/#lands:x/land",
    "/forges/home",
    "/peers/other",
    "/resources/plain",
    "/resources/timed/windows/0",
    "/schedules/0",
    "/http",
    "/hooks/push",
];

/// A config with only what it takes to have the table at `place`.
fn least(place: &str) -> Value {
    let plain = json!({"preset": "claude", "workdir": "."});
    if place.is_empty() || place == "/agents/plain" {
        return json!({"agents": {"plain": plain}});
    }
    let agent = |name: &str, mut settings: Value| {
        settings["preset"] = "claude".into();
        settings["workdir"] = ".".into();
        settings["user"] = format!("@{name}:x").into();
        settings["token_env"] = "TOKEN".into();
        settings
    };
    let service = json!({
        "url": "https://x", "header": "Key: {secret}", "secret_env": "KEY", "url_env": "URL",
    });
    let full = json!({
        "workspace": "worktree",
        "price": {"input": 1, "output": 2},
        "confine": {"services": {"api": service}},
        "mcp_servers": {"own": {"command": "own"}},
    });
    let window = json!({"cron": "0 2 * * *", "minutes": 5});
    json!({
        "matrix": {"homeserver": "x"},
        "access": {},
        "limits": {},
        "agents": {"full": agent("full", full), "bare": agent("bare", json!({"confine": {}}))},
        "rooms": {"#plain:x": {}, "#lands:x": {"land": {}}},
        "forges": {"home": {"kind": "gitea", "url": "x", "repository": "a/b", "token_env": "T"}},
        "peers": {"other": {"user": "@other:y"}},
        "resources": {"plain": {}, "timed": {"windows": [window]}},
        "schedules": [{"cron": "0 2 * * *", "room": "#plain:x", "agent": "full", "prompt": "Go"}],
        "http": {},
        "hooks": {"push": {"secret_env": "S", "room": "#plain:x", "agent": "full", "prompt": "Go"}},
    })
}

/// The config in effect, if it is valid.
fn load(given: Value) -> Option<Value> {
    let mut config = serde_json::from_value::<Config>(given).ok()?.resolved(Path::new("/")).ok()?;
    for agent in config.agents.values_mut() {
        agent.can_delegate = Some(agent.may_delegate());
        agent.fall_back_after = Some(agent.wait_for_model());
    }
    Some(json!(config))
}

/// Each key of a table, with the words for its default.
fn rows(table: &str) -> Vec<(&str, &str)> {
    let mut rows = Vec::new();
    for row in table.lines().skip(2).take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        rows.extend(cells[1].split(", ").map(|key| (key.trim_matches('`'), cells[2])));
    }
    rows
}

fn literal(default: &str) -> Option<Value> {
    let text = default.strip_prefix('`')?.strip_suffix('`')?;
    toml::from_str::<Value>(&format!("value = {text}")).ok().map(|mut it| it["value"].take())
}

fn check(place: &str, key: &str, default: &str) {
    let mut given = least(place);
    let usual = load(given.clone()).expect("the least config is valid");
    let table = given.pointer_mut(place).unwrap().as_object_mut().unwrap();
    if let Some(value) = literal(default) {
        assert!(table.insert(key.into(), value).is_none(), "{place}/{key} must be left out");
        assert_eq!(load(given), Some(usual), "{place}/{key} is not {default} by default");
    } else if default == "required" {
        table.remove(key);
        assert_eq!(load(given), None, "{place}/{key} is not required");
    } else if !table.contains_key(key) && key != "limits" {
        let value = &usual.pointer(place).unwrap()[key];
        let is_unset = [Value::Null, json!([]), json!({})].contains(value);
        assert!(is_unset, "{place}/{key} is {value} by default, and not \"{default}\"");
    }
}

#[test]
fn the_reference_gives_each_default_as_it_is() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/config.md");
    let page = std::fs::read_to_string(page).unwrap();
    let tables: Vec<_> = page.split("| key | default |").skip(1).map(rows).collect();
    assert_eq!(tables.len(), TABLES.len());
    for (place, rows) in TABLES.into_iter().zip(tables) {
        assert!(!rows.is_empty(), "{place} has no rows");
        for (key, default) in rows {
            check(place, key, default);
        }
    }
}
