//! What a working folder shows: its repository's branch, and how it is tested.

use std::path::{Path, PathBuf};

use taskloom::Result;
use taskloom_runtime::internal::disk;

use crate::{
    cli::{invalid, repository},
    reviewers::git,
};

/// By a file that shows a project's tools: its test command, and what a fresh checkout needs first.
const USUAL: [(&str, &str, &str); 12] = [
    ("Cargo.toml", "cargo test", ""),
    ("go.mod", "go test ./...", ""),
    ("pnpm-lock.yaml", "pnpm test", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn test", "yarn install --frozen-lockfile"),
    ("package-lock.json", "npm test", "npm ci"),
    ("package.json", "npm test", "npm install --no-package-lock"),
    ("uv.lock", "uv run --frozen pytest", ""),
    ("pyproject.toml", "python3 -m pytest", ""),
    ("pytest.ini", "python3 -m pytest", ""),
    ("pom.xml", "mvn --batch-mode test", ""),
    ("build.gradle", "gradle test", ""),
    ("build.gradle.kts", "gradle test", ""),
];

pub struct Project {
    /// Canonical.
    pub workdir: PathBuf,
    /// Whether it is in a git repository with a commit.
    pub has_commit: bool,
    /// The one that the team works towards.
    pub branch: Option<Branch>,
    /// The usual test command, which may be empty.
    pub check: &'static str,
    /// What a fresh checkout needs before that, which may be empty.
    pub setup: &'static str,
}

pub struct Branch {
    pub name: String,
    pub remote: Option<String>,
}

impl std::fmt::Display for Branch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.remote {
            Some(remote) => write!(f, "{remote}/{}", self.name),
            None => write!(f, "the local branch {}", self.name),
        }
    }
}

impl Project {
    /// With `stays_local`, its branch is the one that is checked out, whatever remote that has.
    pub async fn at(given: &Path, stays_local: bool) -> Result<Self> {
        let given = given.to_string_lossy();
        let given = shellexpand::tilde(&given);
        let unusable = |why| invalid(format!("{given}: {why}."), "Name a folder to work in.");
        let workdir = Path::new(given.as_ref()).canonicalize();
        let workdir = workdir.map_err(|error| unusable(error.to_string()))?;
        if !workdir.is_dir() {
            return Err(unusable("that is no folder".into()));
        }
        let has_commit = repository::find(&workdir).await?.is_some()
            && ask(&workdir, &["rev-parse", "--verify", "HEAD"]).await.is_some();
        let branch = if !has_commit {
            None
        } else if stays_local {
            checked_out(&workdir).await.map(|name| Branch { name, remote: None })
        } else {
            main_branch(&workdir).await
        };
        let (check, setup) = usual_check(&workdir);
        Ok(Self { workdir, has_commit, branch, check, setup })
    }

    /// Whether `folder` is its own.
    pub fn is_at(&self, folder: &Path) -> bool {
        folder.canonicalize().is_ok_and(|folder| folder == self.workdir)
    }
}

async fn ask(workdir: &Path, arguments: &[&str]) -> Option<String> {
    Some(git(workdir, arguments).await.ok()?.trim().to_owned())
}

async fn checked_out(workdir: &Path) -> Option<String> {
    ask(workdir, &["branch", "--show-current"]).await.filter(|name| !name.is_empty())
}

async fn main_branch(workdir: &Path) -> Option<Branch> {
    let of_origin = |name: &str| Branch { name: name.to_owned(), remote: Some("origin".into()) };
    if let Some(default) = ask(workdir, &["symbolic-ref", "refs/remotes/origin/HEAD"]).await {
        return default.strip_prefix("refs/remotes/origin/").map(of_origin);
    }
    for name in ["main", "master"] {
        let full_name = format!("refs/remotes/origin/{name}");
        if ask(workdir, &["rev-parse", "--verify", &full_name]).await.is_some() {
            return Some(of_origin(name));
        }
    }
    let name = checked_out(workdir).await?;
    let remote = ask(workdir, &["config", &format!("branch.{name}.remote")]).await;
    Some(Branch { name, remote: remote.filter(|remote| remote != ".") })
}

/// A project's own word comes first: a target of its Makefile, or its own Gradle.
fn usual_check(workdir: &Path) -> (&'static str, &'static str) {
    let found = USUAL.iter().find(|(file, ..)| workdir.join(file).is_file());
    let (check, setup) = found.map_or(("", ""), |(_, check, setup)| (*check, *setup));
    let makefile = disk::read_text(&workdir.join("Makefile")).unwrap_or_default();
    for (target, command) in [("test:", "make test"), ("check:", "make check")] {
        if makefile.lines().any(|line| line.starts_with(target)) {
            return (command, setup);
        }
    }
    if workdir.join("gradlew").is_file() {
        return ("./gradlew test", setup);
    }
    (check, setup)
}

/// The words of a line that a person would type in a shell.
pub fn command(line: &str) -> Vec<String> {
    let is_plain = line.chars().all(|it| it.is_alphanumeric() || " -_./:".contains(it));
    if is_plain {
        return line.split_whitespace().map(String::from).collect();
    }
    ["sh", "-c", line].map(String::from).into()
}
