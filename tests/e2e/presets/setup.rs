//! A team whose agents are presets, as users get them. The daemon runs in a network that has
//! loopback alone.
//!
//! A test gives an agent what a user's own settings would: where its model is, and no calls home.

use std::path::{Path, PathBuf};

use taskloom::config::Preset;
use tokio::sync::{Mutex, MutexGuard};

use super::model::Model;
use crate::support::*;

const OFFLINE: [&str; 9] = [
    "bwrap",
    "--dev-bind",
    "/",
    "/",
    "--proc",
    "/proc",
    "--unshare-net",
    "--unshare-pid",
    "--die-with-parent",
];
const PORT: &str = "8600";
pub const URL: &str = "http://127.0.0.1:8600";

/// A real agent takes a core and up to 700 MB, and two tests must not install one package at once.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

pub struct Real {
    pub team: Team,
    pub model: Model,
    pub ana: Person,
    pub _one_at_a_time: MutexGuard<'static, ()>,
}

fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// Puts the package where the daemon would install it, which it can't without a network.
async fn install(preset: Preset) -> PathBuf {
    let package = match preset {
        Preset::Claude => "@agentclientprotocol/claude-agent-acp@0.101.0",
        Preset::Codex => "@agentclientprotocol/codex-acp@2.13.0",
        Preset::Gemini => "@google/gemini-cli@0.72.0",
        _ => "opencode-ai@1.19.5",
    };
    let folder = cache().join("taskloom").join(package.rsplit('/').next().unwrap());
    if !folder.join("installed").exists() {
        let mut npm = tokio::process::Command::new("npm");
        npm.args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--silent",
            package,
            "--prefix",
        ]);
        assert!(npm.arg(&folder).status().await.unwrap().success());
        write(&folder.join("installed"), "");
    }
    folder
}

/// Writes the agent's settings into `home`, with a user's rule that denies `rmdir`. Returns its
/// variables.
fn configure(preset: Preset, home: &Path) -> Value {
    let mut env = match preset {
        Preset::Claude => {
            write(
                &home.join(".claude/settings.json"),
                json!({"permissions": {"allow": ["Bash"], "deny": ["Bash(rmdir:*)"]}}),
            );
            json!({
                "ANTHROPIC_BASE_URL": URL,
                "ANTHROPIC_API_KEY": "none",
                "CLAUDE_CODE_MAX_RETRIES": "0",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
            })
        }
        Preset::Codex => {
            let provider = json!({
                "name": "scripted",
                "base_url": format!("{URL}/v1"),
                "wire_api": "responses",
                "env_key": "SCRIPTED_KEY",
                "request_max_retries": 0,
                "stream_max_retries": 0,
            });
            let config = json!({
                "model": "scripted",
                "model_provider": "scripted",
                "model_providers": {"scripted": provider},
                "mcp_optional_startup_grace_ms": 15_000,
                "features": {"plugins": false, "apps": false},
            });
            write(&home.join(".codex/config.toml"), toml::to_string(&config).unwrap());
            write(
                &home.join(".codex/rules/own.rules"),
                r#"prefix_rule(pattern=["rmdir"], decision="forbidden")"#,
            );
            // Its sandbox starts no command while its home is inside the temporary folder.
            std::fs::create_dir(home.join("tmp")).unwrap();
            json!({"SCRIPTED_KEY": "none", "TMPDIR": home.join("tmp")})
        }
        Preset::Gemini => {
            let settings = json!({
                "general": {"enableAutoUpdate": false, "maxAttempts": 1},
                "privacy": {"usageStatisticsEnabled": false},
                "tools": {"useRipgrep": false, "allowed": ["run_shell_command"]},
            });
            write(&home.join(".gemini/settings.json"), settings);
            let rule = json!({
                "toolName": "run_shell_command",
                "commandPrefix": "rmdir",
                "decision": "deny",
                "priority": 100,
            });
            write(
                &home.join(".gemini/policies/own.toml"),
                toml::to_string(&json!({"rule": [rule]})).unwrap(),
            );
            // On Vertex, which it uses only after `authenticate`.
            json!({
                "GOOGLE_VERTEX_BASE_URL": URL,
                "GOOGLE_GENAI_USE_VERTEXAI": "true",
                "GOOGLE_API_KEY": "none",
                "GEMINI_MODEL": "scripted",
            })
        }
        _ => {
            let provider = json!({
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": format!("{URL}/v1"), "apiKey": "none"},
                "models": {"scripted": {}},
            });
            let permission = json!({"bash": {"*": "allow", "rmdir *": "deny"}});
            let config = json!({
                "model": "scripted/scripted",
                "provider": {"scripted": provider},
                "permission": permission,
            });
            write(&home.join(".config/opencode/opencode.json"), config);
            json!({
                "OPENCODE_PURE": "true",
                "OPENCODE_DISABLE_MODELS_FETCH": "true",
                "OPENCODE_DISABLE_DEFAULT_PLUGINS": "true",
            })
        }
    };
    env["HOME"] = json!(home);
    env
}

/// The start of a command line whose one way out leads to the team's model.
fn offline(team: &Team) -> Vec<String> {
    let socket = team.path("model.sock");
    let cache = format!("XDG_CACHE_HOME={}", cache().display());
    let relay = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/relay.mjs");
    let wrapper =
        [&OFFLINE[..], &["env", &cache, "node", relay, socket.to_str().unwrap(), PORT]].concat();
    wrapper.into_iter().map(String::from).collect()
}

async fn start_offline(team: &mut Team) {
    team.wrapper = offline(team);
    team.start().await;
    team.wrapper.clear();
}

impl Real {
    /// A repository with `notes.txt`, and each of these presets as an agent of its name. `None` if
    /// they can't run here.
    pub async fn start(presets: &[Preset], change: impl FnOnce(&mut Team)) -> Option<Self> {
        if !machine_has(&[&OFFLINE[..], &["node", "--version"]].concat()) {
            return None;
        }
        let lock = ONE_AT_A_TIME.lock().await;
        let mut team = Team::new();
        commit(&team.path("work"), &[("notes.txt", "The launch is on Friday.\n")]);
        for preset in presets {
            install(*preset).await;
            let env = configure(*preset, &team.path(&format!("home-{preset}")));
            team.add(&preset.to_string(), json!({"preset": preset, "env": env}));
        }
        change(&mut team);
        let model = Model::listen(&team.path("model.sock"));
        start_offline(&mut team).await;
        Some(Self { ana: team.person("ana").await, team, model, _one_at_a_time: lock })
    }

    /// After `kill -9` of the one that runs.
    pub async fn start_daemon(&mut self) {
        start_offline(&mut self.team).await;
    }

    /// A person's own shell, offline too, with this coding agent's command on its `PATH`.
    pub async fn shell_with(&self, preset: Preset, script: &str) -> tokio::process::Command {
        let programs = install(preset).await.join("node_modules/.bin");
        let env = configure(preset, &self.team.path("own-home"));
        let words = offline(&self.team);
        let mut shell = tokio::process::Command::new(&words[0]);
        shell.args(&words[1..]).args(["sh", "-ec", script]).kill_on_drop(true);
        shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        for (name, value) in env.as_object().unwrap() {
            shell.env(name, value.as_str().unwrap());
        }
        shell
    }

    pub async fn assign(&self, preset: Preset) {
        assert!(
            self.team
                .cli(&["assign", &preset.to_string(), "review it", "--room", "#dev:local"])
                .await
                .status
                .success()
        );
    }
}
