//! From an agent's settings to a program that has answered `initialize`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    acp::Connection,
    presets,
    process::{Exit, Process, Program, Spawner, base_environment, find_program},
    sandbox,
    warden::NOT_FOUND,
};
use crate::{
    Code, Error, Result,
    config::{Agent, Config, Preset},
    decide::{credentials::credential_lines, turn::Ending},
};

/// What one thread's process may reach beside its agent's own settings. Only a sandbox enforces it.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
}

/// One start of an agent's program.
pub struct Launch<'a> {
    pub config: &'a Config,
    pub spawner: &'a Spawner,
    pub agent: &'a str,
    pub settings: &'a Agent,
    /// Its working folder.
    pub cwd: &'a Path,
    /// The folder of its thread's attachments. A spare has no thread yet.
    pub downloads: Option<&'a Path>,
    /// Whether every command that it asks for will be rejected.
    pub runs_nothing: bool,
}

/// An agent's process, and the ACP connection to it.
pub struct Running {
    pub acp: Connection,
    pub process: Process,
}

fn not_found(agent: &str, program: &OsString) -> Error {
    let message = format!("The program of {agent}, {}, can't be found or run.", program.display());
    Error::new(
        Code::AgentNotFound,
        message,
        format!("Install it, or correct `agents.{agent}` in the config."),
    )
}

/// `words` with the agent's environment, in `cwd`.
pub fn as_agent(
    settings: &Agent,
    words: impl IntoIterator<Item = impl Into<OsString>>,
    cwd: &Path,
) -> Program {
    let known = settings.preset.map(Preset::known);
    let mut passed: Vec<&str> = settings.pass_env.iter().map(String::as_str).collect();
    if let Some(known) = &known {
        passed.extend(known.pass_env);
    }
    let mut env = base_environment();
    for name in passed {
        if let Some(value) = std::env::var_os(name) {
            env.insert(name.into(), value);
        }
    }
    if let Some(known) = &known {
        env.extend(known.env.iter().map(|(name, value)| (name.into(), value.into())));
    }
    env.extend(settings.env.iter().map(|(name, value)| (name.into(), value.into())));
    Program { words: words.into_iter().map(Into::into).collect(), env, cwd: cwd.to_owned() }
}

fn command_line(settings: &Agent, spawner: &Spawner) -> Vec<String> {
    let built_in =
        |name: &str, words: &[String]| [&spawner.helper[..], &[name.to_owned()], words].concat();
    if let Some(preset) = settings.preset {
        let known = preset.known();
        let mut words = vec![known.program.to_owned()];
        words.extend(known.arguments.iter().map(ToString::to_string));
        return words;
    }
    if let Some(command) = &settings.run {
        return built_in("run", command);
    }
    if let Some(agents) = &settings.dispatch {
        return built_in("dispatch", agents);
    }
    settings.command.clone().unwrap_or_default()
}

/// The agent's program, which is installed first if it is a preset's and missing.
async fn program(launch: &Launch<'_>) -> Result<Program> {
    let Launch { spawner, agent, settings, cwd, .. } = *launch;
    if !cwd.is_dir() {
        let message = format!("The working folder of {agent}, {}, is missing.", cwd.display());
        return Err(Error::new(Code::WorkspaceFailed, message, "Create it, or correct `workdir`."));
    }
    let mut program = as_agent(settings, command_line(settings, spawner), cwd);
    let needed = match settings.run.as_deref() {
        Some([first, ..]) => OsString::from(first),
        _ => program.words.first().cloned().unwrap_or_default(),
    };
    if find_program(&needed, &program.env, cwd).is_none() {
        let Some(preset) = settings.preset else { return Err(not_found(agent, &needed)) };
        program.words[0] = preset.install().await?.into();
    }
    Ok(program)
}

/// The same program inside the agent's sandbox, if it has one.
pub async fn fenced(
    config: &Config,
    spawner: &Spawner,
    settings: &Agent,
    program: Program,
    reach: &Reach,
) -> Result<Program> {
    if settings.sandbox {
        sandbox::wrap(config, spawner, settings, program, reach).await
    } else {
        Ok(program)
    }
}

impl Launch<'_> {
    /// Starts the program, as its preset and its sandbox have it.
    pub async fn start(&self, mut reach: Reach) -> Result<Running, Ending> {
        let mut program = program(self).await.map_err(Ending::Blocked)?;
        presets::adapt(self, &mut program, &mut reach).await.map_err(Ending::Blocked)?;
        let program = self.fenced(program, &reach).await.map_err(Ending::Blocked)?;
        connect(self, &program).await
    }

    pub(super) async fn fenced(&self, program: Program, reach: &Reach) -> Result<Program> {
        fenced(self.config, self.spawner, self.settings, program, reach).await
    }

    /// Where its preset keeps files for it.
    pub(super) fn own_folder(&self) -> PathBuf {
        self.spawner.lock.with_file_name("presets").join(self.agent)
    }
}

async fn connect(launch: &Launch<'_>, program: &Program) -> Result<Running, Ending> {
    let Launch { spawner, agent, settings, .. } = *launch;
    let (process, stdin, stdout) = spawner
        .spawn(program)
        .map_err(|error| Ending::Blocked(Error { code: Code::AgentNotFound, ..error }))?;
    let preset = Preset::behind(settings);
    let ending = match Connection::open(agent, preset, &program.env, stdin, stdout).await {
        Ok(acp) => return Ok(Running { acp, process }),
        Err(ending) => ending,
    };
    let exit = process.end(Duration::from_millis(500)).await;
    if exit.status != Some(NOT_FOUND) {
        return Err(explained(ending, &exit));
    }
    let mut error = not_found(agent, &program.words[0]);
    error.message = format!("{} {}", error.message, exit.stderr);
    Err(Ending::Blocked(error))
}

/// Adds to a crash what the process left behind, without any line that holds a credential.
pub fn explained(ending: Ending, exit: &Exit) -> Ending {
    let Ending::Crashed(mut how) = ending else { return ending };
    if let Some(status) = exit.status {
        how.push_str(&format!(" Its exit status was {status}."));
    }
    let last_words: Vec<_> =
        exit.stderr.lines().filter(|line| credential_lines(line).is_empty()).collect();
    if !last_words.is_empty() {
        how.push_str(&format!(" Its last output: {}", last_words.join("\n")));
    }
    Ending::Crashed(how)
}

impl Running {
    /// Closes its input, gives it `patience` to exit, and ends whatever is left.
    pub async fn end(self, patience: Duration) -> Exit {
        drop(self.acp);
        self.process.end(patience).await
    }
}
