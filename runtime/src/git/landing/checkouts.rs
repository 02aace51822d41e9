//! The checkouts of a branch that is the repository's own. A person's follows a landing as it would
//! `git merge --ff-only --no-overwrite-ignore`, which would run hooks and so is not used.

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use super::Job;
use crate::{
    Result,
    git::{
        checkout::Checkout,
        command::Command,
        index::Index,
        pointers::{read_pointer, read_small},
        repository::Repository,
        snapshot::fields,
        worktree,
    },
    leftovers::entries,
    render::{landing::refusal, one_line},
};

/// With any of these in its git folder, a checkout can't take a commit just now.
const BUSY: [&str; 4] = ["index.lock", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
/// These name the branch that it is rebasing.
const REBASING: [&str; 2] = ["rebase-merge/head-name", "rebase-apply/head-name"];

impl Job<'_> {
    /// The repository's first checkout, unless it is bare or on another branch.
    async fn main_checkout(&self) -> Result<Option<Repository>> {
        let common = &self.repository.dir;
        let is_bare = self.repository.flag("core.bare").await? == Some(true);
        if is_bare || !self.has_branch(common).await? {
            return Ok(None);
        }
        let home = match (self.repository.setting("core.worktree").await?, common.parent()) {
            _ if self.workdir.own_dir == *common && self.workdir.has_files => {
                self.repository.home.clone()
            }
            (Some(folder), _) => common.join(folder),
            (None, Some(folder)) if common.ends_with(".git") => folder.to_owned(),
            (None, _) => {
                return Err(refusal::checkout_in_the_way(
                    common,
                    "git has no note of where its files are.",
                ));
            }
        };
        Ok(Some(Repository { home, ..self.repository.clone() }))
    }

    /// Each linked checkout, by its own git folder and its top.
    fn linked_checkouts(&self) -> Vec<Repository> {
        let common = &self.repository.dir;
        let mut found = Vec::new();
        for own_dir in entries(&common.join("worktrees")) {
            let git_file = read_pointer(&own_dir.join("gitdir"), "").map(|path| own_dir.join(path));
            let top = git_file.and_then(|file| file.parent()?.canonicalize().ok());
            if let Some(home) = top {
                found.push(Repository { dir: own_dir, home, ..self.repository.clone() });
            }
        }
        found
    }

    /// An agent can write the settings of such a one, so no git runs in it.
    fn is_a_daemons(checkout: &Repository) -> bool {
        checkout.home.parent().is_some_and(|folder| folder.ends_with(worktree::FOLDER))
            && worktree::Mark::Lock.is_on(&checkout.home)
    }

    /// `own_dir` is a checkout's own git folder.
    async fn is_on_branch(&self, own_dir: &Path) -> Result<bool> {
        let head = own_dir.strip_prefix(&self.repository.dir).unwrap_or(own_dir).join("HEAD");
        let asks = self.repository.command(&["symbolic-ref", "--quiet"]).path(head);
        Ok(asks.run().await?.output.trim_ascii_end() == self.branch().name().as_bytes())
    }

    /// The same, or it is rebasing the branch.
    async fn has_branch(&self, own_dir: &Path) -> Result<bool> {
        let branch = self.branch().name();
        let is_rebasing =
            |name| read_small(&own_dir.join(name)).is_some_and(|it| it.trim() == branch);
        Ok(REBASING.into_iter().any(is_rebasing) || self.is_on_branch(own_dir).await?)
    }

    async fn peoples_checkouts(&self) -> Result<Vec<Repository>> {
        let mut found = Vec::from_iter(self.main_checkout().await?);
        for checkout in self.linked_checkouts().into_iter().filter(|it| !Self::is_a_daemons(it)) {
            if self.has_branch(&checkout.dir).await? {
                found.push(checkout);
            }
        }
        Ok(found)
    }

    /// People's checkouts of the branch. Fails if one has work in the way of `commit`.
    pub(super) async fn clear_checkouts(
        &self,
        parent: &str,
        commit: &str,
    ) -> Result<Vec<Repository>> {
        let checkouts = self.peoples_checkouts().await?;
        for checkout in &checkouts {
            try_out(checkout, parent, commit).await?;
        }
        Ok(checkouts)
    }

    /// An agent that has switched to the branch keeps its files, and the commit that they are of.
    pub(super) async fn detach_worktrees(&self, parent: &str) -> Result<()> {
        for Repository { dir, home, .. } in
            self.linked_checkouts().into_iter().filter(Self::is_a_daemons)
        {
            if self.is_on_branch(&dir).await? {
                let name = dir.file_name().unwrap_or_default().to_string_lossy();
                Checkout::linked(self.repository, home, &name).detach(parent).await?;
            }
        }
        Ok(())
    }

    /// Gives them the files of `commit`. Returns what a person should know, if one can't take them.
    pub(super) async fn follow(
        &self,
        checkouts: &[Repository],
        parent: &str,
        commit: &str,
    ) -> Option<String> {
        let mut remark = None;
        for checkout in checkouts {
            if let Err(error) =
                read_tree(checkout, |it| checkout.command(it), &[parent, commit]).await
            {
                remark = Some(refusal::checkout_is_behind(&error, parent, commit));
            }
        }
        remark
    }

    /// The same where they may have followed already, which makes this do nothing.
    pub(super) async fn catch_up(&self, commit: &str) -> Option<String> {
        let parent = &self.landing.round.as_ref()?.parent;
        let is_the_round =
            self.repository.commit_of(&format!("{commit}^")).await.ok()?.as_ref() == Some(parent);
        if !is_the_round || self.landing.doubt.is_none_or(|since| since == Default::default()) {
            return None;
        }
        match self.clear_checkouts(parent, commit).await {
            Ok(checkouts) => self.follow(&checkouts, parent, commit).await,
            Err(error) => Some(refusal::checkout_is_behind(&error, parent, commit)),
        }
    }
}

