//! The branch that changes land on: the repository's own, a remote's or a forge's.

use std::path::PathBuf;

use super::{
    command::{GIT_TIME, failed},
    digest,
    remote::Remote,
    repository::Repository,
    worktree,
};
use crate::{
    Error, Result, lock,
    model::{Home, Target},
    render::landing::refusal,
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
    async fn known_ref(&self) -> Result<String> {
        let remote = match &self.target.home {
            Home::Own => return Ok(self.name()),
            Home::Remote(remote) => Some(remote.clone()),
            Home::Forge(forge) => self.remote_at(forge).await?,
        };
        let of_remote = |remote| format!("refs/remotes/{remote}/{}", self.target.branch);
        Ok(remote.map_or_else(|| self.own_ref(), of_remote))
    }

    /// The remote by which people reach a forge's repository.
    async fn remote_at(&self, forge: &str) -> Result<Option<String>> {
        let Some(forge) = self.repository.git.config.forges.get(forge) else { return Ok(None) };
        let addresses = self.repository.command(&["config", "--get-regexp", r"^remote\..*\.url$"]);
        let listing = addresses.answer().await?.unwrap_or_default();
        let mut entries = listing.lines().filter_map(|line| line.split_once(' '));
        let key = entries.find(|(_, address)| forge.place().is_at(address)).map(|(key, _)| key);
        Ok(key.and_then(|key| key.strip_prefix("remote.")?.strip_suffix(".url")).map(str::to_owned))
    }

    /// The same for every clone that reaches it by the same address.
    pub async fn key(&self) -> Result<String> {
        let mut address = match &self.target.home {
            Home::Own => self.repository.dir.to_string_lossy().into_owned(),
            Home::Remote(remote) => self.url(remote).await?,
            Home::Forge(name) => {
                let forge = self.repository.git.config.forges.get(name);
                forge.map(|forge| forge.place().git_url()).unwrap_or_default()
            }
        };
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

        let Some(remote) = Remote::of(&repository, &self.target.home)? else {
            let tip = repository.commit_of(&self.name()).await?.ok_or_else(|| self.missing())?;
            repository.run(&["update-ref", "--no-deref", "--create-reflog", &own, &tip]).await?;
            return Ok(tip);
        };
        if let Home::Remote(name) = &self.target.home {
            self.url(name).await?;
        }
        remote.fetch(&self.name(), &own).await?;
        let known = self.known_ref().await?;
        let [tip, before] = repository.commits_of([&own, &known]).await?;
        let tip = tip.ok_or_else(|| self.missing())?;
        // As any fetch would, but a person's own git may have that ref locked.
        if before.is_some_and(|before| before != tip) {
            repository.set_ref(&known, &tip).await.ok();
        }
        Ok(tip)
    }

    /// Its tip as it was last fetched.
    pub async fn last_known(&self) -> Result<Option<String>> {
        match self.repository.commit_of(&self.known_ref().await?).await? {
            Some(tip) => Ok(Some(tip)),
            None => self.repository.commit_of(&self.own_ref()).await,
        }
    }

    /// The commits that have been its tip, as far as this repository knows.
    pub async fn known_tips(&self) -> Result<Vec<String>> {
        let mut tips = Vec::new();
        for name in [self.own_ref(), self.known_ref().await?] {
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
