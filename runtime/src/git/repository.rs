//! A repository's objects, refs and config, apart from any of its checkouts.

use std::path::{Path, PathBuf};

use super::command::{Command, Git};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Repository {
    pub(super) git: Git,
    /// Its common git folder.
    pub(super) dir: PathBuf,
    /// Where its commands run, which a remote's relative path starts from.
    pub(super) home: PathBuf,
    /// A further folder of objects that its commands read.
    pub(super) more_objects: Option<PathBuf>,
}

impl Repository {
    pub(super) fn at(git: &Git, dir: PathBuf) -> Self {
        Self { git: git.clone(), home: dir.clone(), dir, more_objects: None }
    }

    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let command = self.git.command(&self.home, arguments);
        let command = command.env("GIT_DIR", &self.dir).env("GIT_WORK_TREE", &self.home);
        let Some(objects) = &self.more_objects else { return command };
        // Unquoted, it would end at a colon.
        let escaped = objects.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{escaped}\""))
    }

    pub(super) async fn run(&self, arguments: &[&str]) -> Result<String> {
        self.command(arguments).text().await
    }

    /// The commit that `name` stands for, if there is one.
    pub(super) async fn commit_of(&self, name: &str) -> Result<Option<String>> {
        let commit = format!("{name}^{{commit}}");
        let arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", &commit];
        self.command(&arguments).answer().await
    }

    /// The same for several refs or ids at once. No name may have a line break.
    pub(super) async fn commits_of<const N: usize>(
        &self,
        names: [&str; N],
    ) -> Result<[Option<String>; N]> {
        let questions = names.map(|name| format!("{name}^{{commit}}\n")).concat();
        let lookup = self.command(&["cat-file", "--batch-check=%(objectname)"]);
        let answers = lookup.input(questions.into_bytes()).text().await?;
        // One that is not there has a line like `NAME missing`.
        let commit = |line: &str| (!line.contains(' ')).then(|| line.to_owned());
        let commits: Vec<_> = answers.lines().map(commit).collect();
        commits.try_into().map_err(|_| Error::internal("git has not answered for each name."))
    }

    pub(super) async fn tree_of(&self, commit: &str) -> Result<String> {
        self.run(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await
    }

    pub(super) async fn has_path(&self, tree: &str, path: &Path) -> Result<bool> {
        let entry = format!("{tree}:{}", path.display());
        Ok(self.command(&["rev-parse", "--verify", "--quiet", &entry]).answer().await?.is_some())
    }

    pub(super) async fn is_ancestor(&self, ancestor: &str, of: &str) -> Result<bool> {
        let answer = self.command(&["merge-base", "--is-ancestor", ancestor, of]).answer().await?;
        Ok(answer.is_some())
    }

    pub(super) async fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.command(&["merge-base", one, other]).answer().await
    }

    pub(super) async fn setting(&self, key: &str) -> Result<Option<String>> {
        self.command(&["config", "--get", "--", key]).answer().await
    }

    /// A setting that is true or false, as the repository itself has it. `None` if it is not set.
    pub(super) async fn flag(&self, key: &str) -> Result<Option<bool>> {
        let asks = self.command(&["config", "--type=bool", "--get", key]).personal();
        Ok(asks.answer().await?.map(|value| value == "true"))
    }

    pub(super) async fn commit_work(&self, tree: &str, parents: &[&str]) -> Result<String> {
        self.commit_as("Uncommitted work", tree, parents).await
    }

    /// A commit of the daemon's own. `message` is in its own words too.
    pub(super) async fn commit_as(
        &self,
        message: &str,
        tree: &str,
        parents: &[&str],
    ) -> Result<String> {
        let mut arguments = vec!["commit-tree", tree, "-m", message];
        for parent in parents {
            arguments.extend(["-p", parent]);
        }
        self.run(&arguments).await
    }

    pub(super) async fn set_ref(&self, name: &str, commit: &str) -> Result<()> {
        self.remove_links_to(name);
        self.run(&["update-ref", "--no-deref", name, commit]).await?;
        Ok(())
    }

    pub(super) async fn delete_ref(&self, name: &str) -> Result<()> {
        self.remove_links_to(name);
        self.run(&["update-ref", "--no-deref", "-d", name]).await?;
        Ok(())
    }

    /// Sets one ref and deletes others, with one git. None of them may be a branch.
    pub(super) async fn set_and_delete(
        &self,
        (name, commit): (&str, &str),
        deleted: &[&str],
    ) -> Result<()> {
        let mut orders = format!("update {name} {commit}\n");
        orders.extend(deleted.iter().flat_map(|name| ["delete ", name, "\n"]));
        let update = self.command(&["update-ref", "--no-deref", "--stdin"]);
        update.input(orders.into_bytes()).bytes().await?;
        Ok(())
    }

    /// A sandboxed agent can write the daemon's branches and their logs, and git would write
    /// through a symbolic link there.
    fn remove_links_to(&self, name: &str) {
        let Some(name) = name.strip_prefix("refs/heads/taskloom/") else { return };
        for folder in ["refs/heads/taskloom", "logs/refs/heads/taskloom"] {
            let mut path = self.dir.join(folder);
            for part in name.split('/') {
                path.push(part);
                if path.is_symlink() {
                    std::fs::remove_file(&path).ok();
                }
            }
        }
    }

    /// Whether a branch, by its full name, is checked out anywhere.
    pub(super) async fn is_checked_out(&self, branch: &str) -> Result<bool> {
        Ok(!self.run(&["for-each-ref", "--format=%(worktreepath)", branch]).await?.is_empty())
    }

    /// Keeps a commit from git's own clean-up, unless a person's ref or a saved one does.
    pub(super) async fn keep(&self, commit: &str) -> Result<()> {
        let lasting = ["--exclude=taskloom/*", "--branches", "--tags", "--remotes"];
        let saved = "--glob=refs/taskloom/saved";
        let arguments = [&["rev-list", "--max-count=1", commit, "--not", saved], &lasting[..]];
        if self.run(&arguments.concat()).await?.is_empty() {
            return Ok(());
        }
        self.set_ref(&format!("refs/taskloom/saved/{commit}"), commit).await
    }
}
