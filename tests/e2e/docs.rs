//! Keeps the references and the example config true to the code.

use std::path::{Path, PathBuf};

use taskloom::Config;

use crate::support::*;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn keys(value: &Value, names_its_keys: bool, found: &mut Vec<String>) {
    for (key, value) in value.as_object().into_iter().flatten() {
        found.extend((!names_its_keys).then(|| key.clone()));
        let is_map = [
            "agents",
            "rooms",
            "peers",
            "resources",
            "hooks",
            "forges",
            "env",
            "options",
            "mcp_servers",
            "services",
        ]
        .contains(&key.as_str());
        keys(value, is_map && !names_its_keys, found);
    }
    value.as_array().into_iter().flatten().for_each(|item| keys(item, false, found));
}

#[test]
fn the_example_team_loads_and_the_reference_has_every_key() {
    let config = Config::load(in_project("examples/team.toml")).unwrap();
    assert_eq!(config.agents.len(), 4);
    let (reference, mut found) =
        (std::fs::read_to_string(in_project("docs/config.md")).unwrap(), Vec::new());
    keys(&json!(config), false, &mut found);
    assert!(found.contains(&"time_zone".into()) && found.contains(&"token_env".into()));
    found.retain(|key| {
        ![format!("`{key}`"), format!("[{key}"), format!(".{key}")]
            .iter()
            .any(|form| reference.contains(form))
    });
    assert_eq!(found, [""; 0], "docs/config.md lacks these");
}

#[tokio::test]
async fn the_reference_has_every_tool_with_its_arguments() {
    let mut team = Team::new();
    team.config["resources"] = json!({"build": {}});
    commit(&team.path("work"), &[("README", "hello")]);
    git(&team.path("work"), &["branch", "--move", "main"]);
    team.config["agents"]["lead"]["workspace"] = "worktree".into();
    team.config["rooms"] = json!({"#dev:local": {"land": {}}});
    team.start().await;
    team.cli(&["assign", "lead", "work", "--room", "#dev:local"]).await;
    let (tools, reference) = (
        team.lead.turn().await.tools().await,
        std::fs::read_to_string(in_project("docs/tools.md")).unwrap(),
    );
    assert_eq!(tools.len(), 24);
    for tool in tools {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        let signature = reference
            .split_once(&format!("`{name}("))
            .and_then(|(_, rest)| rest.split_once(")`"))
            .unwrap_or_else(|| panic!("{name} is missing"))
            .0;
        assert!(
            schema["properties"]
                .as_object()
                .unwrap()
                .keys()
                .all(|argument| signature.contains(argument)),
            "{name}({signature})"
        );
        assert!(
            !["$ref", "anyOf", "\"type\":["].iter().any(|it| schema.to_string().contains(it)),
            "{name} has no flat schema"
        );
    }
}
