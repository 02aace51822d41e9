//! Logs in once, and keeps the device.
//!
//! A device's keys live in its store, so the two are made and dropped together: a device whose
//! store is gone or damaged, or that the server has logged out for good, is replaced by a new one.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use matrix_sdk::{
    Client, SessionMeta, SessionTokens, SqliteStoreConfig,
    authentication::matrix::MatrixSession,
    config::RequestConfig,
    cross_process_lock::CrossProcessLockConfig,
    encryption::{BackupDownloadStrategy, EncryptionSettings},
    ruma,
};
use reqwest::Method;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Server, Session, errors};
use crate::{Credential, Error, Login, Result, internal::write_private};

pub const DEVICE_FILE: &str = "device.json";
const CRYPTO_STORE: &str = "matrix-sdk-crypto.sqlite3";
const WHO_AM_I: &str = "/_matrix/client/v3/account/whoami";

#[derive(Default, Serialize, Deserialize)]
pub struct Device {
    pub id: String,
    pub token: String,
}

impl Device {
    pub fn save(&self, folder: &Path) -> std::io::Result<()> {
        write_private(&folder.join(DEVICE_FILE), json!(self).to_string().as_bytes())
    }
}

pub async fn device(server: &Server, login: &Login, folder: &Path) -> Result<Device> {
    match &login.credential {
        Credential::Token(token) => with_token(server, login, token).await,
        Credential::Password(password) => with_password(server, login, password, folder).await,
        Credential::None => {
            Err(Error::Login(format!("{} has neither a password nor a token", login.user)))
        }
    }
}

async fn with_token(server: &Server, login: &Login, token: &str) -> Result<Device> {
    let who = server.call(Method::GET, WHO_AM_I, Some(token), None).await?.ok()?;
    if let Some(user) = who["user_id"].as_str()
        && user != login.user.as_str()
    {
        return Err(Error::Login(format!("the token belongs to {user}, not to {}", login.user)));
    }
    let Some(id) = who["device_id"].as_str() else {
        return Err(Error::Login("the token has no device, which encryption needs".into()));
    };
    Ok(Device { id: id.to_owned(), token: token.to_owned() })
}

async fn with_password(
    server: &Server,
    login: &Login,
    password: &str,
    folder: &Path,
) -> Result<Device> {
    let mut device: Device = match std::fs::read(folder.join(DEVICE_FILE)) {
        Ok(json) => serde_json::from_slice(&json).unwrap_or_default(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Device::default(),
        Err(error) => return Err(error.into()),
    };
    if Store::of(folder, &device.id).is_lost().await {
        tracing::warn!(
            user = %login.user,
            "the device's encryption store is lost or damaged; logging in as a new device"
        );
        device = Device::default();
    }
    if !device.token.is_empty() {
        let reply = server.call(Method::GET, WHO_AM_I, Some(&device.token), None).await?;
        if reply.status != 401 {
            reply.ok()?;
            return Ok(device);
        }
        if reply.body["soft_logout"] != true {
            device = Device::default();
        }
    }
    if device.id.is_empty() {
        // Saved before the login, so that a crash in between makes no second device.
        device.id =
            format!("TASKLOOM{}", &uuid::Uuid::new_v4().simple().to_string()[..8]).to_uppercase();
        device.save(folder)?;
    }
    device.token = server.password_login(&login.user, password, Some(&device.id)).await?.token;
    device.save(folder)?;
    Ok(device)
}

/// The SDK would fill an emptied store with new keys, which the server and other clients refuse for
/// an old device.
async fn has_its_keys(store: PathBuf) -> bool {
    match tokio::task::spawn_blocking(move || is_whole(&store)).await {
        Ok(Ok(is_whole)) => is_whole,
        Ok(Err(error)) => !means_damage(&error),
        // A store that can't be looked at just now is not known to be damaged.
        Err(_) => true,
    }
}

fn means_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn is_whole(store: &Path) -> rusqlite::Result<bool> {
    if !store.exists() {
        return Ok(false);
    }
    let connection = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    let holds = |query: &str| connection.query_row(query, [], |row| row.get::<_, bool>(0));
    Ok(verdict == "ok"
        && holds("SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'kv'")?
        && holds("SELECT count(*) > 0 FROM kv WHERE key = 'account'")?)
}

/// The folder in which the SDK keeps one device's state and keys.
pub struct Store {
    folder: PathBuf,
    damage: OnceLock<String>,
}

impl Store {
    pub fn of(folder: &Path, device: &str) -> Self {
        let folder = folder.join(format!("device-{}", super::escape(device)));
        Self { folder, damage: OnceLock::new() }
    }

    /// Written once the store exists, so that a missing one can be told from one not made yet.
    fn opened(&self) -> PathBuf {
        self.folder.with_extension("opened")
    }

    fn damaged(&self) -> PathBuf {
        self.folder.with_extension("damaged")
    }

    async fn is_lost(&self) -> bool {
        self.damaged().exists()
            || (self.opened().exists() && !has_its_keys(self.folder.join(CRYPTO_STORE)).await)
    }

    /// Passes a result on, and marks the store if that shows it to be damaged.
    pub fn note<T>(&self, result: Result<T>) -> Result<T> {
        let Err(Error::DeviceLost(why)) = result else { return result };
        std::fs::write(self.damaged(), "")?;
        let why = format!("the device's store, {}, is damaged: {why}", self.folder.display());
        Err(Error::DeviceLost(self.damage.get_or_init(|| why).clone()))
    }

    /// Fails if any call has found it damaged.
    pub fn check(&self) -> Result<()> {
        self.damage.get().map_or(Ok(()), |why| Err(Error::DeviceLost(why.clone())))
    }
}

pub async fn client(session: &Session, store: &Store) -> Result<Client> {
    let client = Client::builder()
        .homeserver_url(session.server.url())
        .http_client(session.server.http.clone())
        .sqlite_store_with_config_and_cache_path(
            SqliteStoreConfig::with_low_memory_config(&store.folder).pool_max_size(2),
            None::<&Path>,
        )
        .cross_process_store_config(CrossProcessLockConfig::SingleProcess)
        // The outbox and the ingest loop decide when to try again; the SDK would wait out a 429 for
        // 15 minutes.
        .request_config(RequestConfig::new().disable_retry().timeout(Duration::from_secs(30)))
        .with_encryption_settings(EncryptionSettings {
            backup_download_strategy: BackupDownloadStrategy::AfterDecryptionFailure,
            ..EncryptionSettings::default()
        })
        .build()
        .await
        .map_err(|error| errors::from_opening(&error))?;
    let user_id = ruma::UserId::parse(session.user.as_str())
        .map_err(|error| Error::Login(error.to_string()))?;
    let meta = SessionMeta { user_id, device_id: session.device.as_str().into() };
    let tokens = SessionTokens { access_token: session.token.clone(), refresh_token: None };
    client
        .restore_session(MatrixSession { meta, tokens })
        .await
        .map_err(|error| errors::from_opening(&error))?;
    std::fs::write(store.opened(), "")?;
    Ok(client)
}
