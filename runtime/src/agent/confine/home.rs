//! A confined agent's home folder.
//!
//! The agent can put a link anywhere in it, so the daemon reads nothing there, and writes only
//! through a handle that no path leads out of.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Plan;
use crate::{Error, Result, agent::sandbox::Reach, config::Preset, disk};

/// What the daemon has put in a home folder, so that it can take back what is no longer given. It
/// is kept beside that folder.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Given {
    links: Vec<PathBuf>,
    files: Digests,
}

/// Of each file's text, by its place.
type Digests = BTreeMap<String, String>;

pub fn make(plan: &mut Plan<'_>, reach: &mut Reach) -> Result<()> {
    let env = &plan.fence.settings.env;
    // The daemon's own name the user's settings.
    for name in Preset::SETTINGS_VARIABLES {
        match env.get(name) {
            Some(folder) => plan.lent.write.push(folder.into()),
            None => plan.unset(name),
        }
    }
    let Some(home) = plan.fence.own_home() else {
        let home = plan.program.cwd.join(env.get("HOME").cloned().unwrap_or_default());
        std::fs::create_dir_all(&home).map_err(|error| Error::io(home.display(), error))?;
        reach.writable.push(home);
        return Ok(());
    };
    disk::make_folder(&home)?;
    let folder = Dir::open_ambient_dir(&home, ambient_authority())
        .map_err(|error| Error::io(home.display(), error))?;
    let record = home.with_file_name(format!("{}+given", plan.fence.folder_name()));
    let text = disk::read_text(&record).unwrap_or_default();
    let earlier: Given = serde_json::from_str(&text).unwrap_or_default();
    let given = Given {
        links: link_what_is_lent(plan, &folder, &earlier.links),
        files: put_files(plan, &folder, &earlier.files),
    };
    if given != earlier {
        disk::write(&record, serde_json::to_string(&given).map_err(Error::internal)?)?;
    }
    plan.set("HOME", &home);
    reach.writable.push(home);
    Ok(())
}

/// A toolchain looks for `~/.rustup` in the home folder that it is given.
fn link_what_is_lent(plan: &Plan<'_>, folder: &Dir, earlier: &[PathBuf]) -> Vec<PathBuf> {
    let Some(users) = std::env::home_dir() else { return Vec::new() };
    let lent = plan.fence.settings.confine.iter().flat_map(|it| it.read.iter().chain(&it.write));
    let mut wanted: Vec<PathBuf> =
        lent.filter_map(|path| Some(path.strip_prefix(&users).ok()?.into())).collect();
    wanted.sort();

    let is_link = |place: &Path| folder.read_link_contents(place).is_ok();
    for place in earlier.iter().filter(|place| !wanted.contains(place) && is_link(place)) {
        folder.remove_file(place).ok();
    }
    for place in &wanted {
        // A tool that has missed the folder may have made one of its own.
        if !earlier.contains(place) && !is_link(place) {
            folder.rename(place, folder, unused_name_beside(place)).ok();
        }
        // Either fails where the agent, or an earlier start, has put something.
        folder.create_dir_all(place.parent().unwrap_or(place)).ok();
        folder.symlink_contents(users.join(place), place).ok();
    }
    wanted
}

/// The agent may renew its copy of a login, so a file is replaced only when its text is new.
fn put_files(plan: &Plan<'_>, folder: &Dir, earlier: &Digests) -> Digests {
    for place in earlier.keys().filter(|place| !plan.home_files.contains_key(place.as_str())) {
        folder.remove_file(place).ok();
    }
    let mut digests = Digests::new();
    for (&place, text) in &plan.home_files {
        let digest = hex::encode(Sha256::digest(text));
        let is_there = earlier.get(place) == Some(&digest) && folder.exists(place);
        if !is_there && let Err(error) = put(folder, Path::new(place), text) {
            // The agent then says that it has no login.
            tracing::warn!(%error, place, "a file can't be put in the agent's home");
            continue;
        }
        digests.insert(place.into(), digest);
    }
    digests
}

fn put(folder: &Dir, place: &Path, text: &str) -> io::Result<()> {
    folder.create_dir_all(place.parent().unwrap_or(place))?;
    let new = unused_name_beside(place);
    folder.write(&new, text)?;
    folder.rename(&new, folder, place)
}

/// One that the agent can't foresee, since to open a pipe of its making would wait for ever.
fn unused_name_beside(place: &Path) -> PathBuf {
    place.with_added_extension(uuid::Uuid::new_v4().to_string())
}
