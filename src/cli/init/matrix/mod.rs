//! Makes the accounts and the room that a config names, where they are missing.

mod accounts;
mod rate_limits;
mod room;

use std::{collections::HashSet, io::IsTerminal, time::Duration};

use taskloom::{
    Config, Result,
    transports::{
        self, UserId,
        matrix::{Matrix, Registration},
    },
};
use taskloom_runtime::internal::disk;

use super::{Arguments, secrets};

pub const DELEGATED_ADVICE: &str = "This homeserver's accounts are kept by Matrix Authentication \
    Service, where taskloom can register none. For each agent, run `mas-cli manage register-user \
    NAME`, and save its password as secrets/NAME.password beside the config. Where passwords are \
    turned off, save the token from `mas-cli manage issue-compatibility-token NAME` as \
    secrets/NAME.token instead (the key `token_file`).";

pub struct Homeserver {
    matrix: Matrix,
    /// Whether Matrix Authentication Service, or its like, keeps the accounts.
    delegates_logins: bool,
    right: Option<Registration>,
    admin_token: Option<String>,
    may_ask: bool,
    /// The local parts that this run has tried to register.
    tried: HashSet<String>,
    registered: HashSet<UserId>,
}

impl Homeserver {
    /// `None` for the embedded transport.
    pub async fn reach(config: &Config, arguments: &Arguments) -> Result<Option<Self>> {
        let Some(settings) = &config.matrix else { return Ok(None) };
        let admin_token = secrets::read_if_named(arguments.admin_token_file.as_deref())?;
        let shared_secret = secrets::read_if_named(arguments.shared_secret_file.as_deref())?;
        let token = secrets::read_if_named(arguments.registration_token_file.as_deref())?;
        let mut right = match shared_secret.or(arguments.shared_secret.clone()) {
            Some(secret) => Some(Registration::SharedSecret(secret)),
            None => token.map(Registration::Token),
        };

        disk::make_untracked_folder(&config.data_dir)?;
        let matrix = Matrix::new(&settings.homeserver, &config.data_dir)
            .with_ca_file(settings.ca_file.clone());
        let server = matrix.server().await?;
        server.ping().await?;
        let delegates_logins = server.delegates_logins().await?;
        if delegates_logins {
            // Synapse then serves neither way to register.
            right = None;
        }
        Ok(Some(Self {
            matrix,
            delegates_logins,
            right,
            admin_token,
            may_ask: !arguments.yes && std::io::stdin().is_terminal(),
            tried: HashSet::new(),
            registered: HashSet::new(),
        }))
    }

    pub async fn set_up(&mut self, config: &Config, room: &str, encrypted: bool) -> Result<()> {
        let mut agents = Vec::new();
        let mut members = Vec::new();
        for (name, agent) in &config.agents {
            let session = self.log_in(name, agent).await?;
            agents.push(session.user().clone());
            if agent.rooms.iter().any(|it| it == room) {
                members.push(session);
            }
        }
        // First, since joining and inviting count toward them too.
        self.lift_rate_limits(&agents).await?;
        room::set_up(config, &members, room, encrypted).await
    }
}

/// Waits out Synapse's limits on registrations, logins and invitations.
async fn patiently<T>(call: impl AsyncFn() -> transports::Result<T>) -> transports::Result<T> {
    for _ in 0..5 {
        match call().await {
            Err(transports::Error::RateLimited(pause)) if pause < Duration::from_mins(10) => {
                eprintln!("The homeserver asks for a pause of {} s.", pause.as_secs() + 1);
                tokio::time::sleep(pause).await;
            }
            result => return result,
        }
    }
    call().await
}
