//! Finds a folder's git repository, for `init` and `doctor`.

use std::path::{Path, PathBuf};

use taskloom::Result;
use taskloom_runtime::internal::ownership_refusal;

use crate::reviewers::git;

/// Its common git folder. One that git refuses to this user is an error, and not taken for none.
pub async fn find(folder: &Path) -> Result<Option<PathBuf>> {
    match git(folder, &["rev-parse", "--path-format=absolute", "--git-common-dir"]).await {
        Ok(path) => Ok(Some(path.trim_end_matches('\n').into())),
        Err(said) => ownership_refusal(&said).map_or(Ok(None), Err),
    }
}
