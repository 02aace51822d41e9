//! `dev`: a private Synapse on loopback, with a ready team.

use std::path::{Path, PathBuf};

use taskloom::{Config, Error, Result, config::Preset, synapse::Synapse};
use taskloom_runtime::internal::disk;

use super::{init, parse_preset};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the server, the config and the store are kept
    #[arg(long, value_name = "DIR", default_value = ".taskloom-dev")]
    dir: PathBuf,
    /// The server's port on 127.0.0.1
    #[arg(long, default_value_t = 8008)]
    port: u16,
    /// The folder that new agents work in [default: that of the others, or else the current one]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// The coding agent to use [default: one that is installed, or else built-in checks]
    #[arg(long, value_name = "NAME", value_parser = parse_preset)]
    preset: Option<Preset>,
    /// An agent to have, as NAME or NAME=PRESET; may be repeated [default: lead and reviewer]
    #[arg(long = "agent", value_name = "NAME[=PRESET]")]
    agents: Vec<String>,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let dir = std::path::absolute(&arguments.dir)
        .map_err(|error| Error::io(arguments.dir.display(), error))?;
    disk::make_untracked_folder(&dir)?;
    let file = dir.join("taskloom.toml");
    let password_file = dir.join("password");
    let password = std::fs::read_to_string(&password_file)
        .unwrap_or_else(|_| format!("{:.12}", uuid::Uuid::new_v4().simple().to_string()));
    disk::write(&password_file, &password)?;
    let synapse = tokio::select! {
        synapse = start(&dir, &file, &password, arguments) => synapse?,
        _ = tokio::signal::ctrl_c() => return Ok(()),
    };
    let config = Config::load(&file)?;
    out!("\nLog in with any Matrix client on this machine:");
    out!("  homeserver  {}", synapse.server.url());
    out!("  user        @you:localhost");
    out!("  password    {password}");
    out!("Then write in #agents:localhost: {}", init::first_request(&config));
    out!("Other commands reach this team with --config {}. Ctrl-C stops it.\n", file.display());
    super::run::run(config).await
}

/// Starts the server in `dir`, with the person's account and the team of the config `file`.
async fn start(dir: &Path, file: &Path, password: &str, arguments: Arguments) -> Result<Synapse> {
    let Arguments { port, repo, preset, agents, .. } = arguments;
    eprintln!("Starting Synapse on 127.0.0.1:{port}.");
    let synapse = Synapse::start(&dir.join("synapse"), port, serde_json::json!({})).await?;
    let you = synapse.account("you", password).await?;
    if file.exists() {
        // The port may be another than last time.
        init::set_homeserver(file, synapse.server.url())?;
    }
    if !file.exists() || !agents.is_empty() {
        let team = init::Arguments {
            is_for_dev: true,
            homeserver: Some(synapse.server.url().to_owned()),
            users: vec![you.user().to_string()],
            shared_secret: Some(synapse.secret.clone()),
            preset,
            agents,
            workdir: repo,
            unencrypted: true,
            yes: true,
            ..Default::default()
        };
        init::set_up(file, team).await?;
    }
    you.join("#agents:localhost").await?;
    you.log_out().await?;
    Ok(synapse)
}
