//! A configured working folder, and the repository that git finds from it.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    branch::Branch,
    checkout::Checkout,
    command::{Git, failed},
    repository::Repository,
    trust,
};
use crate::{
    Error, Result,
    config::Agent,
    model::{Snapshot, Target},
};

/// Where a thread's worktree starts.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// At this revision, or else at the working folder's `HEAD`.
    Base(Option<&'a str>),
    /// At the branch that its changes land on.
    Into(&'a Target),
}

impl<'a> Start<'a> {
    /// `settings` are the agent's in the thread's room, and `target` is that room's.
    pub fn of(settings: &'a Agent, target: Option<&'a Target>) -> Self {
        match (&settings.base, target) {
            (None, Some(target)) => Self::Into(target),
            (base, _) => Self::Base(base.as_deref()),
        }
    }
}

pub struct Workdir {
    pub(super) repository: Repository,
    /// Where the folder's own `HEAD` and index are.
    pub(super) own_dir: PathBuf,
    /// A bare repository has none.
    pub(super) has_files: bool,
    /// The folder's path from the top of its checkout.
    pub(super) prefix: PathBuf,
}

impl Workdir {
    /// Fails unless `folder` is in a repository that the daemon's git may run in.
    pub async fn open(git: &Git, folder: &Path) -> Result<Self> {
        let workdir = Self::find(git, folder).await?;
        trust::check(&workdir.repository).await?;
        Ok(workdir)
    }

    /// Finding a repository runs nothing that its config names.
    async fn find(git: &Git, folder: &Path) -> Result<Self> {
        let questions = ["--git-common-dir", "--git-dir", "--is-inside-work-tree", "--show-prefix"];
        let arguments = [&["rev-parse", "--path-format=absolute"], &questions[..]].concat();
        let output = git.command(folder, &arguments).bytes().await?;
        let mut lines = output.split(|byte| *byte == b'\n');
        let mut next_path = || PathBuf::from(OsStr::from_bytes(lines.next().unwrap_or_default()));
        let dir = next_path();
        let own_dir = next_path();
        let has_files = next_path() == Path::new("true");
        let prefix = next_path();
        let mut home = folder.canonicalize().map_err(|error| Error::io(folder.display(), error))?;
        for _ in prefix.components() {
            home.pop();
        }
        Ok(Self {
            repository: Repository { home, ..Repository::at(git, dir) },
            own_dir,
            has_files,
            prefix,
        })
    }

    /// The configured working folders that are in the same repository as `folder`.
    pub async fn beside(git: &Git, folder: &Path) -> BTreeSet<PathBuf> {
        let Ok(own) = Self::find(git, folder).await else { return BTreeSet::new() };
        let of_agents = git.config.agents.values().map(|agent| agent.workdir.as_path());
        let of_rooms = git.config.rooms.values().filter_map(|rules| rules.workdir.as_deref());
        let mut found = BTreeSet::new();
        for other in BTreeSet::from_iter(of_agents.chain(of_rooms)) {
            let is_beside = |it: Self| it.repository.dir == own.repository.dir;
            if other == folder || Self::find(git, other).await.is_ok_and(is_beside) {
                found.insert(other.to_owned());
            }
        }
        found
    }

    /// The same repository, as this folder sees it: `HEAD` is its own.
    fn own_view(&self) -> Repository {
        Repository { dir: self.own_dir.clone(), ..self.repository.clone() }
    }

    /// The commit of an agent's `base`, as it was last fetched.
    pub(super) async fn upstream(&self, base: Option<&str>) -> Result<Option<String>> {
        self.own_view().commit_of(base.unwrap_or("HEAD")).await
    }

    pub(super) fn branch<'a>(&'a self, target: &'a Target) -> Branch<'a> {
        Branch { repository: &self.repository, target }
    }

    /// The commit of `start`, as it was last fetched.
    pub(super) async fn last_known(&self, start: Start<'_>) -> Result<Option<String>> {
        match start {
            Start::Base(base) => self.upstream(base).await,
            Start::Into(target) => self.branch(target).last_known().await,
        }
    }

    /// The commit of `start`, fetched first if it is a remote's branch.
    pub(super) async fn newest(&self, start: Start<'_>) -> Result<String> {
        let target = match start {
            Start::Base(base) => return self.newest_base(base).await,
            Start::Into(target) => target,
        };
        let error = match self.branch(target).tip().await {
            Ok(tip) => return Ok(tip),
            Err(error) => error,
        };
        // Work need not wait for the remote: its landing will, and merges it onto the tip.
        tracing::warn!(%error, "a worktree starts from the branch as it was last fetched");
        self.last_known(start).await?.ok_or(error)
    }

    async fn newest_base(&self, base: Option<&str>) -> Result<String> {
        let repository = &self.repository;
        if let Some((remote, _)) = base.and_then(|base| base.split_once('/'))
            && repository.run(&["remote"]).await?.lines().any(|known| known == remote)
        {
            repository.run(&["fetch", "--quiet", "--no-write-fetch-head", "--", remote]).await?;
        }
        self.require(base).await
    }

    /// The commit of `base`, or of `HEAD`, which must exist.
    pub async fn require(&self, base: Option<&str>) -> Result<String> {
        let folder = self.repository.home.display();
        let missing = || failed(format!("`{}` is no commit in {folder}.", base.unwrap_or("HEAD")));
        self.upstream(base).await?.ok_or_else(missing)
    }

    /// Whether git ignores the folder itself, so that no snapshot has its files.
    pub async fn is_ignored(&self) -> Result<bool> {
        if self.prefix.as_os_str().is_empty() {
            return Ok(false);
        }
        let folder = self.repository.home.join(&self.prefix);
        let asked = self.repository.git.command(&folder, &["check-ignore", "--quiet", "."]);
        Ok(asked.answer().await?.is_some())
    }

    /// Whether `other` is a folder of the same checkout.
    pub fn shares_files_with(&self, other: &Self) -> bool {
        self.own_dir == other.own_dir
    }

    /// The commit at which `commit` left `start`, as this folder sees that.
    pub async fn fork_point(&self, commit: &str, start: Start<'_>) -> Result<Option<String>> {
        let Some(upstream) = self.last_known(start).await? else { return Ok(None) };
        self.repository.merge_base(&upstream, commit).await
    }

    /// The path of `file` from the top of the checkout, if one of `commits` has it there.
    pub async fn tracked(&self, file: &Path, commits: &[&str]) -> Result<Option<PathBuf>> {
        let folder =
            file.parent().filter(|_| file.is_absolute()).and_then(|it| it.canonicalize().ok());
        let Some(file) = folder.zip(file.file_name()).map(|(folder, name)| folder.join(name))
        else {
            return Ok(None);
        };
        let Ok(inside) = file.strip_prefix(&self.repository.home) else { return Ok(None) };
        for commit in commits {
            if self.repository.has_path(commit, inside).await? {
                return Ok(Some(inside.to_owned()));
            }
        }
        Ok(None)
    }

    /// The folder's files as they are now. `None` if it has no commit, or is a bare repository.
    pub async fn snapshot(&self) -> Result<Option<Snapshot>> {
        if !self.has_files {
            return Ok(None);
        }
        let Some(head) = self.upstream(None).await? else { return Ok(None) };
        let checkout = Checkout::of_a_person(&self.repository, self.own_dir.clone());
        Ok(Some(Snapshot {
            repository: self.repository.dir.clone(),
            commit: checkout.snapshot(&head).await?.commit,
            base: Some(head),
            previous: None,
            of_worktree: false,
            same_files: None,
        }))
    }
}
