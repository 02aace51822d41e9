//! A child process under a warden. Dropping it ends the process and all that it started.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{Error, Result};

/// Marks every process of one daemon's agents, for the case that their wardens are killed too.
const MARK_VARIABLE: &str = "TASKLOOM_PROCESS";
const STDERR_KEPT: usize = 600;
const OUTPUT_KEPT: u64 = 4 << 20;
const WARDEN_TIME: Duration = Duration::from_secs(3);

/// What every spawn of one daemon shares.
#[derive(Clone, Debug)]
pub struct Spawner {
    /// The program and arguments that run a helper.
    pub helper: Vec<String>,
    /// The file that wardens hold a shared lock on.
    pub lock: PathBuf,
}

/// A program to start, with its whole environment.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub words: Vec<OsString>,
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
}

pub struct Process {
    /// The warden, if it has one.
    child: Child,
    has_warden: bool,
    mark: String,
    stderr_tail: Arc<Mutex<VecDeque<u8>>>,
    /// Owns the pipe whose closing tells the warden to end everything.
    stderr: AbortOnDropHandle<()>,
}

impl Spawner {
    fn mark(&self) -> String {
        format!("{}:", self.lock.display())
    }

    /// Returns once no process of an earlier daemon's agents runs.
    pub async fn clear_leftovers(&self) -> Result<()> {
        if crate::lock::acquire(&self.lock, WARDEN_TIME).await?.is_none() {
            tracing::warn!("the last daemon's agents are slow to end; killing them");
        }
        kill_marked(self.mark()).await;
        Ok(())
    }

    /// Runs a program to its end, for `patience` at most, and gives the start of its output.
    pub async fn run(&self, program: &Program, patience: Duration) -> Result<(Exit, Vec<u8>)> {
        let (process, _, mut stdout) = self.spawn(program)?;
        let mut output = Vec::new();
        let reading = async {
            (&mut stdout).take(OUTPUT_KEPT).read_to_end(&mut output).await?;
            tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await
        };
        let (exit, _) = tokio::join!(process.end(patience), reading);
        Ok((exit, output))
    }

    pub fn spawn(&self, program: &Program) -> Result<(Process, ChildStdin, ChildStdout)> {
        let (helper, arguments) = self
            .helper
            .split_first()
            .ok_or_else(|| Error::internal("The helper command is empty."))?;
        let mut warden = Command::new(helper);
        warden.args(arguments).arg("warden").arg(&self.lock).args(&program.words);
        self.start(warden, program, true)
    }

    /// For a program that ends by itself in a moment, and can leave nothing half done. A warden
    /// would take longer than it does. What it starts is found by its mark.
    pub fn spawn_brief(&self, program: &Program) -> Result<(Process, ChildStdin, ChildStdout)> {
        let Some((name, arguments)) = program.words.split_first() else {
            return self.spawn(program);
        };
        // The warden has the words for one that is missing.
        let Some(found) = find_program(name, &program.env, &program.cwd) else {
            return self.spawn(program);
        };
        let mut command = Command::new(found);
        command.args(arguments).process_group(0).kill_on_drop(true);
        self.start(command, program, false)
    }

    fn start(
        &self,
        mut command: Command,
        program: &Program,
        has_warden: bool,
    ) -> Result<(Process, ChildStdin, ChildStdout)> {
        let mark = format!("{}{}", self.mark(), uuid::Uuid::new_v4().simple());
        command.env_clear().envs(&program.env).env(MARK_VARIABLE, &mark).current_dir(&program.cwd);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            let name = command.as_std().get_program().display();
            Error::io(format!("starting {name} in {}", program.cwd.display()), error)
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::internal("A child has no pipes."));
        };
        let stderr_tail = Arc::<Mutex<VecDeque<u8>>>::default();
        let reading = keep_tail(stderr, stderr_tail.clone());
        let stderr = AbortOnDropHandle::new(tokio::spawn(reading.in_current_span()));
        Ok((Process { child, has_warden, mark, stderr_tail, stderr }, stdin, stdout))
    }
}

