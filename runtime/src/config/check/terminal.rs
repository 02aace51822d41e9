//! The rules for an agent that is a person's own session.

use super::value::{check_user, invalid};
use crate::{
    Result,
    config::{Agent, Config, Permissions, ToolSet, Workspace},
    decide::address::{Address, answers_to},
};

impl Config {
    pub(super) fn check_terminal(&self, name: &str, agent: &Agent) -> Result<()> {
        let Some(owner) = &agent.terminal else { return Ok(()) };
        let key = |key: &str| format!("agents.{name}.{key}");
        check_user(&key("terminal"), owner)?;
        if !self.is_user(&owner.as_str().into()) {
            let problem = format!("is {owner}, who is no person in `access.users`");
            return invalid(&key("terminal"), &problem, "List them there, or name another owner.");
        }
        let of_a_process = [
            ("model", agent.model.is_some()),
            ("mode", agent.mode.is_some()),
            ("options", !agent.options.is_empty()),
            ("price", agent.price.is_some()),
            ("fallbacks", !agent.fallbacks.is_empty()),
            ("env", !agent.env.is_empty()),
            ("pass_env", !agent.pass_env.is_empty()),
            ("mcp_servers", !agent.mcp_servers.is_empty()),
            ("permissions", agent.permissions != Permissions::default()),
            ("allow", !agent.allow.is_empty()),
            ("tool_set", agent.tool_set != ToolSet::Full),
            ("workspace", agent.workspace != Workspace::Shared),
            ("sandbox", agent.sandbox),
            ("confine", agent.confine.is_some()),
            ("spare", agent.spare > 0),
        ];
        let Some((unfit, _)) = of_a_process.iter().find(|(_, is_set)| *is_set) else {
            return Ok(());
        };
        let fix = "Leave it out: the owner starts that session, with their own settings.";
        invalid(&key(unfit), "does not suit `terminal`", fix)
    }

    /// A gate, or the review of a pull request, judges a worktree of exactly those files.
    pub(super) fn check_is_no_terminal(&self, key: &str, address: &str) -> Result<()> {
        let target = Address::parse(address).target;
        let mut terminals = self.agents.keys().filter(|name| self.is_terminal(name));
        let Some(name) = terminals.find(|name| answers_to(self, name, target)) else {
            return Ok(());
        };
        let problem =
            format!("reaches {name}, a terminal session, which gets no worktree to judge");
        invalid(key, &problem, "Name another agent, or take that role from it.")
    }
}
