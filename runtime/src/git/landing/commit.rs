//! Makes the one commit that a landing adds.

use taskloom_transports::UserId;

use super::Job;
use crate::{Error, Result, model::Merged, render::landing::commit::message};

impl Job<'_> {
    /// It has the files that were checked. `parents` lead to the commit that they were checked on.
    pub(super) async fn commit(
        &self,
        round: &Merged,
        parents: &[String],
        requesters: &[UserId],
    ) -> Result<String> {
        let repository = self.repository;
        let (tree, is_signed) =
            tokio::try_join!(repository.tree_of(&round.commit), repository.flag("commit.gpgSign"))?;
        let is_signed = is_signed == Some(true);
        let signing = if is_signed { "--gpg-sign" } else { "--no-gpg-sign" };

        let (name, address) = self.author();
        let mut arguments = vec!["commit-tree", &tree, signing];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        let mut commit = repository.command(&arguments);
        commit = commit.personal().with("i18n.commitEncoding=UTF-8");
        commit = commit.env("GIT_AUTHOR_NAME", &name).env("GIT_AUTHOR_EMAIL", &address);
        // A signature is that of its committer, whom the config then names.
        let named = repository.command(&["config", "--get", "user.email"]).personal();
        if !is_signed || named.answer().await?.is_none() {
            commit = commit.env("GIT_COMMITTER_NAME", &name).env("GIT_COMMITTER_EMAIL", &address);
        }
        let made = commit.input(message(self.landing, requesters).into_bytes()).text().await;
        if !is_signed {
            return made;
        }
        let fix = "The repository has `commit.gpgSign`: give the daemon its key, with no passphrase to type.";
        made.map_err(|error| Error { fix: fix.into(), ..error })
    }

    /// A name and an address: those of `author`, or the agent's with its account's server.
    fn author(&self) -> (String, String) {
        if let Some((name, address)) = self.landing.rules.author_parts() {
            return (name.to_owned(), address.to_owned());
        }
        let agent = &self.landing.author.agent;
        let user = self.repository.git.config.user_of(agent);
        let parts =
            user.as_ref().and_then(|user| user.as_str().trim_start_matches('@').split_once(':'));
        let (local, server) = parts.unwrap_or((agent, "localhost"));
        let host = server.split(':').next().unwrap_or(server);
        (agent.clone(), format!("{local}@{host}"))
    }
}
