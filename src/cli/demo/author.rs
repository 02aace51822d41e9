//! The small project of `demo --land`, and an author with no model that knows two changes to it.

use taskloom::{Helpers, LandingStatus, Turn};

use crate::{cli::scribe, reviewers::Failure};

pub const NAME: &str = "demo-author";
pub const FOLDER: &str = "taskloom-demo";
/// It runs every script in the folder.
pub const CHECK: &str = "cd taskloom-demo && for script in *.sh; do sh -e $script || exit 1; done";

type Files = &'static [(&'static str, &'static str)];

pub const PROJECT: Files =
    &[("lib.sh", "greet() { echo \"Hello, $1\"; }\n"), ("morning.sh", ". ./lib.sh\ngreet sun\n")];

/// They touch different files, so git merges them. The second calls what the first removes.
pub const CHANGES: [(&str, Files); 2] = [
    (
        "Rename greet to welcome",
        &[
            ("lib.sh", "welcome() { echo \"Hello, $1\"; }\n"),
            ("morning.sh", ". ./lib.sh\nwelcome sun\n"),
        ],
    ),
    ("Greet the moon too", &[("evening.sh", ". ./lib.sh\ngreet moon\n")]),
];

pub fn with_author(helpers: Helpers) -> Helpers {
    helpers.agent(NAME, play)
}

async fn play(turn: Turn) -> Result<String, Failure> {
    match turn.landing() {
        Some(LandingStatus::Landed) => return Ok("It is on main.".into()),
        Some(_) => {
            return Ok("It came back to me. A model would now fix it, and land again.".into());
        }
        None => {}
    }
    let asked_for = CHANGES.iter().find(|(title, _)| turn.request().contains(title));
    let (title, files) = asked_for.ok_or("I know two changes, and that is neither")?;
    for (name, text) in *files {
        std::fs::write(turn.workdir().join(FOLDER).join(name), text)?;
    }
    scribe::land(&turn, title).await
}
