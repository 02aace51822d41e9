//! The index of a worktree's last checkout, kept where no sandboxed agent reaches.
//!
//! It spares git from reading every file again. Only the daemon's git has written it, so its paths
//! and times can be trusted, unlike those in the worktree's own index.

use std::{os::unix::fs::MetadataExt, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    checkout::Checkout,
    index::Index,
    pointers::{self, PRIVATE},
    worktree::Mark,
};
use crate::{Error, Result};

/// A copy of it.
pub(super) struct Kept {
    pub index: Index,
    /// The commit whose files it lists.
    pub commit: String,
}

/// What the mark [`Mark::Indexed`] holds.
#[derive(Serialize, Deserialize)]
struct Note {
    commit: String,
    /// The second in which the checkout ended, if that wrote all files.
    second: Option<i64>,
    /// The worktree's own index, which was a copy of it then.
    own: Option<Identity>,
}

/// A file's inode, and the time of its last change.
type Identity = (u64, i64, i64);

fn identity(file: &Path) -> Option<Identity> {
    let found = file.symlink_metadata().ok()?;
    Some((found.ino(), found.ctime(), found.ctime_nsec()))
}

impl Checkout {
    /// A person's checkout and a submodule have none.
    fn may_keep_an_index(&self) -> bool {
        self.name.is_some() && self.top == self.bounds[0]
    }

    fn note(&self) -> Option<Note> {
        if !self.may_keep_an_index() {
            return None;
        }
        serde_json::from_str(&pointers::read_small(&Mark::Indexed.file(&self.top))?).ok()
    }

    /// Whether its own index has been left alone since the checkout.
    pub(super) fn has_the_kept_index(&self) -> bool {
        let own = identity(&self.own_dir.join("index"));
        own.is_some() && self.note().is_some_and(|note| note.own == own)
    }

    pub(super) async fn kept_index(&self) -> Result<Option<Kept>> {
        let Some(Note { commit, second, .. }) = self.note() else { return Ok(None) };
        let file = Mark::Index.file(&self.top);
        let index = Index::empty(&self.repository, &self.top)?;
        if index.copy_from(&file).is_err() {
            return Ok(None);
        }
        // git reads every file that is of the same second as its index, until that is written in a
        // later one.
        if let Some(second) = second
            && index.second()? <= second
            && second < jiff::Timestamp::now().as_second()
        {
            let refresh = ["update-index", "-q", "--ignore-submodules", "--refresh"];
            index.command(&[&refresh[..], &["--force-write-index"]].concat()).answer().await?;
            index.save_to(&file, PRIVATE)?;
        }
        Ok(Some(Kept { index, commit }))
    }

    pub(super) fn forget_index(&self) -> Result<()> {
        if !self.may_keep_an_index() {
            return Ok(());
        }
        Mark::Indexed.clear(&self.top)
    }

    /// `index` lists the files of `commit`, and its own index has just become a copy of that.
    pub(super) fn keep_index(&self, index: &Index, commit: &str, wrote_all: bool) -> Result<()> {
        if !self.may_keep_an_index() {
            return Ok(());
        }
        index.save_to(&Mark::Index.file(&self.top), PRIVATE)?;
        let own = identity(&self.own_dir.join("index"));
        let second = wrote_all.then_some(index.second()?);
        let note = Note { commit: commit.to_owned(), second, own };
        let text = serde_json::to_vec(&note).map_err(Error::internal)?;
        pointers::replace(&Mark::Indexed.file(&self.top), &text, PRIVATE)
    }
}
