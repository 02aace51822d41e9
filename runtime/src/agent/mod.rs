//! An agent's program: how it is found, fenced in, started, spoken to and ended, and the files that
//! it works on.

pub mod acp;
mod check;
pub mod files;
mod git;
pub mod launch;
pub mod presets;
pub mod process;
mod sandbox;
pub mod snapshot;
mod warden;
pub mod work_branch;
pub mod worktree;

pub use self::{check::check_agent, warden::warden};
