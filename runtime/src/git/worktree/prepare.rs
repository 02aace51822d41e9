//! Makes a thread's worktree whole for a turn: it is made, repaired, or moved to a new round.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use sha2::{Digest, Sha256};

use super::{FOLDER, Locked, Mark, Refs, holds_work, name_of, repository_of};
use crate::{
    Code, Error, Result,
    git::{
        checkout::{Checkout, Present},
        command::failed,
        locks,
        pointers::read_pointer,
        repository::Repository,
        snapshot::Files,
        submodules::{self, Existing},
        workdir::{Start, Workdir},
    },
    leftovers::entries,
    model::{Snapshot, TaskId, ThreadKey},
};

/// Another agent of the thread may be checking it out, and running `setup`.
const PREPARE_TIME: Duration = Duration::from_mins(40);

/// A task that starts from its caller's files.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub task: &'a TaskId,
    pub files: &'a Snapshot,
    /// Whether it is a landing's gate or a pull request's review, which must have those very files,
    /// set up afresh.
    pub is_gate: bool,
}

/// A worktree that is whole.
pub struct Prepared {
    pub worktree: Locked,
    /// The agent's working folder in it.
    pub cwd: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Turn(Option<Round<'a>>),
    /// For a thread that has not begun.
    Spare,
}

impl<'a> Purpose<'a> {
    pub fn round(self) -> Option<Round<'a>> {
        match self {
            Self::Turn(round) => round,
            Self::Spare => None,
        }
    }
}

/// With no round, a new worktree starts at `start`, and a spare one moves there. `before_files` is
/// called if it has none yet, once it is linked to its repository.
pub async fn prepare(
    workdir: &Workdir,
    thread: &ThreadKey,
    start: Start<'_>,
    purpose: Purpose<'_>,
    before_files: impl FnOnce(&Checkout),
) -> Result<Prepared> {
    let path = path_for(&workdir.repository, thread);
    let git = Locked::lock(&workdir.repository.git, &path, PREPARE_TIME).await?;
    let mut worktree = Locked::new(&Repository { git, ..workdir.repository.clone() }, &path);
    locks::remove_stale(&worktree.checkout, &worktree.refs.all());
    let (upstream, last_known, started_at) =
        tokio::try_join!(workdir.upstream(None), workdir.last_known(start), worktree.repair())?;
    worktree.checkout.origins.revisions.extend(upstream.into_iter().chain(last_known.clone()));
    if matches!(purpose, Purpose::Spare) {
        worktree.mark_as_spare(started_at.is_some())?;
    }
    let is_spare = Mark::Spare.is_on(&path);

    let mut destination = None;
    let round = worktree.applicable(purpose.round()).await?;
    match round {
        Some(round) if worktree.is_new(round, started_at.as_deref()) => {
            destination = Some(round.files.commit.clone());
        }
        None if started_at.is_none() || is_spare => {
            let newest = match (purpose, last_known) {
                // Nobody has asked for anything, so the remote is not asked either.
                (Purpose::Spare, Some(known)) => known,
                _ => workdir.newest(start).await?,
            };
            worktree.checkout.origins.revisions.push(newest.clone());
            destination = Some(newest).filter(|newest| started_at.as_ref() != Some(newest));
        }
        _ => {}
    }
    let spares_commit = started_at.as_deref().filter(|_| is_spare && holds_work(&path));
    let mut replaced = None;
    if let Some(commit) = destination {
        if is_spare || round.is_some_and(|round| round.is_gate) {
            Mark::Ready.clear(&path)?;
        }
        replaced = worktree.begin_round(&commit).await?;
    }
    if let Some(round) = round {
        Mark::Round.hold(&path, round.task.as_str())?;
    }

    if holds_work(&path) {
        submodules::fill(&worktree.checkout, &worktree.head().await?, Existing::Keep).await?;
    } else {
        let present = spares_commit.map_or(Present::of(replaced.as_ref()), Present::Spare);
        worktree.check_out(present, before_files).await?;
    }
    Mark::Made.hold(&path, &worktree.repository().dir)?;
    Mark::Moving.clear(&path)?;
    if is_spare && matches!(purpose, Purpose::Turn(_)) {
        worktree.end_being_spare()?;
    }

    let cwd: PathBuf = path.join(&workdir.prefix).components().collect();
    tokio::fs::create_dir_all(&cwd).await.map_err(|error| Error::io(cwd.display(), error))?;
    Ok(Prepared { worktree, cwd })
}

