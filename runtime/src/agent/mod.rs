//! An agent's program: how it is found, fenced in, started, spoken to and ended, and the files that
//! it works on.

pub mod acp;
mod check;
pub mod files;
pub mod launch;
pub mod presets;
pub mod process;
mod sandbox;
mod warden;
pub mod workspace;

pub use self::{
    check::{check_agent, check_landing},
    warden::warden,
};
