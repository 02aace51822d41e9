//! The daemon's own files and folders, which only its user may read.

use std::{
    io::{self, Read},
    path::Path,
};

use taskloom_transports::internal;

use crate::{Error, Result};

const FILE_LIMIT: u64 = 4 << 20;

/// A small text file, in UTF-8 or, with a byte-order mark, UTF-16.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(FILE_LIMIT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > FILE_LIMIT {
        return Err(io::Error::other("the file is over the limit of 4 MiB"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(io::Error::other("the file is not UTF-8 text; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

/// Writes a file of mode 0600, whole or not at all.
pub fn write(path: &Path, data: impl AsRef<[u8]>) -> Result<()> {
    internal::write_private(path, data.as_ref()).map_err(|error| Error::io(path.display(), error))
}

/// Makes a folder, or gives one that is there mode 0700.
pub fn make_folder(folder: &Path) -> Result<()> {
    internal::make_private_dir(folder).map_err(|error| Error::io(folder.display(), error))
}

/// Makes a folder for state or secrets, unless it is there. It often lies in a repository, whose
/// snapshots and commits must not take it along.
pub fn make_untracked_folder(folder: &Path) -> Result<()> {
    if folder.exists() { Ok(()) } else { write(&folder.join(".gitignore"), "*\n") }
}
