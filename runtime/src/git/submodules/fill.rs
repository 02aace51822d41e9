//! Checks out and repairs the submodules of a worktree.

use std::path::Path;

use super::{Link, Source, Submodule, git_folder_of, leads_inside, named_links_in};
use crate::{
    Code, Error, Result, disk,
    git::{
        checkout::{Checkout, Present, remove_folder},
        command::failed,
        locks,
        pointers::read_small,
    },
    leftovers::entries,
};

/// In a git folder that the daemon has made.
const OURS: &str = "taskloom";
/// In such a folder, while its files are not whole.
const FILLING: &str = "taskloom-filling";

/// What to do with a submodule that has files.
#[derive(Clone, Copy)]
pub enum Existing<'a> {
    Keep,
    /// Its work has been saved, in this snapshot of its parent if there is one.
    Replace(Option<&'a str>),
}

/// Gives a worktree the submodules of `commit`, nested ones too.
pub async fn fill(parent: &Checkout, commit: &str, existing: Existing<'_>) -> Result<()> {
    let list_saved = async {
        match existing {
            Existing::Replace(Some(snapshot)) => named_links_in(&parent.repository, snapshot).await,
            _ => Ok(Vec::new()),
        }
    };
    let (links, saved) = tokio::try_join!(named_links_in(&parent.repository, commit), list_saved)?;
    for old in saved.iter().filter(|old| links.iter().all(|link| link.path != old.path)) {
        remove_dropped(parent, old).await?;
    }
    for link in &links {
        let Some(submodule) = Submodule::of(parent, link).await? else { continue };
        if parent.origins.is_switched_off(&parent.repository, &submodule.name).await? {
            continue;
        }
        locks::remove_stale(&submodule.checkout, &[]);
        let top = &submodule.checkout.top;
        let is_unfilled = submodule.has_mark(FILLING) || (top.is_dir() && entries(top).is_empty());
        if is_unfilled || matches!(existing, Existing::Replace(_)) {
            let old = saved.iter().find(|old| old.path == link.path && old.name == link.name);
            let from = old.filter(|_| !is_unfilled).map(|old| old.commit.as_str());
            submodule.check_out(parent, &link.commit, from).await?;
        } else if top.is_dir() {
            submodule.repair(parent, &link.commit).await?;
        }
    }
    Ok(())
}

/// git leaves the folder of a submodule behind that a commit no longer has.
async fn remove_dropped(parent: &Checkout, old: &Link) -> Result<()> {
    match Submodule::of(parent, old).await? {
        Some(submodule) if submodule.is_ours() => remove_folder(&submodule.checkout.top).await,
        _ => Ok(()),
    }
}

impl Submodule {
    fn has_mark(&self, mark: &str) -> bool {
        self.checkout.own_dir.join(mark).exists()
    }

    /// Whether its folder is linked to a repository that the daemon has made.
    fn is_ours(&self) -> bool {
        let Checkout { top, own_dir, .. } = &self.checkout;
        self.has_mark(OURS) && git_folder_of(top) == own_dir.canonicalize().ok()
    }

    async fn check_out(
        &self,
        parent: &Checkout,
        commit: &str,
        mut from: Option<&str>,
    ) -> Result<()> {
        let checkout = &self.checkout;
        self.obtain(parent, commit).await?;
        if !self.is_ours() {
            from = None;
            if git_folder_of(&checkout.top).is_some() {
                move_aside(checkout, &checkout.top)?;
            }
        }
        self.make_repository(commit).await?;
        checkout.write(&checkout.own_dir.join(FILLING), b"")?;
        self.link().await?;
        checkout.point(&checkout.own_dir.join("HEAD"), "", Path::new(commit))?;
        checkout.fill(commit, from.map_or(Present::Nothing, Present::Saved)).await?;
        Box::pin(fill(checkout, commit, Existing::Replace(from))).await?;
        std::fs::remove_file(checkout.own_dir.join(FILLING)).ok();
        Ok(())
    }

    /// Leaves its files as they are, and a repository of somebody else's making too.
    async fn repair(&self, parent: &Checkout, commit: &str) -> Result<()> {
        let checkout = &self.checkout;
        let is_cut_off = git_folder_of(&checkout.top).is_none();
        if is_cut_off && !checkout.own_dir.exists() {
            // With no `.git` at all, it has become a plain folder.
            if !checkout.top.join(".git").exists() {
                return Ok(());
            }
            self.obtain(parent, commit).await?;
            self.make_repository(commit).await?;
            checkout.unstage(commit).await?;
        }
        if is_cut_off || self.is_ours() {
            self.link().await?;
        }
        if self.is_ours() && self.store.has(commit).await? {
            Box::pin(fill(checkout, commit, Existing::Keep)).await?;
        }
        Ok(())
    }

