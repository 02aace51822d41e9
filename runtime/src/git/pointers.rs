//! Reads and writes git's small files, in folders where an agent may have put a link or a pipe in
//! the place of one.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use rustix::fs::OFlags;

use crate::{Error, Result};

const SMALL: u64 = 4 << 20;
/// The mode of a file that is the daemon's alone.
pub(super) const PRIVATE: u32 = 0o600;

pub(super) fn open_plain(path: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path)
}

pub(super) fn read_small(file: &Path) -> Option<String> {
    let mut text = String::new();
    let length = open_plain(file).ok()?.take(SMALL).read_to_string(&mut text).ok()?;
    ((length as u64) < SMALL).then_some(text)
}

/// The path in a file that holds nothing else, after `prefix`.
pub(super) fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(read_small(file)?.strip_prefix(prefix)?.trim_end_matches('\n').into())
}

/// One that is right is left alone, since a sandbox may have it mounted.
pub(super) fn write_pointer(file: &Path, prefix: &str, target: &Path, mode: u32) -> Result<()> {
    if read_pointer(file, prefix).as_deref() == Some(target) {
        return Ok(());
    }
    replace(file, &[prefix.as_bytes(), target.as_os_str().as_encoded_bytes(), b"\n"].concat(), mode)
}

/// Writes a file whole or not at all, and through no link.
pub(super) fn replace(file: &Path, data: &[u8], mode: u32) -> Result<()> {
    replace_as_of(file, data, mode, SystemTime::now())
}

/// The same, with the time of its last change.
pub(super) fn replace_as_of(file: &Path, data: &[u8], mode: u32, time: SystemTime) -> Result<()> {
    let write = || {
        let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        new.write_all(data)?;
        new.as_file().set_permissions(Permissions::from_mode(mode))?;
        new.as_file().set_modified(time)?;
        new.as_file().sync_all()?;
        new.persist(file)?;
        io::Result::Ok(())
    };
    write().map_err(|error| Error::io(file.display(), error))
}
