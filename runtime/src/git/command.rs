//! Runs the `git` program, within limits of time and output.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ChildStdin, ChildStdout},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::ownership;
use crate::{
    Code, Error, Result,
    agent::{
        files::MAX_FILE_BYTES,
        process::{Program, Spawner},
        sandbox::{self, Lent, Reach},
    },
    config::Config,
    render::one_line,
};

pub const GIT_TIME: Duration = Duration::from_mins(10);
const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
    // It would go on in the background, where the warden ends it.
    "maintenance.auto=false",
    "gc.auto=0",
];

/// A repository's own values for these are about a person's checkout and commits, and no others.
const IMPERSONAL: [&str; 8] = [
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.trustCtime=true",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "user.name=taskloom",
    "user.email=taskloom@localhost",
    "commit.gpgSign=false",
];
/// A daemon that is started from a hook has these set, for some other repository.
const UNSET: [&str; 9] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_CONFIG",
    "GIT_LITERAL_PATHSPECS",
];

/// These read objects and refs, and write nothing.
const LOOKUPS: [&str; 6] =
    ["cat-file", "for-each-ref", "ls-tree", "merge-base", "rev-list", "rev-parse"];

fn is_a_lookup(arguments: &[&str]) -> bool {
    match arguments {
        ["config", "--get" | "--get-regexp" | "--list", ..] => true,
        ["config", "--type=bool", "--get", ..] => true,
        [name, ..] => LOOKUPS.contains(name),
        [] => false,
    }
}

pub fn failed(message: String) -> Error {
    Error::new(
        Code::WorkspaceFailed,
        message,
        "Check `workdir`, `base` and `setup`: a worktree needs a git repository with a commit.",
    )
}

/// What it takes to run git.
#[derive(Clone)]
pub struct Git {
    pub(super) config: Arc<Config>,
    spawner: Spawner,
    /// A lock that stays taken until the last git has ended, even if its caller has gone.
    lock: Option<Arc<File>>,
    fetches_lfs: bool,
}

impl Git {
    pub fn new(config: Arc<Config>, spawner: Spawner) -> Self {
        Self { config, spawner, lock: None, fetches_lfs: true }
    }

    /// For a stranger's files, whose `.lfsconfig` could send the daemon to any address.
    pub fn leaving_lfs_pointers(self) -> Self {
        Self { fetches_lfs: false, ..self }
    }

    pub(super) fn holding(&self, lock: File) -> Self {
        Self { lock: Some(Arc::new(lock)), ..self.clone() }
    }

    pub(super) fn command(&self, cwd: &Path, arguments: &[&str]) -> Command {
        let words = arguments.iter().map(OsString::from).collect();
        let mut env: BTreeMap<_, _> = std::env::vars_os().collect();
        env.retain(|name, _| UNSET.iter().all(|unset| name != unset));
        env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        // A commit must be what its id says, here as on a remote.
        env.insert("GIT_NO_REPLACE_OBJECTS".into(), "1".into());
        if !self.fetches_lfs {
            env.insert("GIT_LFS_SKIP_SMUDGE".into(), "1".into());
        }
        Command {
            git: self.clone(),
            name: arguments.first().copied().unwrap_or_default().to_owned(),
            is_lookup: is_a_lookup(arguments),
            program: Program { words, env, cwd: cwd.to_owned() },
            input: Vec::new(),
            settings: SETTINGS.into_iter().chain(IMPERSONAL).map(str::to_owned).collect(),
            limit: MAX_FILE_BYTES,
            reach: None,
        }
    }
}

pub(super) struct Command {
    git: Git,
    name: String,
    /// Any other runs under a warden.
    is_lookup: bool,
    /// Its words are those after git's own options.
    program: Program,
    input: Vec<u8>,
    settings: Vec<String>,
    /// The most output that is read.
    limit: u64,
    reach: Option<Reach>,
}

pub(super) struct Ended {
    pub status: Option<i32>,
    pub output: Vec<u8>,
    /// The end of its standard error.
    pub said: String,
    /// What to report, if that status is a failure.
    pub error: Error,
    /// Whether it was ended at the limit of its output.
    is_cut_short: bool,
}

