//! A commit of a checkout's files as they are now, untracked ones and those of its submodules too,
//! but none of the daemon's own. Making one changes no file, index or branch.

use std::os::unix::fs::MetadataExt;

use super::{checkout::Checkout, index::Index, submodules};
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

pub(super) struct Files {
    /// The checkout's `HEAD` itself, if nothing differs from that.
    pub commit: String,
    /// Whether it has a nested repository whose files or history are in no commit of ours.
    pub has_more: bool,
    /// Whether that is an untracked one.
    pub has_nested: bool,
}

impl Checkout {
    /// `head` is the commit that it has checked out.
    pub(super) async fn snapshot(&self, head: &str) -> Result<Files> {
        let (index, has_nested) = self.stage_with_retries(head, New::Added).await?;
        let mut has_more = has_nested;
        let mut tree = index.run(&["write-tree"]).await?;

        let mut has_edits = false;
        for link in submodules::links_in(&self.repository, &tree).await? {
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

        if tree == self.repository.tree_of(head).await? {
            return Ok(Files { commit: head.to_owned(), has_more, has_nested });
        }
        Ok(Files {
            commit: self.repository.commit_work(&tree, &[head]).await?,
            has_more,
            has_nested,
        })
    }

    /// The files of `commit` that it now has otherwise, or lacks. New ones don't count.
    pub(super) async fn altered(&self, commit: &str) -> Result<Vec<String>> {
        let (index, _) = self.stage_with_retries(commit, New::LeftOut).await?;
        let options =
            ["diff-index", "--cached", "--no-renames", "--diff-filter=a", "--name-only", "-z"];
        let listing =
            index.run(&[&options[..], &["--ignore-submodules=none", commit]].concat()).await?;
        let mut altered = Vec::new();
        for path in listing.split_terminator('\0') {
            if altered.len() >= COMPARED || !self.has_same_bytes(commit, path).await? {
                altered.push(path.to_owned());
            }
        }
        for link in submodules::links_in(&self.repository, commit).await? {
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

    async fn stage_with_retries(&self, head: &str, new: New) -> Result<(Index, bool)> {
        for _ in 1..TRIES {
            if let Ok(staged) = self.stage(head, true, new).await {
                return Ok(staged);
            }
        }
        // An agent may have spoilt its index. A person's is needed: it says what is sparse.
        self.stage(head, self.name.is_none(), new).await
    }

    /// An index of its files, and whether it has untracked nested repositories, which are left out.
    async fn stage(&self, head: &str, from_own_index: bool, new: New) -> Result<(Index, bool)> {
        let index = Index::empty(&self.repository, &self.top)?;
        let mut is_usable = from_own_index && index.copy_from(&self.own_dir.join("index")).is_ok();
        // A file that is marked as unchanged, or as left out, would not be looked at.
        if is_usable && matches!(new, New::LeftOut) {
            let listing = index.command(&["ls-files", "-v", "-z"]).bytes().await?;
            is_usable = fields(&listing).iter().all(|entry| entry.starts_with(b"H "));
        }
        if !is_usable {
            index.run(&["read-tree", head]).await?;
        }
        let exclusions = self.daemons_files();
        let list = |command: &[&str]| {
            let mut arguments = [command, &["-z", "--", "."]].concat();
            arguments.extend(exclusions.iter().map(String::as_str));
            index.command(&arguments).bytes()
        };

        let changes = list(&["diff-files", "--name-status", "--ignore-submodules=dirty"]).await?;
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
        index.update(&["--force-remove"], &removed).await?;

        let untracked = match new {
            New::Added => list(&["ls-files", "--others", "--exclude-standard"]).await?,
            New::LeftOut => Vec::new(),
        };
        let (nested, new): (Vec<_>, Vec<_>) =
            fields(&untracked).into_iter().partition(|path| path.ends_with(b"/"));
        changed.extend(new);
        // Unlike `git add`, this takes a file that has gone since as removed.
        index.update(&["--add", "--remove", "--replace"], &changed).await?;
        Ok((index, !nested.is_empty()))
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
