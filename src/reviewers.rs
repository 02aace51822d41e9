//! Three small reviewers of their caller's change, or else of the newest commit. Each is an agent
//! in a process of its own.
//!
//! `demo` runs them, and `init` writes them into configs.

use std::{collections::HashSet, error::Error, path::Path, process::Stdio};

use taskloom::{Helpers, Turn, Verdict};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::Command,
};

#[cfg(feature = "cli")]
pub const NAMES: [&str; 3] = ["whitespace", "credentials", "size"];
const LARGEST_FILE: u64 = 1 << 20;
const LISTED: usize = 50;
/// A longer line is read in pieces.
const LINE_BYTES: u64 = 1 << 20;
/// The same patch, whatever the user's git settings say.
const PLAIN: [&str; 5] =
    ["--no-color", "--no-ext-diff", "--no-textconv", "--no-prefix", "--no-relative"];

pub type Failure = Box<dyn Error + Send + Sync>;

pub fn with_reviewers(helpers: Helpers) -> Helpers {
    helpers
        .agent("whitespace", async |turn| {
            let findings = added_lines(&turn, untidy).await?;
            report(&turn, findings, "No stray whitespace or conflict markers.").await
        })
        .agent("credentials", async |turn| {
            let findings = added_lines(&turn, secret).await?;
            report(&turn, findings, "No credentials.").await
        })
        .agent("size", async |turn| {
            let findings = large_files(&turn).await?;
            report(&turn, findings, "No file over 1 MiB.").await
        })
}

fn command(repo: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.arg("-C")
        .arg(repo)
        .args(["-c", "core.quotePath=false"])
        .args(arguments)
        .stdin(Stdio::null());
    git
}

pub async fn git(repo: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = command(repo, arguments)
        .output()
        .await
        .map_err(|error| format!("git can't be run: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr).trim().to_owned())
    }
}

async fn report(
    turn: &Turn,
    mut findings: Vec<String>,
    all_clear: &str,
) -> Result<String, Failure> {
    if findings.is_empty() {
        return Ok(turn.complete(all_clear, Verdict::Pass).await?);
    }
    if findings.len() > LISTED {
        findings.truncate(LISTED);
        findings.push("- and more".to_owned());
    }
    Ok(turn.complete(findings.join("\n"), Verdict::ChangesRequested).await?)
}

fn untidy(file: &str, line: &str) -> Option<&'static str> {
    // Markdown breaks a line with two spaces, and a patch has them in its context.
    let may_trail = [".md", ".patch", ".diff", ".snap"].iter().any(|ending| file.ends_with(ending));
    if line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ") {
        Some("conflict marker")
    } else if line.ends_with([' ', '\t']) && !may_trail {
        Some("trailing whitespace")
    } else {
        None
    }
}

fn secret(_: &str, line: &str) -> Option<&'static str> {
    if taskloom_runtime::internal::credential_lines(line).is_empty() {
        return None;
    }
    Some("looks like a credential")
}

/// The arguments of git that print the patch to review, and the commit that it leads to.
fn reviewed(turn: &Turn) -> (Vec<&str>, &str) {
    let (base, commit) = turn.change().unwrap_or(("HEAD", "HEAD"));
    let start = if base == commit {
        vec!["show", "--format=", "--first-parent", "-m", "--no-show-signature", commit]
    } else {
        vec!["diff", base, commit]
    };
    ([&start[..], &PLAIN].concat(), commit)
}

/// What `check` finds in the lines that the patch adds.
async fn added_lines(
    turn: &Turn,
    check: fn(&str, &str) -> Option<&'static str>,
) -> Result<Vec<String>, Failure> {
    let (patch, _) = reviewed(turn);
    let mut show = command(turn.workdir(), &patch)
        .args(["--unified=0", "--inter-hunk-context=0"])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut patch = BufReader::new(show.stdout.take().ok_or("git has no output")?);
    let mut findings = Vec::new();
    let mut file = String::new();
    let mut number = 0;
    let mut in_hunk = false;
    let mut in_long_line = false;
    while findings.len() <= LISTED {
        let mut bytes = Vec::new();
        (&mut patch).take(LINE_BYTES).read_until(b'\n', &mut bytes).await?;
        if bytes.is_empty() {
            if !show.wait().await?.success() {
                return Err("git could not show the change".into());
            }
            break;
        }
        let is_later_piece = in_long_line;
        in_long_line = !bytes.ends_with(b"\n");
        if is_later_piece {
            continue;
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_end_matches(['\r', '\n']);
        if line.starts_with("diff ") {
            in_hunk = false;
        } else if let Some(ranges) = line.strip_prefix("@@ ") {
            number = first_new_line(ranges).unwrap_or(0);
            in_hunk = true;
        } else if !in_hunk && let Some(name) = line.strip_prefix("+++ ") {
            file = name.trim_end_matches('\t').to_owned();
        } else if in_hunk && let Some(added) = line.strip_prefix('+') {
            if let Some(fault) = check(&file, added) {
                findings.push(format!("- `{file}:{number}`: {fault}"));
            }
            number += 1;
        }
    }
    Ok(findings)
}

/// The 7 of a hunk's `-3,2 +7,4 @@`.
fn first_new_line(ranges: &str) -> Option<u64> {
    let (_, new) = ranges.split_once('+')?;
    new.split([',', ' ']).next()?.parse().ok()
}

async fn large_files(turn: &Turn) -> Result<Vec<String>, Failure> {
    let repo = turn.workdir();
    let (patch, commit) = reviewed(turn);
    let changed = git(repo, &[&patch[..], &["--name-only", "-z"]].concat()).await?;
    let changed: HashSet<_> = changed.split('\0').collect();
    let tree = git(repo, &["ls-tree", "-r", "-l", "-z", "--full-tree", commit]).await?;
    let mut findings = Vec::new();
    for (file, size) in tree.split('\0').filter_map(file_and_size) {
        if size > LARGEST_FILE && changed.contains(file) {
            let mebibytes = size as f64 / LARGEST_FILE as f64;
            findings.push(format!("- `{file}`: {mebibytes:.1} MiB, over the limit of 1"));
        }
    }
    Ok(findings)
}

/// Reads an entry of `git ls-tree -l`.
fn file_and_size(entry: &str) -> Option<(&str, u64)> {
    let (facts, file) = entry.split_once('\t')?;
    let size = facts.rsplit(' ').next()?.parse().ok()?;
    Some((file, size))
}
