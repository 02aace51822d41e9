//! An index of the daemon's own for a checkout, in a temporary folder.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{
    command::Command,
    pointers::{self, open_plain},
    repository::Repository,
};
use crate::{Error, Result};

/// An index takes about 100 bytes for each file.
const INDEX_LIMIT: u64 = 1 << 30;

pub(super) struct Index {
    /// With the checkout's top as its home.
    repository: Repository,
    file: PathBuf,
    has_checksum: bool,
    _folder: TempDir,
}

pub(super) fn scratch_folder() -> Result<TempDir> {
    tempfile::tempdir().map_err(|error| Error::io("making a temporary folder", error))
}

impl Index {
    pub fn empty(repository: &Repository, top: &Path) -> Result<Self> {
        let folder = scratch_folder()?;
        let repository = Repository { home: top.to_owned(), ..repository.clone() };
        let file = folder.path().join("index");
        Ok(Self { repository, file, has_checksum: true, _folder: folder })
    }

    /// For one that is never saved. Its checksum is half the time of a write, and only other
    /// programs need it.
    pub fn without_checksum(self) -> Self {
        Self { has_checksum: false, ..self }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let command = self.repository.command(arguments).env("GIT_INDEX_FILE", &self.file);
        if self.has_checksum { command } else { command.with("index.skipHash=true") }
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        self.command(arguments).text().await
    }

    /// The copy spares git from reading every file. It keeps its time, by which git knows what may
    /// have changed since.
    pub fn copy_from(&self, original: &Path) -> io::Result<()> {
        let original = open_plain(original)?;
        let modified = original.metadata()?.modified()?;
        let mut copy = File::create(&self.file)?;
        io::copy(&mut original.take(INDEX_LIMIT), &mut copy)?;
        copy.set_modified(modified)
    }

    /// That copy keeps its time too.
    pub fn save_to(&self, file: &Path, mode: u32) -> Result<()> {
        let io = |error| Error::io(self.file.display(), error);
        let modified = self.file.metadata().and_then(|it| it.modified()).map_err(io)?;
        pointers::replace_as_of(file, &std::fs::read(&self.file).map_err(io)?, mode, modified)
    }

    /// The second in which it was written.
    pub fn second(&self) -> Result<i64> {
        let found = self.file.metadata().map_err(|error| Error::io(self.file.display(), error))?;
        Ok(found.mtime())
    }

    /// Runs `update-index` with `options` on these paths.
    pub async fn update(&self, options: &[&str], paths: &[&[u8]]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let arguments = [&["update-index"], options, &["-z", "--stdin"]].concat();
        let mut input = paths.join(&0);
        input.push(0);
        self.command(&arguments).input(input).bytes().await?;
        Ok(())
    }
}
