//! The coding agents that taskloom knows: where they come from, and what makes each ask before it acts.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::{Code, Error, Result, config::Preset, install::install};

pub struct Known {
    pub program: &'static str,
    pub arguments: &'static [&'static str],
    package: &'static str,
    /// Only Gemini asks for permission by default.
    pub env: &'static [(&'static str, &'static str)],
    pub mode: Option<&'static str>,
    pub pass_env: &'static [&'static str],
    /// Its own settings and sessions, under the home folder.
    pub settings: &'static [&'static str],
}

impl Preset {
    /// Every preset.
    pub const ALL: &[Self] = &[Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];

    pub(crate) fn known(self) -> Known {
        match self {
            Self::Claude => Known {
                program: "claude-agent-acp",
                arguments: &[],
                package: "@agentclientprotocol/claude-agent-acp@0.101.0",
                env: &[],
                mode: Some("default"),
                pass_env: &[
                    "ANTHROPIC_API_KEY",
                    "ANTHROPIC_AUTH_TOKEN",
                    "ANTHROPIC_BASE_URL",
                    "CLAUDE_CODE_OAUTH_TOKEN",
                    "CLAUDE_CONFIG_DIR",
                ],
                settings: &[".claude", ".claude.json"],
            },
            Self::Codex => Known {
                program: "codex-acp",
                arguments: &[],
                package: "@agentclientprotocol/codex-acp@2.13.0",
                env: &[("INITIAL_AGENT_MODE", "workspace-write")],
                mode: None,
                pass_env: &["CODEX_API_KEY", "OPENAI_API_KEY", "CODEX_HOME"],
                settings: &[".codex"],
            },
            Self::Gemini => Known {
                program: "gemini",
                arguments: &["--acp"],
                package: "@google/gemini-cli@0.72.0",
                // In a folder that it does not trust, it drops MCP servers without a word.
                env: &[("GEMINI_CLI_TRUST_WORKSPACE", "true")],
                mode: None,
                pass_env: &[
                    "GEMINI_API_KEY",
                    "GOOGLE_API_KEY",
                    "GOOGLE_APPLICATION_CREDENTIALS",
                    "GOOGLE_CLOUD_PROJECT",
                    "GOOGLE_CLOUD_LOCATION",
                    "GOOGLE_GENAI_USE_VERTEXAI",
                ],
                settings: &[".gemini"],
            },
            Self::Opencode => Known {
                program: "opencode",
                arguments: &["acp"],
                package: "opencode-ai@1.19.5",
                env: &[("OPENCODE_PERMISSION", r#"{"*":"ask","taskloom_*":"allow"}"#)],
                mode: None,
                pass_env: &[
                    "OPENCODE_API_KEY",
                    "ANTHROPIC_API_KEY",
                    "OPENAI_API_KEY",
                    "GEMINI_API_KEY",
                    "GOOGLE_GENERATIVE_AI_API_KEY",
                    "OPENROUTER_API_KEY",
                ],
                settings: &[".config/opencode", ".local/share/opencode", ".local/state/opencode", ".cache/opencode"],
            },
        }
    }

    /// Whether its program, or its maker's own command line, is installed, or its key is in the environment.
    pub fn is_present(self) -> bool {
        let known = self.known();
        let has_key = known.pass_env.first().is_some_and(|key| std::env::var_os(key).is_some());
        has_key || which::which(known.program).is_ok() || which::which(self.to_string()).is_ok()
    }

    /// Installs the pinned version with npm into the user's cache folder, unless that has been done.
    pub(crate) async fn install(self) -> Result<PathBuf> {
        let known = self.known();
        let failed = |why: String| {
            let fix = format!("Install Node.js 20 or later, or run `npm install --global {}` yourself.", known.package);
            Error::new(
                Code::AgentNotFound,
                format!("{} is not installed, and installing it failed: {why}", known.program),
                fix,
            )
        };
        let npm = |folder: &Path| {
            let mut npm = Command::new("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefix"]);
            npm.arg(folder).arg(known.package);
            vec![npm]
        };
        let folder = install(known.package.rsplit('/').next().unwrap_or(known.package), npm).await.map_err(failed)?;
        // Install scripts are never run, and opencode's own entry is a stub without them.
        let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        Ok(folder.join("node_modules").join(match self {
            Self::Opencode => format!("opencode-linux-{platform}/bin/opencode"),
            _ => format!(".bin/{}", known.program),
        }))
    }
}
