//! Listens on the control socket, and puts it back if a cleaner of temporary files removes it.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use sha2::{Digest, Sha256};
use taskloom::{Config, Error, Handle, Result};
use taskloom_runtime::internal::{disk, make_socket_folder};
use tokio::{
    net::{UnixListener, unix::pipe::Receiver},
    sync::Semaphore,
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    address_file,
    server::{MAX_WAITING, serve},
};

/// The commands that are being read or carried out. More wait their turn to connect.
const MAX_ACTIVE: usize = 64;
/// Time for a cleaner to finish, and for a fault to pass.
const PAUSE: Duration = Duration::from_millis(500);

/// Listens until it is dropped.
pub struct Server {
    path: PathBuf,
    _listening: AbortOnDropHandle<()>,
}

impl Server {
    /// `page` is the status page's address, with its token.
    pub fn start(team: &Handle, page: Option<String>) -> Result<Self> {
        let config = team.config();
        // As long as a context socket's name, and its own even where daemons share a `run_dir`.
        let digest = Sha256::digest(config.data_dir.as_os_str().as_encoded_bytes());
        let name = hex::encode(&digest[..6]);
        let path = config.socket_dir().join(format!("control-{name}.sock"));
        let listener = listen(&config, &path)?;
        disk::write(&address_file(&config), path.as_os_str().as_encoded_bytes())?;
        let listening = tokio::spawn(accept(listener, path.clone(), team.clone(), page));
        Ok(Self { path, _listening: AbortOnDropHandle::new(listening) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

fn listen(config: &Config, path: &Path) -> Result<UnixListener> {
    make_socket_folder(config)?;
    bind(path).map_err(|error| Error::io(path.display(), error))
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    std::fs::remove_file(path).ok();
    let listener = UnixListener::bind(path)?;
    std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

async fn accept(mut listener: UnixListener, path: PathBuf, team: Handle, page: Option<String>) {
    let active = Arc::new(Semaphore::new(MAX_ACTIVE));
    let waiting = Arc::new(Semaphore::new(MAX_WAITING));
    let mut connections = JoinSet::new();
    loop {
        let accepting = async {
            while let Ok(place) = active.clone().acquire_owned().await {
                while connections.try_join_next().is_some() {}
                let Ok((stream, _)) = listener.accept().await else {
                    sleep(PAUSE).await;
                    continue;
                };
                connections.spawn(serve(
                    team.clone(),
                    stream,
                    page.clone(),
                    place,
                    waiting.clone(),
                ));
            }
        };
        tokio::select! {
            () = accepting => return,
            () = until_gone(&path) => sleep(PAUSE).await,
        }
        match listen(&team.config(), &path) {
            Ok(new) => listener = new,
            Err(error) => tracing::warn!(%error, "the control socket is gone"),
        }
    }
}

async fn until_gone(path: &Path) {
    while path.exists() {
        if until_changed(path).await.is_err() {
            sleep(PAUSE * 6).await;
        }
    }
}

/// Removing a socket that is in use counts as a change of its attributes.
async fn until_changed(path: &Path) -> io::Result<()> {
    let watcher = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    inotify::add_watch(&watcher, path, WatchFlags::ATTRIB | WatchFlags::MOVE_SELF)?;
    // tokio reads any descriptor that does not block as it reads a pipe.
    Receiver::from_owned_fd_unchecked(watcher)?.readable().await
}
