//! A git worktree and branch for each thread.
//!
//! Nothing here deletes work: what a new round replaces is kept under `refs/taskloom/saved/`, and a
//! worktree with changes is never removed. A worktree's [`Mark`]s say whether its files are whole.
//! They change before the files are touched and after those are right, so a crash at any point
//! leaves one that `prepare` can finish.

mod prepare;
mod remove;
mod work_branch;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use self::{
    prepare::{Purpose, Round, prepare},
    remove::{Removal, remove, spares},
    work_branch::save,
};
use super::{
    checkout::Checkout,
    command::{Git, failed},
    pointers::{PRIVATE, read_pointer, write_pointer},
    repository::Repository,
    snapshot::Files,
    trust,
    workdir::{Start, Workdir},
};
use crate::{
    Error, Result, disk, lock,
    model::{Snapshot, Worktree},
};

pub const FOLDER: &str = "worktrees";
/// The lock is held for longer only while a round is checked out and set up.
const LOCK_TIME: Duration = Duration::from_secs(30);

/// A small file beside a worktree, where no sandboxed agent reaches. This is its extension.
#[derive(Clone, Copy, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    Lock,
    /// The files have been made whole, and may hold work. It holds the repository's path.
    Made,
    /// They hold no unsaved work, and are on their way to the commit of the base ref.
    Moving,
    /// It holds the task that the files were last checked out for.
    Round,
    /// `setup` has succeeded in it.
    Ready,
    /// It was made ahead of need, and no agent has been in it. It holds the repository's path.
    Spare,
    /// The index of its last checkout.
    Index,
    /// That index is whole. It holds what the index is of.
    Indexed,
}

impl Mark {
    pub(super) fn file(self, worktree: &Path) -> PathBuf {
        worktree.with_extension(self.as_ref())
    }

    pub fn is_on(self, worktree: &Path) -> bool {
        self.file(worktree).exists()
    }

    pub fn set(self, worktree: &Path) -> Result<()> {
        disk::write(&self.file(worktree), "")
    }

    fn hold(self, worktree: &Path, text: impl AsRef<Path>) -> Result<()> {
        write_pointer(&self.file(worktree), "", text.as_ref(), PRIVATE)
    }

    pub fn clear(self, worktree: &Path) -> Result<()> {
        let file = self.file(worktree);
        match std::fs::remove_file(&file) {
            Err(error) if file.exists() => Err(Error::io(file.display(), error)),
            _ => Ok(()),
        }
    }
}

/// Whether its files are an agent's, and not on their way in or out.
pub fn holds_work(worktree: &Path) -> bool {
    Mark::Made.is_on(worktree) && !Mark::Moving.is_on(worktree) && worktree.is_dir()
}

/// Whether an agent can be prompted in it as it is.
pub fn is_whole(worktree: &Path) -> bool {
    holds_work(worktree) && worktree.join(".git").is_file()
}

/// The refs of one thread, by their full names.
pub(super) struct Refs {
    /// The agent's own branch.
    branch: String,
    /// The branch that posts name.
    work: String,
    /// Where the worktree started, or its newest round did.
    base: String,
    /// Keeps the commit of the round before from git's own clean-up.
    previous: String,
    /// Its files when they were last saved, from which a deleted worktree is made again.
    last: String,
    /// Its files when they last landed. Its history has all that they had taken from the branch.
    pub landed: String,
    /// The branch's tip then.
    pub landed_at: String,
    /// These keep its newest landing's change and merge from git's own clean-up.
    pub change: String,
    pub merged: String,
}

impl Refs {
    /// `name` is the worktree's, which starts with its thread's key.
    pub fn of(name: &str) -> Self {
        Self {
            branch: format!("refs/heads/taskloom/{name:.10}"),
            work: format!("refs/heads/taskloom/work/{name:.10}"),
            base: format!("refs/taskloom/base/{name:.10}"),
            previous: format!("refs/taskloom/previous/{name:.10}"),
            last: format!("refs/taskloom/last/{name:.10}"),
            landed: format!("refs/taskloom/landed/{name:.10}"),
            landed_at: format!("refs/taskloom/landed-at/{name:.10}"),
            change: format!("refs/taskloom/change/{name:.10}"),
            merged: format!("refs/taskloom/merged/{name:.10}"),
        }
    }

    fn all(&self) -> [String; 9] {
        let Self { branch, work, base, previous, last, landed, landed_at, change, merged } = self;
        [branch, work, base, previous, last, landed, landed_at, change, merged].map(String::clone)
    }
}

fn short_name(branch: &str) -> String {
    branch.trim_start_matches("refs/heads/").to_owned()
}

