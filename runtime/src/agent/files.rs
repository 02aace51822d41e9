//! Which files are an actor's own, and the way of files into and out of a thread.

use std::{
    io::Read,
    os::fd::AsRawFd,
    path::{Component, Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};
use taskloom_transports::{self as chat, Account, Attachment, EventId};

use crate::{
    Code, Error, Result,
    config::Config,
    decide::{credentials::credential_lines, protect::AGENT_SETTINGS},
    disk,
    git::worktree,
    model::{File, ThreadKey},
};

pub const MAX_FILE_BYTES: u64 = 50 << 20;
pub const OUTGOING: &str = "outgoing";
pub const DOWNLOADS: &str = "files";

/// `path` with links resolved, as far as it exists.
fn resolve(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    if !rest.components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    Some(existing.canonicalize().ok()?.join(rest))
}

/// Whether `path` is inside the working folder, and neither is nor holds the config, a secret or
/// the store.
pub fn is_own(config: &Config, cwd: &Path, path: &Path) -> bool {
    // An agent may expand this after it has asked.
    if path.starts_with("~") {
        return false;
    }
    let Some(path) = resolve(&cwd.join(path)) else { return false };
    if has_left_its_worktree(config, cwd) {
        return false;
    }
    let Some(cwd) = resolve(cwd) else { return false };
    let Ok(inside) = path.strip_prefix(&cwd) else { return false };
    // Whoever can write these can run commands, or lift an agent's own limits.
    let mut settings = AGENT_SETTINGS.into_iter().chain([".git"]);
    if settings.any(|it| inside.iter().any(|name| name.eq_ignore_ascii_case(it))) {
        return false;
    }
    let mut guarded = config.private_files();
    guarded.extend([config.data_dir.clone(), config.socket_dir()]);
    let touches = |guarded: PathBuf| {
        let holds_it = guarded.starts_with(&path);
        // A worktree lies in the data folder, and is its actor's own all the same.
        let lies_in_it = path.starts_with(&guarded) && !cwd.starts_with(&guarded);
        holds_it || lies_in_it
    };
    !guarded.iter().filter_map(|it| resolve(it)).any(touches)
}

/// A working folder below the top of a worktree is the agent's to replace with a link.
fn has_left_its_worktree(config: &Config, cwd: &Path) -> bool {
    let worktrees = config.data_dir.join(worktree::FOLDER);
    let is_top =
        |folder: &&Path| folder.parent().is_some_and(|it| resolve(it) == resolve(&worktrees));
    cwd.ancestors().filter(is_top).last().is_some_and(|top| !is_inside(top, cwd))
}

/// Whether `path` is inside `folder`, with links resolved.
pub fn is_inside(folder: &Path, path: &Path) -> bool {
    let Some(path) = resolve(path) else { return false };
    resolve(folder).is_some_and(|folder| path.starts_with(folder))
}

/// Checks a file that an actor wants to send, and copies it, so that what is sent is what was
/// checked.
pub fn take(config: &Config, cwd: &Path, name: &str) -> Result<File> {
    let outside = || {
        let fix = "Send a file inside your working folder that is not a setting, a secret or part \
                   of .git.";
        Error::new(Code::OutsideWorkdir, format!("`{name}` is not one of your own files."), fix)
    };
    let unreadable = |why: &dyn std::fmt::Display| {
        Error::new(
            Code::InvalidArguments,
            format!("`{name}` can't be sent: {why}."),
            "Name a file that exists.",
        )
    };
    if !is_own(config, cwd, Path::new(name)) {
        return Err(outside());
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = rustix::fs::open(cwd.join(name), flags, Mode::empty());
    let file = std::fs::File::from(opened.map_err(|error| unreadable(&error))?);
    // A link can change between the check and the opening, so what was opened is checked too.
    let real_path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
    if !real_path.is_ok_and(|path| is_own(config, cwd, &path)) {
        return Err(outside());
    }
    let metadata = match file.metadata() {
        Ok(metadata) if metadata.is_file() => metadata,
        _ => return Err(unreadable(&"it is no plain file")),
    };
    let mut data = Vec::new();
    if metadata.len() <= MAX_FILE_BYTES {
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut data).map_err(|error| unreadable(&error))?;
    }
    if metadata.len().max(data.len() as u64) > MAX_FILE_BYTES {
        return Err(Error::new(
            Code::TooLarge,
            format!("`{name}` is over the limit of 50 MiB."),
            "Send a part of it.",
        ));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&data);
    refuse_credentials(name, &text)?;
    let file_name = Path::new(name).file_name().unwrap_or_default();
    copy_out(config, &file_name.to_string_lossy(), &data)
}

/// An image of an agent's answer, as a file to post. Clients go by its name, and that by its bytes.
pub fn take_image(config: &Config, data: &[u8]) -> Result<File> {
    let extension = match infer::get(data) {
        Some(kind) if kind.matcher_type() == infer::MatcherType::Image => kind.extension(),
        _ if String::from_utf8_lossy(&data[..data.len().min(1024)]).contains("<svg") => "svg",
        _ => "bin",
    };
    copy_out(config, &format!("image.{extension}"), data)
}

/// A file to post, which the store holds only by its path.
pub fn copy_out(config: &Config, name: &str, data: &[u8]) -> Result<File> {
    let path = Path::new(OUTGOING).join(uuid::Uuid::new_v4().to_string());
    disk::write(&config.data_dir.join(&path), data)?;
    Ok(File::Copy { name: name.to_owned(), path })
}

pub fn refuse_credentials(name: &str, text: &str) -> Result<()> {
    let lines: Vec<_> = credential_lines(text).iter().take(20).map(ToString::to_string).collect();
    if lines.is_empty() {
        return Ok(());
    }
    let message = format!("`{name}` seems to hold a credential, in line {}.", lines.join(", "));
    Err(Error::new(Code::CredentialFound, message, "Send a copy without it."))
}

/// The folder for what a thread's actors are given.
pub fn downloads(config: &Config, thread: &ThreadKey) -> PathBuf {
    config.data_dir.join(DOWNLOADS).join(thread.as_str())
}

/// Where a file called `name`, from the event `source`, is kept.
pub fn download_path(config: &Config, thread: &ThreadKey, source: &str, name: &str) -> PathBuf {
    let name = sanitize_filename::sanitize(name.rsplit(['/', '\\']).next().unwrap_or_default());
    let folder = downloads(config, thread).join(hex::encode(&Sha256::digest(source)[..6]));
    folder.join(if name.trim_matches('.').is_empty() { "file" } else { &name })
}

/// The local copy of the file in the message `event`, which is fetched unless it is there.
pub async fn download(
    config: &Config,
    account: &dyn Account,
    thread: &ThreadKey,
    event: &EventId,
    attachment: &Attachment,
) -> Result<PathBuf> {
    let path = download_path(config, thread, event.as_str(), &attachment.name);
    if path.exists() {
        return Ok(path);
    }
    let too_large = || {
        Error::new(Code::TooLarge, "That file is over the limit of 50 MiB.", "Send a part of it.")
    };
    if attachment.size.is_some_and(|size| size > MAX_FILE_BYTES) {
        return Err(too_large());
    }
    match account.download(attachment, MAX_FILE_BYTES).await {
        Ok(data) => {
            disk::write(&path, &data)?;
            Ok(path)
        }
        Err(error) if error.is_temporary() => Err(error.into()),
        Err(chat::Error::TooLarge(_)) => Err(too_large()),
        Err(error) => Err(Error::new(
            Code::ServerRefused,
            format!("That file can't be fetched: {error}"),
            "Send it again.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_files_are_inside_and_never_the_daemons_or_gits() {
        let folder = tempfile::tempdir().unwrap();
        let cwd = folder.path();
        let mut config = Config::new(cwd.join("data"));
        config.file = Some(cwd.join("taskloom.toml"));
        std::os::unix::fs::symlink("/etc", cwd.join("link")).unwrap();
        std::os::unix::fs::symlink("/nowhere/new", cwd.join("dangling")).unwrap();
        assert!(is_own(&config, cwd, "src/new.rs".as_ref()));
        for path in [
            "~/.ssh/id_rsa",
            "../x",
            "new/../../x",
            "link/passwd",
            "dangling",
            ".git/config",
            "taskloom.toml",
            "data/taskloom.db",
            ".",
        ] {
            assert!(!is_own(&config, cwd, path.as_ref()), "{path}");
        }
        assert!(is_own(&config, &cwd.join("data/worktrees/one"), "lib.rs".as_ref()));
        std::fs::create_dir_all(cwd.join("data/worktrees/one")).unwrap();
        std::os::unix::fs::symlink("/etc", cwd.join("data/worktrees/one/sub")).unwrap();
        assert!(!is_own(&config, &cwd.join("data/worktrees/one/sub"), "passwd".as_ref()));
    }
}
