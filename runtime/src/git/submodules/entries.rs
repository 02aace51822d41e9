//! What a tree says of its submodules.

use crate::{Result, git::repository::Repository};

/// A submodule's entry in a tree.
pub struct Link {
    pub path: String,
    pub commit: String,
    /// A nested repository that was added by accident has none.
    pub name: Option<String>,
}

pub async fn links_in(repository: &Repository, tree: &str) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    // With `-d` it lists folders and submodules, and no files.
    for entry in repository.run(&["ls-tree", "-r", "-d", "-z", tree]).await?.split('\0') {
        let Some(link) = entry.strip_prefix("160000 commit ") else { continue };
        let Some((commit, path)) = link.split_once('\t') else { continue };
        links.push(Link { path: path.to_owned(), commit: commit.to_owned(), name: None });
    }
    if links.is_empty() {
        return Ok(links);
    }
    let query = ["-z", "--get-regexp", r"^submodule\..*\.path$"];
    let paths = gitmodules(repository, tree, &query).await?.unwrap_or_default();
    for (key, path) in paths.split('\0').filter_map(|entry| entry.split_once('\n')) {
        let name = key.strip_prefix("submodule.").and_then(|key| key.strip_suffix(".path"));
        if let Some(link) = links.iter_mut().find(|link| link.path == path) {
            link.name = name.map(str::to_owned);
        }
    }
    Ok(links)
}

/// The same, where those with no name don't matter. Most trees then need not be read.
pub async fn named_links_in(repository: &Repository, tree: &str) -> Result<Vec<Link>> {
    if !repository.has_path(tree, ".gitmodules".as_ref()).await? {
        return Ok(Vec::new());
    }
    links_in(repository, tree).await
}

/// Asks `git config` about the `.gitmodules` of a tree.
pub(super) async fn gitmodules(
    repository: &Repository,
    tree: &str,
    query: &[&str],
) -> Result<Option<String>> {
    let blob = format!("--blob={tree}:.gitmodules");
    repository.command(&[&["config", "--no-includes", &blob], query].concat()).answer().await
}
