//! Three small reviewers of a repository's newest commit. Each is an agent in a process of its own.

use std::{error::Error, path::Path, process::Stdio};

use taskloom::{Helpers, Turn, Verdict};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::Command,
};

pub const NAMES: [&str; 3] = ["whitespace", "credentials", "size"];
const LARGEST_FILE: u64 = 1 << 20;
const LISTED: usize = 50;
/// A longer line is read in pieces.
const LINE_BYTES: u64 = 1 << 20;
/// The newest commit against its first parent, whatever the user's git settings say.
const SHOW: [&str; 10] = [
    "show",
    "--format=",
    "--first-parent",
    "-m",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-prefix",
    "--no-relative",
    "--no-show-signature",
];

type Failure = Box<dyn Error + Send + Sync>;

pub fn with_reviewers(helpers: Helpers) -> Helpers {
    helpers
        .agent("whitespace", async |turn| {
            report(
                &turn,
                added_lines(turn.workdir(), untidy).await?,
                "No stray whitespace or conflict markers.",
            )
            .await
        })
        .agent("credentials", async |turn| {
            report(&turn, added_lines(turn.workdir(), secret).await?, "No credentials.").await
        })
        .agent("size", async |turn| {
            report(&turn, large_files(turn.workdir()).await?, "No file over 1 MiB.").await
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
        findings.splice(LISTED.., ["- and more".to_owned()]);
    }
    Ok(turn.complete(findings.join("\n"), Verdict::ChangesRequested).await?)
}

fn untidy(file: &str, line: &str) -> Option<&'static str> {
    // Markdown breaks a line with two spaces, and a patch has them in its context.
    let may_trail = [".md", ".patch", ".diff", ".snap"].iter().any(|ending| file.ends_with(ending));
    match line {
        _ if line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ") => {
            Some("conflict marker")
        }
        _ if line.ends_with([' ', '\t']) && !may_trail => Some("trailing whitespace"),
        _ => None,
    }
}

fn secret(_: &str, line: &str) -> Option<&'static str> {
    (!taskloom_runtime::internal::credential_lines(line).is_empty())
        .then_some("looks like a credential")
}

/// What `check` finds in the lines that the commit adds.
async fn added_lines(
    repo: &Path,
    check: fn(&str, &str) -> Option<&'static str>,
) -> Result<Vec<String>, Failure> {
    let mut show = command(repo, &[&SHOW[..], &["--unified=0", "--inter-hunk-context=0"]].concat())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut patch = BufReader::new(show.stdout.take().ok_or("git has no output")?);
    let (mut findings, mut file, mut number, mut in_hunk, mut starts_a_line) =
        (Vec::new(), String::new(), 0u64, false, true);
    while findings.len() <= LISTED {
        let mut bytes = Vec::new();
        if (&mut patch).take(LINE_BYTES).read_until(b'\n', &mut bytes).await? == 0 {
            return if show.wait().await?.success() {
                Ok(findings)
            } else {
                Err("git could not show the commit".into())
            };
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_end_matches(['\r', '\n']);
        if !std::mem::replace(&mut starts_a_line, bytes.ends_with(b"\n")) {
            continue;
        } else if line.starts_with("diff ") {
            in_hunk = false;
        } else if let Some(ranges) = line.strip_prefix("@@ ") {
            let start = ranges
                .split_once('+')
                .and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
            (number, in_hunk) = (start.unwrap_or(0), true);
        } else if let Some(name) = line.strip_prefix("+++ ").filter(|_| !in_hunk) {
            file = name.trim_end_matches('\t').to_owned();
        } else if let Some(added) = line.strip_prefix('+').filter(|_| in_hunk) {
            findings
                .extend(check(&file, added).map(|fault| format!("- `{file}:{number}`: {fault}")));
            number += 1;
        }
    }
    Ok(findings)
}

async fn large_files(repo: &Path) -> Result<Vec<String>, Failure> {
    let changed = git(repo, &[&SHOW[..], &["--name-only", "-z"]].concat()).await?;
    let changed: std::collections::HashSet<_> = changed.split('\0').collect();
    let finding = |entry: &str| {
        let (facts, file) = entry.split_once('\t')?;
        let size: u64 = facts.rsplit(' ').next()?.parse().ok()?;
        (size > LARGEST_FILE && changed.contains(file)).then(|| {
            format!("- `{file}`: {:.1} MiB, over the limit of 1", size as f64 / LARGEST_FILE as f64)
        })
    };
    Ok(git(repo, &["ls-tree", "-r", "-l", "-z", "--full-tree", "HEAD"])
        .await?
        .split('\0')
        .filter_map(finding)
        .collect())
}
