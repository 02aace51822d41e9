//! The command line. Results go to standard output, and logs and errors to standard error.

/// Prints a line, and ends quietly when nobody reads any more, as behind `| head`.
macro_rules! out {
    ($($format:tt)*) => {
        $crate::cli::print_line(format_args!($($format)*))
    };
}

mod assign;
mod capacity;
mod chat;
mod demo;
#[cfg(feature = "matrix")]
mod dev;
mod doctor;
mod drain;
mod events;
mod init;
mod landings;
mod log;
mod mcp;
mod operate;
mod repository;
mod run;
mod schedule;
mod scribe;
mod status;
mod tasks;
mod timeline;

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use taskloom::{Agent, Code, Config, Error, Result};
use taskloom_runtime::internal::disk;
use tracing_subscriber::EnvFilter;

pub use self::{demo::with_author, scribe::with_scribe};

const EXAMPLES: &str = "Examples:
  taskloom demo                 Review this repository's newest commit, with no set-up
  taskloom demo --land          Take two changes to main, in a scratch copy of this repository
  taskloom dev --chat           Try a team on a private homeserver, up to a landed change
  taskloom init                 Set up accounts, a room and a config on your own homeserver
  taskloom run                  Run the daemon
  taskloom assign reviewer 'Review main' --room '#dev:example.org' --wait

Exit status: 0 done, 1 failed, 2 bad usage or config.";

/// Coding agents in your Matrix rooms.
#[derive(Parser)]
#[command(name = "taskloom", version, after_help = EXAMPLES)]
struct Arguments {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "taskloom.toml")]
    config: PathBuf,
    /// Write logs as JSON lines; RUST_LOG sets their level
    #[arg(long, global = true)]
    log_json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Review a repository's newest commit with a lead and several reviewers; needs no config
    Demo(demo::Arguments),
    /// Set up a team, by questions or flags, or add to one: its config, accounts and room
    Init(Box<init::Arguments>),
    /// Start a private Synapse on loopback with a ready team
    #[cfg(feature = "matrix")]
    Dev(Box<dev::Arguments>),
    /// Check the config, the accounts, the rooms and each agent
    Doctor(Format),
    /// Run the daemon
    Run,
    /// Chat with the agents in the terminal (embedded transport)
    Chat(chat::Arguments),
    /// Join your own coding session to the team, as its MCP server
    Mcp(mcp::Arguments),
    /// Start a task from a script
    Assign(assign::Arguments),
    /// Run a schedule out of turn
    #[command(subcommand)]
    Schedule(schedule::Action),
    /// Show agents, active threads, schedules and blockers
    Status(Format),
    /// List the newest 50 tasks as a tree
    Tasks(tasks::Arguments),
    /// List the open landings and the newest 50
    Landings(landings::Arguments),
    /// Print what the agents were told and ran in a thread
    Log(log::Arguments),
    /// Stop a task and all that descends from it
    Stop {
        task_id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Print the journal
    Events(events::Arguments),
    /// List, hold, plan and book shared resources
    Capacity(capacity::Arguments),
    /// Copy the store and the keys into DIR, which then works as a data_dir
    Backup { dir: PathBuf },
    /// Take a changed config, with no turn interrupted
    Reload,
    /// Let the running turns end, then stop the daemon
    Drain,
    /// Show turns, tokens and cost by person and agent
    Usage {
        /// How many days to cover, today included
        #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=400))]
        days: u16,
        #[command(flatten)]
        format: Format,
    },
    /// Remove finished threads' worktrees and files, and name those with unsaved work
    Gc(Format),
    /// Accept a person's new cryptographic identity, for signed_devices
    Trust {
        /// Their user id
        user: String,
        /// The key that the notice `identity_changed` names
        key: String,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    start_logging(&arguments);
    match execute(arguments) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error}");
            match error.code {
                Code::InvalidConfig | Code::RunDirTooLong | Code::InvalidArguments => {
                    ExitCode::from(2)
                }
                _ => ExitCode::FAILURE,
            }
        }
    }
}

fn execute(arguments: Arguments) -> Result<ExitCode> {
    let runtime =
        tokio::runtime::Runtime::new().map_err(|error| Error::io("starting threads", error))?;
    let result = runtime.block_on(dispatch(arguments));
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    result
}

