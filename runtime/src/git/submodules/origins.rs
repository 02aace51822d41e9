//! Where a submodule's commits may come from. An agent can write `.gitmodules`, and the daemon
//! fetches with a person's credentials, so a URL counts only if it is a person's word.

use std::path::PathBuf;

use super::entries::gitmodules;
use crate::{Result, git::repository::Repository};

#[derive(Clone)]
pub struct Origins {
    /// The commits whose `.gitmodules` count, beside the repository's config.
    pub revisions: Vec<String>,
    /// The top of a person's own checkout, which may have the submodules already.
    pub folder: PathBuf,
}

impl Origins {
    /// The repository's `HEAD`, and every agent's `base`.
    pub fn of(repository: &Repository) -> Self {
        let bases = repository.git.config.agents.values().filter_map(|agent| agent.base.clone());
        let revisions = ["HEAD".to_owned()].into_iter().chain(bases).collect();
        Self { revisions, folder: repository.home.clone() }
    }

    /// The commits that those pin at `path`.
    pub(super) async fn of_submodule(&self, parent: &Repository, path: &str) -> Result<Self> {
        let mut revisions = Vec::new();
        for revision in &self.revisions {
            let entry = format!("{revision}:{path}");
            let arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", &entry];
            // A commit that the parent lacks pins nothing.
            revisions.extend(parent.command(&arguments).answer().await.ok().flatten());
        }
        revisions.dedup();
        Ok(Self { revisions, folder: self.folder.join(path) })
    }

    async fn setting(&self, parent: &Repository, name: &str, key: &str) -> Result<Option<String>> {
        let key = format!("submodule.{name}.{key}");
        if let Some(value) = parent.setting(&key).await? {
            return Ok(Some(value));
        }
        for revision in &self.revisions {
            if let Some(value) = gitmodules(parent, revision, &["--get", &key]).await? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    pub(super) async fn is_switched_off(&self, parent: &Repository, name: &str) -> Result<bool> {
        if self.setting(parent, name, "update").await?.as_deref() == Some("none") {
            return Ok(true);
        }
        Ok(parent.flag(&format!("submodule.{name}.active")).await? == Some(false))
    }

    pub(super) async fn url(&self, parent: &Repository, name: &str) -> Result<Option<String>> {
        let Some(url) = self.setting(parent, name, "url").await? else { return Ok(None) };
        if !url.starts_with("./") && !url.starts_with("../") {
            return Ok(Some(url));
        }
        let origin = parent.setting("remote.origin.url").await?;
        Ok(Some(relative_to(&origin.unwrap_or_else(|| self.folder.display().to_string()), &url)))
    }
}

/// A relative URL starts from its parent's, as from a folder.
fn relative_to(parent: &str, mut url: &str) -> String {
    let mut base = format!("{}/", parent.trim_end_matches('/'));
    loop {
        if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else if let Some(rest) = url.strip_prefix("../") {
            url = rest;
            base.pop();
            base.truncate(base.rfind(['/', ':']).map_or(0, |at| at + 1));
        } else {
            return base + url;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_starts_from_its_parents() {
        for (parent, url, whole) in [
            ("https://git.example/team/app.git", "../dep.git", "https://git.example/team/dep.git"),
            ("git@git.example:app", "../dep", "git@git.example:dep"),
            ("/srv/team/app/", "./../../dep", "/srv/dep"),
            ("/srv/app", "./dep", "/srv/app/dep"),
        ] {
            assert_eq!(relative_to(parent, url), whole);
        }
    }
}
