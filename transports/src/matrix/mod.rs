//! The Matrix transport: one ordinary account and one lasting device for each agent, with
//! end-to-end encryption.
//!
//! Under the data folder, `matrix/` holds each device's session and stores, and `keys/` each
//! account's recovery key. A backup takes `keys/` alone: two copies of one device would break each
//! other's encryption, so a restored daemon logs in anew and recovers from key backup.

mod account;
mod crypto;
mod errors;
mod events;
mod identity;
mod login;
mod media;
mod power;
mod rooms;
mod server;
mod setup;
mod sync;
mod timeline;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

pub use self::{
    server::Server,
    setup::{Registration, Session},
};
use crate::{
    Account, Credential, Error, EventId, Login, Result, RoomId, Transport, UserId,
    internal::write_private,
};

const LIMIT_LIFTED: &str = "rate-limit-lifted";

/// A Matrix homeserver.
pub struct Matrix {
    homeserver: String,
    ca_file: Option<PathBuf>,
    data_dir: PathBuf,
    server: OnceCell<Server>,
}

impl std::fmt::Debug for Matrix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Matrix").field("homeserver", &self.homeserver).finish_non_exhaustive()
    }
}

impl Matrix {
    /// A homeserver by URL or server name. Devices and keys are kept under `data_dir`.
    pub fn new(homeserver: impl Into<String>, data_dir: impl Into<PathBuf>) -> Self {
        Self {
            homeserver: homeserver.into(),
            ca_file: None,
            data_dir: data_dir.into(),
            server: OnceCell::new(),
        }
    }

    /// Also trusts the certificates in this PEM file.
    pub fn with_ca_file(self, ca_file: impl Into<Option<PathBuf>>) -> Self {
        Self { ca_file: ca_file.into(), ..self }
    }

    /// The homeserver itself, for setting up accounts and rooms.
    pub async fn server(&self) -> Result<&Server> {
        self.server
            .get_or_try_init(|| Server::find(&self.homeserver, self.ca_file.as_deref()))
            .await
    }

    /// Checks a login with the session that the daemon uses, and disturbs no daemon that runs.
    pub async fn session(&self, login: &Login) -> Result<Session> {
        let server = self.server().await?;
        let device = login::device(server, login, &self.device_folder(&login.user)).await?;
        Ok(Session::new(server.clone(), login.user.clone(), device.token, device.id))
    }

    /// Keeps a session from a registration as the account's device, which spares it one of the few
    /// logins that Synapse allows.
    pub fn adopt(&self, session: Session) -> Result<()> {
        let device = login::Device { id: session.device, token: session.token };
        Ok(device.save(&self.device_folder(&session.user))?)
    }

    /// Whether a device of this account is kept here.
    pub fn has_device(&self, user: &UserId) -> bool {
        self.device_folder(user).join(login::DEVICE_FILE).exists()
    }

    /// Lifts an account's rate limit as `admin`, and notes that here: no ordinary account can read
    /// its own limit.
    pub async fn lift_rate_limit(&self, admin: &Session, user: &UserId) -> Result<()> {
        admin.lift_rate_limit(user).await?;
        Ok(write_private(&self.device_folder(user).join(LIMIT_LIFTED), b"")?)
    }

    /// Whether [`lift_rate_limit`](Self::lift_rate_limit) has done so with this data folder.
    pub fn has_lifted_rate_limit(&self, user: &UserId) -> bool {
        self.device_folder(user).join(LIMIT_LIFTED).exists()
    }

    /// Whether this account's recovery key is kept here.
    pub fn has_recovery_key(&self, user: &UserId) -> bool {
        self.key_file(user).exists()
    }

    async fn open(&self, login: &Login) -> Result<Arc<dyn Account>> {
        let session = self.session(login).await?;
        let store = login::Store::of(&self.device_folder(&login.user), &session.device);
        let client = store.note(login::client(&session, &store).await)?;
        Ok(Arc::new(account::MatrixAccount::new(
            client,
            session,
            store,
            self.key_file(&login.user),
        )))
    }

    fn device_folder(&self, user: &UserId) -> PathBuf {
        self.data_dir.join("matrix").join(file_name(user))
    }

    fn key_file(&self, user: &UserId) -> PathBuf {
        self.data_dir.join("keys").join(file_name(user))
    }
}

#[async_trait]
impl Transport for Matrix {
    fn name(&self) -> &str {
        "matrix"
    }

    async fn connect(&self, login: &Login) -> Result<Arc<dyn Account>> {
        match self.open(login).await {
            // Its store is marked now, so this logs in as a new device.
            Err(Error::DeviceLost(_)) if matches!(login.credential, Credential::Password(_)) => {
                self.open(login).await
            }
            opened => opened,
        }
    }

    fn link(&self, room: &RoomId, event: &EventId) -> Option<String> {
        Some(format!("https://matrix.to/#/{}/{}", escape(room.as_str()), escape(event.as_str())))
    }

    async fn backup(&self, folder: &Path) -> Result<()> {
        let keys = self.data_dir.join("keys");
        if !keys.exists() {
            return Ok(());
        }
        for key in std::fs::read_dir(keys)? {
            let key = key?;
            let copy = folder.join("keys").join(key.file_name());
            write_private(&copy, &std::fs::read(key.path())?)?;
        }
        Ok(())
    }
}

/// A name that an operator can recognise, and that no two users share.
fn file_name(user: &UserId) -> String {
    let readable: String =
        user.local_part().chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{readable}-{}", hex::encode(&Sha256::digest(user.as_str())[..4]))
}

/// Text as one segment of a URL's path.
fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
