//! `dev`: a private Synapse on loopback, with a ready team.

use std::path::{Path, PathBuf};

use taskloom::{
    Code, Config, Error, Result,
    synapse::Synapse,
    transports::{Credential, Login, Transport, matrix::Matrix},
};
use taskloom_runtime::internal::{disk, is_claimed};

use super::{
    chat::{self, Person},
    init, run,
};

const FOLDER: &str = ".taskloom-dev";
const YOU: &str = "@you:localhost";
const ROOM: &str = "#agents:localhost";

#[derive(clap::Args)]
pub struct Arguments {
    /// Chat in this terminal, so that no Matrix client is needed
    #[arg(long)]
    chat: bool,
    /// The folder that new agents work in [default: that of the others, or else the current one]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Where the server, the config and the store are kept
    #[arg(long, value_name = "DIR", default_value = FOLDER)]
    dir: PathBuf,
    /// The server's port on 127.0.0.1
    #[arg(long, default_value_t = 8008)]
    port: u16,
    #[command(flatten)]
    team: init::Team,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let dir = std::path::absolute(&arguments.dir)
        .map_err(|error| Error::io(arguments.dir.display(), error))?;
    disk::make_untracked_folder(&dir)?;
    let file = dir.join("taskloom.toml");
    if Config::load(&file).is_ok_and(|config| is_claimed(&config)) {
        let message = format!("The team in {} is running already.", dir.display());
        let fix = "Stop it first, or start another with --dir DIR --port PORT.";
        return Err(Error::new(Code::AlreadyRunning, message, fix));
    }
    let password_file = dir.join("password");
    let password = std::fs::read_to_string(&password_file)
        .unwrap_or_else(|_| format!("{:.12}", uuid::Uuid::new_v4().simple().to_string()));
    disk::write(&password_file, &password)?;
    let chats = arguments.chat;
    let synapse = tokio::select! {
        synapse = start(&dir, &file, &password, arguments) => synapse?,
        _ = tokio::signal::ctrl_c() => return Ok(()),
    };
    let config = Config::load(&file)?;
    out!("\nAny Matrix client on this machine can log in:");
    out!("  homeserver  {}", synapse.server.url());
    out!("  user        {YOU}");
    out!("  password    {password}");
    out!("Other commands reach this team with --config {}. Ctrl-C stops it.", file.display());
    if config.rooms.get(ROOM).is_none_or(|rules| rules.land.is_none()) {
        out!("No change can land. In a git repository that is on a branch, start dev with --land.");
    }
    out!("Once it is ready, write in {ROOM}: {}\n", init::first_request(&config, ROOM));
    if !chats {
        return run::run(config).await;
    }
    let client = Matrix::new(synapse.server.url(), dir.join("client"));
    let you = client.connect(&Login::new(YOU, Credential::Password(password))).await?;
    let chat = chat::open(&config, Person::LoggedIn(YOU.into(), you), ROOM.into());
    run::run_beside(config.clone(), chat).await
}

/// Points a command that has found no config to that of a team in this folder.
pub fn with_hint(error: Error, file: &Path) -> Error {
    let own = Path::new(FOLDER).join("taskloom.toml");
    if file.exists() || !own.exists() {
        return error;
    }
    let fix = format!("For the team of `dev`, add --config {}.", own.display());
    Error::new(error.code, error.message, fix)
}

/// Starts the server in `dir`, with the person's account and the team of the config `file`.
async fn start(dir: &Path, file: &Path, password: &str, arguments: Arguments) -> Result<Synapse> {
    let Arguments { port, repo, team, .. } = arguments;
    eprintln!("Starting Synapse on 127.0.0.1:{port}.");
    let synapse = Synapse::start(&dir.join("synapse"), port, serde_json::json!({})).await?;
    let you = synapse.account("you", password).await?;
    if file.exists() {
        // The port may be another than last time.
        init::set_homeserver(file, synapse.server.url())?;
    }
    if !file.exists() || team != init::Team::default() {
        let arguments = init::Arguments {
            is_for_dev: true,
            homeserver: Some(synapse.server.url().to_owned()),
            users: vec![YOU.into()],
            room: Some(ROOM.into()),
            shared_secret: Some(synapse.secret.clone()),
            team,
            workdir: repo,
            unencrypted: true,
            yes: true,
            ..Default::default()
        };
        init::set_up(file, arguments).await?;
    }
    you.join(ROOM).await?;
    you.log_out().await?;
    Ok(synapse)
}