/// Follows on a copy of its index, and changes no file.
async fn try_out(checkout: &Repository, parent: &str, commit: &str) -> Result<()> {
    let in_the_way = |words: &str| refusal::checkout_in_the_way(&checkout.home, words);
    if let Some(name) = BUSY.iter().chain(&REBASING).find(|name| checkout.dir.join(name).exists()) {
        return Err(in_the_way(&format!("git is in the middle of something there ({name}).")));
    }
    let index = Index::empty(checkout, &checkout.home)?;
    // One that has never been filled has none.
    index.copy_from(&checkout.dir.join("index")).ok();
    read_tree(checkout, |it| index.command(it), &["--dry-run", parent, commit]).await?;

    // git overwrites ignored files without a word.
    let options = ["diff-tree", "-r", "--no-renames", "--diff-filter=A", "--name-only", "-z"];
    let added = checkout.command(&[&options[..], &[parent, commit]].concat()).bytes().await?;
    let tracked = index.command(&["ls-files", "-z"]).personal().bytes().await?;
    let tracked: HashSet<_> = fields(&tracked).into_iter().map(as_path).collect();
    for new in fields(&added) {
        let Some(path) = obstacle(&checkout.home, as_path(new)) else { continue };
        let is_lost = if checkout.home.join(path).symlink_metadata().is_ok_and(|it| it.is_dir()) {
            let untracked =
                index.command(&["ls-files", "--others", "--"]).personal().path(path.into());
            untracked.env("GIT_LITERAL_PATHSPECS", "1").start_of_text(0).await?.1
        } else {
            !tracked.contains(path)
        };
        if is_lost {
            return Err(in_the_way(&format!(
                "untracked work at {} would be overwritten.",
                path.display()
            )));
        }
    }
    Ok(())
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// What stands where a new file is to be: at its path, or in the place of a folder above it.
fn obstacle<'a>(top: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_in_the_way = |it: &&Path| {
        top.join(it).symlink_metadata().is_ok_and(|found| !found.is_dir() || *it == path)
    };
    path.ancestors().filter(|it| !it.as_os_str().is_empty()).filter(is_in_the_way).last()
}

/// `git` makes the commands for the index that is to move between two commits.
async fn read_tree(
    checkout: &Repository,
    git: impl Fn(&[&str]) -> Command,
    arguments: &[&str],
) -> Result<()> {
    git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).personal().run().await?;
    let ended = git(&[&["read-tree", "-m", "-u"], arguments].concat()).personal().run().await?;
    if ended.status != Some(0) {
        return Err(refusal::checkout_in_the_way(&checkout.home, &one_line(&ended.said, 400)));
    }
    Ok(())
}
