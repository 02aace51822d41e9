//! A host's own say on permission requests.

use std::{path::PathBuf, sync::Arc};

use taskloom_transports::{RoomId, UserId};

pub use crate::decide::permission::Ruling;

/// What an agent asks to do, as a host's policy sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The agent's name.
    pub agent: String,
    /// The room of its thread.
    pub room: RoomId,
    /// The person that it works for. A script, a schedule or a hook has none.
    pub requester: Option<UserId>,
    /// The task that it works on.
    pub task_id: Option<String>,
    /// Its working folder, where relative `paths` start.
    pub workdir: PathBuf,
    /// The ACP tool kind, as in `edit` or `execute`.
    pub kind: String,
    /// The agent's own title for the call.
    pub title: String,
    /// The shell command, if it is one.
    pub command: Option<String>,
    /// The files that it names.
    pub paths: Vec<PathBuf>,
    /// What the config's `permissions` and `allow` make of it.
    pub by_config: Ruling,
}

pub type Policy = Arc<dyn Fn(&PermissionRequest) -> Ruling + Send + Sync>;
