//! The coding agents that taskloom knows: where they come from, and how each is made to keep the
//! contract.
//!
//! With every preset, a command that can change something is asked about, the agent's own denials
//! stay, no work goes on behind a turn's back, and nothing in a repository's agent settings runs
//! unasked. Each agent needs other means for that, and has a file here. `docs/presets.md` says
//! where they fall short.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod repository;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};
use tokio::process::Command;

pub use self::repository::read as read_settings;
use super::{Reach, launch::Launch, process::Program};
use crate::{
    Code, Error, Result,
    config::{Agent, Preset},
    install::install,
};

/// What a preset changes in `session/new` and `session/load`.
pub struct SessionSetup {
    pub cwd: PathBuf,
    pub meta: Option<Map<String, Value>>,
    /// What the model must be told about it.
    pub advice: Option<String>,
}

/// Adds a preset's arguments and variables to its program, and to `reach` the files that those
/// name.
pub async fn adapt(launch: &Launch<'_>, program: &mut Program, reach: &mut Reach) -> Result<()> {
    match launch.fence.settings.preset {
        Some(Preset::Codex) => codex::adapt(program),
        Some(Preset::Gemini) => gemini::adapt(launch, program, reach),
        Some(Preset::Opencode) => opencode::adapt(launch, program, reach).await,
        Some(Preset::Claude) | None => Ok(()),
    }
}

pub fn session_setup(launch: &Launch<'_>, mode: Option<&str>) -> SessionSetup {
    let usual = SessionSetup { cwd: launch.cwd.to_owned(), meta: None, advice: None };
    match launch.fence.settings.preset {
        Some(Preset::Claude) => SessionSetup { meta: Some(claude::options(launch, mode)), ..usual },
        Some(Preset::Codex) => SessionSetup { cwd: codex::session_folder(launch), ..usual },
        Some(Preset::Gemini) => gemini::session_setup(launch).unwrap_or(usual),
        Some(Preset::Opencode) | None => usual,
    }
}

/// Whether a process that was started in the agent's `workdir` would be the same for `cwd`.
pub fn suits_a_spare(settings: &Agent, cwd: &Path) -> bool {
    let is_special = |folder: &Path| match settings.preset {
        Some(Preset::Gemini) => gemini::must_stay_out(settings, folder),
        Some(Preset::Opencode) => !opencode::distrusted(settings, folder).is_empty(),
        _ => false,
    };
    !is_special(cwd) && !is_special(&settings.workdir)
}

/// Whether its process can start while its worktree is checked out. These two read no file there
/// before their session opens, but a `setup` may make what they need.
pub fn starts_without_files(settings: &Agent) -> bool {
    matches!(settings.preset, Some(Preset::Claude | Preset::Codex)) && settings.setup.is_none()
}

/// The settings in `text`, which is the value of the variable `name`.
pub(super) fn parse_variable(name: &str, text: &str) -> Result<Value> {
    json5::from_str(text).map_err(|why| {
        Error::new(Code::InvalidConfig, format!("{name} is no JSON: {why}."), "Correct `env`.")
    })
}

/// Adds `ours` to the settings in a variable, which the agent's `env` may have set too.
fn add_to_variable(program: &mut Program, name: &str, ours: &Value) -> Result<()> {
    let own = program.env.get(OsStr::new(name)).map_or("{}".into(), |own| own.to_string_lossy());
    let mut settings = parse_variable(name, &own)?;
    json_patch::merge(&mut settings, ours);
    program.env.insert(name.into(), settings.to_string().into());
    Ok(())
}

/// `gemini-cli` for `@google/gemini-cli@0.72.0`, and `gemini` for `/usr/bin/gemini`.
fn name_of(word: &str) -> &str {
    let file = word.rsplit('/').next().unwrap_or(word);
    file.split('@').next().unwrap_or(file)
}

/// The names in a command that may be a program's. A wrapper such as `npx` may come first. The
/// value of an option, as in `--provider gemini`, is no program.
fn possible_programs(words: &[String]) -> Vec<&str> {
    let mut names = Vec::new();
    let mut follows_an_option = false;
    for word in words {
        if !follows_an_option {
            names.push(name_of(word));
        }
        follows_an_option = word.starts_with("--") && word != "--" && word != "--yes";
    }
    names
}