fn name_of(worktree: &Path) -> String {
    worktree.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A worktree that no other git of the daemon's touches until this is dropped.
pub struct Locked {
    pub checkout: Checkout,
    pub(super) refs: Refs,
}

impl Locked {
    async fn lock(git: &Git, worktree: &Path, patience: Duration) -> Result<Git> {
        Ok(git.holding(lock::require(&Mark::Lock.file(worktree), patience).await?))
    }

    fn new(repository: &Repository, worktree: &Path) -> Self {
        let name = name_of(worktree);
        let checkout = Checkout::linked(repository, worktree.to_owned(), &name);
        Self { checkout, refs: Refs::of(&name) }
    }

    /// `None` if it holds no work.
    pub async fn open(git: &Git, worktree: &Path) -> Result<Option<Self>> {
        Self::open_locked(&Self::lock(git, worktree, LOCK_TIME).await?, worktree).await
    }

    async fn open_locked(git: &Git, worktree: &Path) -> Result<Option<Self>> {
        if !holds_work(worktree) {
            return Ok(None);
        }
        let Some(dir) = repository_of(worktree).filter(|dir| dir.is_dir()) else {
            return Err(failed(format!("The repository of {} is gone.", worktree.display())));
        };
        let repository = Repository::at(git, dir);
        trust::check(&repository).await?;
        Ok(Some(Self::new(&repository, worktree)))
    }

    fn path(&self) -> &Path {
        &self.checkout.top
    }

    fn repository(&self) -> &Repository {
        &self.checkout.repository
    }

    pub fn record(&self) -> Worktree {
        Worktree { path: self.path().to_owned(), branch: short_name(&self.refs.branch) }
    }

    async fn base(&self) -> Result<String> {
        let missing = || failed(format!("The ref {} has been deleted.", self.refs.base));
        self.repository().commit_of(&self.refs.base).await?.ok_or_else(missing)
    }

    /// On a branch with no commit, its files count as a change of its base.
    pub(super) async fn head(&self) -> Result<String> {
        match self.checkout.head().await? {
            Some(head) => Ok(head),
            None => self.base().await,
        }
    }

    /// Its files as they are now.
    async fn files(&self) -> Result<Files> {
        self.checkout.snapshot(&self.head().await?).await
    }

    /// Whether `files` are those that it last landed.
    async fn has_landed(&self, files: &str) -> Result<bool> {
        let repository = self.repository();
        let Some(landed) = repository.commit_of(&self.refs.landed).await? else { return Ok(false) };
        Ok(repository.tree_of(&landed).await? == repository.tree_of(files).await?)
    }

    /// The files of `commit` that it now has otherwise, or lacks.
    pub async fn altered(&self, commit: &str) -> Result<Vec<String>> {
        self.checkout.altered(commit).await
    }

    /// Its files as they are now. Their change starts where it started, or at the base of the task
    /// that it was `given`, unless it has taken in more of `upstream` since.
    pub async fn snapshot(
        &self,
        workdir: &Workdir,
        upstream: Start<'_>,
        given: Option<&Snapshot>,
    ) -> Result<Snapshot> {
        let repository = self.repository();
        let (Files { commit, .. }, mut start, upstream) =
            tokio::try_join!(self.files(), self.base(), workdir.last_known(upstream))?;
        if let Some(given) = given
            && given.commit == start
            && let Some(base) = &given.base
        {
            start = base.clone();
        }
        if let Some(upstream) = upstream.filter(|upstream| *upstream != start)
            && let Some(taken) = workdir.repository.merge_base(&upstream, &commit).await?
            && repository.is_ancestor(&start, &taken).await?
        {
            start = taken;
        }
        let repository = repository.dir.clone();
        Ok(Snapshot {
            repository,
            commit,
            base: Some(start),
            previous: None,
            of_worktree: true,
            same_files: None,
        })
    }

    /// What it has changed since it started, committed or not: a summary, and the patch.
    pub async fn diff(&self) -> Result<(String, String)> {
        let base = self.base().await?;
        let now = self.files().await?.commit;
        let diff = |form| ["diff-tree", "-r", "-M", "--no-ext-diff", form, &base, &now];
        let summary = self.repository().run(&diff("--shortstat")).await?;
        let patch = self.repository().run(&diff("--patch")).await?;
        Ok((summary, patch))
    }
}

/// The mark of a worktree from format 1 is empty, so its `.git` file must say.
fn repository_of(worktree: &Path) -> Option<PathBuf> {
    if let Some(dir) = read_pointer(&Mark::Made.file(worktree), "")
        && dir.is_absolute()
    {
        return Some(dir);
    }
    let own_dir = worktree.join(read_pointer(&worktree.join(".git"), "gitdir: ")?);
    if !own_dir.ends_with(Path::new("worktrees").join(name_of(worktree))) {
        return None;
    }
    own_dir.ancestors().nth(2).map(Path::to_owned)
}
