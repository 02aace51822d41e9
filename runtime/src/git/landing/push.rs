//! Adds a landing's commit to its branch, only if that is still at the commit's parent.

use std::sync::LazyLock;

use regex::Regex;

use super::{Job, Look};
use crate::{
    Result,
    decide::pattern,
    git::{
        branch::unreachable,
        command::{Command, Ended},
        repository::Repository,
    },
    model::Finding,
};

/// A remote says these where another push was in its way, or its own disk.
static PASSING_TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)failed to (update|lock)|cannot lock|unpacker error|unable to migrate")
});
/// A remote says these, before it has taken any ref, to somebody who may only read.
static NO_ACCESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)error: 40[13]|authentication failed|could not read username|permission.* denied|not (allowed|authorized)|read.only|access denied",
    )
});

/// A remote says these of a push that it will never take, however it then reports the ref.
static UNACCEPTABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"exceeds maximum|fsck error|(HTTP|error:) 413"));

/// It pushes that one ref, whatever the config adds to a person's pushes.
pub(super) fn push_command(
    repository: &Repository,
    remote: &str,
    options: &[&str],
    refspec: &str,
) -> Command {
    let always =
        ["push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"];
    let push = repository.command(&[&always[..], options, &["--", remote, refspec]].concat());
    push.with(format!("remote.{remote}.mirror=false")).env("LC_ALL", "C")
}

impl Job<'_> {
    pub async fn push(&self, commit: &str) -> Result<Finding> {
        let parent = &self.round()?.parent;
        match &self.target.remote {
            Some(remote) => self.push_to(remote, parent, commit).await,
            None => self.move_own_branch(parent, commit).await,
        }
    }

    async fn push_to(&self, remote: &str, parent: &str, commit: &str) -> Result<Finding> {
        let branch = self.branch().name();
        let lease = format!("--force-with-lease={branch}:{parent}");
        let push = push_command(self.repository, remote, &[&lease], &format!("{commit}:{branch}"));
        let ended = push.run().await.map_err(|error| unreachable(remote, &error.message))?;
        if ended.status == Some(0) {
            return self.landed(commit.to_owned(), None).await;
        }
        // A failure says nothing for sure: its reply may be all that was lost.
        match self.look().await? {
            Look::Landed(landed) => Ok(landed),
            Look::Absent { tip } if tip != parent => Ok(Finding::Absent { tip }),
            Look::Absent { .. } => match refusal(&ended) {
                Some(words) => Ok(Finding::Rejected(words)),
                None => Err(unreachable(remote, &ended.said)),
            },
        }
    }

    async fn move_own_branch(&self, parent: &str, commit: &str) -> Result<Finding> {
        if let Look::Landed(landed) = self.look().await? {
            return Ok(landed);
        }
        let checkouts = self.clear_checkouts(parent, commit).await?;
        self.detach_worktrees(parent).await?;
        let why = format!("taskloom: {}", self.landing.id);
        let update = ["update-ref", "-m", &why, &self.branch().name(), commit, parent];
        if let Err(error) = self.repository.run(&update).await {
            return match self.look().await? {
                Look::Landed(landed) => Ok(landed),
                Look::Absent { tip } if tip != parent => Ok(Finding::Absent { tip }),
                Look::Absent { .. } => Err(error),
            };
        }
        let remark = self.follow(&checkouts, parent, commit).await;
        self.landed(commit.to_owned(), remark).await
    }
}

/// The remote's words, if it has said no for good.
fn refusal(ended: &Ended) -> Option<String> {
    let report = String::from_utf8_lossy(&ended.output);
    let verdict = report.lines().find_map(|line| line.strip_prefix("!\t")?.rsplit('\t').next());
    let is_refused = match verdict {
        _ if UNACCEPTABLE.is_match(&ended.said) => true,
        Some(verdict) => {
            verdict.starts_with("[remote rejected]") && !PASSING_TROUBLE.is_match(verdict)
        }
        None => NO_ACCESS.is_match(&ended.said),
    };
    let said =
        ended.said.lines().filter(|line| !line.starts_with("error: failed to push some refs"));
    let words: Vec<_> = said.map(str::trim_end).chain(verdict).collect();
    is_refused.then(|| words.join("\n"))
}
