//! Takes the data folder and the folder of sockets for one daemon.

use std::{
    fs::File,
    io::ErrorKind,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::Path,
    time::Duration,
};

use crate::{Code, Error, Result, config::Config, disk, leftovers::entries, lock};

/// The data folder is this daemon's alone until the file is dropped.
pub async fn claim(config: &Config) -> Result<File> {
    disk::make_untracked_folder(&config.data_dir)?;
    // A process that the last daemon was just starting holds the lock for a moment more.
    let Some(lock) =
        lock::acquire(&config.data_dir.join("daemon.lock"), Duration::from_millis(500)).await?
    else {
        let message = format!("Another taskloom uses {}.", config.data_dir.display());
        return Err(Error::new(
            Code::AlreadyRunning,
            message,
            "Stop that one, or give this one another `data_dir`.",
        ));
    };
    if config.run_dir.is_none() {
        let root = Config::socket_root();
        let uid = rustix::process::geteuid().as_raw();
        let is_foreign = || root.symlink_metadata().is_ok_and(|it| !it.is_dir() || it.uid() != uid);
        // Before, so that no link is followed; and after, in case another user made it in between.
        if is_foreign() || disk::make_folder(&root).map(|()| is_foreign())? {
            let message = format!("{} is another user's.", root.display());
            return Err(Error::new(Code::Io, message, "Remove it, or set `run_dir`."));
        }
    }
    let folder = config.socket_dir();
    let is_open = folder.metadata().is_ok_and(|it| it.mode() & 0o077 != 0);
    if is_open && entries(&folder).iter().any(|path| path.extension().is_none_or(|it| it != "sock"))
    {
        let message = format!(
            "`run_dir` must have mode 0700, and {} holds other files too.",
            folder.display()
        );
        return Err(Error::new(
            Code::InvalidConfig,
            message,
            "Name a folder for the sockets alone, or leave it out.",
        ));
    }
    disk::make_folder(&folder)?;
    for path in entries(&folder).iter().filter(|path| is_dead_socket(path)) {
        std::fs::remove_file(path).ok();
    }
    Ok(lock)
}

/// Whether a daemon that was killed left it. Another daemon's, in a shared `run_dir`, still
/// answers.
fn is_dead_socket(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("context-")
        && name.ends_with(".sock")
        && UnixStream::connect(path).is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused)
}
