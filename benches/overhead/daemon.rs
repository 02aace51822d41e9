//! The real binary, and the memory of its processes.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use crate::Result;

pub const BINARY: &str = env!("CARGO_BIN_EXE_taskloom");

pub struct Daemon {
    folder: PathBuf,
    process: Child,
}

/// Resident pages of the kinds that start so, in MB. `Private_` covers data, and code that no other
/// process has mapped.
pub fn memory(pid: i32, kind: &str) -> Result<f64> {
    let rollup = procfs::process::Process::new(pid)?.smaps_rollup()?;
    let sizes = rollup.memory_map_rollup.iter().flat_map(|map| &map.extension.map);
    Ok(sizes.filter(|(name, _)| name.starts_with(kind)).map(|(_, bytes)| *bytes as f64 / 1e6).sum())
}

impl Daemon {
    /// Returns when it is ready.
    pub async fn start(folder: &Path, mut config: Value) -> Result<Self> {
        config["limits"]["max_turns_per_hour"] = json!(1_000_000);
        config["limits"]["max_tasks_per_request"] = json!(1_000);
        std::fs::write(folder.join("taskloom.toml"), toml::to_string(&config)?)?;
        let mut command = Command::new(BINARY);
        let mut process = command
            .arg("run")
            .current_dir(folder)
            .env("RUST_LOG", crate::log_filter())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        process.stdout.as_mut().ok_or("no pipe")?.read_u8().await?;
        Ok(Self { folder: folder.to_owned(), process })
    }

    pub async fn cli(&self, arguments: &[&str]) -> Result<Value> {
        let mut command = Command::new(BINARY);
        command.args(arguments).arg("--json").current_dir(&self.folder);
        Ok(serde_json::from_slice(&command.output().await?.stdout)?)
    }

    pub async fn stop(mut self) -> Result {
        Command::new(BINARY).arg("drain").current_dir(&self.folder).output().await?;
        self.process.wait().await?;
        Ok(())
    }

    pub fn memory(&self) -> Result<f64> {
        memory(self.pid()?, "Private_")
    }

    /// The same without code, which the system maps and drops as it likes.
    pub fn data_memory(&self) -> Result<f64> {
        memory(self.pid()?, "Private_Dirty")
    }

    fn pid(&self) -> Result<i32> {
        Ok(self.process.id().ok_or("it has ended")? as i32)
    }

    /// In nanoseconds, by thread.
    fn run_times(&self) -> Result<HashMap<i32, u64>> {
        let threads = procfs::process::Process::new(self.pid()?)?.tasks()?.flatten();
        Ok(threads.filter_map(|it| Some((it.tid, it.schedstat().ok()?.sum_exec_runtime))).collect())
    }

    /// That of the threads that it has now, in milliseconds.
    pub fn processor_time(&self) -> Result<f64> {
        Ok(self.run_times()?.values().sum::<u64>() as f64 / 1e6)
    }

    /// Watches it for a minute. Returns in how many of its seconds any thread ran, and for how many
    /// milliseconds in all.
    pub async fn watch_idling(&self) -> Result<(f64, f64)> {
        let mut before = self.run_times()?;
        let mut awake = 0.0;
        let mut nanoseconds = 0;
        for _ in 0..60 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let now = self.run_times()?;
            let ran: u64 =
                now.iter().map(|(thread, time)| time - before.get(thread).unwrap_or(&0)).sum();
            if ran > 0 {
                awake += 1.0;
            }
            nanoseconds += ran;
            before = now;
        }
        Ok((awake, nanoseconds as f64 / 1e6))
    }

    /// That of its wardens and bridges.
    pub fn helpers_memory(&self) -> Result<f64> {
        let is_helper = |process: &procfs::process::Process| {
            let mark = process
                .environ()
                .unwrap_or_default()
                .remove(std::ffi::OsStr::new("TASKLOOM_PROCESS"));
            mark.is_some_and(|mark| Path::new(&mark).starts_with(&self.folder))
                && process.exe().is_ok_and(|exe| exe == Path::new(BINARY))
        };
        procfs::process::all_processes()?
            .flatten()
            .filter(is_helper)
            .map(|process| memory(process.pid, "Private_"))
            .sum()
    }
}
