//! A commit of a checkout's files as they are now, untracked ones and those of its submodules too,
//! but none of the daemon's own. Making one changes no file, index or branch.

use std::os::unix::fs::MetadataExt;

use super::{checkout::Checkout, index::Index, kept_index::Kept, submodules};
use crate::Result;

/// A file that a build removes or rewrites just as git reads it fails one try.
const TRIES: usize = 5;

/// Once so many files are known to differ, no more are compared byte for byte.
const COMPARED: usize = 20;

/// What becomes of untracked files.
#[derive(Clone, Copy)]
enum New {
    Added,
    LeftOut,
}

#[derive(Default)]
pub(super) struct Files {
    /// The checkout's `HEAD` itself, if nothing differs from that.
    pub commit: String,
    /// Whether it has a nested repository whose files or history are in no commit of ours.
    pub has_more: bool,
    /// Whether that is an untracked one.
    pub has_nested: bool,
    /// Whether the kept index shows that they are those of its last checkout, and of its `HEAD`.
    pub is_untouched: bool,
}

/// An index of a checkout's files.
struct Staged {
    index: Index,
    /// A commit that is known to have just these files.
    same_as: Option<String>,
    /// Whether there are untracked nested repositories, which are left out.
    has_nested: bool,
}

impl Checkout {
    /// `head` is the commit that it has checked out.
    pub(super) async fn snapshot(&self, head: &str) -> Result<Files> {
        let Staged { index, same_as, has_nested } =
            self.stage_with_retries(head, New::Added).await?;
        let mut has_more = has_nested;
        let is_untouched = same_as.as_deref() == Some(head);
        let mut tree = head.to_owned();
        if !is_untouched {
            tree = index.run(&["write-tree"]).await?;
        }

        let (links, tree_of_head) = tokio::try_join!(
            submodules::links_in(&self.repository, &tree),
            self.repository.tree_of(head)
        )?;
        let mut has_edits = false;
        for link in links {
            let files = Box::pin(submodules::snapshot(self, &link)).await?;
            has_more |= files.has_more;
            if files.commit != link.commit {
                let entry = ["--cacheinfo", "160000", &files.commit, &link.path];
                index.run(&[&["update-index"], &entry[..]].concat()).await?;
                has_edits = true;
            }
        }
        if has_edits {
            tree = index.run(&["write-tree"]).await?;
        }

        if tree == head || tree == tree_of_head {
            return Ok(Files { commit: head.to_owned(), has_more, has_nested, is_untouched });
        }
        let commit = self.repository.commit_work(&tree, &[head]).await?;
        Ok(Files { commit, has_more, has_nested, is_untouched: false })
    }

    /// The files of `commit` that it now has otherwise, or lacks. New ones don't count.
    pub(super) async fn altered(&self, commit: &str) -> Result<Vec<String>> {
        let (Staged { index, same_as, .. }, links) = tokio::try_join!(
            self.stage_with_retries(commit, New::LeftOut),
            submodules::named_links_in(&self.repository, commit)
        )?;
        let mut listing = String::new();
        if same_as.as_deref() != Some(commit) {
            let options = ["--no-renames", "--diff-filter=a", "--ignore-submodules=none"];
            let diff = [&["diff-index", "--cached", "--name-only", "-z"], &options[..], &[commit]];
            listing = index.run(&diff.concat()).await?;
        }
        let mut altered = Vec::new();
        for path in listing.split_terminator('\0') {
            if altered.len() >= COMPARED || !self.has_same_bytes(commit, path).await? {
                altered.push(path.to_owned());
            }
        }
        for link in links {
            let inside = Box::pin(submodules::altered(self, &link)).await?;
            altered.extend(inside.iter().map(|path| format!("{}/{path}", link.path)));
        }
        Ok(altered)
    }

    /// A file that was committed with other line ends than its attributes ask for looks changed to
    /// git from the start.
    async fn has_same_bytes(&self, commit: &str, path: &str) -> Result<bool> {
        let file = self.top.join(path);
        let Some(found) = file.symlink_metadata().ok().filter(|it| it.is_file()) else {
            return Ok(false);
        };
        let hash = self.repository.command(&["hash-object", "--no-filters", "--"]).path(file);
        let mode = if found.mode() & 0o100 == 0 { "100644" } else { "100755" };
        let own = format!("{mode} blob {}\t", hash.text().await?);
        let listing = self.repository.command(&["ls-tree", "--full-tree", commit, "--", path]);
        Ok(listing.env("GIT_LITERAL_PATHSPECS", "1").text().await?.starts_with(&own))
    }

