//! The small process that stands between the daemon and an agent, so that nothing of the agent
//! outlives either.
//!
//! It is a subreaper: whatever the agent starts becomes the warden's child when its own parent
//! dies, even after `setsid`. It signals its own children alone, whose ids can't be reused until it
//! reaps them. It ends them all when the agent exits, or when the daemon's end of standard error
//! closes, which is how the daemon asks, and also what `kill -9` of the daemon does. It holds a
//! shared lock meanwhile, for which the next daemon waits.

use std::{
    convert::Infallible,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::Command,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions},
};

/// Time for an agent to save its session.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// A process in uninterruptible sleep, or one of another user, must not keep the warden for ever.
const GIVE_UP: Duration = Duration::from_secs(10);
/// What a shell exits with for a program that can't be run.
pub const NOT_FOUND: i32 = 127;

/// Held while children are reaped or signalled.
static CHILDREN: Mutex<()> = Mutex::new(());

/// Runs `LOCK_FILE PROGRAM ARGUMENTS…`, and exits with the program's status.
pub fn warden(arguments: &[OsString]) -> ! {
    let Err(error) = supervise(arguments);
    writeln!(io::stderr(), "taskloom can't start the program: {error}").ok();
    std::process::exit(NOT_FOUND)
}

/// Returns only if the program can't be started.
fn supervise(arguments: &[OsString]) -> io::Result<Infallible> {
    let [lock, program, arguments @ ..] = arguments else {
        return Err(io::Error::other("no program is named"));
    };
    let lock = File::open(lock)?;
    lock.lock_shared()?;
    // Its own session too: an agent must not read from, or be signalled by, the daemon's terminal.
    process::setsid().ok();
    process::set_child_subreaper(Some(process::getpid()))?;
    let agent = Pid::from_child(&Command::new(program).args(arguments).process_group(0).spawn()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;

    std::thread::Builder::new().stack_size(256 << 10).spawn(|| {
        // With no event asked for, this returns only when the pipe has lost its reader.
        while poll(&mut [PollFd::new(&io::stderr(), PollFlags::empty())], None).is_err() {}
        end_all(1)
    })?;
    loop {
        process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).ok();
        let reaped = {
            let _children = CHILDREN.lock();
            process::wait(WaitOptions::NOHANG)
        };
        if let Ok(Some((pid, status))) = reaped
            && pid == agent
        {
            let as_a_shell_reports = 128 + status.terminating_signal().unwrap_or(0);
            end_all(status.exit_status().unwrap_or(as_a_shell_reports));
        }
    }
}

fn end_all(status: i32) -> ! {
    let _children = CHILDREN.lock();
    let start = Instant::now();
    let mut warned = Vec::new();
    while start.elapsed() < GIVE_UP {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => break, // no child is left
        }
        for child in children() {
            let signal = if start.elapsed() < TERM_GRACE { Signal::TERM } else { Signal::KILL };
            if signal == Signal::KILL || !warned.contains(&child) {
                warned.push(child);
                // A group with a child's id is that child's own, for as long as it is not reaped.
                if process::kill_process_group(child, signal).is_err() {
                    process::kill_process(child, signal).ok();
                }
            }
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    std::process::exit(status)
}

fn children() -> Vec<Pid> {
    let me = process::getpid().as_raw_nonzero().get();
    let Ok(all) = procfs::process::all_processes() else { return Vec::new() };
    all.filter_map(Result::ok)
        .filter(|it| it.stat().is_ok_and(|stat| stat.ppid == me))
        .filter_map(|it| Pid::from_raw(it.pid))
        .collect()
}
