//! An author with no model, so that a team without a coding agent can try a landing. It adds what
//! it is told to a file of notes, and lands that.

use std::{io::ErrorKind, path::Path};

use serde_json::json;
use taskloom::{Helpers, LandingStatus, Turn};

use crate::reviewers::Failure;

pub const NAME: &str = "scribe";
pub const FILE: &str = "NOTES.md";
const TITLE_CHARACTERS: usize = 60;

pub fn with_scribe(helpers: Helpers) -> Helpers {
    helpers.agent(NAME, play)
}

async fn play(turn: Turn) -> Result<String, Failure> {
    match turn.landing() {
        Some(LandingStatus::Landed) => return Ok("The note has landed.".into()),
        Some(_) => return Ok("The note has not landed. Give me another in a new thread.".into()),
        None => {}
    }
    let note = without_mention(turn.request());
    let Some(first_line) = note.lines().next() else {
        return Ok(format!("Write a note after my name, and I add it to {FILE} and land that."));
    };
    append(&turn.workdir().join(FILE), note)?;
    // Cut short, a credential in it would not be recognised and masked.
    if first_line.chars().count() > TITLE_CHARACTERS {
        return land(&turn, "Add a note").await;
    }
    land(&turn, &format!("Add a note: {first_line}")).await
}

/// Returns the turn's text.
pub async fn land(turn: &Turn, title: &str) -> Result<String, Failure> {
    let result = turn.call("land", json!({"title": title})).await?;
    match result["message"].as_str() {
        Some(refusal) => Err(refusal.into()),
        None => Ok("I have made the change, and asked to land it.".into()),
    }
}

fn without_mention(request: &str) -> &str {
    let request = request.trim();
    let (first, rest) = request.split_once(char::is_whitespace).unwrap_or((request, ""));
    let name = first.trim_start_matches('@').split([':', ',']).next().unwrap_or_default();
    if name.eq_ignore_ascii_case(NAME) { rest.trim_start() } else { request }
}

fn append(file: &Path, note: &str) -> Result<(), Failure> {
    if file.is_symlink() {
        return Err(format!("{FILE} is a link, which may lead out of the repository").into());
    }
    let mut notes = match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let line = format!("- {note}\n");
    // A turn that was interrupted runs again.
    if notes.ends_with(line.as_bytes()) {
        return Ok(());
    }
    if notes.last().is_some_and(|last| *last != b'\n') {
        notes.push(b'\n');
    }
    notes.extend(line.bytes());
    Ok(std::fs::write(file, notes)?)
}