fn start_logging(arguments: &Arguments) {
    // The libraries' own logs can hold what people wrote, so they are off unless asked for.
    let level =
        if matches!(arguments.command, Command::Run) { "taskloom=info" } else { "taskloom=warn" };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    if arguments.log_json {
        logs.json().init()
    } else {
        logs.with_ansi(std::io::stderr().is_terminal()).init()
    }
}

async fn dispatch(Arguments { config: file, command, .. }: Arguments) -> Result<ExitCode> {
    let config = || {
        let loaded = Config::load(&file).or_else(|error| last_known(&file).ok_or(error));
        #[cfg(feature = "matrix")]
        let loaded = loaded.map_err(|error| dev::with_hint(error, &file));
        loaded
    };
    match command {
        Command::Demo(arguments) => return demo::run(arguments).await,
        Command::Doctor(format) => return doctor::run(&file, format.json).await,
        Command::Assign(arguments) => return assign::run(&config()?, arguments).await,
        Command::Capacity(arguments) => return capacity::run(&config()?, arguments).await,
        Command::Schedule(action) => return schedule::run(&config()?, action).await,
        Command::Init(arguments) => init::run(&file, *arguments).await?,
        #[cfg(feature = "matrix")]
        Command::Dev(arguments) => dev::run(*arguments).await?,
        Command::Run => run::run(Config::load(&file)?).await?,
        Command::Chat(arguments) => chat::run(Config::load(&file)?, arguments).await?,
        Command::Mcp(arguments) => mcp::run(config()?, arguments).await?,
        Command::Status(format) => status::run(&config()?, format.json).await?,
        Command::Tasks(arguments) => tasks::run(&config()?, &arguments)?,
        Command::Landings(arguments) => landings::run(&config()?, &arguments)?,
        Command::Log(arguments) => log::run(&config()?, &arguments)?,
        Command::Stop { task_id, format } => {
            operate::stop(&config()?, task_id, format.json).await?
        }
        Command::Events(arguments) => events::run(&config()?, arguments).await?,
        Command::Backup { dir } => operate::backup(&config()?, &dir).await?,
        Command::Reload => operate::reload(&Config::load(&file)?).await?,
        Command::Drain => drain::run(&config()?).await?,
        Command::Usage { days, format } => operate::usage(&config()?, days, format.json)?,
        Command::Gc(format) => operate::gc(&config()?, format.json).await?,
        Command::Trust { user, key } => operate::trust(&config()?, user, key).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "taskloom", &mut script);
            out!("{}", String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A daemon keeps running on its old config while the file has a mistake, and must stay within
/// reach meanwhile. That needs `data_dir` alone, which stands before the first table.
fn last_known(file: &Path) -> Option<Config> {
    let text = disk::read_text(file).ok()?;
    let before_tables = text.split("\n[").next()?;
    let top: toml_edit::DocumentMut = before_tables.parse().ok()?;
    let data_dir = match top.get("data_dir") {
        Some(item) => item.as_str()?,
        None => "data",
    };
    let data_dir = shellexpand::tilde(data_dir.trim());
    let config = Config::new(file.parent()?.join(data_dir.as_ref()));
    taskloom::Records::open(&config).ok()?;
    Some(config)
}

fn print_line(line: std::fmt::Arguments<'_>) {
    if writeln!(std::io::stdout(), "{line}").is_err() {
        std::process::exit(1);
    }
}

/// How many of the newest records a list shows, by its flag `--all`.
fn list_limit(all: bool) -> Option<usize> {
    if all { None } else { Some(50) }
}

fn print_json(value: &impl serde::Serialize) {
    out!("{}", serde_json::json!(value));
}

/// Text from a chat or an agent, without the characters that would command a terminal.
fn printable(text: &str) -> String {
    text.chars().filter(|it| !it.is_control() || matches!(it, '\n' | '\t')).collect()
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn invalid(message: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::new(Code::InvalidArguments, message, fix)
}

/// Whether the daemon starts a program for it that a sandbox would fence in. The built-in agents
/// run no code but taskloom's, and a person starts their own session.
fn runs_outside_code(agent: &Agent) -> bool {
    (agent.has_a_model() || agent.run.is_some()) && agent.terminal.is_none()
}

fn parse_preset(name: &str) -> Result<taskloom::config::Preset, String> {
    name.trim()
        .to_lowercase()
        .parse()
        .map_err(|_| "choose claude, codex, gemini or opencode".into())
}
