//! `schedule`.

use std::process::ExitCode;

use taskloom::{Config, Result, Task};

use super::{Format, assign, exit_code};
use crate::control::{Request, ask};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start a schedule's task now; its next run stays as it is
    Run {
        /// Its number, as `taskloom status` shows it
        number: usize,
        /// Print the task when it has ended, and exit 0 only if it is complete and asks for no
        /// changes
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        format: Format,
    },
}

pub async fn run(config: &Config, action: Action) -> Result<ExitCode> {
    let Action::Run { number, wait, format } = action;
    let mut task: Task = ask(config, Request::RunSchedule(number)).await?;
    if wait {
        task = assign::wait(config, &task.task_id).await?;
    }
    assign::print(&task, format.json);
    Ok(exit_code(!wait || task.passed()))
}
