//! The `taskloom` command: the first embedder of the library.
//!
//! It is built without the feature `cli` too, where it serves as a helper program alone. With
//! `required-features`, cargo would skip it, and leave an older binary in its place.

#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod control;
#[cfg(feature = "cli")]
mod feed;
#[cfg(feature = "cli")]
mod http;
mod reviewers;

use std::process::ExitCode;

#[cfg(feature = "cli")]
use self::cli::main as run_command;

fn main() -> ExitCode {
    let helpers = reviewers::with_reviewers(taskloom::Helpers::new());
    #[cfg(feature = "cli")]
    let helpers = cli::with_scribe(cli::with_author(helpers));
    helpers.run();
    run_command()
}

#[cfg(not(feature = "cli"))]
fn run_command() -> ExitCode {
    let error = taskloom::Error::new(
        taskloom::Code::InvalidConfig,
        "This taskloom was built without its command line.",
        "Build or install it again with `--features cli`.",
    );
    eprintln!("error: {error}");
    ExitCode::from(2)
}
