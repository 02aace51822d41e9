//! Tries all that a landing needs of git and of its remote, and changes no branch.

use super::{
    merge::{Lines, merge},
    push::push_command,
};
use crate::{
    Code, Error, Result,
    git::{branch::from_remote, workdir::Workdir},
    model::Target,
};

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];

pub async fn check_access(workdir: &Workdir, target: &Target) -> Result<()> {
    let repository = &workdir.repository;
    let version = repository.run(&["version"]).await?;
    if is_too_old(&version) {
        let message = format!("Landing needs git 2.38 or later, and this is {version}.");
        return Err(Error::new(Code::WorkspaceFailed, message, "Install a newer git."));
    }
    let branch = workdir.branch(target);
    let tip = branch.tip().await?;
    merge(repository, &tip, &tip, Lines::Conflict).await?;
    let Some(remote) = &target.remote else { return Ok(()) };
    // That is enough for a remote to ask who may write. Its hooks and branch rules don't run.
    let push = push_command(
        repository,
        remote,
        &["--dry-run", "--force"],
        &format!("{tip}:{}", branch.name()),
    );
    from_remote(remote, push).await.map_err(|error| Error {
        fix: format!("It can be read. Give the daemon's user the right to push to {remote} too."),
        ..error
    })
}

/// `version` is as in `git version 2.39.5 (Apple Git-154)`.
fn is_too_old(version: &str) -> bool {
    let numbers =
        version.trim_start_matches("git version ").split('.').map_while(|it| it.parse().ok());
    numbers.take(2).collect::<Vec<u32>>().as_slice() < OLDEST_GIT.as_slice()
}

#[cfg(test)]
mod tests {
    use super::is_too_old;

    #[test]
    fn versions_are_compared_by_number() {
        assert!(is_too_old("git version 2.37.7") && is_too_old("git version 2.9.5"));
        assert!(!is_too_old("git version 2.38.0") && !is_too_old("git version 3.0.0.rc1"));
        assert!(!is_too_old("git version 2.39.5 (Apple Git-154)"));
    }
}
