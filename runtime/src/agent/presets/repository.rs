//! Finds and reads the agent settings that a repository brings along. They are untrusted: any
//! commit can change them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{config::Agent, disk};

/// Those of `names` that are in `cwd`, or above it up to the top of its repository. What is in the
/// home folder is the user's own.
pub fn find(settings: &Agent, cwd: &Path, names: &[&str]) -> Vec<PathBuf> {
    let home = home(settings);
    let mut found = Vec::new();
    for folder in cwd.ancestors().take_while(|folder| Some(*folder) != home.as_deref()) {
        let paths = names.iter().map(|name| folder.join(name));
        found.extend(paths.filter(|path| path.symlink_metadata().is_ok()));
        if folder.join(".git").exists() {
            break;
        }
    }
    found
}

/// The agent's home folder.
pub fn home(settings: &Agent) -> Option<PathBuf> {
    settings.env.get("HOME").map(PathBuf::from).or_else(std::env::home_dir)
}

/// A file of JSON, which may have comments. `None` if it is anything else.
pub fn read(path: &Path) -> Option<Value> {
    // Opening a pipe would wait for ever.
    if !path.is_file() {
        return None;
    }
    let text = disk::read_text(path).ok()?;
    if let Ok(settings) = serde_json::from_str(&text) {
        return Some(settings);
    }
    // The parser for comments has no limit on nesting, and no real settings come near this many
    // brackets.
    if text.matches(['[', '{']).count() > 200 {
        return None;
    }
    json5::from_str(&text).ok()
}
