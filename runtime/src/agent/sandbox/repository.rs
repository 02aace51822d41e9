//! A worktree's common git folder, in which an agent writes objects and its own branches alone.
//!
//! git locks `packed-refs` whenever it deletes a ref, as after each commit, and prints an error if
//! it can't. But to let it write beside that file would let it move every branch. So the folder is
//! rebuilt from links into a read-only view of the real one, which stays current when files there
//! are replaced. git puts a lock beside what a file leads to within five links, and reads it
//! through any number. So the way to `packed-refs` has six, and five are in a scratch folder.

use std::path::Path;

use super::mounts::{Mount, Mounts};
use crate::{git::OWN_FOLDER, leftovers::entries};

const LIVE: &str = "taskloom-live";
const LOCKS: &str = "taskloom-locks";
const PACKED_REFS: &str = "packed-refs";
/// `MAXDEPTH` in git's `lockfile.c`.
const LINKS_FOLLOWED: usize = 5;

/// It comes after the parts that are writable.
pub fn add(mounts: &mut Mounts, common: &Path, is_confined: bool) {
    let Ok(common) = common.canonicalize() else { return };
    if is_confined {
        // `alternates` there would have the daemon's git read another repository for the agent.
        for name in ["objects/info", "objects/pack"] {
            std::fs::create_dir_all(common.join(name)).ok();
            mounts.give(&common.join(name), Mount::Readable);
        }
    }
    // A checkout that is under way may yet make the folder of submodules, and that of LFS.
    for path in entries(&common).into_iter().chain([common.join(OWN_FOLDER)]) {
        let Some(name) = path.file_name().filter(|_| !mounts.has(&path)) else { continue };
        // git takes a link named HEAD for a symbolic ref.
        if mounts.has_any_in(&path) || name == "HEAD" {
            mounts.put(&path, Mount::Readable);
        } else {
            mounts.put(&path, Mount::Link(Path::new(LIVE).join(name)));
        }
    }
    mounts.put(&common, Mount::Made);
    mounts.put(common.join(LIVE), Mount::From(common.clone()));
    // Git LFS writes there even to look at a file.
    mounts.put(common.join("lfs"), Mount::Scratch);
    mounts.put(common.join("lfs/objects"), Mount::Link(common.join(LIVE).join("lfs/objects")));

    let locks = common.join(LOCKS);
    let link = |number: usize| locks.join(number.to_string());
    mounts.put(&locks, Mount::Scratch);
    mounts.put(common.join(PACKED_REFS), Mount::Link(link(1)));
    for number in 1..LINKS_FOLLOWED {
        mounts.put(link(number), Mount::Link(link(number + 1)));
    }
    mounts.put(link(LINKS_FOLLOWED), Mount::Link(common.join(LIVE).join(PACKED_REFS)));
    // Or `git pack-refs` would move the agent's branches into a file that is gone with the sandbox.
    mounts.put(link(LINKS_FOLLOWED).with_extension("new"), Mount::Made);
}
