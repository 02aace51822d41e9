//! The branch that changes land on: the repository's own, or a remote's.

use std::path::PathBuf;

use super::{
    command::{Command, GIT_TIME, failed},
    digest,
    repository::Repository,
    worktree,
};
use crate::{
    Error, Result,
    decide::credentials::masked,
    lock,
    model::Target,
    render::{landing::refusal, one_line},
};

/// How far back a log of a branch's tips is read.
const LOGGED_TIPS: &str = "--max-count=1000";

pub(super) struct Branch<'a> {
    pub repository: &'a Repository,
    pub target: &'a Target,
}

impl Branch<'_> {
    /// Its full name, where it lives.
    pub fn name(&self) -> String {
        format!("refs/heads/{}", self.target.branch)
    }

    /// The daemon's own ref for its tip. The log of that remembers what has been rewound.
    fn own_ref(&self) -> String {
        format!("refs/taskloom/tips/{}", digest(self.target.to_string()))
    }

    /// The ref by which people and agents know it here.
    fn known_ref(&self) -> String {
        match &self.target.remote {
            Some(_) => format!("refs/remotes/{}", self.target),
            None => self.name(),
        }
    }

    /// The same for every clone that reaches it by the same address.
    pub async fn key(&self) -> Result<String> {
        let mut address = self.repository.dir.to_string_lossy().into_owned();
        if let Some(remote) = &self.target.remote {
            address = self.url(remote).await?;
        }
        if let Ok(folder) = self.repository.home.join(&address).canonicalize() {
            address = folder.to_string_lossy().into_owned();
        }
        let address = address.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        Ok(digest(format!("{address} {}", self.target.branch)))
    }

    /// Without one, git would take the remote's name for a path.
    async fn url(&self, remote: &str) -> Result<String> {
        let folder = self.repository.home.display();
        let missing =
            || refusal::remote_unreachable(remote, &format!("{folder} has no such remote."));
        self.repository.setting(&format!("remote.{remote}.url")).await?.ok_or_else(missing)
    }

    /// Its tip just now.
    pub async fn tip(&self) -> Result<String> {
        // The lock also keeps a slow fetch from putting an older tip after a newer one.
        let lock = lock::require(&self.lock_file(), GIT_TIME).await?;
        let repository =
            Repository { git: self.repository.git.holding(lock), ..self.repository.clone() };
        let own = self.own_ref();
        std::fs::remove_file(repository.dir.join(format!("{own}.lock"))).ok();

        let Some(remote) = &self.target.remote else {
            let tip = repository.commit_of(&self.name()).await?.ok_or_else(|| self.missing())?;
            repository.run(&["update-ref", "--no-deref", "--create-reflog", &own, &tip]).await?;
            return Ok(tip);
        };
        self.url(remote).await?;
        let refspec = format!("+{}:{own}", self.name());
        let options =
            ["fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--refmap="];
        let fetch = repository.command(&[&options[..], &["--", remote, &refspec]].concat());
        from_remote(remote, fetch.with("core.logAllRefUpdates=always")).await?;
        let tip = repository.commit_of(&own).await?.ok_or_else(|| self.missing())?;
        // As any fetch would, but a person's own git may have that ref locked.
        if repository.commit_of(&self.known_ref()).await?.is_some_and(|known| known != tip) {
            repository.set_ref(&self.known_ref(), &tip).await.ok();
        }
        Ok(tip)
    }

    /// Its tip as it was last fetched.
    pub async fn last_known(&self) -> Result<Option<String>> {
        match self.repository.commit_of(&self.known_ref()).await? {
            Some(tip) => Ok(Some(tip)),
            None => self.repository.commit_of(&self.own_ref()).await,
        }
    }

    /// The commits that have been its tip, as far as this repository knows.
    pub async fn known_tips(&self) -> Result<Vec<String>> {
        let mut tips = Vec::new();
        for name in [self.own_ref(), self.known_ref()] {
            let Some(tip) = self.repository.commit_of(&name).await? else { continue };
            tips.push(tip);
            let log = self
                .repository
                .run(&["rev-list", "--walk-reflogs", LOGGED_TIPS, &name, "--"])
                .await?;
            tips.extend(log.lines().map(str::to_owned));
        }
        tips.sort();
        tips.dedup();
        Ok(tips)
    }

    fn lock_file(&self) -> PathBuf {
        let key = digest(format!("{} {}", self.repository.dir.display(), self.target));
        self.repository.git.config.data_dir.join(worktree::FOLDER).join(format!("tip-{key}.lock"))
    }

    fn missing(&self) -> Error {
        let folder = self.repository.home.display();
        let error = failed(format!("There is no branch `{}` in {folder}.", self.target));
        Error {
            fix: "Make that branch, or correct `into` in the room's `land` table.".into(),
            ..error
        }
    }
}

/// Runs a command that talks to a remote, whose failure is that remote's.
pub(super) async fn from_remote(remote: &str, command: Command) -> Result<()> {
    match command.run().await {
        Ok(ended) if ended.status == Some(0) => Ok(()),
        Ok(ended) => Err(unreachable(remote, &ended.said)),
        Err(error) => Err(unreachable(remote, &error.message)),
    }
}

pub(super) fn unreachable(remote: &str, words: &str) -> Error {
    refusal::remote_unreachable(remote, &one_line(&masked(words), 400))
}
