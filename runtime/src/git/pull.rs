//! Fetches somebody's pull request for its review.

use taskloom_forges::{Place, Pull};

use super::{digest, remote::Remote, workdir::Workdir};
use crate::{
    Result,
    model::{Home, Snapshot, Target},
};

impl Workdir {
    /// Its head, with the commit at which that left its base. `forge` is the name of `place`.
    pub async fn fetch_pull(&self, forge: &str, place: &Place, pull: &Pull) -> Result<Snapshot> {
        let repository = &self.repository;
        let remote = Remote::of_forge(repository, forge)?;
        let own = format!("refs/taskloom/pulls/{}/{}", digest(place.git_url()), pull.number);
        remote.fetch(&place.head_ref(pull.number), &own).await?;
        // A forge moves that ref a moment after a push.
        let Some(commit) = repository.commit_of(&own).await?.filter(|it| *it == pull.head) else {
            return Err(remote.failure("Its git does not have the pull request's head yet."));
        };
        let target = Target { home: Home::Forge(forge.into()), branch: pull.base.clone() };
        let tip = self.branch(&target).tip().await?;
        let base = repository.merge_base(&tip, &commit).await?.unwrap_or(tip);
        Ok(Snapshot {
            repository: repository.dir.clone(),
            commit,
            base: Some(base),
            previous: None,
            of_worktree: true,
            same_files: None,
        })
    }
}
