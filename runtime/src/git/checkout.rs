//! A folder of files, and the repository that it belongs to.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    command::{GIT_TIME, failed},
    index::{Index, scratch_folder},
    pointers::{self, PRIVATE},
    repository::Repository,
    snapshot::Files,
    submodules::Origins,
    worktree,
};
use crate::{Code, Error, Result, lock};

/// What git keeps of a merge, a rebase or the like that is under way.
const UNFINISHED: [&str; 8] = [
    "MERGE_HEAD",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

/// The files that a checkout has, before it gets others.
#[derive(Clone, Copy)]
pub(super) enum Present<'a> {
    /// None that matter.
    Nothing,
    /// Those of this commit, with whatever `setup` has made of them in a spare.
    Spare(&'a str),
    /// Those of this snapshot.
    Saved(&'a str),
    /// The same, and each has just been compared with the kept index.
    Untouched(&'a str),
}

impl<'a> Present<'a> {
    pub fn of(files: Option<&'a Files>) -> Self {
        match files {
            None => Self::Nothing,
            Some(Files { commit, is_untouched: true, .. }) => Self::Untouched(commit),
            Some(Files { commit, .. }) => Self::Saved(commit),
        }
    }

    pub fn snapshot(self) -> Option<&'a str> {
        match self {
            Self::Nothing | Self::Spare(_) => None,
            Self::Saved(commit) | Self::Untouched(commit) => Some(commit),
        }
    }
}

#[derive(Clone)]
pub struct Checkout {
    pub(super) repository: Repository,
    pub top: PathBuf,
    /// Where its `HEAD` and index are.
    pub own_dir: PathBuf,
    /// The name of the daemon's worktree that it is, or is in. One without is a person's, and is
    /// only ever read.
    pub(super) name: Option<String>,
    pub(super) origins: Origins,
    /// The `top` and `own_dir` of the outermost checkout, which no agent has chosen.
    pub(super) bounds: [PathBuf; 2],
}

impl Checkout {
    pub(super) fn of_a_person(repository: &Repository, own_dir: PathBuf) -> Self {
        let top = repository.home.clone();
        Self {
            repository: repository.clone(),
            bounds: [top.clone(), own_dir.clone()],
            top,
            own_dir,
            name: None,
            origins: Origins::of(repository),
        }
    }

    /// A linked worktree of the daemon's, which need not exist yet.
    pub(super) fn linked(repository: &Repository, top: PathBuf, name: &str) -> Self {
        let own_dir = repository.dir.join("worktrees").join(name);
        Self {
            repository: repository.clone(),
            bounds: [top.clone(), own_dir.clone()],
            top,
            own_dir,
            name: Some(name.to_owned()),
            origins: Origins::of(repository),
        }
    }

    /// Its repository's common git folder.
    pub fn common_dir(&self) -> &Path {
        &self.repository.dir
    }

    fn own_name(&self) -> Result<&str> {
        self.name
            .as_deref()
            .ok_or_else(|| Error::internal("A person's checkout was to be changed."))
    }

    /// That of the repository's own files, which a group may share.
    fn file_mode(&self) -> u32 {
        self.common_dir().join("HEAD").metadata().map_or(PRIVATE, |head| head.mode() & 0o666)
    }

    pub(super) fn write(&self, file: &Path, data: &[u8]) -> Result<()> {
        pointers::replace(file, data, self.file_mode())
    }

    pub(super) fn point(&self, file: &Path, prefix: &str, target: &Path) -> Result<()> {
        pointers::write_pointer(file, prefix, target, self.file_mode())
    }

    /// Its `HEAD`, as its repository calls that.
    fn head_ref(&self) -> Result<String> {
        Ok(format!("worktrees/{}/HEAD", self.own_name()?))
    }

    /// `None` on a branch that has no commit.
    pub(super) async fn head(&self) -> Result<Option<String>> {
        self.repository.commit_of(&self.head_ref()?).await
    }

    /// git would also append to the log of `HEAD`, which an agent can make a link to any file.
    pub(super) async fn detach(&self, commit: &str) -> Result<()> {
        let name = self.head_ref()?;
        if self.has_reftable() {
            return self.repository.set_ref(&name, commit).await;
        }
        self.point(&self.own_dir.join("HEAD"), "", Path::new(commit))
    }

    fn has_reftable(&self) -> bool {
        self.common_dir().join("reftable").is_dir()
    }

    /// git does this only from within the worktree's own git folder, whose config an agent can
    /// write.
    pub(super) async fn attach(&self, branch: &str) -> Result<()> {
        self.own_name()?;
        if !self.has_reftable() {
            return self.point(&self.own_dir.join("HEAD"), "ref: ", Path::new(branch));
        }
        // A stand-in for that folder, with nothing of it but its refs.
        let scratch = scratch_folder()?;
        let dir = scratch.path().to_owned();
        self.point(&dir.join("HEAD"), "ref: ", Path::new("refs/heads/.invalid"))?;
        self.point(&dir.join("commondir"), "", self.common_dir())?;
        let linked =
            std::os::unix::fs::symlink(self.own_dir.join("reftable"), dir.join("reftable"));
        linked.map_err(|error| Error::io(dir.display(), error))?;
        Repository::at(&self.repository.git, dir).run(&["symbolic-ref", "HEAD", branch]).await?;
        Ok(())
    }

    pub(super) fn is_registered(&self) -> bool {
        self.own_dir.join("HEAD").is_file()
    }

    /// Makes it known to its repository anew, detached at `commit`, and leaves its files alone.
    pub(super) async fn register(&self, commit: &str) -> Result<()> {
        let _one_at_a_time = self.lock_registrations().await?;
        remove_folder(&self.own_dir).await?;
        // git adds a worktree only in an empty folder, and names it after that.
        let scratch = scratch_folder()?;
        let add = self.repository.command(&["worktree", "add", "--no-checkout", "--detach"]);
        add.path(scratch.path().join(self.own_name()?)).path(commit.into()).text().await?;
        if !self.is_registered() {
            return Err(failed(format!("git has not made {}.", self.own_dir.display())));
        }
        self.link()
    }

    pub(super) async fn unregister(&self) -> Result<()> {
        self.own_name()?;
        let _one_at_a_time = self.lock_registrations().await?;
        remove_folder(&self.own_dir).await
    }

    /// git fails if it lists the worktrees while one is half there.
    async fn lock_registrations(&self) -> Result<std::fs::File> {
        let folder = self.repository.git.config.data_dir.join(worktree::FOLDER);
        lock::require(&folder.join("add.lock"), GIT_TIME).await
    }

    /// Has its folder and its repository point at each other, wherever either has moved.
    pub(super) fn link(&self) -> Result<()> {
        self.own_name()?;
        let io = |error| Error::io(self.top.display(), error);
        std::fs::create_dir_all(&self.top).map_err(io)?;
        let git_file = self.top.canonicalize().map_err(io)?.join(".git");
        if git_file.is_dir() && !git_file.is_symlink() {
            let message = format!("{} has become a repository of its own.", self.top.display());
            let fix = format!("Move {} away. The files beside it stay.", git_file.display());
            return Err(Error::new(Code::WorkspaceFailed, message, fix));
        }
        self.point(&self.own_dir.join("commondir"), "", Path::new("../.."))?;
        self.point(&self.own_dir.join("gitdir"), "", &git_file)?;
        self.point(&git_file, "gitdir: ", &self.own_dir)
    }

    /// Replaces its files with those of `commit`, but not its submodules'. After a snapshot,
    /// ignored files stay, such as a build's. Otherwise nothing else does.
    pub(super) async fn fill(&self, commit: &str, present: Present<'_>) -> Result<()> {
        self.own_name()?;
        // Never from its own index: git would remove any path that an agent has put in there.
        let (index, to_clean) = match present {
            Present::Nothing => (Index::empty(&self.repository, &self.top)?, "-dx"),
            // The second `--force` removes nested repositories too.
            Present::Spare(from) => (self.index_of(from).await?, "-dxf"),
            Present::Saved(from) | Present::Untouched(from) => (self.index_of(from).await?, "-d"),
        };
        self.forget_index()?;
        // Many files are written by as many workers as there are cores.
        let read_tree = |arguments: &[&str]| {
            index.command(&[&["read-tree", "-u"], arguments].concat()).with("checkout.workers=0")
        };
        // This looks only at the files that differ, and refuses if anything is in their way.
        let has_moved = match present {
            Present::Untouched(from) => read_tree(&["-m", from, commit]).bytes().await.is_ok(),
            _ => false,
        };
        if !has_moved {
            read_tree(&["--reset", commit]).bytes().await?;
        }

        let clean = index.command(&["clean", "--quiet", "--force", to_clean]);
        let save = async {
            // So that git has started before this thread waits for the disk.
            tokio::task::yield_now().await;
            index.save_to(&self.own_dir.join("index"), self.file_mode())?;
            self.keep_index(&index, commit, matches!(present, Present::Nothing))
        };
        tokio::try_join!(clean.bytes(), save)?;
        for name in UNFINISHED {
            let path = self.own_dir.join(name);
            std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)).ok();
        }
        Ok(())
    }

    /// Gives it the index of `commit`, so that all else in its files shows as uncommitted.
    pub(super) async fn unstage(&self, commit: &str) -> Result<()> {
        self.own_name()?;
        self.index_of(commit).await?.save_to(&self.own_dir.join("index"), self.file_mode())
    }

    /// An index of `commit` that knows which of its files are right already. Those keep their time
    /// in a checkout, and are not built again.
    async fn index_of(&self, commit: &str) -> Result<Index> {
        let index = match self.kept_index().await? {
            Some(kept) if kept.commit == commit => return Ok(kept.index),
            Some(kept) => kept.index,
            None => Index::empty(&self.repository, &self.top)?,
        };
        index.run(&["read-tree", "--reset", commit]).await?;
        index.command(&["update-index", "-q", "--refresh"]).answer().await?;
        Ok(index)
    }
}

pub(super) async fn remove_folder(folder: &Path) -> Result<()> {
    match tokio::fs::remove_dir_all(folder).await {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::io(folder.display(), error))
        }
        _ => Ok(()),
    }
}