/// What taskloom knows of a preset's program.
pub struct Known {
    pub program: &'static str,
    pub arguments: &'static [&'static str],
    package: &'static str,
    pub env: &'static [(&'static str, &'static str)],
    /// The mode in which it asks for permission, where that has to be set for each session.
    pub mode: Option<&'static str>,
    pub pass_env: &'static [&'static str],
    /// Its own settings and sessions, under the home folder.
    pub settings: &'static [&'static str],
}

impl Preset {
    /// Every preset.
    pub const ALL: &[Self] = &[Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];
    /// Each moves a preset's settings out of the home folder.
    pub(crate) const SETTINGS_VARIABLES: [&str; 2] = ["CODEX_HOME", "CLAUDE_CONFIG_DIR"];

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
                // In every other mode it changes files unasked. In this one, it asks to leave its
                // sandbox for that.
                env: &[
                    ("INITIAL_AGENT_MODE", "read-only"),
                    ("CODEX_ACP_PROMPT_SUGGESTIONS", "false"),
                ],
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
                env: &[],
                mode: None,
                pass_env: &[
                    "OPENCODE_API_KEY",
                    "ANTHROPIC_API_KEY",
                    "OPENAI_API_KEY",
                    "GEMINI_API_KEY",
                    "GOOGLE_GENERATIVE_AI_API_KEY",
                    "OPENROUTER_API_KEY",
                ],
                settings: &[
                    ".config/opencode",
                    ".local/share/opencode",
                    ".local/state/opencode",
                    ".cache/opencode",
                ],
            },
        }
    }

    /// The known agent that `agent` runs, as a preset or by its own `command`.
    pub(crate) fn behind(agent: &Agent) -> Option<Self> {
        if agent.preset.is_some() {
            return agent.preset;
        }
        let programs = possible_programs(agent.command.as_deref().unwrap_or_default());
        Self::ALL.iter().copied().find(|preset| {
            let known = preset.known();
            programs.contains(&known.program) || programs.contains(&name_of(known.package))
        })
    }

    /// The oldest major version of Node.js that its package asks for.
    pub fn node_version(self) -> u32 {
        if self == Self::Claude { 22 } else { 20 }
    }

    /// Whether its program, or its maker's own command line, is installed, or its key is in the
    /// environment.
    pub fn is_present(self) -> bool {
        let known = self.known();
        let has_key = known.pass_env.first().is_some_and(|key| std::env::var_os(key).is_some());
        has_key || which::which(known.program).is_ok() || which::which(self.to_string()).is_ok()
    }

    /// Installs the pinned version with npm into the user's cache folder, unless that has been
    /// done.
    #[doc(hidden)]
    pub async fn install(self) -> Result<PathBuf> {
        let known = self.known();
        let failed = |why: String| {
            let node = self.node_version();
            let fix = format!(
                "Install Node.js {node} or later, or run `npm install --global {}` yourself.",
                known.package
            );
            Error::new(
                Code::AgentNotFound,
                format!("{} is not installed, and installing it failed: {why}", known.program),
                fix,
            )
        };
        let npm = |folder: &Path| {
            let mut npm = Command::new("npm");
            npm.args([
                "install",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--no-update-notifier",
                "--prefix",
            ]);
            npm.arg(folder).arg(known.package);
            vec![npm]
        };
        let name = known.package.rsplit('/').next().unwrap_or(known.package);
        let folder = install(name, npm).await.map_err(failed)?;
        // Install scripts are never run, and opencode's own entry is a stub without them.
        let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let program = match self {
            Self::Opencode => format!("opencode-linux-{platform}/bin/opencode"),
            _ => format!(".bin/{}", known.program),
        };
        Ok(folder.join("node_modules").join(program))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_a_known_agent_by_its_program_and_not_by_an_options_value() {
        let behind = |line: &str| Preset::behind(&Agent::command(line.split(' ')));
        assert_eq!(behind("npx --yes @google/gemini-cli@latest --acp"), Some(Preset::Gemini));
        assert_eq!(behind("/opt/bin/claude-agent-acp"), Some(Preset::Claude));
        assert_eq!(behind("my-agent --provider gemini --acp"), None);
    }
}
