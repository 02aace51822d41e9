//! Where sockets live. Linux allows a socket's path 107 bytes, so names have a fixed width,
//! whatever ids they stand for.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// 107 bytes, less a slash and a name of 25.
pub const MAX_RUN_DIR_BYTES: usize = 81;

/// The socket of `agent` in `thread`.
pub fn socket_path(run_dir: &Path, agent: &str, thread: &str) -> PathBuf {
    let digest =
        Sha256::new().chain_update(agent).chain_update([0]).chain_update(thread).finalize();
    run_dir.join(format!("context-{}.sock", hex::encode(&digest[..6])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_run_dir_just_fits_whatever_the_ids() {
        let run_dir = PathBuf::from("/".repeat(MAX_RUN_DIR_BYTES - 1) + "r");
        assert_eq!(socket_path(&run_dir, &"é".repeat(500), "t").as_os_str().len(), 107);
        assert_ne!(socket_path(&run_dir, "ab", "c"), socket_path(&run_dir, "a", "bc"));
    }
}
