//! Secrets, from a variable or a file. They are read when they are needed, and are never part of a
//! [`Config`](super::Config).

use std::path::Path;

use crate::{Code, Error, Result, disk::read_text};

pub fn read(key: &str, variable: Option<&str>, file: Option<&Path>) -> Result<Option<String>> {
    let missing = |message, fix| Error::new(Code::InvalidConfig, message, fix);
    if let Some(variable) = variable {
        let value = std::env::var(variable).unwrap_or_default();
        if value.is_empty() {
            let message = format!("`{key}_env` names the variable {variable}, which is not set.");
            return Err(missing(message, format!("Export {variable}, or use `{key}_file`.")));
        }
        return Ok(Some(value));
    }
    let Some(file) = file else { return Ok(None) };
    let fix = format!("Put the secret in that file, alone on one line, or correct `{key}_file`.");
    let text = read_text(file)
        .map_err(|error| missing(format!("{}: {error}", file.display()), fix.clone()))?;
    match text.trim() {
        "" => Err(missing(format!("{} is empty.", file.display()), fix)),
        secret => Ok(Some(secret.to_owned())),
    }
}
