//! A private Synapse on loopback, to try or test a team on Matrix. `taskloom dev` runs on it.
//!
//! The first start installs a pinned version into the user's cache folder, which needs Python with
//! its `venv` module.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde_json::{Value, json};
use taskloom_runtime::internal::{disk, install, run_step};
use taskloom_transports::matrix::{Registration, Server, Session};
use tokio::process::{Child, Command};

use crate::{Code, Error, Result};

const PACKAGE: &str = "matrix-synapse==1.163.2";
const PYTHON: &str = "bin/python";

/// A running Synapse. Dropping it kills the server.
pub struct Synapse {
    /// Its client API.
    pub server: Server,
    /// Its server name.
    pub name: String,
    /// Its `registration_shared_secret`.
    pub secret: String,
    folder: PathBuf,
    python: PathBuf,
    process: Option<Child>,
}

fn failed(doing: &str, why: impl std::fmt::Display) -> Error {
    let fix = "Synapse needs Python 3.10 or later with its venv module (Debian: python3-venv), \
               and a free port.";
    Error::new(Code::HomeserverUnreachable, format!("{doing} failed: {why}"), fix)
}

fn io_failed(doing: &str, error: std::io::Error) -> Error {
    failed(doing, &error).with_source(error)
}

/// The Python of a private environment with the pinned Synapse.
async fn python() -> Result<PathBuf> {
    let steps = |folder: &Path| {
        let mut venv = Command::new("python3");
        venv.args(["-m", "venv"]).arg(folder);
        let mut pip = Command::new(folder.join(PYTHON));
        pip.args(["-m", "pip", "install", "--quiet", PACKAGE]);
        vec![venv, pip]
    };
    let folder = install(&PACKAGE.replace("==", "-"), steps).await;
    Ok(folder.map_err(|why| failed("Installing Synapse", why))?.join(PYTHON))
}

/// A port that is free just now.
pub fn free_port() -> Result<u16> {
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    address.map(|address| address.port()).map_err(|error| io_failed("Finding a port", error))
}

/// The shared secret of an earlier start, or else a new one.
fn secret_in(config_file: &Path) -> String {
    let bytes = std::fs::read(config_file).unwrap_or_default();
    let earlier: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    match earlier["registration_shared_secret"].as_str() {
        Some(secret) => secret.to_owned(),
        None => uuid::Uuid::new_v4().to_string(),
    }
}

fn config(port: u16, secret: &str, settings: Value) -> Value {
    let free = json!({"per_second": 100_000, "burst_count": 100_000});
    let mut config = json!({
        "server_name": "localhost",
        "report_stats": false,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "listeners": [{
            "port": port,
            "bind_addresses": ["127.0.0.1"],
            "type": "http",
            "resources": [{"names": ["client"]}],
        }],
        "database": {"name": "sqlite3", "args": {"database": "homeserver.db"}},
        "media_store_path": "media",
        "signing_key_path": "signing.key",
        "bcrypt_rounds": 4,
        "registration_shared_secret": secret,
        "macaroon_secret_key": secret,
        "rc_message": free,
        "rc_registration": free,
        "rc_room_creation": free,
        "rc_media_create": free,
        "rc_joins_per_room": free,
        "rc_joins": {"local": free, "remote": free},
        "rc_login": {"address": free, "account": free},
        "rc_invites": {"per_room": free, "per_user": free, "per_issuer": free},
    });
    if let Some(config) = config.as_object_mut()
        && let Value::Object(settings) = settings
    {
        config.extend(settings);
        config.retain(|_, value| !value.is_null());
    }
    config
}

impl Synapse {
    /// Starts a server that keeps its state in `folder`, has no rate limits and federates with
    /// nobody. `settings` replace those of its config, and a null leaves one at Synapse's default.
    pub async fn start(folder: &Path, port: u16, settings: Value) -> Result<Self> {
        let doing = "Starting Synapse";
        let python = python().await?;
        disk::make_folder(folder)?;
        let file = folder.join("homeserver.yaml");
        let secret = secret_in(&file);
        let config = config(port, &secret, settings);
        std::fs::write(file, config.to_string()).map_err(|error| io_failed(doing, error))?;
        let server = Server::find(&format!("http://127.0.0.1:{port}"), None).await?;
        let name = config["server_name"].as_str().unwrap_or_default().to_owned();
        let mut synapse =
            Self { server, name, secret, folder: folder.to_owned(), python, process: None };
        if !folder.join("signing.key").exists() {
            let mut generate = synapse.command();
            generate.arg("--generate-keys");
            run_step("making Synapse's keys", generate).await.map_err(|why| failed(doing, why))?;
        }
        if synapse.server.ping().await.is_ok() {
            return Err(failed(doing, format!("another server answers on port {port}")));
        }
        synapse.resume().await?;
        Ok(synapse)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.python);
        command
            .args(["-m", "synapse.app.homeserver", "-c", "homeserver.yaml"])
            .current_dir(&self.folder);
        for proxy in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
            command.env_remove(proxy);
        }
        command
    }

    /// Starts it again after [`kill`](Self::kill).
    pub async fn resume(&mut self) -> Result<()> {
        let doing = "Starting Synapse";
        let log_file = self.folder.join("log");
        let log = File::create(&log_file).map_err(|error| io_failed(doing, error))?;
        // In a group of its own, so that Ctrl-C reaches the daemon first, which still has things to
        // post.
        let child = self
            .command()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| io_failed(doing, error))?;
        let child = self.process.insert(child);
        for _ in 0..1200 {
            if self.server.ping().await.is_ok() {
                return Ok(());
            }
            if tokio::time::timeout(Duration::from_millis(100), child.wait()).await.is_ok() {
                break;
            }
        }
        let log = std::fs::read_to_string(&log_file).unwrap_or_default();
        let last_line = log.lines().last().unwrap_or_default();
        Err(failed(doing, format!("its log, {}, ends with: {last_line}", log_file.display())))
    }

    /// Kills it, as a crash would.
    pub async fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().await.ok();
        }
    }

    /// Registers an account, or logs in to it if it is there.
    pub async fn account(&self, name: &str, password: &str) -> Result<Session> {
        let right = Registration::SharedSecret(self.secret.clone());
        if let Some(session) = self.server.register(name, password, &right).await? {
            return Ok(session);
        }
        let user = format!("@{name}:{}", self.name).into();
        Ok(self.server.password_login(&user, password, None).await?)
    }
}
