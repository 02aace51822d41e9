//! An actor's socket before anything is served on it.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use taskloom_transports::internal::make_private_dir;
use tokio::net::UnixListener;

use crate::socket_path;

/// A socket that a sandbox can be made around. Connections wait until
/// [`ContextSocket::serve`](crate::ContextSocket::serve) takes it.
pub struct Listening {
    pub(crate) listener: UnixListener,
    pub(crate) file: SocketFile,
}

/// It is removed at the drop.
pub(crate) struct SocketFile(pub PathBuf);

impl Listening {
    /// The socket of `agent` in `thread`.
    pub fn open(run_dir: &Path, agent: &str, thread: &str) -> io::Result<Self> {
        make_private_dir(run_dir)?;
        let path = socket_path(run_dir, agent, thread);
        // A killed daemon leaves its socket. If that can't go, the next line says so.
        std::fs::remove_file(&path).ok();
        let listener = UnixListener::bind(&path)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, file: SocketFile(path) })
    }

    /// Where it listens.
    pub fn path(&self) -> &Path {
        &self.file.0
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}
