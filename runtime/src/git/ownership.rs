//! git's refusal of a repository that another user owns, which it calls "dubious ownership".

use crate::{Code, Error};

/// git ends that refusal with this command and the repository's path, in every language.
const WAY_OUT: &str = "git config --global --add safe.directory ";

/// The error with its fix, if that is what git has `said`.
pub fn refusal(said: &str) -> Option<Error> {
    let (_, rest) = said.split_once(WAY_OUT)?;
    let quoted_path = rest.lines().next()?;
    let message =
        format!("git refuses {quoted_path} for dubious ownership: it belongs to another user.");
    let fix = format!(
        "Work in a clone that the daemon's user owns. Or let that user write this one and, as that \
         user, run `{WAY_OUT}{quoted_path}`."
    );
    Some(Error::new(Code::WorkspaceFailed, message, fix))
}
