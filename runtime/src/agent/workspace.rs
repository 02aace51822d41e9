//! Gets a thread's worktree ready for an agent: whole, set up, and within its sandbox's reach.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Reach, fence::Fence, launch};
use crate::{
    Code, Error, Result,
    git::{
        Checkout, Git, Start, Workdir, failed,
        worktree::{self, Mark, Purpose, Round},
    },
    model::{ThreadKey, Worktree},
    render::one_line,
};

const SETUP_TIME: Duration = Duration::from_mins(30);

/// A thread's worktree, ready for a turn.
pub struct Prepared {
    pub worktree: Worktree,
    /// The agent's working folder in it.
    pub cwd: PathBuf,
    pub reach: Reach,
    /// The agent's `run`, as it is to be started there.
    pub run: Option<Vec<String>>,
}

/// The worktree that is wanted.
pub struct Wanted<'a> {
    pub workdir: &'a Path,
    pub thread: &'a ThreadKey,
    /// Whether its files are a stranger's.
    pub is_from_fork: bool,
    pub start: Start<'a>,
    pub purpose: Purpose<'a>,
}

/// A new worktree that has no files yet.
pub struct Empty {
    pub top: PathBuf,
    pub reach: Reach,
}

/// Fails with `agent_error` if a gate's `setup` does, which the change itself may have caused.
pub async fn prepare(
    fence: &Fence<'_>,
    wanted: Wanted<'_>,
    before_files: impl FnOnce(Empty),
) -> Result<Prepared> {
    let Fence { config, spawner, settings, .. } = *fence;
    let Wanted { workdir, thread, is_from_fork, start, purpose } = wanted;
    let mut git = Git::new(config.clone(), spawner.clone());
    if is_from_fork {
        git = git.leaving_lfs_pointers();
    }
    let workdir = Workdir::open(&git, workdir).await?;
    let tell = |new: &Checkout| before_files(Empty { top: new.top.clone(), reach: reach_of(new) });
    let whole = worktree::prepare(&workdir, thread, start, purpose, tell).await?;
    let worktree = whole.worktree.record();
    let reach = reach_of(&whole.worktree.checkout);
    let gate = purpose.round().filter(|round| round.is_gate);
    let run = own_copy(&settings.run, &workdir, &worktree, gate).await?;
    if let Some(setup) = own_copy(&settings.setup, &workdir, &worktree, gate).await?
        && !Mark::Ready.is_on(&worktree.path)
    {
        // A spare in which it does not succeed is made anew, so that it can run as in a new one.
        if matches!(purpose, Purpose::Spare) {
            Mark::Moving.set(&worktree.path)?;
        }
        let program = launch::as_agent(settings, setup, &whole.cwd);
        let fenced = fence.around(program, reach.clone()).await?;
        let (exit, _) = spawner.run(&fenced.program, SETUP_TIME).await?;
        if exit.status != Some(0) {
            let error = failed(format!("`setup` failed: {}", one_line(&exit.stderr, 400)));
            return Err(if gate.is_some() {
                Error { code: Code::AgentError, ..error }
            } else {
                error
            });
        }
        // In a thread somebody is asked about a host, so it may get more done there.
        if !fence.keeper.has_put_off() {
            Mark::Ready.set(&worktree.path)?;
            Mark::Moving.clear(&worktree.path)?;
        }
    }
    Ok(Prepared { worktree, cwd: whole.cwd, reach, run })
}

/// A gate runs its own copy of a script of the repository. The configured folder's may find its
/// files by its own path, and would then pass other ones than those that land.
async fn own_copy(
    command: &Option<Vec<String>>,
    workdir: &Workdir,
    worktree: &Worktree,
    gate: Option<Round<'_>>,
) -> Result<Option<Vec<String>>> {
    let (Some(mut words), Some(Round { files, .. })) = (command.clone(), gate) else {
        return Ok(command.clone());
    };
    let commits: Vec<_> = files.base.iter().chain([&files.commit]).map(String::as_str).collect();
    for word in &mut words {
        if let Some(inside) = workdir.tracked(Path::new(word), &commits).await? {
            *word = worktree.path.join(inside).to_string_lossy().into_owned();
        }
    }
    Ok(Some(words))
}

/// What an agent needs in order to work and commit in a worktree.
fn reach_of(worktree: &Checkout) -> Reach {
    let repository = worktree.common_dir();
    let own_dir = &worktree.own_dir;
    let mut reach = Reach {
        writable: vec![worktree.top.clone(), own_dir.clone(), repository.join("objects")],
        repository: Some(repository.to_owned()),
        readable: vec![
            repository.to_owned(),
            worktree.top.join(".git"),
            own_dir.join("commondir"),
            own_dir.join("gitdir"),
        ],
    };
    for branches in ["refs/heads/taskloom", "logs/refs/heads/taskloom"] {
        // `git gc` removes one whose refs it has packed.
        std::fs::create_dir_all(repository.join(branches)).ok();
        reach.writable.push(repository.join(branches));
    }
    reach
}