/// It is named after its thread and its repository's path. It keeps that name when the repository
/// moves.
fn path_for(repository: &Repository, thread: &ThreadKey) -> PathBuf {
    let folder = repository.git.config.data_dir.join(FOLDER);
    let digest = Sha256::digest(repository.dir.as_os_str().as_encoded_bytes());
    let path = folder.join(format!("{thread}-{}", hex::encode(&digest[..3])));
    if path.exists() {
        return path;
    }
    let prefix = format!("{thread}-");
    for other in entries(&folder).into_iter().filter(|it| name_of(it).starts_with(&prefix)) {
        let other = other.with_extension("");
        let is_registered = repository.dir.join("worktrees").join(name_of(&other)).exists();
        if is_registered || repository_of(&other).as_ref() == Some(&repository.dir) {
            return other;
        }
    }
    path
}

impl Locked {
    fn mark_as_spare(&self, has_started: bool) -> Result<()> {
        if has_started && !Mark::Spare.is_on(self.path()) {
            return Err(failed(format!("{} is in use already.", self.path().display())));
        }
        Mark::Spare.hold(self.path(), &self.repository().dir)
    }

    /// A spare is removed with all that is in it, so no power cut may bring its mark back.
    fn end_being_spare(&self) -> Result<()> {
        Mark::Spare.clear(self.path())?;
        let folder = self.path().parent().unwrap_or(self.path());
        let synced = std::fs::File::open(folder).and_then(|folder| folder.sync_all());
        synced.map_err(|error| Error::io(folder.display(), error))
    }

    /// Mends what ties a worktree to its repository, and leaves its files as they are. Returns the
    /// commit where it started, if it has.
    async fn repair(&self) -> Result<Option<String>> {
        let repository = self.repository();
        let base = repository.commit_of(&self.refs.base).await?;
        if !holds_work(self.path()) {
            return Ok(base);
        }
        if self.checkout.is_registered() {
            self.checkout.link()?;
            if base.is_some() {
                return Ok(base);
            }
            let head = self.head().await?;
            repository.set_ref(&self.refs.base, &head).await?;
            return Ok(Some(head));
        }
        let Some(base) = base else {
            let message = format!(
                "{} no longer knows the worktree {}, as after a new clone.",
                repository.dir.display(),
                self.path().display()
            );
            let fix =
                "Move that worktree away, with any work in it. The thread then gets a new one.";
            return Err(Error::new(Code::WorkspaceFailed, message, fix));
        };
        let tip = repository.commit_of(&self.refs.branch).await?.unwrap_or(base.clone());
        self.checkout.register(&tip).await?;
        self.take_branch(&tip).await?;
        self.checkout.unstage(&tip).await?;
        Ok(Some(base))
    }

