//! What the standard tools need of the program that serves them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use taskloom_transports::{Account, Member, RoomId, UserId};

use crate::{
    Binding, ToolError,
    actions::{Action, Progress},
};

/// What a user is to the team.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Speaker {
    /// An agent or a peer, by name.
    Agent(String),
    /// A person who may use the agents.
    Allowed,
    /// Anybody else.
    Untrusted,
}

/// The rooms as an actor may see them.
pub trait ChatContext: Send + Sync + 'static {
    /// The transport's name.
    fn transport(&self) -> &str;
    /// The account that reads for this actor.
    fn account(&self, binding: &Binding) -> Result<Arc<dyn Account>, ToolError>;
    /// The name of the actor's room.
    fn room_name(&self, binding: &Binding) -> Result<String, ToolError>;
    /// The rooms that the actor may post in, with their names.
    fn rooms(&self, binding: &Binding) -> Result<Vec<(RoomId, String)>, ToolError>;
    /// Who is in the actor's room.
    fn members(&self, binding: &Binding) -> Result<Vec<Member>, ToolError>;
    /// What `user` is to the team.
    fn speaker(&self, user: &UserId) -> Speaker;
}

/// Carries out what an actor asks for.
#[async_trait]
pub trait TaskActions: Send + Sync + 'static {
    /// The tool's result. The arguments have passed the checks that need no state.
    async fn act(&self, binding: &Binding, action: Action) -> Result<Value, ToolError>;

    /// The result of `report_progress`. By default [`act`](Self::act) gets its text and percentage.
    async fn report(&self, binding: &Binding, progress: Progress) -> Result<Value, ToolError> {
        let Progress { text, percent, .. } = progress;
        self.act(binding, Action::ReportProgress { text, percent }).await
    }
}
