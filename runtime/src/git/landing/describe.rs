//! What a merged change does: its files, and its diff.

use std::path::{Component, Path, PathBuf};

use super::{Job, lfs};
use crate::{
    Error, Result,
    decide::{
        credentials::{files_with_credentials, masked_patch},
        protect::Protected,
    },
    git::index::{Index, scratch_folder},
    model::{ChangedFile, File, Files, Finding},
    render::{clip, landing::commit::description},
};

/// Homeservers take 50 MiB by default, and a post is stored whole until it has left.
const MAX_DIFF_BYTES: u64 = 16 << 20;
/// How many paths of each kind a landing stores.
const KEPT: usize = 100;
const KEPT_PATH_BYTES: usize = 500;

impl Job<'_> {
    /// With no work tree and no index, git reads no `.gitattributes` that could hide a file.
    async fn diff(&self, options: &[&str], commits: [&str; 2]) -> Result<(String, bool)> {
        let no_files = scratch_folder()?;
        let index = Index::empty(self.repository, no_files.path())?;
        let always =
            ["diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];
        let diff = index.command(&[&always[..], options, &commits].concat());
        diff.with("core.quotePath=false").start_of_text(MAX_DIFF_BYTES).await
    }

    /// The same for a patch, with the contents of the files in LFS.
    async fn patch(&self, options: &[&str], commits: [&str; 2]) -> Result<(String, bool)> {
        let (mut patch, is_cut_short) = self.diff(options, commits).await?;
        let Some(objects) = self.lfs_objects().await? else { return Ok((patch, is_cut_short)) };
        let room = (MAX_DIFF_BYTES as usize).saturating_sub(patch.len());
        let reading = tokio::task::spawn_blocking(move || {
            let contents = lfs::contents(&patch, &objects, room);
            patch.push_str(&contents);
            (patch, is_cut_short || contents.len() > room)
        });
        reading.await.map_err(Error::internal)
    }

    /// What protected symbolic links lead to. A change there is one of theirs.
    async fn protected_targets(&self, rules: &Protected, commit: &str) -> Result<Vec<PathBuf>> {
        let listing = self.repository.run(&["ls-tree", "-r", "-z", "--full-tree", commit]).await?;
        let links =
            listing.split('\0').filter_map(|it| it.strip_prefix("120000 blob ")?.split_once('\t'));
        let mut targets = Vec::new();
        let protected: Vec<_> = links.filter(|(_, path)| rules.covers(path)).take(KEPT).collect();
        for (blob, path) in protected {
            let target = self.repository.run(&["cat-file", "blob", blob]).await?;
            targets.push(without_dots(&Path::new(path).with_file_name(target)));
        }
        Ok(targets)
    }

    pub(super) async fn files(&self, parent: &str, commit: &str) -> Result<Files> {
        let rules = Protected::by(&self.landing.rules.protect).map_err(Error::internal)?;
        let (targets, (listing, lacks_files), (patch, lacks_lines)) = tokio::try_join!(
            self.protected_targets(&rules, commit),
            self.diff(&["-M", "--numstat", "-z"], [parent, commit]),
            self.patch(&["-M", "--text", "--unified=0", "--no-prefix"], [parent, commit]),
        )?;
        let mut listed = changed_files(&listing);
        let paths = listed.iter().flat_map(|file| file.from.iter().chain([&file.path]));
        let is_a_target = |path: &str| targets.iter().any(|it| Path::new(path).starts_with(it));
        let protected: Vec<_> =
            paths.filter(|path| rules.covers(path) || is_a_target(path)).cloned().collect();

        let searching = tokio::task::spawn_blocking(move || files_with_credentials(&patch));
        let with_credentials = searching.await.map_err(Error::internal)?;

        let lines = listed.iter().filter_map(|file| file.lines);
        let (added, removed) = lines.fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1));
        let count = listed.len();
        listed.truncate(KEPT);
        Ok(Files {
            count,
            added,
            removed,
            listed,
            protected_count: protected.len(),
            protected: first_few(&protected),
            with_credentials: first_few(&with_credentials),
            is_unsearched: lacks_files || lacks_lines,
        })
    }

    /// The diff for its card, below its whole message.
    pub async fn describe(&self) -> Result<Finding> {
        let round = self.round()?;
        let (patch, is_cut_short) =
            self.patch(&["-M", "--patch"], [&round.parent, &round.commit]).await?;
        // Indented, as git's log has it, so that no line of it passes for one of the diff.
        let message: String =
            description(self.landing).lines().flat_map(|line| ["    ", line, "\n"]).collect();
        let masking =
            tokio::task::spawn_blocking(move || masked_patch(&format!("{message}\n{patch}")));
        let text = masking.await.map_err(Error::internal)?;
        let name = format!("{}.diff", self.landing.id);
        Ok(Finding::Described(File::Text { name, text }, is_cut_short))
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            Component::CurDir => {}
            name => plain.push(name),
        }
    }
    plain
}

pub(super) fn first_few(paths: &[String]) -> Vec<String> {
    paths.iter().take(KEPT).map(|path| clip(path, KEPT_PATH_BYTES)).collect()
}

/// Reads `--numstat -z`. A renamed file has an empty path there, and then its old and its new one.
fn changed_files(listing: &str) -> Vec<ChangedFile> {
    let mut files = Vec::new();
    let mut fields = listing.split_terminator('\0');
    while let Some(field) = fields.next() {
        let mut parts = field.splitn(3, '\t');
        let mut number = || parts.next().and_then(|it| it.parse().ok());
        let lines = number().zip(number());
        let (from, path) = match parts.next() {
            Some("") => (fields.next(), fields.next()),
            path => (None, path),
        };
        let Some(path) = path else { break };
        files.push(ChangedFile { path: path.to_owned(), from: from.map(str::to_owned), lines });
    }
    files
}