    /// A round whose files are of another repository is no round here. One whose commit is lost
    /// must not pass for one.
    async fn applicable<'a>(&self, round: Option<Round<'a>>) -> Result<Option<Round<'a>>> {
        let Some(Round { files, is_gate, .. }) = round else { return Ok(None) };
        let repository = self.repository();
        if repository.commit_of(&files.commit).await?.is_none() {
            if files.repository != repository.dir && files.repository.exists() && !is_gate {
                return Ok(None);
            }
            let message = format!("The task's commit {} is not in the repository.", files.commit);
            return Err(Error {
                fix: "Stop this task, and give it again.".into(),
                ..failed(message)
            });
        }
        repository.seal(&[&files.commit]).await?;
        if let Some(previous) = &files.previous {
            // One that is gone already is no reason to refuse this round.
            repository.set_ref(&self.refs.previous, previous).await.ok();
        }
        Ok(round)
    }

    /// A second round on the same commit still starts without what the first has left.
    fn is_new(&self, round: Round<'_>, started_at: Option<&str>) -> bool {
        let last_task = read_pointer(&Mark::Round.file(self.path()), "");
        let is_another_task = last_task.is_some_and(|task| task != Path::new(round.task.as_str()));
        is_another_task || started_at != Some(&round.files.commit)
    }

    /// Saves all that the thread has done, and sets out for `commit`. Returns the files that are
    /// there.
    async fn begin_round(&self, commit: &str) -> Result<Option<Files>> {
        let repository = self.repository();
        let Refs { base, branch, last, landed, .. } = &self.refs;
        // A spare has only what `setup` has made.
        let is_spare = Mark::Spare.is_on(self.path());
        let take_files = async {
            if is_spare || !holds_work(self.path()) {
                return Ok(None);
            }
            self.files().await.map(Some)
        };
        let look_up = repository.commits_of([base, branch, last, landed].map(String::as_str));
        let (replaced, [base, tip, last, landed]) = tokio::try_join!(take_files, look_up)?;
        let files = replaced.as_ref().map(|files| &files.commit).or(last.as_ref());
        for work in [files, tip.as_ref()].into_iter().flatten() {
            if Some(work) != base.as_ref() && !is_spare {
                repository.keep(work).await?;
            }
        }
        Mark::Moving.set(self.path())?;
        let mut outdated = Vec::new();
        if last.is_some() {
            outdated.push(self.refs.last.as_str());
        }
        // Its new files have landed nothing.
        if landed.is_some() && files.is_some() {
            outdated.push(&self.refs.landed);
        }
        repository.set_and_delete((&self.refs.base, commit), &outdated).await?;
        Ok(replaced)
    }

    /// Gives it the files of its base if it is moving there, and else those that it last had.
    async fn check_out(
        &self,
        present: Present<'_>,
        before_files: impl FnOnce(&Checkout),
    ) -> Result<()> {
        let (head, files) = self.wanted().await?;
        if !matches!(present, Present::Nothing) {
            self.checkout.detach(&head).await?;
        } else {
            if !Mark::Moving.is_on(self.path()) {
                Mark::Made.clear(self.path())?;
            }
            Mark::Ready.clear(self.path())?;
            self.checkout.register(&head).await?;
            before_files(&self.checkout);
        }
        tokio::try_join!(self.take_branch(&head), self.checkout.fill(&files, present))?;
        submodules::fill(&self.checkout, &files, Existing::Replace(present.snapshot())).await?;
        if files != head {
            self.checkout.unstage(&head).await?;
        }
        Ok(())
    }

    /// The commits for its `HEAD` and for its files.
    async fn wanted(&self) -> Result<(String, String)> {
        let repository = self.repository();
        let base = self.base().await?;
        if Mark::Moving.is_on(self.path()) {
            return Ok((base.clone(), base));
        }
        let tip = repository.commit_of(&self.refs.branch).await?.unwrap_or(base);
        let Some(last) = repository.commit_of(&self.refs.last).await? else {
            return Ok((tip.clone(), tip));
        };
        if repository.is_ancestor(&tip, &last).await? {
            return Ok((tip, last));
        }
        repository.keep(&last).await?;
        Ok((tip.clone(), tip))
    }

    /// Puts a detached worktree on its branch, at `commit`. It stays detached if a person has that
    /// branch checked out.
    async fn take_branch(&self, commit: &str) -> Result<()> {
        if self.repository().is_checked_out(&self.refs.branch).await? {
            return Ok(());
        }
        self.repository().set_ref(&self.refs.branch, commit).await?;
        self.checkout.attach(&self.refs.branch).await
    }
}
