//! The `taskloom` command: the first embedder of the library.

mod cli;
mod control;
mod http;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::demo::with_reviewers(taskloom::Helpers::new()).run();
    cli::main()
}