    async fn stage_with_retries(&self, head: &str, new: New) -> Result<Staged> {
        for _ in 1..TRIES {
            if let Ok(staged) = self.stage(head, true, new).await {
                return Ok(staged);
            }
        }
        // An agent may have spoilt its index. A person's is needed: it says what is sparse.
        self.stage(head, self.name.is_none(), new).await
    }

    /// An index that spares git from reading every file, and the commit that it is known to list.
    async fn known_index(&self, head: &str, new: New) -> Result<Option<(Index, Option<String>)>> {
        // Its own index says which ignored files have been added, and those are new ones.
        let may_use_kept = matches!(new, New::LeftOut) || self.has_the_kept_index();
        if may_use_kept
            && let Some(Kept { index, commit }) = self.kept_index().await?
            && (matches!(new, New::Added) || commit == head)
        {
            return Ok(Some((index, Some(commit))));
        }
        let index = Index::empty(&self.repository, &self.top)?;
        if index.copy_from(&self.own_dir.join("index")).is_err() {
            return Ok(None);
        }
        // A file that is marked as unchanged, or as left out, would not be looked at.
        if matches!(new, New::LeftOut) {
            let listing = index.command(&["ls-files", "-v", "-z"]).bytes().await?;
            if !fields(&listing).iter().all(|entry| entry.starts_with(b"H ")) {
                return Ok(None);
            }
        }
        Ok(Some((index, None)))
    }

    async fn stage(&self, head: &str, from_known_index: bool, new: New) -> Result<Staged> {
        let known = if from_known_index { self.known_index(head, new).await? } else { None };
        let (index, listed) = match known {
            Some(known) => known,
            None => {
                let index = Index::empty(&self.repository, &self.top)?;
                index.run(&["read-tree", head]).await?;
                (index, None)
            }
        };
        let index = index.without_checksum();
        let exclusions = self.daemons_files();
        let list = |command: &[&str]| {
            let mut arguments = [command, &["-z", "--", "."]].concat();
            arguments.extend(exclusions.iter().map(String::as_str));
            index.command(&arguments).bytes()
        };
        let list_untracked = || async {
            match new {
                New::Added => list(&["ls-files", "--others", "--exclude-standard"]).await,
                New::LeftOut => Ok(Vec::new()),
            }
        };

        let list_changes = list(&["diff-files", "--name-status", "--ignore-submodules=dirty"]);
        let (changes, mut untracked) = tokio::try_join!(list_changes, list_untracked())?;
        let mut removed = Vec::new();
        let mut changed = Vec::new();
        for entry in fields(&changes).chunks_exact(2) {
            let (status, path) = (entry[0], entry[1]);
            if status == b"D" {
                removed.push(path);
            } else {
                changed.push(path);
            }
        }
        if !removed.is_empty() {
            index.update(&["--force-remove"], &removed).await?;
            // Something else may be in the place of one.
            untracked = list_untracked().await?;
        }

        let (nested, new): (Vec<_>, Vec<_>) =
            fields(&untracked).into_iter().partition(|path| path.ends_with(b"/"));
        changed.extend(new);
        // Unlike `git add`, this takes a file that has gone since as removed.
        index.update(&["--add", "--remove", "--replace"], &changed).await?;
        let same_as = listed.filter(|_| removed.is_empty() && changed.is_empty());
        Ok(Staged { index, same_as, has_nested: !nested.is_empty() })
    }

    /// Pathspecs that leave out the daemon's own files.
    fn daemons_files(&self) -> Vec<String> {
        let config = &self.repository.git.config;
        let mut private = config.private_files();
        private.push(config.data_dir.clone());
        let mut exclusions = Vec::new();
        for path in private {
            let Ok(path) = path.canonicalize() else { continue };
            let Ok(inside) = path.strip_prefix(&self.top) else { continue };
            exclusions.push(format!(":(literal,exclude){}", inside.display()));
        }
        exclusions
    }
}

/// What a command with `-z` prints.
pub(super) fn fields(output: &[u8]) -> Vec<&[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty()).collect()
}