/// Logs a process's standard error, and keeps the end of it.
async fn keep_tail(mut stderr: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = vec![0; 2048];
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        tracing::debug!(stderr = %String::from_utf8_lossy(&chunk[..count]).trim_end());
        let mut tail = tail.lock();
        tail.extend(&chunk[..count]);
        let excess = tail.len().saturating_sub(STDERR_KEPT);
        tail.drain(..excess);
    }
}

/// How a process ended.
pub struct Exit {
    /// `None` if it had to be ended.
    pub status: Option<i32>,
    /// The end of its standard error.
    pub stderr: String,
}

impl Process {
    pub async fn exited(&mut self) {
        self.child.wait().await.ok();
    }

    async fn status_within(&mut self, patience: Duration) -> Option<ExitStatus> {
        timeout(patience, self.child.wait()).await.ok()?.ok()
    }

    /// Gives it `patience` to exit by itself. Returns when it and all that it started are gone.
    pub async fn end(mut self, patience: Duration) -> Exit {
        let status = self.status_within(patience).await;
        if status.is_some() {
            timeout(Duration::from_millis(100), &mut self.stderr).await.ok();
        }
        self.stderr.abort();
        if !self.has_warden {
            self.child.start_kill().ok();
        }
        let last_status = self.status_within(WARDEN_TIME).await;
        let has_ended_all = last_status.is_some_and(|status| status.code().is_some());
        if !has_ended_all {
            kill_marked(self.mark).await;
        }
        let tail = Vec::from(std::mem::take(&mut *self.stderr_tail.lock()));
        Exit {
            status: status.and_then(|status| status.code()),
            stderr: String::from_utf8_lossy(&tail).trim().to_owned(),
        }
    }
}

/// Kills the processes whose mark starts so, until none is left.
async fn kill_marked(mark: String) {
    for _ in 0..100 {
        let mark = mark.clone();
        let killed = tokio::task::spawn_blocking(move || kill_marked_once(&mark)).await;
        if killed.unwrap_or(0) == 0 {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Returns how many it killed.
fn kill_marked_once(mark: &str) -> usize {
    let Ok(processes) = procfs::process::all_processes() else { return 0 };
    let mut killed = 0;
    for process in processes.filter_map(Result::ok) {
        if process.pid == std::process::id() as i32 {
            continue;
        }
        // The id is pinned before the mark is read, so a reused one is never hit.
        let Some(pid) = Pid::from_raw(process.pid) else { continue };
        let Ok(pinned) = pidfd_open(pid, PidfdFlags::empty()) else { continue };
        let env = process.environ().unwrap_or_default();
        let Some(its_mark) = env.get(OsStr::new(MARK_VARIABLE)) else { continue };
        let is_marked = its_mark.as_encoded_bytes().starts_with(mark.as_bytes());
        if is_marked && pidfd_send_signal(pinned, Signal::KILL).is_ok() {
            killed += 1;
        }
    }
    killed
}

/// They name files with certificate authorities.
pub const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];

pub fn is_proxy_variable(name: &str) -> bool {
    ["http_proxy", "https_proxy", "all_proxy", "no_proxy"].contains(&name.to_lowercase().as_str())
}

/// The variables that every agent inherits: paths, locale, proxies and certificate authorities.
pub fn base_environment() -> BTreeMap<OsString, OsString> {
    let is_kept = |name: &OsString| {
        let name = name.to_str().unwrap_or_default();
        ["PATH", "HOME", "LANG", "LANGUAGE", "TZ"].contains(&name)
            || name.starts_with("LC_")
            || is_proxy_variable(name)
            || CERTIFICATE_VARIABLES.contains(&name)
    };
    std::env::vars_os().filter(|(name, _)| is_kept(name)).collect()
}

/// The program that `name` means for a process with this environment.
pub fn find_program(
    name: &OsStr,
    env: &BTreeMap<OsString, OsString>,
    cwd: &Path,
) -> Option<PathBuf> {
    which::which_in(name, env.get(OsStr::new("PATH")), cwd).ok()
}
