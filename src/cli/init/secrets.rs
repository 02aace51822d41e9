//! The files that each hold one password, token or shared secret.

use std::path::Path;

use taskloom::Result;
use taskloom_runtime::internal::disk;

use crate::cli::invalid;

pub fn read(file: &Path) -> Result<String> {
    let unusable = |why: String| {
        invalid(format!("{}: {why}.", file.display()), "Name a file with the secret alone in it.")
    };
    let text = disk::read_text(file).map_err(|error| unusable(error.to_string()))?;
    match text.trim().lines().count() {
        1 => Ok(text.trim().to_owned()),
        0 => Err(unusable("the file is empty".into())),
        lines => Err(unusable(format!("the file has {lines} lines"))),
    }
}

pub fn read_if_named(file: Option<&Path>) -> Result<Option<String>> {
    file.map(read).transpose()
}

pub fn save(file: &Path, secret: &str) -> Result<()> {
    if let Some(folder) = file.parent() {
        disk::make_untracked_folder(folder)?;
    }
    disk::write(file, format!("{secret}\n"))
}