impl Command {
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.program.env.insert(name.into(), value.into());
        self
    }

    pub fn path(mut self, argument: PathBuf) -> Self {
        self.program.words.push(argument.into());
        self
    }

    pub fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    /// `setting` is `KEY=VALUE`.
    pub fn with(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Confined to these files, for a git that follows what an agent has written.
    pub fn within(self, reach: Reach) -> Self {
        Self { reach: Some(reach), ..self }
    }

    /// With the repository's own settings for a person's checkout and commits.
    pub fn personal(mut self) -> Self {
        self.settings.retain(|setting| !IMPERSONAL.contains(&setting.as_str()));
        self
    }

    /// The first `limit` bytes of its output as text, and whether there were more.
    pub async fn start_of_text(self, limit: u64) -> Result<(String, bool)> {
        let ended = Self { limit, ..self }.run_to_limit().await?;
        if ended.status != Some(0) && !ended.is_cut_short {
            return Err(ended.error);
        }
        Ok((String::from_utf8_lossy(&ended.output).into_owned(), ended.is_cut_short))
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let ended = self.run().await?;
        if ended.status != Some(0) {
            return Err(ended.error);
        }
        Ok(ended.output)
    }

    pub async fn text(self) -> Result<String> {
        Ok(as_text(&self.bytes().await?))
    }

    /// For a command whose exit status 1 means "no" or "not found", which a failure must never be
    /// taken for.
    pub async fn answer(self) -> Result<Option<String>> {
        let ended = self.run().await?;
        match ended.status {
            Some(0) => Ok(Some(as_text(&ended.output))),
            Some(1) => Ok(None),
            _ => Err(ended.error),
        }
    }

    /// For a caller that judges the exit status itself.
    pub async fn run(self) -> Result<Ended> {
        let ended = self.run_to_limit().await?;
        if ended.is_cut_short {
            return Err(ended.error);
        }
        Ok(ended)
    }

    /// In a task of its own, which ends git, and waits for that, when the caller is dropped.
    async fn run_to_limit(self) -> Result<Ended> {
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        tokio::spawn(self.run_until(abandoned)).await.map_err(Error::internal)?
    }

    async fn run_until(self, abandoned: CancellationToken) -> Result<Ended> {
        let Self { git, name, is_lookup, mut program, input, settings, limit, reach } = self;
        let options = settings.iter().flat_map(|setting| ["-c", setting]);
        program.words.splice(..0, ["git"].into_iter().chain(options).map(OsString::from));
        if let Some(reach) = &reach {
            let lent = Lent { commands: vec![vec!["git".into()]], ..Lent::default() };
            program = sandbox::wrap(&git.config, program, reach, Some(&lent)).await?;
        }
        let failure = |why: &str| {
            let folder = program.cwd.display();
            failed(format!("`git {name}` failed in {folder}: {}", one_line(why, 400)))
        };
        let began = Instant::now();
        let spawned = if is_lookup && reach.is_none() {
            git.spawner.spawn_brief(&program)
        } else {
            git.spawner.spawn(&program)
        };
        let (process, stdin, stdout) = spawned.map_err(|error| failure(&error.message))?;
        let exchange = timeout(GIT_TIME, exchange(stdin, &input, stdout, limit));
        let output = match abandoned.run_until_cancelled(exchange).await {
            Some(Ok(output)) => output,
            Some(Err(late)) => Err(late.into()),
            None => Err(io::ErrorKind::Interrupted.into()),
        };
        let is_whole = output.as_ref().is_ok_and(|output| output.len() as u64 <= limit);
        let patience = if is_whole { Duration::from_secs(30) } else { Duration::ZERO };
        let exit = process.end(patience).await;
        drop(git.lock);
        tracing::debug!(took = ?began.elapsed(), "git {name}");
        let output = output.map_err(|error| failure(&error.to_string()))?;
        let why = if is_whole { &exit.stderr } else { "its output is over the limit of 50 MiB" };
        let error = ownership::refusal(why).unwrap_or_else(|| failure(why));
        Ok(Ended { status: exit.status, output, said: exit.stderr, error, is_cut_short: !is_whole })
    }
}

/// It reads one byte past `limit`, if there is one.
async fn exchange(
    mut stdin: ChildStdin,
    input: &[u8],
    stdout: ChildStdout,
    limit: u64,
) -> io::Result<Vec<u8>> {
    let writing = async move {
        // A git that stops reading has failed, and its exit says why.
        stdin.write_all(input).await.ok();
        drop(stdin);
        std::future::pending().await
    };
    let reading = async {
        let mut output = Vec::new();
        stdout.take(limit + 1).read_to_end(&mut output).await?;
        Ok(output)
    };
    tokio::select! {
        never = writing => never,
        output = reading => output,
    }
}

fn as_text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').to_owned()
}