    /// Gets `commit` into the store: from a person's own checkout if that has it.
    async fn obtain(&self, parent: &Checkout, commit: &str) -> Result<()> {
        self.store.make(commit).await?;
        let store = &self.store.repository;
        let url = parent.origins.url(&parent.repository, &self.name).await?;
        if let Some(url) = &url
            && store.setting("remote.origin.url").await?.as_ref() != Some(url)
        {
            let set = store.run(&["config", "--", "remote.origin.url", url]).await;
            // Another thread may be writing the same just now.
            set.inspect_err(|error| tracing::debug!(%error, "a submodule's URL is not set")).ok();
        }
        if self.store.has(commit).await? {
            return Ok(());
        }
        if let Some(persons) = git_folder_of(&self.checkout.origins.folder)
            && self.store.take(commit, &Source { git_folder: &persons, bounds: None }).await.is_ok()
        {
            return Ok(());
        }
        let fetched = match url {
            Some(_) => self.store.fetch(commit).await,
            None => Err(failed("only an agent's files name its URL.".into())),
        };
        fetched.map_err(|error| self.unavailable(parent, &error))
    }

    fn unavailable(&self, parent: &Checkout, why: &Error) -> Error {
        let name = &self.name;
        let message = format!("The submodule {name} can't be checked out: {}", why.message);
        let fix = format!(
            "In {}, run `git submodule update --init --recursive`, and fetch that commit. To work \
             without it, run `git config submodule.{name}.update none` there.",
            parent.origins.folder.display()
        );
        Error::new(Code::WorkspaceFailed, message, fix)
    }

    /// Makes the repository that the agent's git uses, detached at `commit`, unless it has one.
    async fn make_repository(&self, commit: &str) -> Result<()> {
        if self.has_mark(OURS) {
            return Ok(());
        }
        let checkout = &self.checkout;
        let scratch = self.store.new_repository(commit).await?;
        let new = scratch.path().join("new");
        let mut settings = vec![("core.bare", "false".to_owned())];
        if let Some(url) = self.store.repository.setting("remote.origin.url").await? {
            settings.push(("remote.origin.url", url));
            settings.push(("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*".into()));
        }
        for (key, value) in settings {
            let set = ["config", "--file=config", "--", key, &value];
            checkout.repository.git.command(&new, &set).text().await?;
        }
        checkout.point(&new.join("HEAD"), "", Path::new(commit))?;
        checkout.write(&new.join(OURS), b"")?;
        if checkout.own_dir.exists() {
            move_aside(checkout, &checkout.own_dir)?;
        }
        let io = |error| Error::io(checkout.own_dir.display(), error);
        std::fs::create_dir_all(checkout.own_dir.parent().unwrap_or(&new)).map_err(io)?;
        std::fs::rename(new, &checkout.own_dir).map_err(io)
    }

    /// Has its folder, its repository and the store find each other, wherever they have moved.
    async fn link(&self) -> Result<()> {
        let checkout = &self.checkout;
        let Checkout { top, own_dir, .. } = checkout;
        let store = &self.store.repository;
        if self.has_mark(OURS) && leads_inside(own_dir, Path::new("objects/info")) {
            checkout.point(
                &own_dir.join("objects/info/alternates"),
                "",
                &store.dir.join("objects"),
            )?;
            if let Some(shallow) = read_small(&store.dir.join("shallow")) {
                checkout.write(&own_dir.join("shallow"), shallow.as_bytes())?;
            }
        }
        if git_folder_of(top) == own_dir.canonicalize().ok() {
            return Ok(());
        }
        // `git submodule update` sets this, and it leads to where the folder was.
        let config = own_dir.join("config");
        if config.symlink_metadata().is_ok_and(|it| it.is_file()) {
            let file = format!("--file={}", config.display());
            store
                .git
                .command(Path::new("/"), &["config", &file, "--unset", "core.worktree"])
                .text()
                .await
                .ok();
        }
        std::fs::create_dir_all(top).map_err(|error| Error::io(top.display(), error))?;
        checkout.point(&top.join(".git"), "gitdir: ", own_dir)
    }
}

/// It is of somebody else's making, and may hold what no snapshot does.
fn move_aside(checkout: &Checkout, folder: &Path) -> Result<()> {
    let name = format!("replaced-{}", uuid::Uuid::new_v4().simple());
    // Each stays on its own file system.
    let place = if folder == checkout.own_dir {
        checkout.common_dir().join(name)
    } else {
        let replaced = checkout.repository.git.config.data_dir.join("replaced");
        disk::make_folder(&replaced)?;
        replaced.join(name)
    };
    tracing::warn!(from = %folder.display(), to = %place.display(), "moving a repository aside");
    std::fs::rename(folder, &place).map_err(|error| Error::io(folder.display(), error))
}
