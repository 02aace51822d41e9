//! Who may use an agent, and who may approve what it asks for.

use taskloom_transports::UserId;

use super::Config;

/// Whether one of `patterns`, each a user id or `*:server`, is for this user.
fn lists(patterns: &[String], user: &UserId) -> bool {
    patterns.iter().any(|pattern| {
        let server = pattern.strip_prefix("*:").or(pattern.strip_prefix("@*:"));
        match server {
            Some(server) => server == user.server(),
            None => pattern == user.as_str(),
        }
    })
}

impl Config {
    /// Whether this is a person in `access.users`.
    pub(crate) fn is_user(&self, user: &UserId) -> bool {
        let is_listed = self.access.as_ref().is_none_or(|access| lists(&access.users, user));
        is_listed && self.name_of(user).is_none()
    }

    pub(crate) fn may_use(&self, user: &UserId, agent: &str) -> bool {
        self.is_user(user) && self.narrowed_to(user, agent)
    }

    /// Whether the agent's own `users`, if it has any, list this one.
    pub(crate) fn narrowed_to(&self, user: &UserId, agent: &str) -> bool {
        let Some(agent) = self.agents.get(agent) else { return true };
        match (&agent.users, &agent.terminal) {
            (Some(users), _) => lists(users, user),
            (None, Some(owner)) => owner == user.as_str(),
            (None, None) => true,
        }
    }

    /// The person whose terminal session this agent is.
    pub(crate) fn owner_of(&self, agent: &str) -> Option<UserId> {
        Some(self.agents.get(agent)?.terminal.as_deref()?.into())
    }

    pub(crate) fn is_terminal(&self, agent: &str) -> bool {
        self.agents.get(agent).is_some_and(|agent| agent.terminal.is_some())
    }

    pub(crate) fn may_approve(&self, user: &UserId, agent: &str) -> bool {
        let team = self.access.as_ref().and_then(|access| access.approvers.as_ref());
        let own = self.agents.get(agent).and_then(|agent| agent.approvers.as_ref());
        let by_team = match (team, own) {
            (Some(approvers), _) => lists(approvers, user) && self.name_of(user).is_none(),
            (None, Some(_)) => self.is_user(user),
            (None, None) => self.may_use(user, agent),
        };
        by_team && own.is_none_or(|approvers| lists(approvers, user))
    }
}
