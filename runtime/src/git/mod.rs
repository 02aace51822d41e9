//! All of the daemon's git. It runs outside any sandbox, in folders that agents write and in
//! repositories that people own, so it keeps to these rules:
//!
//! - **It names its repository, work tree and index outright.** git looks for a repository only
//!   from a configured `workdir`, and `trust` checks what it finds. Nothing in a worktree, its
//!   `.git` file and its `HEAD` included, decides what a command changes.
//! - **It reads a repository's common config alone,** never that of a worktree or of a nested
//!   repository. So it uses no command that starts another git in a submodule, as `status`, `add`
//!   and `submodule` do.
//! - **It works on an index of its own,** so it neither needs nor leaves an `index.lock`.
//! - **It writes only refs that it has made,** follows no symbolic one, and moves no branch that
//!   somebody else has checked out.
//!   A landing is the one exception: it moves its branch, and has a checkout of that follow.
//! - **It ends with its caller and with the daemon.** What it leaves half done is marked, and
//!   finished before an agent is prompted there. Only a mere lookup has no warden: after a
//!   `kill -9` it ends by itself, or at the next start.

mod branch;
mod checkout;
mod command;
mod index;
mod kept_index;
pub mod landing;
mod locks;
pub mod ownership;
mod pointers;
mod pull;
mod remote;
mod repository;
mod seal;
mod settings;
mod snapshot;
mod submodules;
mod trust;
mod workdir;
pub mod worktree;

use sha2::{Digest, Sha256};

pub use self::{
    checkout::Checkout,
    command::{Git, failed},
    settings::write_settings,
    trust::note_sandboxed_start,
    workdir::{Start, Workdir},
};

/// The daemon's folder in a repository's common git folder.
pub const OWN_FOLDER: &str = "taskloom";

/// A name for a ref or a file that stands for `text`. Such names are stored, so it never changes.
fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
